// The zone editor. A zone is { kind, name, corners }, and the corners of the draft can be clicked, typed or dragged.
import { createElement, runTask, showMessage } from "./dom.js";
import { request } from "./http.js";
import { createHandle, createPolygon, getPointerCorner, positionAtCorner } from "./polygons.js";

const KIND_LABELS = { ignore: "Ignored", count: "Counted" };
const [tile, panel] = [".camera", "#zones"].map((selector) => document.querySelector(selector));
const [frame, svg, handles] = [".frame", "svg", ".handles"].map((selector) => tile.querySelector(selector));
const [form, list, notice] = ["form", "ol", "#manual-edit"].map((selector) => panel.querySelector(selector));
let zones = JSON.parse(panel.dataset.zones);
let editedZone = null; // the zone that the draft replaces

function readDraftCorners() {
  const numbers = (form?.elements.corners.value.match(/-?[\d.]+/g) ?? []).map(Number);
  return numbers.flatMap((x, index) => (index % 2 || index + 1 === numbers.length ? [] : [[x, numbers[index + 1]]]));
}

const listOtherZones = () => zones.filter((zone) => zone !== editedZone);

function drawPolygons() {
  const draft = readDraftCorners();
  svg.replaceChildren(...listOtherZones().map(({ corners, kind }) => createPolygon(corners, kind)), ...(draft.length ? [createPolygon(draft, "draft")] : []));
}

function createZoneLabel({ kind, name, corners }) {
  const center = [0, 1].map((axis) => corners.reduce((sum, corner) => sum + corner[axis], 0) / corners.length);
  return positionAtCorner(createElement("span", { className: `label ${kind}` }, name), center);
}

function drawFrame() {
  const createCornerHandle = (corner, index) =>
    createHandle(frame, corner, `Corner ${index + 1}`, (target) => {
      form.elements.corners.value = readDraftCorners().with(index, target).join(" ");
      drawPolygons();
    });
  handles.replaceChildren(...listOtherZones().filter(({ name }) => name).map(createZoneLabel), ...readDraftCorners().map(createCornerHandle));
  drawPolygons();
}

// `zone` is the zone to edit, or null for a new one.
function startDraft(zone) {
  editedZone = zone;
  form.elements.label.value = zone?.name ?? "";
  form.elements.corners.value = zone?.corners.join(" ") ?? "";
  form.querySelector("fieldset").disabled = Boolean(zone);
  if (zone) form.querySelector(`[value=${zone.kind}]`).checked = true;
  drawFrame();
}

function createListItem(zone) {
  const createButton = (label, onclick) => createElement("button", { className: "link", onclick }, label);
  const description = createElement("span", { className: zone.kind }, zone.name || "Unnamed", createElement("small", {}, KIND_LABELS[zone.kind]));
  const removeZone = ({ target, detail: clickCount }) => clickCount < 2 && saveChange(target, { remove: zone });
  const isEditable = form?.querySelector(`[value=${zone.kind}]`);
  return createElement("li", {}, description, ...(isEditable ? [createButton("Edit", () => startDraft(zone)), createButton("Remove", removeZone)] : []));
}

function showManualEdit({ saved, cause, lines, edit }) {
  const instruction = edit
    ? [`on line ${edit.line_number} of the site file, replace`, createElement("pre", {}, edit.old_text), "with", createElement("pre", {}, edit.new_text)]
    : ["give the camera this setting in the site file:", createElement("pre", {}, lines)];
  notice.hidden = saved;
  notice.replaceChildren(`The zones apply now, but ${cause}. To keep them after a restart, `, ...instruction);
}

// Only the change is sent, so zones that were added elsewhere are kept.
function saveChange(button, change) {
  return runTask(button, async () => {
    const result = await request("PATCH", "/api/zones", { query: { camera: tile.dataset.camera }, body: change });
    const undo = { label: "Undo", onclick: ({ target }) => saveChange(target, { add: change.remove }) };
    showManualEdit(result);
    if (!change.add) showMessage("Removed.", { action: undo });
    else if (result.saved) showMessage("Saved.");
    zones = result.zones;
    list.replaceChildren(...zones.map(createListItem));
    startDraft(null);
  });
}

if (form) {
  frame.addEventListener("click", (event) => {
    const [corners, corner] = [readDraftCorners(), getPointerCorner(frame, event)];
    if (event.detail > 1 || event.target.matches(".handle") || `${corner}` === `${corners.at(-1)}`) return;
    form.elements.corners.value = [...corners, corner].join(" ");
    drawFrame();
  });
  form.elements.corners.addEventListener("input", drawFrame);
  form.addEventListener("reset", () => startDraft(null));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const zone = { ...editedZone, kind: form.querySelector(":checked").value, name: form.elements.label.value, corners: readDraftCorners() };
    saveChange(event.submitter, { add: zone, remove: editedZone });
  });
}
list.replaceChildren(...zones.map(createListItem));
drawFrame();
