// A chart of windows over time, in SVG. Pointing, tapping or the arrow keys give a window's values; dragging zooms.

import { clipped, element, fill, legendItem } from "./dom.js";
import { amount, compact, minute, timeTicks } from "./format.js";
import { clamp, dragged, gestures, showTip } from "./pointing.js";

const MARGIN = { left: 40, right: 4, top: 6, bottom: 20 };

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The step between at most five round values that reach `most`. */
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  return power * [1, 2, 5, 10].find((factor) => 5 * factor * power >= most);
}

export class Chart {
  #title = element("h3");
  #picture = shape("g", {});
  #cursor = shape("rect", { class: "cursor", y: MARGIN.top });
  #svg = shape("svg", { "aria-hidden": true }, this.#picture, this.#cursor);
  #plot = element("div.plot", { role: "application", ariaRoleDescription: "chart" }, this.#svg);
  #legend = element("ul.legend");
  #shown = { windows: [] };
  // The window that is pointed at.
  #at = null;

  /** `onRange(from, to)` gets the edges of the windows that were chosen. */
  constructor(control, onRange) {
    this.node = element("div.chart", element("header", this.#title, control), this.#plot, this.#legend);
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
    const last = () => this.#shown.windows.length - 1;
    const zoom = (first, final) => {
      const [from, to] = [first, final].map((at) => this.#shown.windows[clamp(at, 0, last())]);
      onRange(from.start, to.end);
    };
    const step = (by) => () => this.#point(this.#at === null ? last() : clamp(this.#at + by, 0, last()));
    const around = () => {
      const [at, reach] = [this.#at ?? last(), Math.floor(last() / 8)];
      zoom(at - reach, at + reach);
    };
    gestures(
      this.#plot,
      {
        point: ({ x, y }) => this.#point(this.#windowAt(x), y),
        drag: (from, to) => this.#shade(from.x, to.x),
        drop: (from, to) => dragged(from, to, "x") && zoom(...dragged(from, to, "x").map((x) => this.#windowAt(x))),
        leave: () => {
          this.#at = null;
          this.#shade(0, 0);
        },
      },
      {
        ArrowLeft: step(-1),
        ArrowRight: step(1),
        PageUp: step(-10),
        PageDown: step(10),
        Home: () => this.#point(0),
        End: () => this.#point(last()),
        Enter: around,
      },
    );
  }

  /**
   * `range` is the time axis, which `windows` need not fill. A window may have a `label`.
   * Each series is {label, tone, kind, of(window), href}. Areas and bars are stacked; dashed lines have no legend.
   */
  show(title, range, windows, series, { whole = true } = {}) {
    fill(this.#title, title);
    this.#plot.ariaLabel = `${title}. Arrow keys read the values, and Enter zooms in.`;
    const valued = series.map((one) => ({ ...one, values: windows.map((window) => one.of(window) ?? 0) }));
    this.#shown = { range, windows, series: valued, whole };
    const named = ({ label, href }) => (href ? element("a", { href }, clipped(label)) : clipped(label));
    fill(
      this.#legend,
      series.filter((one) => one.kind !== "dashed").map((one) => legendItem(one.tone, named(one))),
    );
    this.#draw();
  }

  get #width() {
    return this.#plot.clientWidth - MARGIN.left - MARGIN.right;
  }

  #x(time) {
    const [from, to] = this.#shown.range;
    return MARGIN.left + this.#width * clamp((time - from) / (to - from), 0, 1);
  }

  #windowAt(x) {
    return Math.max(
      0,
      this.#shown.windows.findLastIndex(({ start }) => this.#x(start) <= x),
    );
  }

  #draw() {
    const { range, windows, series, whole } = this.#shown;
    if (!windows.length || this.#width <= 0) return;
    let stack = windows.map(() => 0);
    const layers = series.map((one) => {
      if (one.kind === "line" || one.kind === "dashed") return { ...one, high: one.values };
      const low = stack;
      stack = low.map((base, at) => base + one.values[at]);
      return { ...one, low, high: stack };
    });
    const most = Math.max(0, ...layers.flatMap((layer) => layer.high)) || 1;
    const step = Math.max(whole ? 1 : 0, roundStep(most));
    const steps = Math.ceil(most / step);
    const floor = this.#plot.clientHeight - MARGIN.bottom;
    const y = (value) => floor - ((floor - MARGIN.top) * value) / (steps * step);

    const axes = [];
    for (let at = 0; at <= steps; at++) {
      axes.push(
        shape("path", { class: "grid", d: `M${MARGIN.left},${Math.round(y(at * step)) + 0.5}h${this.#width}` }),
        shape("text", { x: MARGIN.left - 7, y: y(at * step) + 4, "text-anchor": "end" }, compact(at * step)),
      );
    }
    for (const [time, label] of timeTicks(...range, this.#width / 62)) {
      const x = Math.min(this.#x(time), this.#plot.clientWidth - 14);
      axes.push(shape("text", { x, y: floor + 15, "text-anchor": "middle" }, label));
    }
    const [known, right] = [windows.at(-1).end, range[1]].map((time) => this.#x(time));
    if (known < right) {
      axes.push(shape("path", { class: "unknown", d: `M${known},${MARGIN.top}H${right}V${floor}H${known}z` }));
      const middle = { x: (known + right) / 2, y: floor / 2, "text-anchor": "middle" };
      if (right - known > 50) axes.push(shape("text", middle, "no data"));
    }
    this.#cursor.setAttribute("height", floor - MARGIN.top);
    this.#picture.replaceChildren(...axes, ...layers.reverse().flatMap((layer) => this.#paths(layer, y)));
  }

  #paths({ kind, tone, values, low, high }, y) {
    const path = (style, d) => shape("path", { class: `${style} ${tone}`, d });
    const edges = this.#shown.windows.map((window) => [this.#x(window.start), this.#x(window.end)]);
    if (!values.some(Boolean)) return [];
    if (kind === "bars") {
      const bars = edges.map(([left, right], at) => {
        const gap = Math.min(4, (right - left) / 5);
        return `M${left},${y(low[at])}V${y(high[at])}H${right - gap}V${y(low[at])}z`;
      });
      return [path("bars", bars.join(""))];
    }
    // Through the middle of each window, and on to both ends of the data.
    const points = (levels) => [
      [edges[0][0], y(levels[0])],
      ...edges.map(([left, right], at) => [(left + right) / 2, y(levels[at])]),
      [edges.at(-1)[1], y(levels.at(-1))],
    ];
    const line = `M${points(high).join("L")}`;
    if (kind !== "area") return [path(kind, line)];
    return [path("area", `${line}L${points(low).reverse().join("L")}z`), path("line", line)];
  }

  #shade(one, other) {
    const [left, right] = [one, other].map((x) => clamp(x, MARGIN.left, MARGIN.left + this.#width));
    this.#cursor.setAttribute("x", Math.min(left, right));
    this.#cursor.setAttribute("width", Math.abs(right - left));
  }

  #point(at, y = MARGIN.top) {
    const { windows, series } = this.#shown;
    if (!windows[at]) return;
    const { start, end, label = minute(start) } = windows[(this.#at = at)];
    this.#shade(this.#x(start), this.#x(end));
    const values = series.map((one) => [one.tone, one.label, amount(one.values[at])]);
    showTip(this.#plot, { x: this.#x((start + end) / 2), y }, [label, ...values]);
  }
}
