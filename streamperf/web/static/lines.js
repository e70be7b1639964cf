// Workunits over time, a line each, on a canvas.

import { plain } from "./dom.js";
import { timeTicks } from "./format.js";
import { clamp, dragged, gestures, hideTip, showTip } from "./pointing.js";

export const TONES = {
  queue: "queue",
  stage_in: "stage-in",
  compute: "compute",
  stage_out: "stage-out",
  ongoing: "running",
  suspended: "suspended",
  lost: "failed or lost",
};
const [AXIS, HEIGHT, THICKEST] = [22, 400, 18];

export class Lines {
  #frame;
  #canvas;
  #legend;
  #on;
  #lines = [];
  // {first, last, from, to}: the lines and the time that are shown.
  #view = null;
  // What is drawn: each line, or where they are thinner than a pixel, the longest of each pixel.
  #drawn = [];
  // The keys of the line that is opened, and of the one that is pointed at.
  #opened = null;
  #pointed = null;
  #drag = null;

  /** `on` has `describe(line)`, `open(line)` and `zoom(view, edit)`, where null is the whole. */
  constructor(frame, legend, on) {
    [this.#frame, this.#canvas, this.#legend, this.#on] = [frame, frame.querySelector("canvas"), legend, on];
    gestures(
      frame,
      {
        point: (at) => this.#point(this.#lineAt(at), at.x),
        click: (at) => {
          if (this.#lineAt(at)) on.open(this.#lineAt(at));
        },
        drag: (from, to) => {
          hideTip();
          this.#drag = [from, to].map((at) => this.#inPlot(at));
          this.#draw();
        },
        drop: (from, to) => this.#zoomTo(this.#inPlot(from), this.#inPlot(to)),
        leave: () => {
          this.#drag = this.#pointed = null;
          this.#draw();
        },
      },
      {
        ArrowUp: () => this.#step(-1),
        ArrowDown: () => this.#step(1),
        PageUp: () => this.#step(-20),
        PageDown: () => this.#step(20),
        Enter: () => this.#current && on.open(this.#current),
        "+": () => this.#scale(1 / 4),
        "=": () => this.#scale(1 / 4),
        "-": () => this.#scale(4),
      },
    );
    frame.ondblclick = () => on.zoom(null);
    frame.onwheel = (event) => {
      const lines = Math.ceil((Math.abs(event.deltaY) * this.#shown) / (2 * HEIGHT));
      if (this.#move(Math.sign(event.deltaY) * lines)) event.preventDefault();
    };
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(frame);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#draw();
  }

  /** How many lines can be told apart. A phone's screen keeps room to scroll by. */
  get capacity() {
    return Math.min(HEIGHT, Math.max(100, Math.round(innerHeight / 2)));
  }

  /** `zoom` may have `first` and `last`, and `from` and `to`. */
  show(lines, zoom, opened) {
    let [from, to] = [Infinity, -Infinity];
    for (const { spans } of lines.slice(zoom?.first, zoom?.last)) {
      for (const [, start, end] of spans) [from, to] = [Math.min(from, start), Math.max(to, end)];
    }
    if (from > to) from = to = 0;
    this.#view = { first: 0, last: lines.length, from, to: Math.max(to, from + 1), ...zoom };
    [this.#lines, this.#opened] = [lines, opened?.key];
    this.#draw();
  }

  get #shown() {
    return this.#view.last - this.#view.first;
  }

  get #gutter() {
    return clamp(Math.round(this.#frame.clientWidth / 6), 80, 180);
  }

  get #plot() {
    return { width: this.#frame.clientWidth - this.#gutter, height: Math.min(this.capacity, THICKEST * this.#shown) };
  }

  get #current() {
    return this.#drawn.find(({ key }) => key === (this.#pointed ?? this.#opened));
  }

  #inPlot({ x, y }) {
    return { x: clamp(x - this.#gutter, 0, this.#plot.width), y: clamp(y - AXIS, 0, this.#plot.height) };
  }

  #lineAt({ y }) {
    return this.#drawn[Math.floor(((y - AXIS) * this.#drawn.length) / this.#plot.height)];
  }

  #point(line, x = this.#gutter) {
    if (this.#pointed !== (this.#pointed = line?.key ?? null)) this.#draw();
    if (!line) return hideTip();
    const y = AXIS + ((this.#drawn.indexOf(line) + 0.5) * this.#plot.height) / this.#drawn.length;
    showTip(this.#frame, { x, y }, this.#on.describe(line));
  }

  #step(by) {
    const wanted = this.#current ? this.#drawn.indexOf(this.#current) + by : 0;
    const at = clamp(wanted, 0, this.#drawn.length - 1);
    this.#move(wanted - at);
    this.#point(this.#drawn[at]);
  }

  #move(lines) {
    const { first, last } = this.#view;
    const step = clamp(lines, -first, this.#lines.length - last);
    if (step) this.#on.zoom({ ...this.#view, first: first + step, last: last + step }, "scroll");
    return step !== 0;
  }

  #scale(factor) {
    const lines = clamp(Math.ceil(this.#shown * factor), 1, this.#lines.length);
    if (lines === this.#lines.length) return this.#on.zoom(null);
    const middle = this.#current ? this.#lines.indexOf(this.#current) : this.#view.first + this.#shown / 2;
    const first = clamp(Math.ceil(middle - lines / 2), 0, this.#lines.length - lines);
    this.#on.zoom({ ...this.#view, first, last: first + lines });
    this.#point(this.#current);
  }

  #zoomTo(one, other) {
    const { first, last, from, to } = this.#view;
    const { width, height } = this.#plot;
    const times = dragged(one, other, "x")?.map((x) => from + ((to - from) * x) / width);
    const lines = dragged(one, other, "y")?.map((y) => first + (this.#shown * y) / height);
    if (!times && !lines) return;
    this.#on.zoom({
      ...this.#view,
      ...(times && { from: times[0], to: Math.max(times[1], times[0] + 0.01) }),
      ...(lines && { first: Math.floor(lines[0]), last: Math.min(last, Math.ceil(lines[1])) }),
    });
  }

  #draw() {
    const canvas = this.#canvas;
    if (!this.#view || this.#frame.clientWidth <= this.#gutter) return;
    const { width, height } = this.#plot;
    canvas.style.height = `${AXIS + height}px`;
    canvas.width = (this.#gutter + width) * devicePixelRatio;
    canvas.height = (AXIS + height) * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(this.#gutter, AXIS);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    const { from, to } = this.#view;
    const x = (time) => clamp((width * (time - from)) / (to - from), 0, width);
    this.#drawn = this.#representatives(height);
    this.#drawFrame(pen, x);
    this.#drawLines(pen, x);
    if (this.#drag) {
      const [one, other] = this.#drag;
      pen.fillStyle = "#8884";
      pen.fillRect(one.x, one.y, other.x - one.x, other.y - one.y);
    }
  }

  #representatives(height) {
    const lines = this.#lines.slice(this.#view.first, this.#view.last);
    if (lines.length <= height) return lines;
    const longest = [];
    lines.forEach((line, at) => {
      const pixel = Math.floor((at * height) / lines.length);
      if (!longest[pixel] || line.seconds > longest[pixel].seconds) longest[pixel] = line;
    });
    return longest;
  }

  #drawFrame(pen, x) {
    const { width, height } = this.#plot;
    const gutter = this.#gutter;
    const text = getComputedStyle(this.#legend).color;
    const rule = getComputedStyle(this.#frame.closest(".panel")).borderTopColor;
    pen.textAlign = "center";
    for (const [time, label] of timeTicks(this.#view.from, this.#view.to, Math.max(4, width / 90))) {
      pen.fillStyle = rule;
      pen.fillRect(Math.round(x(time)), -4, 1, height + 4);
      pen.fillStyle = text;
      pen.fillText(label, Math.min(x(time), width - pen.measureText(label).width / 2), -9);
    }
    pen.textAlign = "left";
    let free = 0;
    this.#drawn.forEach((line, at) => {
      const y = Math.round((at * height) / this.#drawn.length);
      if (line.group === this.#drawn[at - 1]?.group || y < free) return;
      pen.fillStyle = rule;
      pen.fillRect(-gutter, y, gutter + width, 1);
      pen.fillStyle = text;
      pen.fillText(endOf(plain(line.work.task), pen, gutter - 8), -gutter, Math.min(y + 13, height - 2));
      free = y + 12;
    });
  }

  #drawLines(pen, x) {
    const { from, to } = this.#view;
    const colours = Object.fromEntries(
      [...this.#legend.children].map((item) => [item.className, getComputedStyle(item.firstChild).backgroundColor]),
    );
    const pitch = this.#plot.height / this.#drawn.length;
    const gap = pitch >= 9 ? 3 : pitch >= 4 ? 1 : 0;
    this.#drawn.forEach((line, at) => {
      const [top, bottom] = [Math.round(at * pitch) + gap, Math.round((at + 1) * pitch)];
      for (const [tone, start, end] of line.spans) {
        if (end < from || start > to) continue;
        pen.fillStyle = colours[tone];
        pen.fillRect(x(start), top, Math.max(tone.startsWith("stage") ? 0 : 1, x(end) - x(start)), bottom - top);
      }
      if (line.key !== this.#opened && line.key !== this.#pointed) return;
      pen.strokeStyle = getComputedStyle(line.key === this.#opened ? this.#frame : this.#legend).color;
      pen.strokeRect(-0.5, top - 1.5, this.#plot.width, bottom - top + 2);
    });
  }
}

/** As much of the end of `name` as fits. */
function endOf(name, pen, width) {
  let letters = [...name].slice(-60);
  if (letters.length < 60 && pen.measureText(name).width <= width) return name;
  while (pen.measureText(`…${letters.join("")}`).width > width) letters = letters.slice(1);
  return `…${letters.join("")}`;
}
