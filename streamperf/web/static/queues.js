// The queues, and why their work waits.

import { isOpened, opener, watch } from "./address.js";
import { byId, clipped, element, fill, gauge, table } from "./dom.js";
import { amount, count, counted } from "./format.js";
import { jobsLink } from "./jobs.js";
import { live, onLive } from "./live.js";
import { markOld, poll, liveIsOld } from "./panel.js";

const FEW = 5;

export function startQueues() {
  markOld(byId("queues"), liveIsOld);
  onLive(showQueues);
  watch(showQueues);
  poll(byId("waiting"), { every: 2, load: (_, get) => get("waiting"), show: showWaiting, old: liveIsOld });
}

function showQueues() {
  const queues = Object.entries(live.counters?.value.queues ?? {}).map(([name, queue]) => ({ name, ...queue }));
  queues.sort((one, other) => other.queued - one.queued || other.cores - one.cores);
  const columns = [
    ["Queue", ({ name }) => element("a", { href: jobsLink({ queue: name, state: "open" }) }, clipped(name))],
    [">Queued", ({ queued }) => count(queued)],
    [">Running", ({ running }) => count(running)],
    [">Cores", ({ cores }) => count(cores)],
    queues.some(({ gpus }) => gpus) && [">GPUs", ({ gpus }) => amount(gpus)],
  ];
  fill(
    byId("queues").querySelector(".body"),
    queues.length
      ? table("List of queues", isOpened("queues") ? queues : queues.slice(0, FEW), columns, ({ name }) => name)
      : element("p.empty", "No work has named a queue."),
    opener("queues", queues.length, FEW),
  );
}

function showWaiting({ reasons, suspended }) {
  const counts = Object.entries(reasons).sort((one, other) => other[1] - one[1]);
  fill(byId("waiting-note"), suspended > 0 && `${counted(suspended, "workunit")} suspended`);
  if (!counts.length) return "No workunit is queued.";
  const named = ([reason]) =>
    reason ? element("a", { href: jobsLink({ reason }) }, clipped(reason)) : element("span.note", "no reason given");
  const columns = [
    ["Reason", named],
    ["Queued", ([, queued]) => element("div.gauged", count(queued), gauge("queued", queued / counts[0][1]))],
  ];
  fill(
    byId("waiting").querySelector(".body"),
    table("Reasons", isOpened("reasons") ? counts : counts.slice(0, FEW), columns, ([reason]) => reason),
    opener("reasons", counts.length, FEW),
  );
}
