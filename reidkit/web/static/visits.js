// The Visits page: waiting for the counts, and the pictures of running cameras.
import { createElement, runTask } from "./dom.js";
import { request, sleep } from "./http.js";

const MAX_PREVIEW_ATTEMPTS = 20;
const PREVIEW_RETRY_S = 0.5;
const COUNTING_RETRY_S = 0.2;

// A live run stores no footage, so each camera's current image is shown behind its heat map.
// A camera starts to produce previews only when one is requested.
async function loadLiveBackgrounds() {
  const pending = new Map([...document.querySelectorAll(".heat-map")].map((heatMap) => [heatMap.dataset.camera, heatMap]));
  for (let attempt = 0; pending.size && attempt < MAX_PREVIEW_ATTEMPTS; attempt += 1) {
    if (attempt) await sleep(PREVIEW_RETRY_S);
    const query = new URLSearchParams([...pending.keys()].map((camera) => ["picture", `${camera}/0`]));
    const { cameras } = await request("GET", `/api/live?${query}`);
    for (const { name, picture } of cameras.filter((camera) => camera.picture)) {
      pending.get(name).prepend(createElement("img", { className: "background", alt: "", src: `data:image/jpeg;base64,${picture}` }));
      pending.delete(name);
    }
  }
}

async function waitForCounts(placeholder) {
  let sections = placeholder;
  while (sections.ariaBusy === "true") {
    await sleep(COUNTING_RETRY_S);
    const html = await (await request("GET", location.href)).text();
    sections = new DOMParser().parseFromString(html, "text/html").getElementById(placeholder.id);
  }
  if (sections !== placeholder) placeholder.replaceWith(sections);
}

runTask(null, async () => {
  await waitForCounts(document.getElementById("visit-sections"));
  if (document.querySelector("[data-live]")) await loadLiveBackgrounds();
});
