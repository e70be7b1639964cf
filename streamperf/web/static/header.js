// How far the page can be trusted: the freshness mark, the warnings, and the pipeline's health.

import { byId, clipped, element, fill, plain } from "./dom.js";
import { count, duration, total } from "./format.js";
import { freshness, live, prose } from "./live.js";
import { everyMoment, poll } from "./panel.js";

const STATE_NAMES = {
  live: "Live",
  partial: "Partly live",
  stale: "Stale",
  waiting: "Waiting",
  disconnected: "Disconnected",
  books: "Books only",
};
const MAX_COLLECTORS = 3;

let sources = { books: false, sink: { behind: false }, collectors: [] };

export const sourceNames = () => sources.collectors.map(({ source }) => source);

/** Why the folder's answers lack the latest, if they do. Without live data, they are all that there is. */
export const booksAreOld = () => live.counters && sources.sink.behind && "the sink is behind";

export function startHeader() {
  poll(byId("health"), { every: 2, load: (_, get) => get("sources"), show: (answer) => void (sources = answer) });
  everyMoment(showFreshness);
  everyMoment(showHealth);
}

/** The state of the whole page, and what is to be said about it. */
function judge({ state, message, lost }) {
  if (!live.counters && message && !lost && sources.books) {
    return ["books", [`These are the books in the sink's folder. Nothing is live: ${message}`]];
  }
  if (lost || !live.counters) return [state, [message].filter(Boolean)];
  const lacking = [
    sources.sink.behind && sources.sink.message,
    ...sources.collectors.map(({ message }) => message),
  ].filter(Boolean);
  return state === "live" ? [lacking.length ? "partial" : "live", lacking] : [state, [message, ...lacking]];
}

function showFreshness() {
  const { age, ...said } = freshness();
  const [state, warnings] = judge(said);
  const shownAge = age === null ? "" : ` · ${age < 10 ? `${Math.max(0, age).toFixed(1)}s` : duration(age)} old`;
  const name = live.cluster?.name ?? "";
  document.body.dataset.state = state;
  document.body.toggleAttribute("data-nothing-live", !live.counters && warnings.length > 0);
  document.title = `${state === "live" ? "" : `(${STATE_NAMES[state].toLowerCase()}) `}${name || "cluster"} · streamperf`;
  fill(byId("cluster"), name);
  for (const mark of document.querySelectorAll(".freshness")) fill(mark, STATE_NAMES[state] + shownAge);
  for (const id of ["banner", "job-banner"]) {
    fill(
      byId(id),
      warnings.map((warning) => element("p.notice", prose(warning))),
    );
  }
}

function showHealth() {
  if (!live.counters) return;
  const { events_per_second, workers, lag, rejected } = live.counters.scheduler;
  const refused = total(Object.values(rejected));
  const item = (value, label, alarming) =>
    element(alarming ? "div.failed" : "div", element("dt", label), element("dd", value));
  const oldest = sources.collectors.toSorted((one, other) => other.age - one.age).slice(0, MAX_COLLECTORS);
  fill(
    byId("health"),
    oldest.map(({ source, age, message }) =>
      item(duration(Math.round(age)), ["since", clipped(source), "poll"], message),
    ),
    item(count(events_per_second), "events/s"),
    item(count(workers), workers === 1 ? "worker" : "workers"),
    item(count(lag), "lag"),
    item(count(refused), "rejected", refused),
    live.cluster.user !== null && item(plain(live.cluster.user), live.cluster.restricted ? "(own jobs)" : "(all jobs)"),
  );
}
