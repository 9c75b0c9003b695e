// The evidence pack form: start the pack, show its progress, download it, and report what it omits.
import { createElement, runTask } from "./dom.js";
import { request, sleep } from "./http.js";

const POLL_INTERVAL_S = 0.3;

function showOmissions({ sightings, rejected, missing }) {
  const lines = Object.entries(missing).map(([track, reason]) => `${track} has no clip: ${reason}.`);
  if (rejected) lines.unshift(`${rejected} rejected track(s) are not in the pack.`);
  const notice = document.getElementById("pack-result");
  notice.replaceChildren(...[`The pack has ${sightings} sighting(s).`, ...lines].map((line) => createElement("p", {}, line)));
  notice.hidden = false;
}

async function downloadPack(form) {
  const progress = form.querySelector("progress");
  progress.removeAttribute("value");
  progress.hidden = false;
  try {
    const body = { ...JSON.parse(form.dataset.body), blur_others: form.elements.blur_others.checked };
    let job = await request("POST", form.dataset.packUrl, { body });
    while (!job.done) {
      await sleep(POLL_INTERVAL_S);
      job = await request("GET", `/api/packs/${job.pack}`);
      if (job.share) progress.value = job.share;
    }
    if (job.error) throw new Error(job.error);
    showOmissions(job);
    createElement("a", { href: `/packs/${job.pack}.zip`, download: "" }).click();
  } finally {
    progress.hidden = true;
  }
}

document.querySelector("[data-pack-url]")?.addEventListener("submit", (event) => {
  event.preventDefault();
  runTask(event.submitter, () => downloadPack(event.target));
});
