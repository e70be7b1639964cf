// The latest alerts.

import { addressed, bind, isOpened, link, opener } from "./address.js";
import { badge, byId, clipped, element, fill, plain } from "./dom.js";
import { count, duration, moment, total } from "./format.js";
import { jobLink } from "./jobs.js";
import { serverNow } from "./live.js";
import { poll, liveIsOld } from "./panel.js";
import { lineParts } from "./timeline.js";

const [FEW, MANY] = [3, 1000];
const TONES = { failed: "failed", lost: "failed", unreachable: "failed", overdue: "queued", straggler: "queued" };

export function startAlerts() {
  const panel = byId("alerts");
  fill(
    byId("alert-kind"),
    new Option("All kinds", ""),
    Object.keys(TONES).map((kind) => new Option(kind, kind)),
  );
  bind(byId("alert-kind"), "alerts");
  poll(panel, {
    every: 2,
    question: () => ({ kind: addressed("alerts"), limit: isOpened("alerts") ? MANY : FEW }),
    load: (query, get) => get("alerts", query),
    show({ alerts, counts, total: kept, warning }) {
      fill(byId("alerts-note"), !warning && `${count(total(Object.values(counts)))} in the last hour`);
      if (!alerts.length) return warning || (addressed("alerts") ? "No alert of this kind." : "No alerts.");
      fill(
        panel.querySelector(".body"),
        element("ul.feed", alerts.map(item)),
        opener("alerts", Math.min(kept, MANY), FEW),
      );
    },
    old: ({ warning }) => liveIsOld() || (warning && "not being read"),
  });
}

function item({ time, kind, job, task, rank, attempt, node, name, owner, host, reason, count: times }) {
  const href =
    job === null
      ? link({ view: "nodes", host: node, nodes: null, beyond: null })
      : jobLink({ job, ...lineParts({ task, rank }) });
  const facts = [job !== null && host && `on ${host}`, reason, times > 1 && `${count(times)} in this job`];
  return element(
    "li",
    { key: JSON.stringify([time, kind, job, task, rank, attempt, node]) },
    badge(TONES[kind], kind),
    element(
      "p",
      element("a", { href }, clipped(job ?? node)),
      element("span.note", clipped([name, owner].filter(Boolean).join(" · "))),
    ),
    element("span.note", { title: moment(time) }, `${duration(Math.round(serverNow() - time))} ago`),
    element("p.note.wrap", plain(facts.filter(Boolean).join(" · "))),
  );
}
