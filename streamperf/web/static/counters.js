// The five groups of live counters.

import { get, poll } from "./api.js";
import { bar, byId, clipped, element, fill, legendItem, prose, refill } from "./dom.js";
import { count, counted, percent } from "./format.js";

const UNSCROLLED_POOLS = 3;
const MAX_POOLS = 50;
export const POOL_TONES = 6;

const open = ({ running, queued, configuring }) => ({ running, queued, configuring });
// By group: the large number, the words beside it, and the parts of the bar.
const SUMMARIES = {
  jobs: ({ jobs }) => [count(jobs.running), `running, ${count(jobs.queued)} queued`, open(jobs)],
  tasks: ({ tasks, work }) => [count(tasks.running), `running, with ${counted(work.running, "workunit")}`, open(tasks)],
  nodes: ({ nodes: { online, draining, offline, unreachable } }) => [
    count(online),
    unreachable ? `online, ${count(unreachable)} unreachable` : "online",
    { online, draining, offline },
  ],
  cores: ({ cores: { online, busy, idle, offline, unreachable } }) => [
    online ? percent(busy / online) : count(busy),
    online ? `of ${count(online)} online are busy` : "busy",
    { busy, idle, offline, unreachable },
  ],
};

const cards = Object.fromEntries(
  [...Object.keys(SUMMARIES), "pools"].map((group) => [group, element("section.panel.card")]),
);
const poolParts = { head: element("div"), list: element("div", { id: "pool-list" }), legend: element("ul.legend") };
let queuedByPool = new Map();

export function startCounters(onPool) {
  fill(cards.pools, Object.values(poolParts));
  poolParts.list.onclick = ({ target }) => target.closest(".pool") && onPool(target.closest(".pool").value);
  poll(
    2,
    () => get("pools"),
    ({ pools }) => (queuedByPool = new Map(pools.map(({ pool, queued }) => [pool, queued]))),
    () => queuedByPool.clear(),
  );
}

/** `values` is null before there are any. */
export function showCounters({ categories, labels }, values) {
  if (!byId("counters").firstChild) fill(byId("counters"), Object.values(cards));
  for (const [group, summarise] of Object.entries(SUMMARIES)) {
    const [number, words, parts] = values ? summarise(values) : ["–", "", {}];
    const rows = Object.entries(labels[group]).map(([key, label]) => row(group, key, label, values?.[group][key]));
    refill(cards[group], headline(categories[group], number, words), bar(parts), element("dl", rows));
  }
  showPools(categories.pools, labels.pools, values);
}

const headline = (title, number, words) => [element("h2", title), element("p.headline", element("b", number), words)];

function row(group, key, label, value) {
  const [before, after] = label.split(key);
  const name = element("dt", after === undefined ? label : [before, element("b", key), after]);
  return element(
    `div.${key}${value ? "" : ".zero"}`,
    element("i"),
    name,
    element("dd", { id: `${group}-${key}` }, count(value)),
  );
}

function showPools(title, labels, values) {
  const all = Object.entries(values?.pools ?? {});
  const pools = all.map(([name, pool], at) => {
    const tone = all.length <= POOL_TONES ? at : 0;
    return { name, ...pool, tone, queued: queuedByPool.get(name) };
  });
  // Where the list scrolls, pools without work go last.
  const unused = (pool) => all.length > UNSCROLLED_POOLS && !pool.allocation && !pool.queued;
  const shown = pools
    .sort((one, other) => unused(one) - unused(other) || other.guarantee - one.guarantee)
    .slice(0, MAX_POOLS);
  const scale = 1.05 * Math.max(1, ...shown.flatMap((p) => [p.allocation, p.guarantee]));
  const short = pools.filter(isShort).length;
  const words = `${all.length === 1 ? "pool" : "pools"}${short ? `, ${count(short)} short of guarantee` : ""}`;
  refill(poolParts.head, headline(title, values ? count(all.length) : "–", values && words));
  refill(
    poolParts.list,
    shown.map((pool) => poolGauge(pool, scale)),
    all.length > shown.length && element("p.note", `and ${count(all.length - shown.length)} more`),
    values &&
      !all.length &&
      element("p.empty", prose("No pools yet. Give one a share of the cores with `streamperf pool`.")),
  );
  const mark = element("li", element("i.mark"), labels.guarantee);
  refill(poolParts.legend, all.length > 0 && [legendItem("series0", labels.allocation), mark]);
}

// A few cores short is only the granularity of the work.
const isShort = ({ queued, allocation, guarantee }) => queued > 0 && allocation < 0.9 * guarantee;

function poolGauge(pool, scale) {
  const { name, allocation, guarantee, queued, tone } = pool;
  const at = (cores) => `${(100 * cores) / scale}%`;
  return element(
    `button.pool.series${tone}`,
    { value: name },
    element(
      "p",
      clipped(name),
      queued > 0 && element(isShort(pool) ? "span.short" : "span.note", `${count(queued)}\u00a0queued`),
      element("span.note", element("b", count(allocation)), guarantee > 0 && ` of ${count(guarantee)}`),
    ),
    element(
      "div.gauge",
      element("span", { style: { width: at(allocation) } }),
      guarantee > 0 && element("em", { style: { left: at(guarantee) } }),
    ),
  );
}
