// Selecting several tiles. Shift extends the selection. The bar's buttons dispatch "selectionaction" on the bar.
import { runTask } from "./dom.js";
import { submitEdit } from "./edits.js";

const bar = document.getElementById("selection");
const listCheckboxes = () => [...document.querySelectorAll("input.select")];
let anchor;

function listSelectedIds() {
  return listCheckboxes().filter(({ checked }) => checked).map(({ value }) => Number(value));
}

function updateBar() {
  const count = listSelectedIds().length;
  bar.hidden = !count;
  bar.querySelector("output").textContent = `${count} selected`;
}

function selectAll(checked) {
  for (const checkbox of listCheckboxes()) checkbox.checked = checked;
  updateBar();
}

function handleSubmit(event) {
  event.preventDefault();
  const [ids, action] = [listSelectedIds(), event.submitter.value];
  if (action === "search") {
    location.assign(`/search?${new URLSearchParams(ids.map((id, index) => [index ? "yes" : "track", id]))}`);
  } else if (action === "compare") {
    location.assign(`/identities/${ids[0]}/merge?${new URLSearchParams(ids.slice(1).map((id) => ["other", id]))}`);
  } else if (bar.elements.person) {
    const values = { person: bar.elements.person.value, [action]: ids };
    runTask(event.submitter, () => submitEdit({ request: "POST /api/reviews", success: `${ids.length} ${action}.` }, values));
  } else {
    bar.dispatchEvent(new CustomEvent("selectionaction", { detail: { trackIds: ids, action } }));
    selectAll(false);
  }
}

if (bar) {
  document.addEventListener("click", ({ target, shiftKey }) => {
    if (!target.matches("input.select")) return;
    const checkboxes = listCheckboxes();
    const [first, last] = [target, shiftKey && anchor ? anchor : target].map((checkbox) => checkboxes.indexOf(checkbox)).sort((a, b) => a - b);
    for (const checkbox of checkboxes.slice(first, last + 1)) checkbox.checked = target.checked;
    anchor = target;
    updateBar();
  });
  bar.addEventListener("submit", handleSubmit);
  bar.querySelector("[data-select=all]").addEventListener("click", () => selectAll(true));
  bar.querySelector("[data-select=none]").addEventListener("click", () => selectAll(false));
  addEventListener("pageshow", () => selectAll(false)); // a browser may restore checkboxes onto other tracks
}
