// A thumbnail plays its track in place, on hover or by its button, one at a time. A click on a crop enlarges them all.
import { createElement, showError } from "./dom.js";
import { request } from "./http.js";

const HOVER_DELAY_MS = 250;
let playback; // { thumbnail, controller, isPinned }: a pinned one continues after the pointer leaves
let hoverTimer;

function stopPlayback() {
  if (!playback) return;
  const { thumbnail, controller } = playback;
  const video = thumbnail.querySelector("video");
  playback = undefined;
  controller.abort();
  if (video) URL.revokeObjectURL(video.src);
  video?.remove();
  thumbnail.classList.remove("loading");
  thumbnail.querySelector(".play-toggle").ariaPressed = "false";
}

async function startPlayback(thumbnail, isPinned) {
  stopPlayback();
  const controller = new AbortController();
  playback = { thumbnail, controller, isPinned };
  thumbnail.classList.add("loading");
  thumbnail.querySelector(".play-toggle").ariaPressed = String(isPinned);
  try {
    const clip = await request("GET", `/tracks/${thumbnail.dataset.track}/preview.mp4`, { signal: controller.signal });
    if (controller.signal.aborted) return;
    thumbnail.classList.remove("loading");
    thumbnail.append(createElement("video", { src: URL.createObjectURL(clip), muted: true, loop: true, autoplay: true, playsInline: true }));
  } catch (error) {
    if (controller.signal.aborted) return;
    if (playback.isPinned) showError(error);
    stopPlayback();
  }
}

export function togglePlayback(thumbnail) {
  clearTimeout(hoverTimer);
  if (!thumbnail.querySelector(".play-toggle")) return;
  if (playback?.thumbnail !== thumbnail) startPlayback(thumbnail, true);
  else if (playback.isPinned) stopPlayback();
  else {
    playback.isPinned = true;
    thumbnail.querySelector(".play-toggle").ariaPressed = "true";
  }
}

function enlargeImages(strip) {
  const dialog = document.getElementById("lightbox");
  const strips = (strip.closest(".review-item, .comparison, .track-crops") ?? strip.parentElement).querySelectorAll(".strip");
  const copyStrip = (source) => createElement("div", {}, ...[...source.querySelectorAll("img")].map(({ src }) => createElement("img", { src, alt: "" })));
  dialog.querySelector("section").replaceChildren(...[...strips].map(copyStrip));
  dialog.showModal();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".play-toggle")) togglePlayback(target.closest(".thumbnail"));
  else if (target.closest(".strip")) enlargeImages(target.closest(".strip"));
  else if (target.closest("#lightbox")) target.closest("#lightbox").close();
});

document.addEventListener("pointerover", ({ target, pointerType }) => {
  const thumbnail = target.closest(".thumbnail:has(.play-toggle)");
  if (pointerType !== "mouse" || (playback && thumbnail === playback.thumbnail)) return;
  clearTimeout(hoverTimer);
  if (!playback?.isPinned) stopPlayback();
  if (thumbnail && !playback) hoverTimer = setTimeout(() => startPlayback(thumbnail, false), HOVER_DELAY_MS);
});
