// The grid of nodes. Each is filled as far as its cores are busy.

import { get, poll } from "./api.js";
import { byId, element, fill, hideTip, plain, prose, refill, showTip } from "./dom.js";
import { count, counted, moment } from "./format.js";

const MAX_NODES = 20000;
// The side of a cell, in pixels, and the grid's height that the cells should fit in.
const [SMALLEST, LABELLED, LARGEST, HEIGHT] = [6, 26, 38, 190];

let nodes = [];

export function startNodes(onNode) {
  const grid = byId("node-grid");
  const nodeAt = ({ target }) => target !== grid && nodes[target.value];
  grid.onclick = (event) => nodeAt(event) && onNode(nodeAt(event).node);
  grid.onpointermove = (event) => (nodeAt(event) ? showTip(event, describe(nodeAt(event))) : hideTip());
  grid.onpointerleave = hideTip;
  poll(2, () => get("nodes", { limit: MAX_NODES }), show, showProblem);
}

function describe({ node, state, reachable, cores, busy, attempts, reported }) {
  return [
    node,
    state === "unknown" ? "runs work, and has never reported" : `${state}${reachable ? "" : ", unreachable"}`,
    `${count(busy)}${cores === null ? "" : ` of ${count(cores)}`} cores busy, in ${counted(attempts, "workunit")}`,
    reported !== null && `last report ${moment(reported)}`,
  ];
}

function showProblem() {
  byId("nodes-note").textContent = nodes.length ? "not up to date" : "";
  if (!nodes.length) showEmpty("The nodes are not known until Kafka can be read.");
}

function showEmpty(message) {
  byId("nodes-empty").hidden = !message;
  byId("node-legend").hidden = Boolean(message);
  refill(byId("nodes-empty"), prose(message));
}

function show(page) {
  const grid = byId("node-grid");
  nodes = page.nodes;
  showEmpty(nodes.length ? "" : "No node has reported. Run `streamperf node` on each, or publish node.status events.");
  const working = nodes.filter((node) => node.attempts).length;
  const shown = page.next === null ? "" : `, of the first ${count(nodes.length)}`;
  byId("nodes-note").textContent = nodes.length ? `${count(working)} of ${count(page.total)} run work${shown}` : "";

  const side = Math.min(LARGEST, Math.max(SMALLEST, 0.84 * Math.sqrt((grid.clientWidth * HEIGHT) / nodes.length)));
  grid.classList.toggle("dense", side < LABELLED / 2);
  grid.style.setProperty("--cell", `${Math.floor(side)}px`);
  grid.style.setProperty("--gap", `${Math.ceil(side / 10)}px`);
  if (grid.children.length !== nodes.length)
    fill(
      grid,
      nodes.map((_, at) => element("button", { value: at })),
    );
  nodes.forEach((node, at) => {
    const cell = grid.children[at];
    const [name, ...facts] = describe(node);
    const label = plain(`${name}: ${facts.slice(0, 2).join(", ")}`);
    if (cell.ariaLabel === label) return;
    cell.ariaLabel = label;
    cell.className = `node ${node.reachable ? node.state : "unreachable"}`;
    cell.style.setProperty("--load", `${node.cores ? (100 * node.busy) / node.cores : node.attempts && 100}%`);
    cell.textContent = side >= LABELLED ? shortName(name) : "";
    cell.tabIndex = side >= LABELLED ? 0 : -1;
  });
}

/** The number in a host's name, or else its start. */
function shortName(name) {
  const host = plain(name).split(".")[0];
  return /(\d{1,4})\D*$/.exec(host)?.[1] ?? host.slice(0, 3);
}
