// One job: where its time went.

import { addressed, go, watch } from "./address.js";
import { get, poll } from "./api.js";
import { badge, bar, byId, clipped, element, fill, hideTip, legendItem, plain, prose, refill, table } from "./dom.js";
import { count, counted, duration, moment, percent, size, waitAndRun } from "./format.js";
import { Timeline } from "./timeline.js";

const MAX_WORKUNITS = 50000;
const MAX_TASKS = 200;
const MAX_ROWS = 12;
const PHASES = {
  queue: "Queue",
  stage_in: "Stage-in",
  compute: "Compute",
  stage_out: "Stage-out",
  lost: "Lost to retries",
  other: "Other",
};
const FACTS = ["job_number", "owner", "project", "account", "queue", "partition", "pool"];

export function startJob() {
  const dialog = byId("job");
  const taskChoice = byId("timeline-task");
  const timeline = new Timeline();
  // An ended job is not asked for again.
  let settled = false;

  async function load() {
    const job = { id: addressed("job"), serial: addressed("serial") };
    if (!job.id || settled) return null;
    return Promise.all([
      get("job", job),
      get("workunits", { ...job, task: taskChoice.value || null, limit: MAX_WORKUNITS }),
    ]);
  }

  function show(answers) {
    if (!answers) return;
    const [explanation, workunits] = answers;
    const { job, tasks } = explanation;
    settled = job.end !== null;
    showProblem(job.stuck && `Stuck: ${job.stuck}.`);
    byId("job-body").hidden = false;
    refill(byId("job-title"), clipped(job.job), element("span.note", clipped(job.name)), badge(job.state));
    refill(byId("job-summary"), summary(explanation));
    refill(byId("job-tables"), taskTable(explanation), setbacks(explanation), stragglers(explanation));
    const names = tasks.slice(0, MAX_TASKS).map(({ task }) => task);
    if (taskChoice.length !== names.length + 1) {
      const chosen = taskChoice.value;
      fill(
        taskChoice,
        new Option("All tasks", ""),
        names.map((name) => new Option(plain(name), name, false, name === chosen)),
      );
    }
    taskChoice.hidden = names.length < 2;
    timeline.show(workunits);
  }

  function showProblem(message) {
    byId("job-problem").hidden = !message;
    refill(byId("job-problem"), prose(message));
  }

  const refresh = poll(2, load, show, showProblem);
  function reload() {
    settled = false;
    timeline.reset();
    refresh();
  }
  function open() {
    hideTip();
    if (!addressed("job")) return dialog.close();
    fill(byId("job-title"), clipped(addressed("job")));
    fill(taskChoice);
    showProblem("");
    byId("job-body").hidden = true;
    if (!dialog.open) dialog.showModal();
    reload();
  }

  taskChoice.onchange = reload;
  byId("job-close").onclick = () => dialog.close();
  dialog.onclick = (event) => event.clientX < dialog.offsetLeft && event.target === dialog && dialog.close();
  dialog.onclose = () => !dialog.open && addressed("job") && go({ job: null, serial: null });
  watch(["job", "serial"], open);
  open();
}

const panel = (title, note, ...body) =>
  element("section.panel", element("header", element("h2", title), element("span.note", note)), body);

const scrolling = (headings, rows) => element("div.scrolls", table(headings, rows));

function summary({ job, attrs, time, phases, use, retries, straggling }) {
  const tile = (label, value, note) =>
    element("div.panel", element("p.note", label), element("b", value), element("p.note", note));
  const [wait, run] = waitAndRun(job, time);
  const { activity } = job;
  const facts = FACTS.filter((key) => key in attrs && String(attrs[key]) !== job.job).map((key) =>
    element("div", element("dt", key.replace("_", " ")), element("dd", clipped(attrs[key]))),
  );
  const total = Object.values(phases).reduce((sum, seconds) => sum + seconds, 0);
  const shares = Object.keys(PHASES)
    .filter((key) => phases[key] > total / 200)
    .map((key) => legendItem(key, PHASES[key], element("b", percent(phases[key] / total))));
  const progress = activity && `${count(activity.ended)} have ended`;
  const requested =
    use.memory_requested &&
    `${percent(use.memory_peak / use.memory_requested)} of ${size(use.memory_requested)} requested`;
  return [
    facts.length > 0 && element("dl.facts", facts),
    element(
      "div.tiles",
      tile("Wait", duration(wait), job.queued === null ? "" : `from ${moment(job.queued).slice(0, -3)}`),
      tile("Run", duration(run), job.end === null ? run !== null && "so far" : `until ${moment(job.end).slice(0, -3)}`),
      tile("Workunits", count(job.workunits), progress ?? `in ${counted(job.tasks, "task")}`),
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
    total > 0 && panel("Where the time went", "summed over the workunits", bar(phases), element("ul.legend", shares)),
  ];
}

function taskTable({ tasks, phases }) {
  const keys = Object.keys(PHASES).filter((key, at) => at < 4 || phases[key] >= 1);
  const headings = [
    "Task",
    "State",
    ">Workunits",
    "",
    ...keys.map((key) => `>${PHASES[key]}`),
    ">Median",
    ">Longest",
    ">CPU",
    ">Memory",
  ];
  const rows = tasks
    .slice(0, MAX_TASKS)
    .map((task) => [
      clipped(task.task),
      badge(task.state),
      count(task.workunits),
      bar(task.phases),
      ...keys.map((key) => duration(task.phases[key])),
      duration(task.median),
      duration(task.longest),
      percent(task.use.cpu_efficiency),
      size(task.use.memory_peak),
    ]);
  const note = tasks.length > MAX_TASKS ? `the first ${MAX_TASKS} of ${count(tasks.length)}` : "";
  return tasks.length > 0 && panel("Tasks", note, scrolling(headings, rows));
}

const more = (total) => total > MAX_ROWS && element("p.note", `and ${count(total - MAX_ROWS)} more`);

function setbacks({ setbacks, causes }) {
  const counts = Object.entries(causes).sort((one, other) => other[1] - one[1]);
  const note = counts.slice(0, 4).map(([cause, times]) => `${count(times)} × ${plain(cause).slice(0, 60)}`);
  const rows = setbacks
    .slice(0, MAX_ROWS)
    .map((one) => [
      clipped(one.task),
      one.rank,
      one.attempt,
      clipped(one.host),
      duration(one.seconds),
      clipped(one.cause),
      one.retried ? badge("queued", "retried") : badge("failed", "final"),
    ]);
  const headings = ["Task", ">Rank", ">Attempt", "Host", ">Time", "Why", ""];
  const total = counts.reduce((sum, [, times]) => sum + times, 0);
  return rows.length > 0 && panel("Retries and failures", note.join(", "), scrolling(headings, rows), more(total));
}

function stragglers({ stragglers, straggling, slow_hosts }) {
  const note = slow_hosts
    .slice(0, 4)
    .map((one) => `${plain(one.host)}: ${count(one.stragglers)} of its ${count(one.workunits)}`);
  const rows = stragglers
    .slice(0, MAX_ROWS)
    .map((one) => [
      clipped(one.task),
      one.rank,
      clipped(one.host),
      duration(one.seconds),
      duration(one.median),
      one.running && badge("running"),
    ]);
  const headings = ["Task", ">Rank", "Host", ">Time", ">Task's median", ""];
  return rows.length > 0 && panel("Stragglers", note.join(", "), scrolling(headings, rows), more(straggling));
}
