// The Usage view: what was used over time, by whom, how long it waited, and what was wasted.

import {
  addressed,
  allAddressed,
  bind,
  choices,
  chosen,
  go,
  isOpened,
  link,
  opener,
  rangeInputs,
  watch,
} from "./address.js";
import { urlOf, withToken } from "./api.js";
import { Chart } from "./chart.js";
import { byId, clipped, element, fill, gauge, table, tile } from "./dom.js";
import { ZONE, amount, count, day, duration, moment, percent, startOfDay, total } from "./format.js";
import { booksAreOld } from "./header.js";
import { chip, jobLink } from "./jobs.js";
import { live, onLive, prose, serverNow } from "./live.js";
import { poll, liveIsOld } from "./panel.js";
import { clamp } from "./pointing.js";

const [HOUR, DAY] = [3600, 86400];
// Seconds: between reports, between those that lack work, and for the latest events to be counted.
const [EVERY, SOONER, SETTLED] = [60, 15, 2];
const [STACKED, RANKED, FEW_ROWS, MAX_ROWS] = [7, 6, 15, 1000];
const KEYS = "account owner queue qos project group department pool source name task status gpu_type job".split(" ");
// What a click leads on to: the first of these that is not fixed yet.
const NARROWING = ["owner", "name", "job"];
const PERIODS = {
  today: "Today",
  "7d": "7d",
  "30d": "30d",
  month: "This month",
  last: "Last month",
  "1y": "1y",
  all: "All",
};
// By column: its name, and how many of it make one of that.
const MEASURES = {
  core_seconds: ["Core-hours", HOUR],
  gpu_seconds: ["GPU-hours", HOUR],
  billing_seconds: ["Billing hours", HOUR],
  cost: ["Cost", 1],
};
const WASTES = {
  wasted_core_seconds: ["Cores", HOUR, "core-hours held, and not used"],
  wasted_memory_byte_seconds: ["Memory", HOUR * 2 ** 30, "GiB-hours requested, and not used"],
  failed_gpu_seconds: ["GPUs", HOUR, "GPU-hours of attempts that failed"],
};
const NOTHING = "Nothing was used in this period.";

const labels = (options) => Object.fromEntries(Object.entries(options).map(([name, [label]]) => [name, label]));
const hours = (seconds) => amount(seconds == null ? null : seconds / HOUR);
const groupKey = () => addressed("by") ?? KEYS[0];
const measure = () => chosen("measure", Object.keys(MEASURES));
const measured = (row, name = measure()) => row[name] / MEASURES[name][1];
const nameOf = (value) => value ?? "(none)";

// The span of the history, which is what "All" means, and decides the period that the view opens on.
let extent = null;

export function startUsage() {
  const select = byId("by");
  watch(() => {
    const keys = new Set([...KEYS, groupKey()]);
    fill(
      select,
      [...keys].map((key) => new Option(key, key)),
    );
  });
  bind(select, "by", { initial: KEYS[0] });
  choices(byId("measures"), "measure", labels(MEASURES));
  choices(byId("wastes"), "waste", labels(WASTES));
  onLive(() => (byId("measures").querySelector("[value=cost]").hidden = !live.cluster?.rates));
  const press = choices(byId("periods"), "period", PERIODS, { also: { first: null, last: null }, current: preset });
  const setDays = rangeInputs([byId("first"), byId("last")], byId("period-problem"), (first, last) =>
    go({ period: null, first, last }, "period"),
  );
  withToken(byId("csv"));

  const panels = [startSummary(), startChart(), startUtilisation(), ...startRankings(), startTable()];
  const showScope = () => {
    press();
    if (!extent) return;
    const { from, to } = range();
    setDays(day(from), day(to - 1));
    const filters = allAddressed("where");
    fill(
      byId("usage-scope"),
      filters.map((one) =>
        chip(one.replace("=", " ").replace(/ $/, " (none)"), link({ where: filters.filter((other) => other !== one) })),
      ),
    );
  };
  watch(showScope);
  poll(byId("periods"), {
    every: EVERY,
    // Without a history, the panels still ask, and say themselves what is wrong.
    load: (_, get) => get("history", { from: 0, to: 0 }).catch(() => ({})),
    show(history) {
      extent = history.extent ?? extent ?? [serverNow(), serverNow()];
      showScope();
      panels.forEach((update) => update());
    },
  });
}

function preset() {
  if (addressed("first") || addressed("last")) return null;
  // An imported trace may have ended years ago.
  return Object.hasOwn(PERIODS, addressed("period"))
    ? addressed("period")
    : extent?.[1] < serverNow() - 30 * DAY
      ? "all"
      : recent();
}

