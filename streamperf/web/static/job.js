// One job: where its time went.

import { addressed, go, isOpened, link, opener, watch } from "./address.js";
import { badge, bar, byId, clipped, element, fill, legendItem, plain, table, tile, wrapped } from "./dom.js";
import { amount, count, counted, duration, minute, percent, size, total, waitAndRun } from "./format.js";
import { JOB_PARTS, jobLink, stateBadges, without } from "./jobs.js";
import { liveIsOld, poll, sourceIsOld } from "./panel.js";
import { lineParts, nameOf, startTimeline } from "./timeline.js";

const FEW = 12;
const MAX_ROWS = 5000;
const PHASES = {
  queue: "Queue",
  stage_in: "Stage-in",
  compute: "Compute",
  stage_out: "Stage-out",
  cpu_wait: "Waiting for a CPU",
  suspended: "Suspended",
  lost: "Lost to retries",
  other: "Other",
};
const FACTS = ["job_number", "owner", "project", "account", "queue", "partition", "qos", "pool", "source"];

export function startJob() {
  const dialog = byId("job");
  const showTimeline = startTimeline();
  const named = () => addressed("job") && { id: addressed("job"), serial: addressed("serial") };
  let opened = "null";

  watch(() => {
    if (opened === (opened = JSON.stringify(named()))) return;
    byId("job-body").hidden = true;
    showTimeline(null);
    if (!named()) return dialog.close();
    fill(byId("job-title"), clipped(addressed("job")));
    if (!dialog.open) dialog.showModal();
  });
  poll(dialog, {
    // Even an ended job may go on: with a retry, or another task.
    every: ({ job }) => (job.sealed ? 5 : 2),
    question: () => named() && { ...named(), limit: ["setbacks", "stragglers"].some(isOpened) ? MAX_ROWS : FEW },
    load: (query, get) => get("job", query),
    show(explanation) {
      const { job } = explanation;
      byId("job-body").hidden = false;
      fill(byId("job-title"), clipped(job.job), element("span.note", clipped(job.name)), stateBadges(job));
      fill(byId("job-summary"), notices(explanation), summary(explanation));
      fill(
        byId("job-tables"),
        [setbacks, stragglers, taskTable, advice].map((part) => part(explanation)),
      );
      showTimeline({ ...named(), explanation });
    },
    old: ({ job }) => liveIsOld() || (!job.sealed && sourceIsOld(job.source)),
  });

  byId("job-tables").onclick = ({ target }) => {
    if (!target.closest("a.line")) return;
    byId("job-timeline").scrollIntoView();
    byId("timeline-frame").focus({ preventScroll: true });
  };
  byId("job-close").onclick = () => dialog.close();
  dialog.onclick = (event) => {
    if (event.target === dialog && event.clientX < dialog.offsetLeft) dialog.close();
  };
  dialog.onclose = () => {
    if (dialog.open) return;
    const all = ["pools", "queues", "reasons", "alerts", "rows"].filter(isOpened);
    if (addressed("job")) go({ ...without(JOB_PARTS), all });
    // The browser returns to the link that opened the job, unless that is gone.
    if (!document.activeElement.closest("main, nav")) {
      (byId("jobs").hidden ? byId("views").querySelector("[aria-current]") : byId("jobs-title")).focus();
    }
  };
}

const panel = (title, note, ...body) =>
  element("section.panel", { key: title }, element("header", element("h3", title), element("span.note", note)), body);

/** A table of the first few of `items`, which are the first of `whole`, and the link that opens the rest. */
function list(name, items, whole, columns) {
  const shown = items.slice(0, isOpened(name) ? MAX_ROWS : FEW);
  return [
    table(`List of ${name}`, shown, columns),
    isOpened(name) && whole > shown.length && element("p.note", `The first ${count(shown.length)} of ${count(whole)}.`),
    opener(name, whole, FEW),
  ];
}

function notices({ job, others }) {
  const other = (row) => [
    " ",
    element("a", { href: jobLink({ job: row.job, serial: row.serial }) }, plain(row.job)),
    ` (${row.state})`,
  ];
  return [
    job.stuck && element("p.notice.failed", `Stuck: ${plain(job.stuck)}.`),
    others.length > 0 &&
      element(
        "p.notice",
        `The number ${plain(addressed("job"))} names ${others.length + 1} jobs. Also:`,
        others.slice(0, FEW).map(other),
      ),
  ];
}

