// A job's timeline panel: which workunits are loaded, their order, the zoom, and the one that is opened.

import { addressed, bind, choices, chosen, go, link } from "./address.js";
import { badge, byId, clipped, element, fill, legendItem, plain, table, wrapped } from "./dom.js";
import { amount, count, counted, duration, moment, size, total } from "./format.js";
import { Lines, TONES } from "./lines.js";
import { poll } from "./panel.js";

const MAX_WORKUNITS = 50000;
// The lines around one that is linked to.
const NEARBY = 16;
const ORDERS = {
  Start: (one, other) => one.start - other.start,
  Rank: () => 0,
  Duration: (one, other) => other.seconds - one.seconds,
  Host: (one, other) => one.host.localeCompare(other.host, "en", { numeric: true }) || one.start - other.start,
};
const TONE_OF = { running: "ongoing", failed: "lost", other: "compute" };

const keyOf = ({ task, rank }) => `${rank}:${task}`;

export const nameOf = ({ name, task, rank }) => name || `${task}, rank ${rank}`;

/** The parts of the address that open this workunit, and zoom in on its line. */
export const lineParts = (work) => ({ task: null, work: keyOf(work), zoom: `,,${NEARBY},${keyOf(work)}` });

function lineOf(work, group) {
  const spans = work.spans.map(([phase, from, to]) => [TONE_OF[phase] ?? phase, from, to]);
  const busy = spans.filter(([tone]) => tone !== "queue");
  const seconds = total(busy.map(([, from, to]) => to - from));
  const [start, host] = [busy[0]?.[1] ?? Number.MAX_VALUE, work.attempts.at(-1)?.host ?? ""];
  return { work, key: keyOf(work), group, spans, seconds, start, host };
}

const lengthOf = ({ start, end }) => (start === undefined || end === undefined ? null : end - start);

function describe({ work, spans }) {
  const queued = total(spans.map(([tone, from, to]) => (tone === "queue" ? to - from : 0)));
  const attempts = work.attempts.slice(-5).map((run) => {
    const took = lengthOf(run) === null ? "" : ` after ${duration(lengthOf(run))}`;
    return `Attempt ${run.number}${run.host ? ` on ${run.host}` : ""}: ${run.status}${took}${run.reason ? `, ${run.reason}` : ""}`;
  });
  const { stage_in = 0, stage_out = 0, cpu, memory } = work.attempts.at(-1) ?? {};
  return [
    `${nameOf(work)}: ${work.state}`,
    `In the queue for ${duration(queued)}`,
    ...attempts,
    stage_in + stage_out > 0 && `Stage-in ${duration(stage_in)}, stage-out ${duration(stage_out)}`,
    (cpu ?? memory) !== undefined && `CPU time ${duration(cpu)}, memory ${size(memory)}`,
  ];
}

/** Returns the function to call with `{id, serial, explanation}` of the open job, or with null. */
export function startTimeline() {
  let job = null;
  // The last answer, and the lines that were made of it.
  let [page, lines, arranged] = [null, [], null];

  const picture = new Lines(byId("timeline-frame"), byId("timeline-legend"), {
    describe,
    open: (line) => go({ work: line.key }),
    zoom: (view, edit) => go({ zoom: view && writeZoom(view, lines) }, edit),
  });
  fill(
    byId("timeline-legend"),
    Object.entries(TONES).map(([tone, label]) => legendItem(tone, label)),
  );
  const orders = Object.keys(ORDERS);
  choices(byId("timeline-order"), "order", Object.fromEntries(orders.map((order) => [order, order])));
  bind(byId("timeline-task"), "task", { also: { zoom: null, work: null } });
  byId("timeline-reset").onclick = () => {
    go({ zoom: null });
    byId("timeline-frame").focus();
  };

  const update = poll(byId("job-timeline"), {
    every: 2,
    question: () =>
      job && {
        id: job.id,
        serial: job.serial,
        task: addressed("task"),
        // Of a job that is too wide for one page, the page that has the opened workunit.
        around: job.explanation.job.workunits > MAX_WORKUNITS ? addressed("work") : null,
      },
    async load(question, get) {
      const { around, ...query } = question;
      // The workunits of an ended job are only fetched again when its explanation changes.
      const { job: row, phases, failures, use } = job.explanation;
      const stamp = row.end === null ? null : JSON.stringify([question, row, phases, failures, use]);
      if (stamp !== null && stamp === page?.stamp) return page;
      if (around) {
        const [, rank, task] = /^(\d+):(.*)$/s.exec(around) ?? [];
        const { start } = await get("workunits", { ...query, task, rank, limit: 1 });
        Object.assign(query, { task, after: start - (start % MAX_WORKUNITS) });
      }
      return { ...(await get("workunits", { ...query, limit: MAX_WORKUNITS })), task: query.task, stamp };
    },
    show(answer) {
      const order = chosen("order", orders);
      if (answer !== page || order !== arranged) lines = arrange(answer.workunits, ORDERS[order]);
      [page, arranged] = [answer, order];
      const zoom = readZoom(addressed("zoom"), lines);
      // A name such as 14_3 means one workunit.
      const { element: named } = job.explanation;
      const opened = lines.find(({ key }) => key === (addressed("work") ?? (named && keyOf(named))));
      const detailed = opened?.work ?? named;
      byId("timeline-reset").hidden = !zoom;
      fill(byId("workunit"), detailed && attemptTable(detailed));
      fill(byId("timeline-note"), lines.length > 0 && note(page, zoom, picture.capacity));
      if (!lines.some(({ spans }) => spans.length)) return "No workunit has been queued or started.";
      for (const item of byId("timeline-legend").querySelectorAll(".suspended"))
        item.hidden = !job.explanation.phases.suspended;
      picture.show(lines, zoom, opened);
    },
  });

  return (shown) => {
    const changed = (shown === null) !== (job === null);
    job = shown;
    const names = job?.explanation.tasks.map(({ task }) => task) ?? [];
    const select = byId("timeline-task");
    fill(
      select,
      new Option("All tasks", ""),
      names.map((name) => new Option(plain(name), name)),
    );
    select.value = addressed("task") ?? "";
    select.hidden = names.length < 2;
    if (!changed) return;
    byId("job-timeline").querySelector(".body").hidden = true;
    update();
  };
}

