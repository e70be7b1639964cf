// A job's workunits over time, a line each, on a canvas. Dragging zooms in on lines and time.

import { byId, choices, fill, hideTip, legendItem, plain, showTip } from "./dom.js";
import { count, counted, duration, timeTicks } from "./format.js";

const TONES = {
  queue: "queue",
  stage_in: "stage-in",
  compute: "compute",
  stage_out: "stage-out",
  ongoing: "running",
  lost: "failed or lost",
};
const [GUTTER, AXIS, HEIGHT, THICKEST, LEAST_DRAG] = [112, 22, 400, 18, 6];
const ORDERS = {
  Start: (one, other) => one.start - other.start,
  Rank: () => 0,
  Duration: (one, other) => other.seconds - one.seconds,
  Host: (one, other) => one.host.localeCompare(other.host, "en", { numeric: true }) || one.start - other.start,
};

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const TONE_OF = { running: "ongoing", failed: "lost", other: "compute" };

function lineOf(work, group) {
  const spans = work.spans.map(([phase, from, to]) => [TONE_OF[phase] ?? phase, from, to]);
  const busy = spans.filter(([tone]) => tone !== "queue");
  const seconds = busy.reduce((sum, [, from, to]) => sum + to - from, 0);
  return { work, group, spans, seconds, start: busy[0]?.[1] ?? Number.MAX_VALUE, host: work.attempts.at(-1)?.host ?? "" };
}

function describe({ work, spans }) {
  const queued = spans.reduce((sum, [tone, from, to]) => sum + (tone === "queue" ? to - from : 0), 0);
  const attempts = work.attempts.slice(-5).map((run) => {
    const took = run.start !== undefined && run.end !== undefined ? ` after ${duration(run.end - run.start)}` : "";
    return `Attempt ${run.attempt}${run.host ? ` on ${run.host}` : ""}: ${run.status}${took}${run.reason ? `, ${run.reason}` : ""}`;
  });
  const { stage_in = 0, stage_out = 0 } = work.attempts.at(-1) ?? {};
  const transfers = stage_in + stage_out > 0 && `Stage-in ${duration(stage_in)}, stage-out ${duration(stage_out)}`;
  return [
    `${work.task}, rank ${work.rank}: ${work.state}`,
    `In the queue for ${duration(queued)}`,
    ...attempts,
    transfers,
  ];
}

export class Timeline {
  #canvas = byId("timeline");
  #lines = [];
  #order = "Start";
  #total = 0;
  // {first, last, from, to}: the lines and the time of the whole job, and of the part that was zoomed in on.
  #whole = null;
  #zoom = null;
  // What is drawn: each line, or where they are thinner than a pixel, the longest of each pixel.
  #drawn = [];
  #drag = null;

  constructor() {
    const canvas = this.#canvas;
    fill(
      byId("timeline-legend"),
      Object.entries(TONES).map(([tone, label]) => legendItem(tone, label)),
    );
    choices(byId("timeline-order"), Object.keys(ORDERS), (order) => {
      this.#order = order;
      this.#arrange();
    });
    byId("timeline-reset").onclick = canvas.ondblclick = () => this.reset();
    canvas.onpointerdown = (event) => {
      this.#drag = { from: this.#pointer(event), to: this.#pointer(event) };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => this.#point(event);
    canvas.onpointerup = () => this.#zoomIn();
    canvas.onpointerleave = hideTip;
    canvas.onpointercancel = () => (this.#drag = null);
    canvas.onwheel = (event) => this.#scroll(event);
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#draw();
  }

  show({ workunits, total }) {
    const groups = new Map();
    let [from, to] = [Infinity, -Infinity];
    this.#total = total;
    this.#lines = workunits.map((work) => {
      if (!groups.has(work.task)) groups.set(work.task, groups.size);
      const line = lineOf(work, groups.get(work.task));
      for (const [, start, end] of line.spans) [from, to] = [Math.min(from, start), Math.max(to, end)];
      return line;
    });
    this.#whole = from <= to ? { first: 0, last: workunits.length, from, to: Math.max(to, from + 1) } : null;
    if (this.#zoom?.last > workunits.length) this.#zoom = null;
    this.#arrange();
  }

  reset() {
    this.#zoom = null;
    this.#draw();
  }

  get #view() {
    return this.#zoom ?? this.#whole;
  }

  get #plot() {
    const { first, last } = this.#view;
    return { width: this.#canvas.clientWidth - GUTTER, height: Math.min(HEIGHT, THICKEST * (last - first)) };
  }

