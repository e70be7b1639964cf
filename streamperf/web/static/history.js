// The counters' history and the percentiles, over one range.

import { addressed, choices, chosen, go, link, rangeInputs } from "./address.js";
import { Chart } from "./chart.js";
import { POOL_TONES } from "./counters.js";
import { byId, element, fill, gauge, table } from "./dom.js";
import { count, counted, duration, minute, roundWindow, total } from "./format.js";
import { booksAreOld } from "./header.js";
import { live, prose, serverNow } from "./live.js";
import { poll, liveIsOld } from "./panel.js";

const DAY = 86400;
const RANGES = { "15m": 900, "1h": 3600, "6h": 21600, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "1y": 365 * DAY };
const WINDOWS = 200;
const POINTS = { 50: "p50", 75: "p75", 90: "p90", 99: "p99", 100: "max" };
const CAPACITIES = { cores: "Cores", gpus: "GPUs", nodes: "Nodes" };
const UNITS = { jobs: "Jobs", tasks: "Tasks", work: "Workunits" };
const SHARES = { pools: "Pools", queues: "Queues" };
const ENDS = ["finished", "failed", "canceled"];

// What the charts show, which is also what the percentiles are asked about.
let shown = null;

export function startHistory() {
  const toggle = (name, labels, ariaLabel) => {
    const node = element("div.choices", { ariaLabel });
    choices(node, name, labels);
    return node;
  };
  const controls = [
    toggle("capacity", CAPACITIES, "Capacity"),
    toggle("unit", UNITS, "Unit"),
    toggle("shares", SHARES, "Shares"),
  ];
  const charts = [...controls, null].map((control) => new Chart(control, zoom));
  byId("charts").append(...charts.map((chart) => chart.node));

  const names = Object.fromEntries([...Object.keys(RANGES), "All"].map((name) => [name, name]));
  const press = choices(byId("ranges"), "range", names, {
    also: { from: null, to: null },
    current: () => (addressed("from") ? null : (addressed("range") ?? shown?.preset)),
  });
  const setInputs = rangeInputs([byId("from"), byId("to")], byId("range-problem"), (from, to) =>
    zoom(new Date(from) / 1000, new Date(to) / 1000, "range"),
  );
  const askPercentiles = poll(byId("percentiles"), {
    every: 5,
    question: () => shown?.range ?? null,
    load: ([from, to], get) => get("percentiles", { from, to, point: Object.keys(POINTS) }),
    show: showPercentiles,
    old: isCutShort,
  });
  poll(byId("history"), {
    every: 5,
    question: () => ({ preset: addressed("range"), from: addressed("from"), to: addressed("to") }),
    load,
    show(answer) {
      shown = answer;
      press();
      askPercentiles();
      const { windows, window, warning, extent } = answer.history;
      if (extent) setInputs(...answer.range.map((time) => minute(time).replace(" ", "T")));
      fill(
        byId("history-note"),
        windows.length > 0 && `by ${duration(window)}`,
        !booksAreOld() && warning && ` · ${warning}`,
      );
      return whyEmpty(answer) ?? showCharts(charts, answer);
    },
    old: isCutShort,
  });
}

const zoom = (from, to, edit) =>
  go({ range: null, from: Math.floor(from / 60) * 60, to: Math.ceil(to / 60) * 60 }, edit);

const isCutShort = () => shown.range[1] >= shown.history.reach && (booksAreOld() || liveIsOld());

async function load({ preset, from, to }, get) {
  let bounds = { from, to, window: roundWindow(to - from, WINDOWS) };
  if (from === null) {
    const now = Math.ceil(serverNow() / 60) * 60;
    if (preset !== "All" && !Object.hasOwn(RANGES, preset)) {
      // An imported trace may have ended years ago.
      const { extent } = await get("history", { from: 0, to: 0 });
      preset = extent && extent[1] < now - RANGES["1h"] ? "All" : "1h";
    }
    bounds = preset === "All" ? {} : { from: now - RANGES[preset], to: now };
  }
  const history = await get("history", { ...bounds, limit: WINDOWS, known_only: true });
  return { preset, range: [history.start ?? 0, history.end ?? 0], history };
}

