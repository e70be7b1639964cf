// The counters' history and the percentiles, over the chosen range.

import { addressed, go, watch } from "./address.js";
import { get, poll } from "./api.js";
import { Chart } from "./chart.js";
import { POOL_TONES } from "./counters.js";
import { byId, choices, element, fill, prose, refill, table } from "./dom.js";
import { counted, duration, moment } from "./format.js";

const DAY = 86400;
const RANGES = {
  "15m": 900,
  "1h": 3600,
  "6h": 21600,
  "24h": DAY,
  "7d": 7 * DAY,
  "30d": 30 * DAY,
  "1y": 365 * DAY,
  All: null,
};
const WINDOWS = 200;
const POINTS = { 50: "p50", 75: "p75", 90: "p90", 99: "p99", 100: "max" };
const UNITS = { Jobs: "jobs", Tasks: "tasks", Workunits: "work" };

const view = { capacity: "Cores", unit: "Jobs", history: null };
let charts;

export function startHistory() {
  const toggle = (key, labels) => {
    const node = element("div.choices");
    choices(node, labels, (label) => {
      view[key] = label;
      showCharts();
    });
    return node;
  };
  const controls = [toggle("capacity", ["Cores", "Nodes"]), toggle("unit", Object.keys(UNITS)), null, null];
  charts = controls.map((control) => new Chart(control, zoom));
  fill(
    byId("charts"),
    charts.map((chart) => chart.node),
  );

  const press = choices(byId("ranges"), Object.keys(RANGES), (range) => go({ range, from: null, to: null }));
  byId("from").onchange = byId("to").onchange = () => {
    const [from, to] = ["from", "to"].map((id) => new Date(byId(id).value) / 1000);
    if (from >= 0 && from < to) zoom(from, to);
  };
  const show = ({ range, history, percentiles }) => {
    press(range);
    showHistory(history);
    showPercentiles(percentiles);
  };
  watch(["range", "from", "to"], poll(5, load, show, showProblem));
}

function zoom(from, to) {
  go({ range: null, from: Math.floor(from / 60) * 60, to: Math.ceil(to / 60) * 60 });
}

async function load() {
  let range = addressed("from") ? null : addressed("range");
  let bounds = { from: addressed("from"), to: addressed("to") };
  if (!bounds.from) {
    const now = Math.ceil(Date.now() / 60000) * 60;
    if (!Object.hasOwn(RANGES, range)) {
      // An imported trace may have ended years ago.
      const { extent } = await get("history", { from: 0, to: 0 });
      range = extent && extent[1] < now - RANGES["1h"] ? "All" : "1h";
    }
    bounds = RANGES[range] ? { from: now - RANGES[range], to: now } : {};
  }
  const [history, percentiles] = await Promise.all([
    get("history", { ...bounds, limit: WINDOWS }),
    get("percentiles", { ...bounds, point: Object.keys(POINTS) }),
  ]);
  return { range, history, percentiles };
}

function showProblem(message) {
  if (view.history) {
    byId("history-note").textContent = "not up to date";
    return;
  }
  showEmpty(`There is no history to show. ${message}`);
  showPercentiles({ jobs: 0 });
}

function showEmpty(message) {
  byId("charts").hidden = Boolean(message);
  byId("history-empty").hidden = !message;
  refill(byId("history-empty"), prose(message));
}

function showHistory(history) {
  const { extent, windows, window, warning } = history;
  const isEmpty = !extent || !windows.length;
  view.history = isEmpty ? null : history;
  showEmpty(isEmpty ? "No history yet. Publish events, or load a scheduler's log with `streamperf import FILE`." : "");
  byId("history-note").textContent = isEmpty ? "" : warning || `by ${duration(window)}`;
  if (isEmpty) return;
  for (const [id, time] of [
    ["from", windows[0].start],
    ["to", windows.at(-1).end],
  ]) {
    if (document.activeElement !== byId(id)) byId(id).value = moment(time).slice(0, -3).replace(" ", "T");
  }
  showCharts();
}

function showCharts() {
  const { windows, window } = view.history;
  const of = (measure, group, kind, keys) =>
    keys.map((key) => ({ label: key, tone: key, kind, of: (one) => one[measure][group][key] }));
  const unit = UNITS[view.unit];
  const capacity =
    view.capacity === "Cores"
      ? [...of("mean", "cores", "area", ["busy"]), ...of("mean", "cores", "line", ["online", "offline", "unreachable"])]
      : [
          ...of("mean", "nodes", "area", ["online", "draining", "offline"]),
          ...of("mean", "nodes", "line", ["unreachable"]),
        ];
  charts[0].show(`${view.capacity}, mean`, windows, capacity);
  charts[1].show(`Open ${view.unit.toLowerCase()}, stacked`, windows, of("mean", unit, "area", ["running", "queued"]));
  const pools = poolSeries(windows);
  if (pools.length) charts[2].show("Pool allocation, and guarantee (dashed)", windows, pools);
  else charts[2].show(`${view.unit} queued per ${duration(window)}`, windows, of("entered", unit, "bars", ["queued"]));
  const ended = of("entered", unit, "bars", ["finished", "failed", "canceled"]);
  charts[3].show(`${view.unit} ended per ${duration(window)}`, windows, ended);
}

/** Of the pools that used most, each in its colour among the live counters if there are colours enough. */
function poolSeries(windows) {
  const names = Object.keys(windows[0].mean.pools);
  const used = new Map(
    names.map((name) => [name, windows.reduce((sum, one) => sum + one.mean.pools[name].allocation, 0)]),
  );
  const largest = new Set(names.toSorted((one, other) => used.get(other) - used.get(one)).slice(0, POOL_TONES));
  return names
    .filter((name) => largest.has(name))
    .flatMap((name, at) => [
      { label: name, tone: `series${at}`, kind: "line", of: (one) => one.mean.pools[name].allocation },
      { label: `${name} guarantee`, tone: `series${at}`, kind: "dashed", of: (one) => one.value.pools[name].guarantee },
    ]);
}

function showPercentiles({ jobs, exact, wait, response }) {
  byId("percentiles-note").textContent = jobs
    ? `${exact ? "" : "a sample of about "}${counted(jobs, "job")} ended in the range`
    : "";
  if (!jobs) return refill(byId("percentile-table"), element("p.empty", "No job ended in this range."));
  const cell = (seconds, tone) => {
    const width = `${(100 * (seconds ?? 0)) / (response[100] || 1)}%`;
    return element("div", duration(seconds), element(`p.gauge.${tone}`, element("span", { style: { width } })));
  };
  const rows = Object.entries(POINTS).map(([point, name]) => [
    name,
    cell(wait[point], "queued"),
    cell(response[point], "running"),
  ]);
  refill(byId("percentile-table"), table(["", "Wait", "Response"], rows));
}