function arrange(workunits, within) {
  const groups = new Map();
  const lines = workunits.map((work) => {
    if (!groups.has(work.task)) groups.set(work.task, groups.size);
    return lineOf(work, groups.get(work.task));
  });
  return lines.sort((one, other) => one.group - other.group || within(one, other) || one.work.rank - other.work.rank);
}

// A zoom is FROM,TO,LINES,KEY. It names the workunit in its middle, so it stays put as others are added.
function writeZoom({ from, to, first, last }, lines) {
  const some = last - first < lines.length;
  const times = [from, to].map((time) => +time.toFixed(3));
  return [...times, some ? last - first : "", some ? lines[first + Math.floor((last - first) / 2)].key : ""].join();
}

function readZoom(text, lines) {
  const [found, from, to, shown, middle] = /^([\d.]*),([\d.]*),(\d*),(.*)$/s.exec(text) ?? [];
  if (!found) return null;
  const at = lines.findIndex(({ key }) => key === middle);
  const first = Math.max(0, Math.min(at - Math.floor(shown / 2), lines.length - shown));
  return {
    ...(+from < +to && { from: +from, to: +to }),
    ...(at >= 0 && shown > 0 && { first, last: Math.min(lines.length, first + +shown) }),
  };
}

function note({ workunits, total, start, task }, zoom, capacity) {
  const { first = 0, last = workunits.length } = zoom ?? {};
  const all = `${counted(total, "workunit")}${task ? ` of ${plain(task)}` : ""}`;
  const shown = last - first < total ? `${count(start + first + 1)} to ${count(start + last)} of ${all}` : all;
  const each =
    last - first > capacity ? `; a line is the longest of ${count(Math.ceil((last - first) / capacity))}` : "";
  return `${shown}${each}. Drag to zoom${zoom ? ", scroll to move" : ""}.`;
}

function attemptTable(work) {
  const { state, attempts } = work;
  const columns = [
    ["Attempt", ({ number }) => number],
    ["Status", ({ status }) => badge(status)],
    ["Host", ({ host = "" }) => clipped(host)],
    ["Started", ({ start }) => moment(start)],
    [">Time", (run) => duration(lengthOf(run))],
    [">Cores", ({ cores }) => count(cores)],
    attempts.some(({ gpus }) => gpus) && [">GPUs", ({ gpus }) => amount(gpus)],
    [">CPU time", ({ cpu }) => duration(cpu)],
    [">Memory", ({ memory }) => size(memory)],
    attempts.some(({ reason }) => reason) && ["Why", ({ reason = "" }) => wrapped(reason)],
  ];
  return [
    element(
      "header",
      element("h4", clipped(nameOf(work))),
      badge(state),
      addressed("work") !== null && element("a", { href: link({ work: null }) }, "Hide"),
    ),
    attempts.length > 0 && table("List of attempts", attempts, columns),
  ];
}