/** The shortest period that has all of a young history. */
const recent = () =>
  extent?.[0] >= startOfDay(day(serverNow())) ? "today" : extent?.[0] >= serverNow() - 6 * DAY ? "7d" : "30d";

/** In whole days of the browser's zone. */
function range() {
  const today = day(serverNow());
  const month = (later) => new Date(today.slice(0, 4), today.slice(5, 7) - 1 + later) / 1000;
  const lastDays = (days) => [startOfDay(today, 1 - days), startOfDay(today, 1)];
  const isOver = extent[1] < serverNow() - 30 * DAY;
  const all = [startOfDay(day(extent[0])), startOfDay(isOver ? day(extent[1]) : today, 1)];
  const [from, to] = {
    today: lastDays(1),
    "7d": lastDays(7),
    "30d": lastDays(30),
    "1y": lastDays(365),
    month: [month(0), startOfDay(today, 1)],
    last: [month(-1), month(0)],
    all,
  }[preset()] ?? [
    addressed("first") ? startOfDay(addressed("first")) : all[0],
    addressed("last") ? startOfDay(addressed("last"), 1) : all[1],
  ];
  return { from, to };
}

const scope = () => ({ ...range(), timezone: ZONE, where: allAddressed("where") });

let round = { due: 0 };

/** Running work grows between one report and the next, so all panels count up to one `time` until the next is `due`. */
function presentRound() {
  const now = serverNow();
  if (now >= round.due) round = { time: Math.floor(now) - SETTLED, due: now + EVERY };
  return round;
}

/** A panel whose `question` may take the scope for granted. */
const usagePanel = (id, { question, load = (query, get) => get("usage", query), show }) =>
  poll(byId(id), {
    every: ({ rest }) => rest,
    question: () => extent && question(),
    async load(query, get) {
      const { time, due } = presentRound();
      const until = query.from < time && time < query.to ? time : null;
      let lacking = false;
      const answer = await load(query, async (name, asked) => {
        const report = await get(name, name === "usage" ? { ...asked, to: until ?? asked.to } : asked);
        lacking ||= Boolean(report.warning && live.counters);
        return report;
      });
      return { ...answer, until, rest: clamp(due - serverNow() + 0.1, 0, lacking ? SOONER : EVERY + 1) };
    },
    show: (answer) => show(answer, byId(id).querySelector(".body"), byId(id).querySelector("header .note")),
    old: () => range().to > serverNow() - DAY && (booksAreOld() || liveIsOld()),
  });

/** The address that looks into one value of a key, or opens it if it is a job. */
function into(key, value) {
  if (key === "job") return jobLink({ job: value });
  const where = [...allAddressed("where").filter((one) => !one.startsWith(`${key}=`)), `${key}=${value ?? ""}`];
  const isFree = (next) =>
    !where.some((one) => one.startsWith(`${next}=`)) && !(next === "owner" && live.cluster?.restricted);
  return link({ where, by: NARROWING.find(isFree) });
}

const linked = (key) => (row) => element("a", { href: into(key, row[key]) }, clipped(nameOf(row[key])));

const startSummary = () =>
  usagePanel("usage-summary", {
    question: scope,
    show({ total: all, currency, warning, until }, body, note) {
      fill(note, until && `up to ${moment(until).slice(-8)}`);
      if (!all.jobs) return prose(`${NOTHING} ${warning}`);
      const running = (seconds) => seconds > 0 && `${hours(seconds)} still running`;
      fill(
        body,
        warning && element("p.notice", prose(warning)),
        element(
          "div.tiles",
          tile("Core-hours", hours(all.core_seconds), running(all.running_core_seconds)),
          tile("GPU-hours", hours(all.gpu_seconds), running(all.running_gpu_seconds)),
          "cost" in all && tile("Cost", money(all.cost), currency),
          tile("Jobs", count(all.jobs), `in ${count(all.attempts)} attempts`),
          tile(
            "CPU efficiency",
            percent(all.cpu_efficiency),
            all.cpu_efficiency === null ? "not reported" : `${hours(all.wasted_core_seconds)} core-hours idle`,
          ),
          tile(
            "Memory efficiency",
            percent(all.memory_efficiency),
            all.memory_efficiency === null ? "not reported" : "of what was requested",
          ),
          tile("Median wait", duration(all.wait_p50), all.wait_p95 !== null && `95% within ${duration(all.wait_p95)}`),
        ),
      );
    },
  });