function summary({ job, attrs, time, phases, use, retries, straggling }) {
  const [wait, run] = waitAndRun(job, time);
  const facts = FACTS.filter((key) => key in attrs && String(attrs[key]) !== job.job).map((key) =>
    element("div", element("dt", key.replace("_", " ")), element("dd", clipped(attrs[key]))),
  );
  const seconds = total(Object.values(phases));
  const shares = Object.keys(PHASES)
    .filter((key) => phases[key] > seconds / 200)
    .map((key) => legendItem(key, PHASES[key], element("b", percent(phases[key] / seconds))));
  const work = job.activity
    ? [`${count(job.activity.ended)} of ${count(job.total_work)}`, "have ended"]
    : [count(job.workunits), `in ${counted(job.tasks, "task")}`];
  const requested =
    use.memory_requested &&
    `${percent(use.memory_peak / use.memory_requested)} of ${size(use.memory_requested)} requested`;
  return [
    facts.length > 0 && element("dl.facts", facts),
    element(
      "div.tiles",
      tile("Wait", duration(wait), job.queued !== null && `from ${minute(job.queued)}`),
      tile("Run", duration(run), job.end === null ? run !== null && "so far" : `until ${minute(job.end)}`),
      tile("Workunits", ...work),
      tile("Retries", count(retries), counted(straggling, "straggler")),
      tile(
        "CPU efficiency",
        percent(use.cpu_efficiency),
        use.cpu_seconds === null ? "not reported" : `of ${duration(use.core_seconds)} held`,
      ),
      tile(
        "Peak memory",
        size(use.memory_peak),
        use.memory_peak === null ? "not reported" : requested || "of one attempt",
      ),
    ),
    seconds > 0 && panel("Where the time went", "summed over the workunits", bar(phases), element("ul.legend", shares)),
  ];
}

/** Where they do not all fit: the failed first, and then the slowest. */
const worstFirst = (tasks) =>
  tasks.length <= FEW
    ? tasks
    : tasks.toSorted(
        (one, other) => (other.state === "failed") - (one.state === "failed") || other.longest - one.longest,
      );

function taskTable({ tasks, phases }) {
  const keys = Object.keys(PHASES).filter((key) => ["queue", "compute"].includes(key) || phases[key] >= 1);
  const columns = [
    ["Task", ({ task }) => element("a.line", { href: link({ task, work: null, zoom: null }) }, clipped(task))],
    ["State", ({ state }) => badge(state)],
    [">Workunits", ({ total_work }) => count(total_work)],
    ["Time", (task) => bar(task.phases)],
    ...keys.map((key) => [`>${PHASES[key]}`, (task) => duration(task.phases[key])]),
    [">Median", ({ median }) => duration(median)],
    [">Longest", ({ longest }) => duration(longest)],
    [">CPU", ({ use }) => percent(use.cpu_efficiency)],
    [">Memory", ({ use }) => size(use.memory_peak)],
  ];
  const note = tasks.length > FEW && "the failed first, and then the slowest";
  return tasks.length > 0 && panel("Tasks", note, list("tasks", worstFirst(tasks), tasks.length, columns));
}

const workunitColumn = [
  "Workunit",
  (work) => element("a.line", { href: link(lineParts(work)) }, clipped(nameOf(work))),
];

function setbacks({ setbacks, failures, causes }) {
  const commonest = Object.entries(causes).sort((one, other) => other[1] - one[1]);
  const note = commonest.slice(0, 4).map(([cause, times]) => `${count(times)} × ${plain(cause).slice(0, 60)}`);
  const columns = [
    workunitColumn,
    [">Attempt", ({ number }) => number],
    ["Host", ({ host }) => clipped(host)],
    [">Time", ({ seconds }) => duration(seconds)],
    ["Why", ({ cause }) => wrapped(cause)],
    ["Then", ({ retried }) => (retried ? badge("queued", "retried") : badge("failed", "final"))],
  ];
  return failures > 0 && panel("Retries and failures", note.join(", "), list("setbacks", setbacks, failures, columns));
}

function stragglers({ stragglers, straggling, slow_hosts }) {
  const note = slow_hosts
    .slice(0, 4)
    .map((one) => `${plain(one.host)}: ${count(one.stragglers)} of its ${count(one.workunits)}`);
  const columns = [
    workunitColumn,
    ["Host", ({ host }) => clipped(host)],
    [">Time", ({ seconds, running }) => [running && badge("running"), ` ${duration(seconds)}`]],
    [">Task's median", ({ median }) => duration(median)],
    [">CPU time", ({ cpu }) => duration(cpu)],
    [">Memory", ({ memory }) => size(memory)],
  ];
  return straggling > 0 && panel("Stragglers", note.join(", "), list("stragglers", stragglers, straggling, columns));
}

function advice({ advice, advice_rule, tasks }) {
  const byTask = new Map(advice.map((one) => [one.task, one]));
  const ordered = worstFirst(tasks).flatMap(({ task }) => byTask.get(task) ?? []);
  const fit = (shown, { requested, used, suggested, samples, note }) =>
    element(
      "div.fit",
      element(
        "p",
        suggested === null ? element("span.note", "too little to go by") : ["request ", element("b", shown(suggested))],
      ),
      used !== null && element("p.note", `used ${shown(used)}`, requested !== null && ` of ${shown(requested)}`),
      used === null && requested !== null && element("p.note", `had ${shown(requested)}`),
      element("p.note", note || `from ${counted(samples, "attempt")}`),
    );
  const columns = [
    ["Task", ({ task }) => clipped(task)],
    ["Cores", ({ cores }) => fit(amount, cores)],
    ["Memory", ({ memory }) => fit(size, memory)],
    ["Time", ({ time }) => fit(duration, time)],
  ];
  return (
    advice.length > 0 &&
    panel(
      "What to request next time",
      "for each workunit",
      list("advice", ordered, ordered.length, columns),
      element("p.note.rule", advice_rule),
    )
  );
}
