// The dashboard: the header, and the wiring between the panels.

import { follow } from "./api.js";
import { showCounters, startCounters } from "./counters.js";
import { byId, element, fill, prose, refill } from "./dom.js";
import { count, duration } from "./format.js";
import { startHistory } from "./history.js";
import { startJob } from "./job.js";
import { narrowJobs, startJobs } from "./jobs.js";
import { startNodes } from "./nodes.js";

const STATE_NAMES = { live: "Live", stale: "Stale", waiting: "Waiting", disconnected: "Disconnected" };

let cluster = { name: "" };
let freshness = { state: "waiting", message: "" };
// When the shown values were true, on this browser's own clock, which need not agree with the server's.
let trueAt = null;

function showFreshness() {
  const { state, message } = freshness;
  const age = trueAt === null ? null : (performance.now() - trueAt) / 1000;
  const shownAge = age === null ? "" : ` · ${age < 10 ? `${age.toFixed(1)}s` : duration(age)} old`;
  document.body.dataset.state = state;
  document.title = `${state === "live" ? "" : `(${state}) `}${cluster.name || "cluster"} · streamperf`;
  byId("freshness").textContent = STATE_NAMES[state] + shownAge;
  byId("banner").hidden = !message;
  refill(byId("banner"), prose(message));
}

function showHealth({ events_per_second, workers, lag, rejected }) {
  const refused = Object.values(rejected).reduce((sum, number) => sum + number, 0);
  const item = (number, label, tone = "") => element(`div${tone}`, element("dt", label), element("dd", count(number)));
  fill(byId("health"), [
    item(events_per_second, "events/s"),
    item(workers, workers === 1 ? "worker" : "workers"),
    item(lag, "lag"),
    item(refused, "rejected", refused ? ".failed" : ""),
  ]);
}

byId("zone").textContent = `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
setInterval(showFreshness, 500);
startCounters((pool) => narrowJobs({ pool }));
startHistory();
startNodes((node) => narrowJobs({ node }));
startJobs();
startJob();
follow({
  cluster(data) {
    cluster = data;
    byId("cluster").textContent = cluster.name;
    if (trueAt === null) showCounters(cluster, null);
  },
  counters(present) {
    trueAt = performance.now() - 1000 * present.age;
    showCounters(cluster, present.value);
    showHealth(present.scheduler);
    showFreshness();
  },
  freshness(data) {
    freshness = data;
    showFreshness();
  },
});
