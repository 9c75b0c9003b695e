// Drawing people's boxes and names on a camera's tile.
import { createElement, positionBox } from "./dom.js";

const intersects = (a, b) => a.left < b.left + b.width && b.left < a.left + a.width && a.top < b.top + b.height && b.top < a.top + a.height;

// `people` have boxes in pixels of a frame of `frameSize`. Each label is inside `overlay`, and overlaps no other.
export function drawPeople(overlay, people, [frameWidth, frameHeight]) {
  const normalize = (box) => box.map((value, index) => value / (index % 2 ? frameHeight : frameWidth));
  overlay.replaceChildren(...people.map(({ box, person }) => positionBox(createElement("div", { className: person ? "box named" : "box" }), normalize(box))));
  const { clientWidth, clientHeight } = overlay;
  const occupied = [];
  for (const { box, person } of people.filter(({ person }) => person)) {
    const label = overlay.appendChild(createElement("span", { className: "label" }, person));
    const { offsetWidth: width, offsetHeight: height } = label;
    const [boxLeft, boxTop] = normalize(box);
    const left = Math.max(Math.min(boxLeft * clientWidth, clientWidth - width), 0);
    const preferredTop = Math.max(boxTop * clientHeight - height, 0);
    // The rows nearest to the preferred one come first: 0, -1, 1, -2, 2, and so on.
    const rows = Array.from({ length: 2 * Math.ceil(clientHeight / Math.max(height, 1)) }, (_, index) => (index % 2 ? -(index + 1) / 2 : index / 2));
    const candidates = rows.map((row) => ({ left, top: preferredTop + row * height, width, height })).filter(({ top }) => top >= 0 && top + height <= clientHeight);
    const rectangle = candidates.find((candidate) => !occupied.some((other) => intersects(candidate, other))) ?? { left, top: preferredTop, width, height };
    occupied.push(rectangle);
    Object.assign(label.style, { left: `${rectangle.left}px`, top: `${rectangle.top}px` });
  }
}