const money = (cost) => (cost == null ? "–" : cost.toLocaleString("en", { minimumFractionDigits: 2 }));

function periodOf({ from, to }) {
  const days = (to - from) / DAY;
  return days <= 3.5 ? "hour" : days <= 130 ? "day" : days <= 4000 ? "month" : "year";
}

/** The periods of a range that began before `known`, as the server labels them. An hour is known by its start instead. */
function windowsOf({ from, to }, period, known) {
  const windows = [];
  for (let start = from; start < Math.min(to, known); start = windows.at(-1).end) {
    const date = new Date(start * 1000);
    const end = {
      hour: start + HOUR,
      day: startOfDay(day(start), 1),
      month: new Date(date.getFullYear(), date.getMonth() + 1) / 1000,
      year: new Date(date.getFullYear() + 1, 0) / 1000,
    }[period];
    const label = period === "hour" ? undefined : day(start).slice(0, { day: 10, month: 7, year: 4 }[period]);
    windows.push({ start, end: Math.min(end, to), label, id: label ?? start });
  }
  return windows;
}

const byWindow = (rows, period) =>
  Map.groupBy(rows, (row) => (period === "hour" ? new Date(row.hour) / 1000 : row[period]));

function chartIn(id) {
  const chart = new Chart(null, (from, to) => go({ period: null, first: day(from), last: day(to - 1) }));
  byId(id).querySelector(".body").append(chart.node);
  return chart;
}

/** The axis leaves out the periods that are still to come. */
function showBars(chart, name, query, period, known, series) {
  const axis = [query.from, windowsOf(query, period, serverNow()).at(-1)?.end ?? query.to];
  chart.show(`${name} per ${period}`, axis, windowsOf(query, period, known), series, { whole: false });
}

function startChart() {
  const chart = chartIn("usage-chart");
  return usagePanel("usage-chart", {
    question: () => ({ ...scope(), by: groupKey(), sort: measure() }),
    async load({ by: key, sort, ...query }, get) {
      const period = periodOf(query);
      const largest = await get("usage", { ...query, by: key, sort, top: STACKED });
      const values = largest.rows.filter((row) => row[sort] > 0).map((row) => row[key]);
      if (!values.length) return { values };
      const where = [
        ...query.where.filter((one) => !one.startsWith(`${key}=`)),
        ...values.map((value) => `${key}=${value ?? ""}`),
      ];
      const [parts, whole] = await Promise.all([
        get("usage", { ...query, where, by: [period, key] }),
        largest.left_out > 0 && get("usage", { ...query, by: period }),
      ]);
      return {
        time: largest.time,
        query,
        key,
        period,
        values,
        parts: byWindow(parts.rows, period),
        whole: whole && byWindow(whole.rows, period),
      };
    },
    show({ time, query, key, period, values, parts, whole }) {
      const [name] = MEASURES[measure()];
      if (!values.length) return `No ${name.toLowerCase()} in this period.`;
      const sum = (rows = []) => total(rows.map((row) => measured(row)));
      const series = values.map((value, at) => ({
        label: nameOf(value),
        href: into(key, value),
        tone: `series${at}`,
        kind: "bars",
        of: ({ id }) => sum(parts.get(id)?.filter((row) => row[key] === value)),
      }));
      const rest = ({ id }) => Math.max(0, sum(whole.get(id)) - sum(parts.get(id)));
      if (whole) series.push({ label: "all others", tone: "other", kind: "bars", of: rest });
      showBars(chart, name, query, period, time, series);
    },
  });
}

function startUtilisation() {
  const chart = chartIn("utilisation");
  const figures = element("div.tiles");
  chart.node.before(figures);
  return usagePanel("utilisation", {
    question: () => ({ ...range(), timezone: ZONE, by: periodOf(range()) }),
    load: async (query, get) => ({ query, report: await get("utilisation", query) }),
    show({ query, report: { rows, total: all, time } }) {
      if (!all.available_core_seconds && !all.down_core_seconds) return "No node was reported in this period.";
      const figure = (name, kind) =>
        tile(
          name,
          percent(all[`${kind}_utilisation`]),
          `of ${hours(all[`available_${kind}_seconds`])} h; ${hours(all[`down_${kind}_seconds`])} h down`,
        );
      const hasGpus = all.available_gpu_seconds + all.down_gpu_seconds > 0;
      fill(figures, figure("Cores", "core"), hasGpus && figure("GPUs", "gpu"));
      const [kind, name] = hasGpus && measure() === "gpu_seconds" ? ["gpu", "GPU-hours"] : ["core", "Core-hours"];
      const found = byWindow(rows, query.by);
      const part = (column) => (window) => (found.get(window.id)?.[0][`${column}_${kind}_seconds`] ?? 0) / HOUR;
      const series = [
        { label: "used", tone: "busy", kind: "bars", of: part("used") },
        {
          label: "idle",
          tone: "idle",
          kind: "bars",
          of: (window) => Math.max(0, part("available")(window) - part("used")(window)),
        },
        { label: "down", tone: "failed", kind: "bars", of: part("down") },
      ];
      showBars(chart, name, query, query.by, time, series);
    },
  });
}

