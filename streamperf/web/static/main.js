// The dashboard: its views, and the panels in them.

import { chosen, link, watch } from "./address.js";
import { startAlerts } from "./alerts.js";
import { withToken } from "./api.js";
import { startCounters } from "./counters.js";
import { byId, element, fill } from "./dom.js";
import { ZONE } from "./format.js";
import { startHeader } from "./header.js";
import { startHistory } from "./history.js";
import { startJob } from "./job.js";
import { startJobs } from "./jobs.js";
import { startLive } from "./live.js";
import { startNodeGrid, startNodeList } from "./nodes.js";
import { hideTip } from "./pointing.js";
import { startQueues } from "./queues.js";
import { startUsage } from "./usage.js";

const VIEWS = { overview: "Overview", jobs: "Jobs", nodes: "Nodes", usage: "Usage" };

let shown = null;
watch(() => {
  const view = chosen("view", Object.keys(VIEWS));
  const tab = ([name, label]) =>
    element("a", { href: link({ view: name }), ariaCurrent: name === view ? "page" : null }, label);
  fill(byId("views"), Object.entries(VIEWS).map(tab));
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-views]")) part.hidden = !part.dataset.views.includes(view);
  hideTip();
  if (shown !== null && shown !== view) {
    scrollTo(0, 0);
    if (focused.closest("[hidden]")) byId("views").querySelector("[aria-current]").focus();
  }
  shown = view;
});

byId("zone").textContent = `Times are in ${ZONE}`;
withToken(byId("metrics"));
startHeader();
startCounters();
startHistory();
startNodeGrid();
startQueues();
startAlerts();
startNodeList();
startJobs();
startUsage();
startJob();
startLive();
