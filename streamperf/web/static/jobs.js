// The list of jobs, and its filters.

import { addressed, bind, choices, go, link, rangeInputs, watch } from "./address.js";
import { badge, bar, byId, clipped, element, fill, plain, table } from "./dom.js";
import { amount, count, day, duration, moment, startOfDay, waitAndRun } from "./format.js";
import { booksAreOld, sourceNames } from "./header.js";
import { live, prose, serverNow } from "./live.js";
import { pager } from "./pager.js";
import { poll, liveIsOld } from "./panel.js";

const PAGE = 25;
const STATES = { "": "All", running: "Running", waiting: "Queued", stuck: "Stuck", ended: "Ended", failed: "Failed" };
const FIELDS = ["owner", "queue", "account", "source"];
// Filters that come from a link elsewhere on the page, and have no field.
const SCOPES = ["pool", "node", "reason"];
const FILTERS = ["state", "search", "since", "until", "after", ...FIELDS, ...SCOPES];
// What the address says about the open job.
export const JOB_PARTS = ["job", "serial", "task", "work", "order", "zoom"];
const FAR_FUTURE = 99_999_999_999;

export const without = (names) => Object.fromEntries(names.map((name) => [name, null]));

/** The address of the list with these filters and no others. */
export const jobsLink = (filters) => link({ ...without(FILTERS), view: "jobs", ...filters });

export const jobLink = (parts) => link({ ...without(JOB_PARTS), ...parts });

export const chip = (label, href) =>
  element("a.chip", { href, ariaLabel: `Remove the filter ${plain(label)}` }, clipped(label), "×");

export function startJobs() {
  const also = { after: null };
  choices(byId("states"), "state", STATES, { also, current: () => addressed("state") ?? "" });
  for (const name of ["search", ...FIELDS]) bind(byId(name), name, { also });
  const setDates = rangeInputs([byId("since"), byId("until")], byId("dates-problem"), (since, until) =>
    go({ ...also, since, until }, "dates"),
  );
  watch(() => {
    setDates(addressed("since") ?? "", addressed("until") ?? "");
    showShortcuts();
  });
  byId("job-table").onclick = ({ target }) => {
    const anchor = !target.closest("a") && getSelection().isCollapsed && target.closest("tbody tr")?.querySelector("a");
    if (!anchor) return;
    anchor.focus();
    anchor.click();
  };
  const turnPage = pager(byId("jobs"), "after");
  poll(byId("jobs"), {
    every: 2,
    question,
    load: (query, get) => get("jobs", query),
    show(page) {
      turnPage(page.next);
      return show(page);
    },
    old: liveIsOld,
  });
}

function question() {
  const [state, since, until] = ["state", "since", "until"].map(addressed);
  return {
    ...Object.fromEntries(["search", "after", ...FIELDS, ...SCOPES].map((name) => [name, addressed(name)])),
    ...(state === "stuck" ? { stuck: true } : { state: state === "waiting" ? ["queued", "configuring"] : state }),
    since: since && startOfDay(since),
    // With `until`, the server leaves open jobs out.
    until: until ? startOfDay(until, 1) : since && FAR_FUTURE,
    limit: PAGE,
  };
}

function showShortcuts() {
  const scopes = [...SCOPES, ...(Object.hasOwn(STATES, addressed("state")) ? [] : ["state"])].filter(addressed);
  fill(
    byId("job-scope"),
    scopes.map((name) => chip(`${name} ${addressed(name)}`, link({ [name]: null, after: null }))),
  );
  const ended = (label, later) => {
    const date = day(startOfDay(day(serverNow()), later));
    return element("a", { href: link({ since: date, until: date, after: null }) }, label);
  };
  const clear = FILTERS.some(addressed) && element("a", { href: link(without(FILTERS)) }, "Clear filters");
  fill(byId("job-days"), ended("Today", 0), ended("Yesterday", -1), clear);
}

function show({ jobs, time, warning }) {
  // The banner has already said that there is no Kafka, or no sink.
  const notes = [live.counters && !booksAreOld() && warning, sharedNumber(jobs)].filter(Boolean);
  fill(
    byId("jobs-note"),
    notes.map((note) => element("p.notice", prose(note))),
  );
  suggestNames(jobs);
  if (!jobs.length) return nothing(warning);
  const narrowing = (name, title) =>
    jobs.some((job) => job[name]) && [
      title,
      (job) =>
        job[name] &&
        element("a.quiet", { href: link({ [name]: job[name], after: null }), tabIndex: -1 }, clipped(job[name])),
    ];
  const columns = [
    ["Job", (job) => element("a", { href: jobLink({ job: job.job, serial: job.serial }) }, clipped(job.job))],
    ["State", stateBadges],
    ["Name", (job) => clipped(job.name)],
    narrowing("owner", "Owner"),
    narrowing("queue", "Queue"),
    narrowing("account", "Account"),
    new Set([...jobs.map(({ source }) => source), ...sourceNames()].filter(Boolean)).size > 1 &&
      narrowing("source", "Source"),
    ["Workunits ended", progress],
    [">Cores", ({ activity }) => count(activity?.cores)],
    jobs.some(({ activity }) => activity?.gpus) && [">GPUs", ({ activity }) => amount(activity?.gpus)],
    [">Wait", (job) => duration(waitAndRun(job, time)[0])],
    [">Run", (job) => duration(waitAndRun(job, time)[1])],
    [">Submitted", (job) => element("span.note", moment(job.queued))],
    [">Ended", (job) => element("span.note", moment(job.end))],
  ];
  fill(
    byId("job-table"),
    table("List of jobs", jobs, columns, ({ job }) => job),
  );
}

function sharedNumber(jobs) {
  const number = addressed("search");
  const named = jobs.filter((job) => job.job_number === number).length;
  return named > 1 && `The number ${number} names ${named === PAGE ? "at least " : ""}${named} jobs.`;
}

function suggestNames(jobs) {
  const known = { queue: Object.keys(live.counters?.value.queues ?? {}), source: sourceNames() };
  const list = (name) => {
    const names = new Set([...(known[name] ?? []), ...jobs.map((job) => job[name])].filter(Boolean));
    const options = [...names].sort().map((value) => element("option", { value }));
    return element("datalist", { id: `${name}-names` }, options);
  };
  fill(byId("job-names"), FIELDS.map(list));
}

function nothing(warning) {
  const given = FILTERS.filter(addressed);
  if (warning && given.length) return "No job matches, among those that can be read now.";
  if (`${given}` === "state" && addressed("state") === "stuck") {
    return `No job${live.cluster?.restricted ? " of yours" : ""} has work on an unreachable node, or past its requested time.`;
  }
  if (given.length) return "No job matches.";
  if (live.cluster?.restricted) return "You have no jobs.";
  return prose("No jobs yet. Try `streamperf exec --job hello -- sleep 10`.");
}

export function stateBadges({ state, suspended, stuck, reason }) {
  return element(
    "span.chips",
    suspended ? badge("suspended") : badge(state),
    stuck && Object.assign(badge("failed", "stuck"), { title: plain(stuck) }),
    reason && element("span.note", clipped(reason)),
  );
}

function progress({ activity, state, workunits, total_work }) {
  if (!activity) return element("div.progress", bar({ [state]: 1 }), count(workunits));
  const { ended, running, suspended } = activity;
  const parts = { finished: ended, running: running - suspended, suspended, idle: total_work - ended - running };
  return element("div.progress", bar(parts), total_work ? `${count(ended)} of ${count(total_work)}` : "–");
}
