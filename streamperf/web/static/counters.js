// The groups of live counters, a card each.

import { isOpened, link, opener, watch } from "./address.js";
import { bar, byId, clipped, element, fill, gauge, legendItem } from "./dom.js";
import { amount, count, counted, percent } from "./format.js";
import { jobsLink } from "./jobs.js";
import { live, onLive, prose } from "./live.js";
import { markOld, poll, liveIsOld } from "./panel.js";

const FEW_POOLS = 3;
export const POOL_TONES = 6;

const open = ({ running, queued, configuring }) => ({ running, queued, configuring });
const capacity = ({ online, busy, idle, offline, unreachable }) => [
  online ? percent(busy / online) : amount(busy),
  online ? `of ${amount(online)} online are busy` : "busy",
  { busy, idle, offline, unreachable },
];
// By group: the large number, the words beside it, and the parts of the bar.
const SUMMARIES = {
  jobs: ({ jobs }) => [count(jobs.running), `running, ${count(jobs.queued)} queued`, open(jobs)],
  tasks: ({ tasks, work }) => [count(tasks.running), `running, with ${counted(work.running, "workunit")}`, open(tasks)],
  nodes: ({ nodes: { total, online, draining, offline, unreachable } }) => [
    count(total),
    unreachable ? `in all, ${count(unreachable)} of them unreachable` : "in all",
    { online, draining, offline },
  ],
  cores: ({ cores }) => capacity(cores),
  gpus: ({ gpus }) => capacity(gpus),
};
// Where a counter's row leads.
const LINKS = {
  jobs: (key) => jobsLink({ state: key === "total" ? null : key }),
  nodes: (key) => link({ view: "nodes", nodes: key === "total" ? null : key, host: null, beyond: null }),
};

const card = () => element("section.panel.card", element("header", element("h2")), element("div.body"));
const cards = Object.fromEntries([...Object.keys(SUMMARIES), "pools"].map((group) => [group, card()]));
let queuedByPool = new Map();

export function startCounters() {
  byId("counters").append(...Object.values(cards));
  for (const group of Object.keys(SUMMARIES)) markOld(cards[group], liveIsOld);
  poll(cards.pools, {
    every: 2,
    load: (_, get) => get("pools", { limit: 20000 }),
    show({ pools }) {
      queuedByPool = new Map(pools.map((pool) => [pool.pool, pool]));
      show();
    },
    old: liveIsOld,
  });
  onLive(show);
  watch(show);
}

function show() {
  const values = live.counters?.value;
  cards.gpus.hidden = !values?.gpus?.total && !values?.gpus?.busy;
  if (!values || byId("counters").hidden) return;
  const { categories, labels } = live.cluster;
  for (const [group, node] of Object.entries(cards)) fill(node.querySelector("h2"), categories[group]);
  for (const [group, summarise] of Object.entries(SUMMARIES)) {
    if (cards[group].hidden) continue;
    const [number, words, parts] = summarise(values);
    const rows = Object.entries(labels[group]).map(([key, label]) => row(group, key, label, values[group][key]));
    // Unreachable nodes are among the others, so they stand apart, below the total.
    if (group === "nodes") rows.push(...rows.splice(-2, 1));
    fill(cards[group].querySelector(".body"), headline(number, words), bar(parts), element("dl", rows));
  }
  fill(cards.pools.querySelector(".body"), poolList(labels.pools, values.pools));
}

const headline = (number, words) => element("p.headline", element("b", number), words);

function row(group, key, label, value) {
  const [before, after] = label.split(key);
  const name = after === undefined ? label : [before, element("b", key), after];
  return element(
    `div.${key}${value ? "" : ".zero"}`,
    element("dt", element("i"), LINKS[group] ? element("a", { href: LINKS[group](key) }, name) : element("span", name)),
    element("dd", { id: `${group}-${key}` }, amount(value)),
  );
}

function poolList(labels, counters) {
  const names = Object.keys(counters);
  const pools = names.map((name, at) => {
    const { queued = 0, short = false } = queuedByPool.get(name) ?? {};
    return { name, ...counters[name], queued, short, tone: names.length <= POOL_TONES ? at : 0 };
  });
  const unused = (pool) => !pool.allocation && !pool.queued;
  pools.sort((one, other) => other.short - one.short || unused(one) - unused(other) || other.guarantee - one.guarantee);
  const shown = isOpened("pools") ? pools : pools.slice(0, FEW_POOLS);
  const scale = 1.05 * Math.max(1, ...shown.flatMap((pool) => [pool.allocation, pool.guarantee]));
  const short = pools.filter((pool) => pool.short).length;
  const words = `${pools.length === 1 ? "pool" : "pools"}${short ? `, ${count(short)} short of guarantee` : ""}`;
  if (!pools.length) {
    return [headline("0", words), element("p.note", prose("Give a pool a share of the cores with `streamperf pool`."))];
  }
  return [
    headline(count(pools.length), words),
    element(
      "div",
      { id: "pool-list" },
      shown.map((pool) => poolGauge(pool, scale)),
    ),
    element(
      "ul.legend",
      element("li", { title: labels.guarantee }, element("i.mark"), labels.guarantee),
      pools.length > FEW_POOLS
        ? element("li.last", opener("pools", pools.length, FEW_POOLS))
        : legendItem("series0", labels.allocation),
    ),
  ];
}

function poolGauge({ name, allocation, guarantee, queued, short, tone }, scale) {
  return element(
    "a.pool",
    { href: jobsLink({ pool: name }), key: name, title: live.cluster.labels.pools.allocation },
    element(
      "p",
      clipped(name),
      queued > 0 && element(short ? "span.short" : "span.note", `${count(queued)}\u00a0queued`),
      element("span.note", element("b", count(allocation)), guarantee > 0 && ` of ${count(guarantee)}`),
    ),
    gauge(`series${tone}`, allocation / scale, guarantee > 0 ? guarantee / scale : null),
  );
}
