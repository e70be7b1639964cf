// The searchable list of jobs.

import { link } from "./address.js";
import { get, poll } from "./api.js";
import { badge, bar, byId, choices, clipped, element, plain, prose, refill, table } from "./dom.js";
import { count, duration, moment, waitAndRun } from "./format.js";

const PAGE = 25;
const STATES = {
  All: {},
  Running: { state: "running" },
  Queued: { state: ["queued", "configuring"] },
  Stuck: { stuck: true },
  Ended: { state: "ended" },
  Failed: { state: "failed" },
};
const HEADINGS = ["Job", "Name", "Owner", "State", "Workunits ended", ">Cores", ">Wait", ">Run", ">Submitted"];

// `cursors` leads to the page that is shown, and `next` to the one after it.
const list = { state: "All", scope: {}, cursors: [], next: null };
let refresh;
let press;

export function startJobs() {
  let typing;
  press = choices(byId("states"), Object.keys(STATES), (state) => change({ state }));
  byId("search").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(change, 150);
  };
  byId("job-scope").onclick = () => change({ scope: {} });
  byId("older").onclick = () => change({ cursors: [...list.cursors, list.next] });
  byId("newer").onclick = () => change({ cursors: list.cursors.slice(0, -1) });
  byId("job-table").onclick = ({ target }) => {
    if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a")?.click();
  };
  refresh = poll(2, load, show, (message) => {
    if (byId("job-table").querySelector("table")) byId("jobs-note").textContent = "not up to date";
    else refill(byId("job-table"), element("p.empty", prose(message)));
  });
}

/** Show only the open jobs of `{pool}` or `{node}`. */
export function narrowJobs(scope) {
  press("All");
  change({ scope, state: "All" });
  byId("jobs").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function change(changes) {
  Object.assign(list, { cursors: [] }, changes);
  const [scope] = Object.entries(list.scope);
  byId("job-scope").hidden = !scope;
  byId("job-scope").textContent = scope ? `× ${plain(scope.join(" "))}` : "";
  byId("older").disabled = true;
  refresh();
}

const filters = () => ({ ...STATES[list.state], ...list.scope, search: byId("search").value.trim() || null });

const load = () => get("jobs", { ...filters(), after: list.cursors.at(-1), limit: PAGE });

function show({ jobs, next, time, warning }) {
  list.next = next;
  refill(byId("jobs-note"), prose(warning.split(":")[0]));
  byId("jobs-note").title = warning;
  byId("older").disabled = !next;
  byId("newer").disabled = !list.cursors.length;
  byId("pager").hidden = !next && !list.cursors.length;
  refill(
    byId("job-table"),
    jobs.length
      ? table(
          HEADINGS,
          jobs.map((job) => row(job, time)),
        )
      : element("p.empty", nothing()),
  );
}

function nothing() {
  if (list.state === "Stuck") return "No job has work on an unreachable node, or past its requested time.";
  if (Object.values(filters()).some(Boolean)) return "No job matches.";
  return prose("No jobs yet. Try `streamperf exec --job hello -- sleep 10`.");
}

function row(job, now) {
  const { activity, workunits } = job;
  const parts = activity
    ? { finished: activity.ended, running: activity.running, idle: activity.queued }
    : { [job.state]: 1 };
  const stuck = job.stuck !== "" && Object.assign(badge("failed", "stuck"), { title: plain(job.stuck) });
  return [
    element("a", { href: link({ job: job.job, serial: job.serial }) }, clipped(job.job)),
    clipped(job.name),
    clipped(job.owner),
    [badge(job.state), stuck],
    element(
      "div.progress",
      bar(parts),
      activity ? `${count(activity.ended)} of ${count(workunits)}` : count(workunits),
    ),
    count(activity?.cores),
    ...waitAndRun(job, now).map(duration),
    element("span.note", moment(job.queued)),
  ];
}
