// The review queue. A decided item stays in place, so that it can be undone. The current item is kept in the history entry.
import { isShortcut, showError } from "./dom.js";
import { request } from "./http.js";
import { togglePlayback } from "./thumbnails.js";

const items = [...document.querySelectorAll(".review-item")];
const counter = document.getElementById("remaining");
const initialCount = Number(counter.dataset.count);
const decidedItems = [];
let currentItem;
let pendingRequests = Promise.resolve();

function setCurrentItem(item) {
  currentItem?.classList.remove("current");
  currentItem = item;
  item.classList.add("current");
  history.replaceState({ itemId: item.id }, "");
}

function focusItem(item) {
  if (!item) return;
  setCurrentItem(item);
  item.focus({ preventScroll: true });
  item.scrollIntoView({ block: "nearest" });
}

// Scrolls to `item` and returns false if it was not visible, so that no key decides an item that cannot be seen.
function ensureVisible(item) {
  const { top, bottom } = item.getBoundingClientRect();
  const middle = (top + bottom) / 2;
  if (middle > 0 && middle < innerHeight) return true;
  focusItem(item);
  return false;
}

// `review` is { verdict, person }, or undefined for an undecided item.
function renderReview(item, review) {
  if (decidedItems.includes(item)) decidedItems.splice(decidedItems.indexOf(item), 1);
  if (review) decidedItems.push(item);
  item.review = review;
  if (review) item.dataset.verdict = review.verdict;
  else delete item.dataset.verdict;
  item.querySelector(".decided b").textContent = !review ? "" : `${review.verdict === "confirmed" ? "Confirmed" : "Rejected"} as ${review.person}`;
  counter.textContent = (initialCount - decidedItems.length).toLocaleString("en");
}

// The page is updated at once. Requests are sent in order, and a failure restores the last stored state.
function submitReview(item, review) {
  const path = `/api/tracks/${item.dataset.track}/review`;
  const options = review ? { body: review } : { query: { person: item.review.person } };
  renderReview(item, review);
  item.ariaBusy = "true";
  const completion = (pendingRequests = item.lastRequest = pendingRequests.then(async () => {
    try {
      item.revision = (await request(review ? "PUT" : "DELETE", path, { ...options, revision: item.revision })).revision;
      item.storedReview = review;
    } catch (error) {
      showError(error);
    }
    if (item.lastRequest !== completion) return;
    if (item.review !== item.storedReview) renderReview(item, item.storedReview);
    item.ariaBusy = "false";
  }));
}

function decideItem(item, verdict, person = item.dataset.person) {
  if (!item.review) submitReview(item, { verdict, person });
}

function decideCurrentItem(verdict, person) {
  if (currentItem.review || !ensureVisible(currentItem)) return;
  decideItem(currentItem, verdict, person);
  const nextItem = [...items.slice(items.indexOf(currentItem)), ...items].find((item) => !item.review);
  if (nextItem) focusItem(nextItem);
  else document.getElementById("more")?.focus();
}

function undoLastDecision() {
  const item = currentItem.review ? currentItem : decidedItems.at(-1);
  if (!item) return;
  submitReview(item, undefined);
  focusItem(item);
}

const moveFocus = (step) => focusItem(items[items.indexOf(currentItem) + step]);
const MOVES = { j: 1, arrowdown: 1, k: -1, arrowup: -1 };
const ACTIONS = {
  y: () => decideCurrentItem("confirmed"),
  n: () => decideCurrentItem("rejected"),
  r: () => currentItem.dataset.runnerUp && decideCurrentItem("confirmed", currentItem.dataset.runnerUp),
  u: undoLastDecision,
  p: () => ensureVisible(currentItem) && togglePlayback(currentItem.querySelector(".thumbnail")),
  o: () => location.assign(`/tracks/${currentItem.dataset.track}`),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!currentItem || !isShortcut(event) || !(key in MOVES || key in ACTIONS)) return;
  event.preventDefault();
  if (key in MOVES) moveFocus(MOVES[key]);
  else if (!event.repeat) ACTIONS[key]();
});

// A click never scrolls, and the second click of a double click is ignored.
document.addEventListener("click", ({ target, detail: clickCount }) => {
  const item = target.closest(".review-item");
  if (!item || clickCount > 1) return;
  setCurrentItem(item);
  if (target.matches("button[data-verdict]")) decideItem(item, target.dataset.verdict, target.dataset.person);
  else if (target.matches("[data-undo]") && item.review) submitReview(item, undefined);
});
document.addEventListener("focusin", ({ target }) => target.closest(".review-item") && setCurrentItem(target.closest(".review-item")));
document.getElementById("selection")?.addEventListener("selectionaction", ({ detail: { trackIds, action } }) => {
  for (const item of items) if (trackIds.includes(Number(item.dataset.track))) decideItem(item, action);
});

history.scrollRestoration = "manual";
focusItem(items.find(({ id }) => id === history.state?.itemId) ?? items[0]);
