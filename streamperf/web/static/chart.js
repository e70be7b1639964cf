// A chart of windows over time, in SVG. Pointing at it shows a window's values, and dragging picks a range.

import { clipped, element, fill, hideTip, legendItem, showTip } from "./dom.js";
import { compact, moment, timeTicks } from "./format.js";

const MARGIN = { left: 40, right: 4, top: 6, bottom: 20 };
const LEAST_DRAG = 6;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The step between at most five round values that reach `most`. */
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  return Math.max(1, power * [1, 2, 5, 10].find((factor) => 5 * factor * power >= most));
}

export class Chart {
  #title = element("h3");
  #svg = shape("svg", { role: "img" });
  #cursor = shape("rect", { class: "cursor", y: MARGIN.top });
  #legend = element("ul.legend");
  #windows = [];
  #series = [];
  #draggedFrom = null;

  constructor(control, onRange) {
    const plot = element("div.plot", this.#svg);
    this.node = element("div.chart", element("header", this.#title, control), plot, this.#legend);
    new ResizeObserver(() => this.#draw()).observe(plot);
    this.#svg.onpointerdown = (event) => {
      this.#draggedFrom = this.#pointer(event);
      this.#svg.setPointerCapture(event.pointerId);
    };
    this.#svg.onpointermove = (event) => this.#point(event);
    this.#svg.onpointerup = (event) => {
      const ends = [this.#draggedFrom ?? this.#pointer(event), this.#pointer(event)].sort((a, b) => a - b);
      this.#leave();
      if (ends[1] - ends[0] >= LEAST_DRAG) onRange(...ends.map((x) => this.#timeAt(x)));
    };
    this.#svg.onpointerleave = this.#svg.onpointercancel = () => this.#leave();
  }

  /** Each series is {label, tone, kind, of(window)}. Areas and bars are stacked; dashed lines have no legend. */
  show(title, windows, series) {
    this.#title.textContent = this.#svg.ariaLabel = title;
    this.#windows = windows;
    this.#series = series.map((one) => ({ ...one, values: windows.map((window) => one.of(window) ?? 0) }));
    fill(
      this.#legend,
      series.filter((one) => one.kind !== "dashed").map((one) => legendItem(one.tone, clipped(one.label))),
    );
    this.#draw();
  }

  get #width() {
    return this.#svg.clientWidth - MARGIN.left - MARGIN.right;
  }

  #x(time) {
    const [from, to] = [this.#windows[0].start, this.#windows.at(-1).end];
    return MARGIN.left + (this.#width * (time - from)) / (to - from);
  }

  #timeAt(x) {
    const [from, to] = [this.#windows[0].start, this.#windows.at(-1).end];
    return from + ((x - MARGIN.left) * (to - from)) / this.#width;
  }

  #pointer(event) {
    const x = event.clientX - this.#svg.getBoundingClientRect().left;
    return Math.min(Math.max(x, MARGIN.left), MARGIN.left + this.#width);
  }

  #draw() {
    const windows = this.#windows;
    if (!windows.length || this.#width <= 0) return;
    let stack = windows.map(() => 0);
    const layers = this.#series.map((one) => {
      if (one.kind === "line" || one.kind === "dashed") return { ...one, high: one.values };
      const low = stack;
      stack = low.map((base, at) => base + one.values[at]);
      return { ...one, low, high: stack };
    });
    const most = Math.max(1, ...layers.flatMap((layer) => layer.high));
    const step = roundStep(most);
    const top = Math.ceil(most / step) * step;
    const floor = this.#svg.clientHeight - MARGIN.bottom;
    const y = (value) => floor - ((floor - MARGIN.top) * value) / top;

    const axes = [];
    for (let value = 0; value <= top; value += step) {
      axes.push(
        shape("path", { class: "grid", d: `M${MARGIN.left},${Math.round(y(value)) + 0.5}h${this.#width}` }),
        shape("text", { x: MARGIN.left - 7, y: y(value) + 4, "text-anchor": "end" }, compact(value)),
      );
    }
    for (const [time, label] of timeTicks(windows[0].start, windows.at(-1).end, this.#width / 62)) {
      axes.push(shape("text", { x: this.#x(time), y: floor + 15, "text-anchor": "middle" }, label));
    }
    this.#cursor.setAttribute("height", floor - MARGIN.top);
    this.#svg.replaceChildren(...axes, ...layers.reverse().flatMap((layer) => this.#paths(layer, y)), this.#cursor);
  }

  #paths({ kind, tone, values, low, high }, y) {
    const path = (style, d) => shape("path", { class: `${style} ${tone}`, d });
    const edges = this.#windows.map((window) => [this.#x(window.start), this.#x(window.end)]);
    if (!values.some(Boolean)) return [];
    if (kind === "bars") {
      const gap = Math.min(1.5, (edges[0][1] - edges[0][0]) / 5);
      const bars = edges.map(
        ([left, right], at) => `M${left},${y(low[at])}V${y(high[at])}H${right - gap}V${y(low[at])}z`,
      );
      return [path("bars", bars.join(""))];
    }
    // Through the middle of each window, and on to both ends of the range.
    const points = (levels) => [
      [edges[0][0], y(levels[0])],
      ...edges.map(([left, right], at) => [(left + right) / 2, y(levels[at])]),
      [edges.at(-1)[1], y(levels.at(-1))],
    ];
    const line = `M${points(high).join("L")}`;
    if (kind !== "area") return [path(kind, line)];
    return [path("area", `${line}L${points(low).reverse().join("L")}z`), path("line", line)];
  }

  #point(event) {
    if (!this.#windows.length) return;
    const x = this.#pointer(event);
    const at = Math.max(
      0,
      this.#windows.findLastIndex((window) => window.start <= this.#timeAt(x)),
    );
    const { start, end } = this.#windows[at];
    const ends = this.#draggedFrom === null ? [this.#x(start), this.#x(end)] : [this.#draggedFrom, x];
    this.#cursor.setAttribute("x", Math.min(...ends));
    this.#cursor.setAttribute("width", Math.abs(ends[1] - ends[0]));
    const value = (number) => (+number.toFixed(1)).toLocaleString("en");
    showTip(event, [
      moment(start).slice(0, -3),
      ...this.#series.map((one) => `${one.label}: ${value(one.values[at])}`),
    ]);
  }

  #leave() {
    this.#draggedFrom = null;
    this.#cursor.setAttribute("width", 0);
    hideTip();
  }
}