  #arrange() {
    const within = ORDERS[this.#order];
    this.#lines.sort((one, other) => one.group - other.group || within(one, other) || one.work.rank - other.work.rank);
    this.#draw();
  }

  #pointer({ offsetX, offsetY }) {
    return { x: clamp(offsetX - GUTTER, 0, this.#plot.width), y: clamp(offsetY - AXIS, 0, this.#plot.height) };
  }

  #point(event) {
    const { y } = this.#pointer(event);
    if (this.#drag) {
      this.#drag.to = this.#pointer(event);
      hideTip();
      this.#draw();
    } else {
      const line = this.#drawn[Math.floor((y * this.#drawn.length) / this.#plot.height)];
      line && event.offsetY > AXIS ? showTip(event, describe(line)) : hideTip();
    }
  }

  #zoomIn() {
    if (!this.#drag) return;
    const [[left, right], [top, bottom]] = ["x", "y"].map((axis) =>
      [this.#drag.from[axis], this.#drag.to[axis]].sort((a, b) => a - b),
    );
    const { first, last, from, to } = this.#view;
    const { width, height } = this.#plot;
    const time = (x) => from + ((to - from) * x) / width;
    const line = (y) => first + ((last - first) * y) / height;
    const times = right - left >= LEAST_DRAG && { from: time(left), to: Math.max(time(right), time(left) + 0.01) };
    const lines = bottom - top >= LEAST_DRAG && {
      first: Math.floor(line(top)),
      last: Math.min(last, Math.ceil(line(bottom))),
    };
    if (times || lines) this.#zoom = { ...this.#view, ...times, ...lines };
    this.#drag = null;
    this.#draw();
  }

  #scroll(event) {
    const zoom = this.#zoom;
    if (!zoom || zoom.last - zoom.first === this.#lines.length) return;
    event.preventDefault();
    const lines =
      Math.sign(event.deltaY) * Math.ceil((Math.abs(event.deltaY) * (zoom.last - zoom.first)) / (2 * HEIGHT));
    const step = clamp(lines, -zoom.first, this.#lines.length - zoom.last);
    Object.assign(zoom, { first: zoom.first + step, last: zoom.last + step });
    this.#draw();
  }

  #draw() {
    const canvas = this.#canvas;
    canvas.hidden = byId("timeline-legend").hidden = !this.#whole;
    byId("timeline-reset").hidden = !this.#zoom;
    byId("timeline-note").textContent = this.#whole ? this.#note() : "No workunit has been queued or started.";
    if (!this.#whole || canvas.clientWidth <= GUTTER) return;
    const { width, height } = this.#plot;
    canvas.style.height = `${AXIS + height}px`;
    canvas.width = (GUTTER + width) * devicePixelRatio;
    canvas.height = (AXIS + height) * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(GUTTER, AXIS);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    const { from, to } = this.#view;
    const x = (time) => clamp((width * (time - from)) / (to - from), 0, width);
    this.#drawn = this.#representatives(height);
    this.#drawFrame(pen, x);
    this.#drawLines(pen, x);
    if (this.#drag) {
      const { from, to } = this.#drag;
      pen.fillStyle = "#8884";
      pen.fillRect(from.x, from.y, to.x - from.x, to.y - from.y);
    }
  }

  #note() {
    const { first, last } = this.#view;
    const all = counted(this.#total, "workunit");
    const shown = last - first < this.#total ? `${count(first + 1)} to ${count(last)} of ${all}` : all;
    const each = last - first > HEIGHT ? `; a line is the longest of ${count(Math.ceil((last - first) / HEIGHT))}` : "";
    return `${shown}${each}. Drag to zoom${this.#zoom ? ", scroll to move" : ""}.`;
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
    const text = getComputedStyle(byId("timeline-note")).color;
    const rule = getComputedStyle(this.#canvas.parentNode).borderTopColor;
    pen.textAlign = "center";
    for (const [time, label] of timeTicks(this.#view.from, this.#view.to, width / 90)) {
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
      const name = plain(line.work.task);
      pen.fillStyle = rule;
      pen.fillRect(-GUTTER, y, GUTTER + width, 1);
      pen.fillStyle = text;
      pen.fillText(
        name.length > 17 ? `${name.slice(0, 16)}…` : name,
        -GUTTER,
        Math.min(y + 12, height - 2),
        GUTTER - 8,
      );
      free = y + 12;
    });
  }

  #drawLines(pen, x) {
    const { from, to } = this.#view;
    const swatches = [...byId("timeline-legend").children];
    const colours = Object.fromEntries(
      swatches.map((item) => [item.className, getComputedStyle(item.firstChild).backgroundColor]),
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
    });
  }
}
