// Reading a picture by mouse, finger or key: the gestures, and the tip that gives the figures.

import { byId, element, fill, plain } from "./dom.js";

const LEAST_DRAG = 8;

/** Show `lines` beside the point `{x, y}` of `node`. A line is a text, or `[tone, label, value]`. */
export function showTip(node, { x, y }, lines) {
  const tip = byId("tip");
  // Outside an open dialog, a screen reader would not hear it.
  const home = node.closest("dialog, main");
  if (tip.parentNode !== home) home.append(tip);
  const row = ([tone, label, value]) => element(`p.${tone}`, element("i"), plain(label), element("b", value));
  fill(
    tip,
    lines.filter(Boolean).map((line) => (Array.isArray(line) ? row(line) : element("p", plain(line)))),
  );
  tip.togglePopover(true);
  const { left, top } = node.getBoundingClientRect();
  const beside = (at, size, room) => `${Math.max(0, at + size + 24 > room ? at - size - 12 : at + 12)}px`;
  tip.style.left = beside(left + x, tip.offsetWidth, innerWidth);
  tip.style.top = beside(top + y, tip.offsetHeight, innerHeight);
}

export const hideTip = () => void byId("tip").togglePopover(false);

addEventListener("pointerdown", hideTip, { capture: true });
addEventListener("touchmove", hideTip, { passive: true });

/**
 * Tell `on` what is done to `node`, in points `{x, y}` within it: `point(at)`, `click(at)`, `drag(from, to)`,
 * `drop(from, to)` and `leave()`. `keys` has a function for each key that does something.
 */
export function gestures(node, on, keys) {
  let [pressed, dragging] = [null, false];
  const pointOf = ({ clientX, clientY }) => {
    const { left, top } = node.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  };
  const leave = () => {
    [pressed, dragging] = [null, false];
    hideTip();
    on.leave();
  };
  node.tabIndex = 0;
  node.onpointerdown = (event) => {
    if (event.button) return;
    pressed = pointOf(event);
    node.setPointerCapture(event.pointerId);
  };
  node.onpointermove = (event) => {
    const at = pointOf(event);
    dragging ||= pressed !== null && Math.hypot(at.x - pressed.x, at.y - pressed.y) >= LEAST_DRAG;
    dragging ? on.drag(pressed, at) : on.point(at);
  };
  node.onpointerup = (event) => {
    const [from, dragged, at] = [pressed, dragging, pointOf(event)];
    leave();
    if (dragged) return on.drop(from, at);
    if (from) on.click?.(at);
    on.point(at);
  };
  // A finger leaves as it lifts, which is when its figures are to be read.
  node.onpointerleave = (event) => event.pointerType === "touch" || leave();
  node.onpointercancel = node.onblur = leave;
  node.onkeydown = (event) => {
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The smaller and the larger of two points' `axis`, if they are far enough apart to be meant. */
export function dragged(from, to, axis) {
  return Math.abs(from[axis] - to[axis]) >= LEAST_DRAG ? [from[axis], to[axis]].sort((a, b) => a - b) : null;
}
