// Plays a span of a recording from MP4 segments that the server transcodes on demand.
import { request } from "./http.js";

const MAX_CACHED_SEGMENTS = 8;

// Dispatches "change" whenever `time`, `isPaused`, `isLoading` or `error` may have changed.
export class SegmentedVideo extends EventTarget {
  isPaused = false;
  error = null;
  #video;
  #url;
  #starts;
  #cache = new Map();
  #loadedIndex = -1;
  #pendingTime = null;
  #seekCount = 0;

  // `segments` holds each segment's [start, end] in seconds of the recording. Its index is the URL's `part`.
  constructor(video, url, segments) {
    super();
    [this.#video, this.#url, this.#starts] = [video, url, segments.map(([start]) => start)];
    [this.startTime, this.endTime] = [segments[0][0], segments.at(-1)[1]];
    video.addEventListener("timeupdate", () => this.#notify());
    video.addEventListener("ended", () => {
      if (this.#pendingTime !== null || this.isPaused) return;
      if (this.#loadedIndex + 1 < segments.length) this.seek(this.#starts[this.#loadedIndex + 1]);
      else this.setPaused(true);
    });
  }

  get time() {
    return this.#pendingTime ?? this.#starts[this.#loadedIndex] + this.#video.currentTime;
  }

  get isLoading() {
    return this.#pendingTime !== null && !this.error;
  }

  // Whether the frame at `time` is on screen, and stays there.
  get isStill() {
    return this.isPaused && this.#pendingTime === null;
  }

  // Of overlapping calls, only the last one takes effect.
  async seek(seconds) {
    const time = Math.min(Math.max(seconds, this.startTime), this.endTime);
    const index = this.#starts.findLastIndex((start) => start <= time);
    const seekId = ++this.#seekCount;
    [this.#pendingTime, this.error] = [time, null];
    this.#notify();
    try {
      if (index !== this.#loadedIndex) {
        this.#video.pause();
        const url = await this.#fetchSegment(index);
        if (seekId !== this.#seekCount) return;
        this.#loadedIndex = -1;
        this.#video.src = url;
        await this.#waitFor("loadeddata");
        if (seekId !== this.#seekCount) return;
        this.#loadedIndex = index;
      }
      this.#video.currentTime = time - this.#starts[index];
      await this.#waitFor("seeked");
      if (seekId !== this.#seekCount) return;
      this.#pendingTime = null;
      if (!this.isPaused) this.#video.play().catch(() => {});
      if (index + 1 < this.#starts.length) this.#fetchSegment(index + 1);
    } catch (error) {
      if (seekId === this.#seekCount) this.error = error;
    }
    this.#notify();
  }

  setPaused(isPaused) {
    this.isPaused = isPaused;
    if (isPaused) this.#video.pause();
    else if (this.error) this.seek(this.time);
    else if (this.#pendingTime === null && this.#video.ended) this.seek(this.#starts[this.#loadedIndex + 1] ?? this.startTime);
    else if (this.#pendingTime === null) this.#video.play().catch(() => {});
    this.#notify();
  }

  #notify() {
    this.dispatchEvent(new Event("change"));
  }

  #waitFor(eventName) {
    const controller = new AbortController();
    return new Promise((resolve, reject) => {
      this.#video.addEventListener(eventName, resolve, controller);
      this.#video.addEventListener("error", () => reject(new Error("this browser cannot play the clip")), controller);
    }).finally(() => controller.abort());
  }

  #fetchSegment(index) {
    const url = this.#cache.get(index) ?? request("GET", this.#url, { query: { part: index } }).then(URL.createObjectURL);
    url.catch(() => this.#cache.delete(index));
    this.#cache.delete(index);
    this.#cache.set(index, url);
    for (const [oldIndex, oldUrl] of [...this.#cache].slice(0, -MAX_CACHED_SEGMENTS)) {
      if (oldIndex === this.#loadedIndex) continue;
      this.#cache.delete(oldIndex);
      oldUrl.then(URL.revokeObjectURL, () => {});
    }
    return url;
  }
}