function whyEmpty({ range, history: { extent, windows, reach } }) {
  if (!extent) return prose("No history yet. Publish events, or load a scheduler's log with `streamperf import FILE`.");
  // Nodes that never said goodbye would otherwise stand online for ever after a trace has ended.
  const deserted = range[0] >= extent[1] + DAY && !windows.some(({ mean }) => mean.jobs.running + mean.jobs.queued);
  if (windows.length && range[1] > extent[0] && !deserted) return null;
  return [
    `No data in this range. The history runs from ${minute(extent[0])} to ${minute(Math.min(extent[1], reach ?? Infinity))}. `,
    element("a", { href: link({ range: "All", from: null, to: null }) }, "Show all of it"),
  ];
}

function showCharts(charts, { range, history: { windows, window } }) {
  const [capacity, unit] = [chosen("capacity", Object.keys(CAPACITIES)), chosen("unit", Object.keys(UNITS))];
  const of = (measure, group, kind, keys) =>
    keys.map((key) => ({ label: key, tone: key, kind, of: (one) => one[measure][group][key] }));
  const [areas, lines] =
    capacity === "nodes"
      ? [["online", "draining", "offline"], ["unreachable"]]
      : [["busy"], ["online", "offline", "unreachable"]];
  const [pools, queues] = [poolSeries(windows), queueSeries(windows)];
  const shares = addressed("shares") ?? (pools.length || !queues.length ? "pools" : "queues");
  const per = `per ${duration(window)}`;
  const contents = [
    [`${CAPACITIES[capacity]}, mean`, [...of("mean", capacity, "area", areas), ...of("mean", capacity, "line", lines)]],
    [`Open ${UNITS[unit].toLowerCase()}, stacked`, of("mean", unit, "area", ["running", "queued"])],
    pools.length && shares !== "queues"
      ? ["Allocation, and guarantee (dashed)", pools]
      : queues.length
        ? ["Queued workunits, by queue", queues]
        : [`${UNITS[unit]} queued ${per}`, of("entered", unit, "bars", ["queued"])],
    [`${UNITS[unit]} ended ${per}`, of("entered", unit, "bars", ENDS)],
  ];
  contents.forEach(([title, series], at) => charts[at].show(title, range, windows, series));
  charts[0].node.querySelector("[value=gpus]").hidden =
    capacity !== "gpus" &&
    !live.counters?.value.gpus?.total &&
    !windows.some(({ mean }) => mean.gpus?.total || mean.gpus?.busy);
  charts[2].node.querySelector(".choices").hidden = !pools.length || !queues.length;
}

/** The names in `group` with the most of `key`, in their own order, so that each keeps its colour. */
function largest(windows, group, key) {
  const names = Object.keys(windows[0].mean[group] ?? {});
  const sums = new Map(names.map((name) => [name, total(windows.map(({ mean }) => mean[group][name][key]))]));
  const kept = new Set(names.toSorted((one, other) => sums.get(other) - sums.get(one)).slice(0, POOL_TONES));
  return names.filter((name) => kept.has(name)).map((name, at) => [name, `series${at}`]);
}

const poolSeries = (windows) =>
  largest(windows, "pools", "allocation").flatMap(([name, tone]) => [
    { label: name, tone, kind: "line", of: (one) => one.mean.pools[name].allocation },
    { label: `${name} guarantee`, tone, kind: "dashed", of: (one) => one.value.pools[name].guarantee },
  ]);

const queueSeries = (windows) =>
  largest(windows, "queues", "queued").map(([name, tone]) => ({
    label: name,
    tone,
    kind: "line",
    of: (one) => one.mean.queues[name].queued,
  }));

function showPercentiles({ jobs, exact, wait, response }) {
  const ended = total(shown.history.windows.flatMap(({ entered }) => ENDS.map((state) => entered.jobs[state])));
  const unsealed = exact ? Math.max(0, ended - jobs) : 0;
  fill(
    byId("percentiles-note"),
    jobs > 0 && `${exact ? "" : "a sample of about "}${counted(jobs, "job")} ended in the range`,
    jobs > 0 && unsealed > 0 && `, and ${count(unsealed)} not sealed yet`,
  );
  if (!jobs && unsealed) return `${counted(unsealed, "job")} ended in this range. A job counts here once it is sealed.`;
  if (!jobs) return isCutShort() ? "No job is known to have ended in this range." : "No job ended in this range.";
  const cell = (seconds, tone) => element("div.gauged", duration(seconds), gauge(tone, seconds / response[100]));
  fill(
    byId("percentile-table"),
    table("Percentiles", Object.keys(POINTS), [
      ["Jobs", (point) => POINTS[point]],
      ["Wait", (point) => cell(wait[point], "queued")],
      ["Response", (point) => cell(response[point], "running")],
    ]),
  );
}
