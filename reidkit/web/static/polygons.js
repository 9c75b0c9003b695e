// Drawing a zone on a camera's frame, and the handles of its corners. A corner is [x, y], in fractions of the frame.
import { createElement } from "./dom.js";

// A corner this close to an edge is moved onto it, or feet at the very edge would be outside the zone.
const EDGE_SNAP = 0.02;
const KEY_STEPS = { ArrowLeft: [-0.01, 0], ArrowRight: [0.01, 0], ArrowUp: [0, -0.01], ArrowDown: [0, 0.01] };

// Two corners make a rectangle.
export function createPolygon(corners, className) {
  const [[left, top], [right, bottom] = []] = corners;
  const points = corners.length === 2 ? [[left, top], [right, top], [right, bottom], [left, bottom]] : [...corners, corners[0]];
  const polygon = document.createElementNS("http://www.w3.org/2000/svg", "polygon");
  polygon.setAttribute("points", points.join(" "));
  polygon.setAttribute("class", className);
  return polygon;
}

export function positionAtCorner(element, [x, y]) {
  Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return element;
}

export function getPointerCorner(frame, { clientX, clientY }) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((value) => (value < EDGE_SNAP ? 0 : value > 1 - EDGE_SNAP ? 1 : +value.toFixed(3)));
}

// A button that is dragged, or moved with the arrow keys. `onMove` receives each new corner.
export function createHandle(frame, initialCorner, label, onMove) {
  const handle = createElement("button", { type: "button", className: "handle", ariaLabel: label });
  let corner = initialCorner;
  const moveTo = (target) => {
    positionAtCorner(handle, (corner = target));
    onMove(corner);
  };
  handle.onpointerdown = ({ pointerId }) => handle.setPointerCapture(pointerId);
  handle.onpointermove = (event) => handle.hasPointerCapture(event.pointerId) && moveTo(getPointerCorner(frame, event));
  handle.onkeydown = (event) => {
    if (!(event.key in KEY_STEPS)) return;
    event.preventDefault();
    moveTo(corner.map((value, axis) => +Math.min(Math.max(value + KEY_STEPS[event.key][axis], 0), 1).toFixed(3)));
  };
  return positionAtCorner(handle, corner);
}
