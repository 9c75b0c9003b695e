// The player's controls. While it is paused, each visible person is outlined as a link to a search for them.
import { capitalize, createElement, isShortcut, positionBox } from "./dom.js";
import { request } from "./http.js";
import { SegmentedVideo } from "./segments.js";

const SKIP_S = 5;
const SLIDER_DEBOUNCE_MS = 80;

// `startTime` is the recording's start in ISO 8601 without an offset, or empty.
function formatTime(seconds, startTime) {
  const milliseconds = Math.round(1000 * seconds);
  if (startTime) return new Date(Date.parse(`${startTime}Z`) + milliseconds).toISOString().slice(0, 21).replace("T", " ");
  const text = new Date(milliseconds).toISOString().slice(11, 21);
  return text.replace(/^00:0?|^0/, "");
}

function createOutline({ box, track, person }, video, seconds) {
  const [x, y] = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2].map((fraction) => Math.min(Math.max(fraction, 0), 1).toFixed(3));
  const href = `/search?${new URLSearchParams(track ? { track } : { video, seconds, x, y })}`;
  const label = person ? [createElement("span", {}, person)] : [];
  return positionBox(createElement("a", { className: "box", href, ariaLabel: `Search for ${person ?? "this person"}` }, ...label), box);
}

// A track is cut only at a frame that is on screen, and inside the track.
function updateCutForm(form, media) {
  const fieldset = form.querySelector("fieldset");
  fieldset.disabled = !(media.isStill && media.time > Number(fieldset.dataset.start) && media.time < Number(fieldset.dataset.end));
  form.elements.seconds.value = media.time.toFixed(3);
}

function initializePlayer(player) {
  const { url, video: videoName, startTime, initialTime, frameInterval } = player.dataset;
  const [video, progress, outlines, failure, slider, clock] = ["video", "progress", ".overlay", ".failure", "#time", "output"].map((selector) => player.querySelector(selector));
  const media = new SegmentedVideo(video, url, JSON.parse(player.dataset.segments));
  const cutForm = document.getElementById("cut");
  let outlinedTime = null;
  let sliderTimer = null;

  async function updateOutlines() {
    const time = media.isStill ? media.time.toFixed(2) : null;
    if (time === outlinedTime) return;
    outlinedTime = time;
    outlines.replaceChildren();
    if (time === null) return;
    const people = await request("GET", "/api/frame/people", { query: { video: videoName, seconds: time } }).catch(() => []);
    if (time === outlinedTime) outlines.replaceChildren(...people.map((person) => createOutline(person, videoName, time)));
  }

  function render() {
    player.classList.toggle("loading", media.isLoading);
    player.classList.toggle("failed", Boolean(media.error));
    progress.hidden = !media.isLoading;
    failure.hidden = !media.error;
    failure.querySelector("span").textContent = capitalize(media.error?.message ?? "");
    player.querySelector("[data-action=toggle]").textContent = media.isPaused ? "Play" : "Pause";
    if (sliderTimer === null) slider.value = media.time;
    clock.textContent = formatTime(media.time, startTime);
    document.getElementById("tracks")?.style.setProperty("--playhead", (media.time - media.startTime) / (media.endTime - media.startTime));
    updateOutlines();
    if (cutForm) updateCutForm(cutForm, media);
  }

  function stepFrames(count) {
    media.setPaused(true);
    media.seek(media.time + count * frameInterval);
  }

  const actions = {
    toggle: () => media.setPaused(!media.isPaused),
    retry: () => media.seek(media.time),
    previousFrame: () => stepFrames(-1),
    nextFrame: () => stepFrames(1),
    rewind: () => media.seek(media.time - SKIP_S),
    skip: () => media.seek(media.time + SKIP_S),
    fullscreen: () => (document.fullscreenElement ? document.exitFullscreen() : player.requestFullscreen()),
  };
  const shortcuts = { " ": "toggle", ",": "previousFrame", ".": "nextFrame", ArrowLeft: "rewind", ArrowRight: "skip", f: "fullscreen" };

  media.addEventListener("change", render);
  player.addEventListener("click", ({ target }) => actions[target.matches(".overlay") ? "toggle" : target.dataset.action]?.());
  player.querySelector("select").addEventListener("change", ({ target }) => (video.defaultPlaybackRate = video.playbackRate = Number(target.value)));
  player.querySelector("[data-action=fullscreen]").hidden = !document.fullscreenEnabled;
  // Dragging would otherwise request every segment that the slider passes.
  slider.addEventListener("input", () => {
    clearTimeout(sliderTimer);
    sliderTimer = setTimeout(() => {
      sliderTimer = null;
      media.seek(slider.valueAsNumber);
    }, SLIDER_DEBOUNCE_MS);
  });
  document.addEventListener("keydown", (event) => {
    const isButtonPress = event.key === " " && event.target.matches("button, summary, input[type=checkbox]");
    if (!(event.key in shortcuts) || !isShortcut(event) || isButtonPress) return;
    event.preventDefault();
    actions[shortcuts[event.key]]();
  });
  document.addEventListener("click", (event) => {
    if (!event.target.matches("[data-seek]") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if ("pause" in event.target.dataset) media.setPaused(true);
    media.seek(Number(event.target.dataset.seek));
    player.scrollIntoView({ block: "nearest" });
  });
  media.seek(Number(initialTime));
}

const player = document.getElementById("player");
if (player) initializePlayer(player);