function startRankings() {
  /** `ranked()` gives the column, its meaning, and how to write a row's. */
  const ranking = (id, key, tone, ranked, nothing = NOTHING) =>
    usagePanel(id, {
      question: () => ({ ...scope(), by: key, sort: ranked().column, top: RANKED }),
      show({ rows }, body, note) {
        const { column, meaning, text } = ranked();
        const shown = rows.filter((row) => row[column] !== null && (row[column] > 0 || id === "waits"));
        fill(note, meaning);
        if (!shown.length) return nothing;
        const item = (row) =>
          element(
            "li",
            { key: nameOf(row[key]) },
            element("p", linked(key)(row), element("b", text(row))),
            gauge(tone, row[column] / shown[0][column]),
          );
        fill(body, element("ol", shown.map(item)));
      },
    });
  const use = () => ({
    column: measure(),
    meaning: MEASURES[measure()][0].toLowerCase().replace("gpu", "GPU"),
    text: (row) => (measure() === "cost" ? money : amount)(measured(row)),
  });
  const waits = () => ({
    column: "wait_p95",
    meaning: "median, and 95% within",
    text: (row) => `${duration(row.wait_p50)} · ${duration(row.wait_p95)}`,
  });
  const waste = () => {
    const column = chosen("waste", Object.keys(WASTES));
    return { column, meaning: WASTES[column][2], text: (row) => amount(row[column] / WASTES[column][1]) };
  };
  return [
    ranking("top-owners", "owner", "series0", use),
    ranking("top-accounts", "account", "series1", use),
    ranking("waits", "queue", "queued", waits, "No wait is known in this period."),
    ranking("waste", "owner", "failed", waste, "None was measured in this period."),
  ];
}

function startTable() {
  const order = () => ({ ...scope(), by: groupKey(), sort: addressed("sort") ?? measure() });
  return usagePanel("usage-table", {
    question: () => ({ ...order(), top: isOpened("rows") ? MAX_ROWS : FEW_ROWS }),
    show({ rows, total: all, left_out, complete }, body, note) {
      const [key, { sort }] = [groupKey(), order()];
      fill(byId("usage-table").querySelector("h2"), `By ${key}`);
      byId("csv").href = urlOf("usage.csv", { ...order(), incomplete: !complete });
      byId("csv").download = complete ? "usage.csv" : "usage-incomplete.csv";
      fill(
        note,
        isOpened("rows") &&
          left_out > 0 &&
          `the first ${count(rows.length)}; the CSV has all ${count(rows.length + left_out)}`,
      );
      if (!rows.length) return NOTHING;
      const sortable = (heading, column, text) => {
        const arrow = { [column]: " ↓", [`${column}:asc`]: " ↑" }[sort];
        const href = link({ sort: sort === column ? `${column}:asc` : column });
        return (
          column in all && [`>${heading}`, (row) => text(row[column]), element("a.quiet", { href }, heading, arrow)]
        );
      };
      const columns = [
        [key, (row) => (row === all ? element("b", "Total") : linked(key)(row))],
        sortable("Jobs", "jobs", count),
        sortable("Core-hours", "core_seconds", hours),
        all.gpu_seconds > 0 && sortable("GPU-hours", "gpu_seconds", hours),
        all.billing_seconds > 0 && sortable("Billing hours", "billing_seconds", hours),
        sortable("Cost", "cost", money),
        sortable("CPU efficiency", "cpu_efficiency", percent),
        sortable("Memory efficiency", "memory_efficiency", percent),
        sortable("Idle core-hours", "wasted_core_seconds", hours),
        sortable("Median wait", "wait_p50", duration),
        sortable("95% wait", "wait_p95", duration),
      ];
      fill(
        body,
        table("Usage table", [...rows, all], columns, (row) => (row === all ? "" : JSON.stringify(row[key]))),
        opener("rows", rows.length + left_out, FEW_ROWS),
      );
    },
  });
}
