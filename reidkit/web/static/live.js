// The live grid. It requests the next previews only after drawing the last, and only for the tiles on screen.
import { request, sleep } from "./http.js";
import { drawPeople } from "./labels.js";
import { createPolygon } from "./polygons.js";

const RETRY_INTERVAL_S = 2;
const TIMEOUT_MS = 5000;
const tiles = new Map([...document.querySelectorAll(".camera")].map((tile) => [tile.dataset.camera, tile]));
const [health, sightingList] = ["health", "sightings"].map((id) => document.getElementById(id));
const visibleTiles = new Set();
let pollIntervalS = 0.2;

function renderCamera(camera) {
  const tile = tiles.get(camera.name);
  if (!tile) return;
  const dropNotice = camera.dropped >= 0.001 && `${(100 * camera.dropped).toFixed(1)}% of frames dropped`;
  tile.classList.toggle("offline", Boolean(camera.problem));
  setText(tile.querySelector("p small"), camera.problem || dropNotice || "live");
  if (camera.picture) {
    Object.assign(tile.querySelector("img"), { src: `data:image/jpeg;base64,${camera.picture}`, hidden: false });
    tile.dataset.number = camera.number;
  }
  if (camera.picture || camera.problem) drawPeople(tile.querySelector(".overlay"), camera.people, camera.size);
  if (!tile.closest(".editing") && tile.dataset.zones !== `${camera.zones}`) {
    tile.dataset.zones = camera.zones;
    tile.querySelector("svg").replaceChildren(...camera.zones.map((corners) => createPolygon(corners, "ignore")));
  }
}

function createSightingItem({ id }) {
  const item = document.getElementById("sighting-template").content.firstElementChild.cloneNode(true);
  item.dataset.track = item.querySelector(".thumbnail").dataset.track = item.querySelector(".select").value = id;
  item.querySelector("img").src = `/tracks/${id}/crops/0.jpg`;
  item.querySelector("a").href = `/tracks/${id}`;
  return item;
}

// A sighting also closes when its camera drops, so the text gives the last time seen and does not say "left".
// The time is in the server's zone, as on every other page.
function describeSighting({ open, camera, start_time, end_time }) {
  const text = (open ? start_time : end_time).slice(0, 19).replace("T", " ");
  return `${camera} · ${open ? "in view since" : "last seen"} ${text}`;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Existing items are not moved, since that would restart a playing thumbnail.
function renderSightings(sightings) {
  const items = new Map([...sightingList.children].map((item) => [Number(item.dataset.track), item]));
  for (const [id, item] of items) if (!sightings.some((sighting) => sighting.id === id)) item.remove();
  sightings.forEach((sighting, index) => {
    const item = items.get(sighting.id) ?? createSightingItem(sighting);
    if (sightingList.children[index] !== item) sightingList.insertBefore(item, sightingList.children[index] ?? null);
    setText(item.querySelector("a"), sighting.person);
    setText(item.querySelector("small"), describeSighting(sighting));
    item.querySelector(".play-toggle")?.toggleAttribute("hidden", sighting.open); // its clip is not written yet
  });
  document.getElementById("no-sightings").hidden = sightings.length > 0;
}

function getDisplayedSide(tile) {
  const { clientWidth, clientHeight } = tile.querySelector(".frame");
  return Math.round(devicePixelRatio * Math.max(clientWidth, clientHeight));
}

async function refreshState() {
  const previews = [...visibleTiles].map((tile) => ["picture", `${tile.dataset.camera}/${tile.dataset.number ?? 0}/${getDisplayedSide(tile)}`]);
  const state = await request("GET", `/api/live?${new URLSearchParams(previews)}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const otherProblems = Object.entries(state.problems).filter(([component]) => !component.startsWith("camera "));
  const onlineCount = state.cameras.filter(({ problem }) => !problem).length;
  pollIntervalS = state.interval_s;
  setText(health, [`${onlineCount} of ${state.cameras.length} cameras live`, ...otherProblems.map((entry) => entry.join(": "))].join(" · "));
  health.className = state.status === "ok" ? "" : "bad";
  state.cameras.forEach(renderCamera);
  if (sightingList) renderSightings(state.sightings);
}

function renderDisconnected(error) {
  Object.assign(health, { textContent: error.message, className: "bad" });
  for (const tile of tiles.values()) {
    tile.classList.add("offline");
    tile.querySelector("p small").textContent = "no connection";
    tile.querySelector(".overlay").replaceChildren();
  }
}

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) visibleTiles[isIntersecting ? "add" : "delete"](target);
});
for (const tile of tiles.values()) {
  observer.observe(tile);
  const button = tile.querySelector("[data-enlarge]");
  const toggleSize = () => {
    button.textContent = tile.classList.toggle("enlarged") ? "Shrink" : "Enlarge";
    tile.scrollIntoView({ block: "nearest" });
  };
  if (button) for (const element of [button, tile.querySelector(".frame")]) element.addEventListener("click", toggleSize);
}

for (;;) {
  const interval = sleep(pollIntervalS);
  try {
    if (!document.hidden) await refreshState();
  } catch (error) {
    renderDisconnected(error);
    await sleep(RETRY_INTERVAL_S);
  }
  await interval;
}
