// The nodes: a grid in which each is filled as far as its cores are busy, and a list with trouble first.

import { addressed, bind, choices, link } from "./address.js";
import { badge, byId, clipped, element, fill, gauge, plain, table } from "./dom.js";
import { amount, count, counted, moment } from "./format.js";
import { jobsLink } from "./jobs.js";
import { prose } from "./live.js";
import { pager } from "./pager.js";
import { poll, liveIsOld } from "./panel.js";
import { clamp, hideTip, showTip } from "./pointing.js";

const MAX_CELLS = 20000;
const PAGE = 100;
const STATES = { "": "All", unreachable: "Unreachable", offline: "Offline", draining: "Draining", online: "Online" };
// The side of a cell, in pixels, and the grid's height that the cells should fit in.
const [SMALLEST, LABELLED, LARGEST, HEIGHT] = [6, 26, 38, 190];
const NO_NODES = "No node has reported. Start `streamperf collect`, or run `streamperf node` on each.";

const stateOf = ({ state, reachable }) => (reachable ? state : "unreachable");

function describe({ node, state, reachable, cores, busy, gpus, gpus_busy, attempts, reported }) {
  return [
    node,
    state === "unknown" ? "runs work, and has never reported" : `${state}${reachable ? "" : ", unreachable"}`,
    `${amount(busy)}${cores === null ? "" : ` of ${count(cores)}`} cores busy, in ${counted(attempts, "workunit")}`,
    gpus > 0 && `${amount(gpus_busy)} of ${amount(gpus)} GPUs busy`,
    reported !== null && `last report ${moment(reported)}`,
  ];
}

export function startNodeGrid() {
  const grid = byId("node-grid");
  let nodes = [];
  // The one cell that Tab stops at.
  let current = 0;
  const placeOf = (cell) => Array.prototype.indexOf.call(grid.children, cell);
  const explain = ({ target }) =>
    target === grid
      ? hideTip()
      : showTip(target, { x: target.offsetWidth, y: target.offsetHeight }, describe(nodes[placeOf(target)]));
  const stopAt = (place) => {
    grid.children[current]?.setAttribute("tabindex", -1);
    current = clamp(place, 0, nodes.length - 1);
    return Object.assign(grid.children[current], { tabIndex: 0 });
  };
  grid.onpointerover = explain;
  grid.onpointerleave = hideTip;
  grid.addEventListener("focusin", explain);
  grid.addEventListener("focusout", hideTip);
  grid.onclick = ({ target, pointerType }) => {
    if (target === grid) return;
    const { node } = nodes[placeOf(target)];
    // A finger gets no tip, so it is led to the node's figures, which lead on to its jobs.
    const figures = link({ view: "nodes", host: node, nodes: null, beyond: null });
    location.hash = pointerType === "touch" ? figures : jobsLink({ node });
  };
  grid.onkeydown = (event) => {
    const across = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity }[
      event.key
    ];
    if (!step) return;
    event.preventDefault();
    stopAt(placeOf(event.target) + step).focus();
  };
  poll(byId("nodes"), {
    every: 2,
    load: (_, get) => get("nodes", { limit: MAX_CELLS }),
    show(page) {
      nodes = page.nodes;
      const working = nodes.filter((node) => node.attempts).length;
      const among = page.next === null ? count(page.total) : `the first ${count(nodes.length)}`;
      fill(byId("nodes-note"), nodes.length > 0 && `${count(working)} of ${among} run work`);
      if (!nodes.length) return prose(NO_NODES);
      showCells(grid, nodes);
      stopAt(current);
    },
    old: liveIsOld,
  });
}

/** There may be thousands, so only the cells that changed are touched. */
function showCells(grid, nodes) {
  const side = clamp(0.84 * Math.sqrt((byId("nodes").clientWidth * HEIGHT) / nodes.length), SMALLEST, LARGEST);
  grid.classList.toggle("dense", side < LABELLED / 2);
  grid.style.setProperty("--cell", `${Math.floor(side)}px`);
  grid.style.setProperty("--gap", `${Math.ceil(side / 10)}px`);
  while (grid.children.length > nodes.length) grid.lastChild.remove();
  for (let at = grid.children.length; at < nodes.length; at++) grid.append(element("button", { tabIndex: -1 }));
  [...grid.children].forEach((cell, at) => {
    const node = nodes[at];
    const [name, state, load] = describe(node);
    const [label, text] = [plain(`${name}: ${state}, ${load}`), side >= LABELLED ? shortName(name) : ""];
    if (cell.ariaLabel === label && cell.textContent === text) return;
    Object.assign(cell, { ariaLabel: label, textContent: text, className: `node ${stateOf(node)}` });
    cell.style.setProperty("--load", `${node.cores ? (100 * node.busy) / node.cores : node.attempts && 100}%`);
  });
}

/** The number in a host's name, or else its start. */
function shortName(name) {
  const host = plain(name).split(".")[0];
  return /(\d{1,4})\D*$/.exec(host)?.[1] ?? host.slice(0, 3);
}

export function startNodeList() {
  const panel = byId("node-list");
  const also = { beyond: null };
  bind(byId("node-search"), "host", { also });
  choices(byId("node-states"), "nodes", STATES, { also, current: () => addressed("nodes") ?? "" });
  const turnPage = pager(panel, "beyond");
  const held = (tone, busy, all) =>
    element("div.gauged", `${amount(busy)}${all === null ? "" : ` of ${amount(all)}`}`, gauge(tone, busy / all));
  poll(panel, {
    every: 2,
    question: () => ({ search: addressed("host"), state: addressed("nodes"), after: addressed("beyond") }),
    load: (query, get) => get("nodes", { ...query, order: "trouble", limit: PAGE }),
    show({ nodes, total, next }) {
      turnPage(next);
      fill(byId("node-list-note"), `${counted(total, "node")}, trouble first`);
      if (!nodes.length) return ["host", "nodes", "beyond"].some(addressed) ? "No node matches." : prose(NO_NODES);
      const columns = [
        ["Node", ({ node }) => element("a", { href: jobsLink({ node }) }, clipped(node))],
        [
          "State",
          ({ state, reachable }) =>
            reachable
              ? badge(state)
              : element("span.chips", badge("unreachable"), element("span.note", `last ${state}`)),
        ],
        ["Cores busy", ({ busy, cores }) => held("busy", busy, cores)],
        nodes.some(({ gpus }) => gpus) && [
          "GPUs busy",
          ({ gpus_busy, gpus }) => gpus > 0 && held("series1", gpus_busy, gpus),
        ],
        [">Workunits", ({ attempts }) => count(attempts)],
        [">Last report", ({ reported }) => element("span.note", moment(reported))],
      ];
      fill(
        panel.querySelector(".body"),
        table("List of nodes", nodes, columns, ({ node }) => node),
      );
    },
    old: liveIsOld,
  });
}
