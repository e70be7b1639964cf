// The one way in which a panel gets its data, and the one way in which it is marked as old.

import { watch } from "./address.js";
import { get } from "./api.js";
import { element, fill } from "./dom.js";
import { duration } from "./format.js";
import { freshness, live, localNow, onLive, prose } from "./live.js";

// Seconds: how late an answer may be, how long a new question may take unremarked, and when one is given up.
const [LATE, UNNOTICED, GIVEN_UP] = [4, 0.4, 60];
const RETRY = 2;

const checks = [];
const checkAll = () => checks.forEach((check) => check());
setInterval(checkAll, 250);
document.addEventListener("visibilitychange", checkAll);
onLive(checkAll);

/** Call `check` whenever something may have grown old. */
export const everyMoment = (check) => void checks.push(check);

/** Grey `node` out for as long as `reason()` gives one, and say it in the node's header. */
export function markOld(node, reason) {
  const label = element("span.age", { hidden: true });
  node.querySelector("header > :is(h2, h3)")?.after(label);
  everyMoment(() => {
    const text = reason() || "";
    if (text === label.textContent) return;
    label.textContent = text;
    label.hidden = !text;
    node.toggleAttribute("data-old", Boolean(text));
  });
}

/** Why what the workers tell is not the present, if it is not. */
export function liveIsOld() {
  const { state, age } = freshness();
  if (state === "live") return sourceIsOld();
  return age !== null && (age < 5 ? "not live" : `${duration(age)} old`);
}

/** The same for what is collected from one source, or from all. */
export function sourceIsOld(name) {
  const collectors = live.counters?.collectors.filter(({ source }) => name === undefined || source === name) ?? [];
  const stopped = collectors.length > 0 && collectors.every(({ state }) => state === "stale" || state === "failing");
  return stopped && `${duration(Math.min(...collectors.map(({ age }) => age)))} old`;
}

/**
 * Keep the panel `node` showing the answer to `question()`, which is null while nothing is to be asked.
 *
 * `load(question, get)` is called at once for a new question, and again after `every` or `every(answer)` seconds.
 * `show(answer)` is also called when the address changes. It may return a message, to stand in for the `.body`.
 * `old(answer)` may give a reason why even a new answer is not the present.
 * Returns the function to call when the question may have changed for another cause than the address.
 */
export function poll(node, { every, question = () => ({}), load, show, old = () => "" }) {
  const body = node.querySelector(".body");
  const standIn = element("p.empty", { hidden: true });
  body?.after(standIn);
  // The question, as text, and since when it stands. `last` is the last answer, perhaps to an earlier one.
  let asked = { text: "null" };
  let [last, failure, request, timer] = [null, "", null, null];

  const pause = () => (typeof every === "number" ? every : every(last.answer));

  function draw() {
    const answered = last?.asked === asked;
    if (!answered && !failure) return;
    const message = answered ? show(last.answer) : prose(failure);
    if (!body) return;
    body.hidden = Boolean(message);
    standIn.hidden = !message;
    fill(standIn, message);
  }

  async function ask() {
    clearTimeout(timer);
    request?.abort();
    if (asked.text === "null" || document.hidden) return;
    const own = (request = new AbortController());
    const started = localNow();
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(1000 * GIVEN_UP)]);
    const outcome = await load(JSON.parse(asked.text), (name, query) => get(name, query, signal)).then(
      (answer) => ({ answer }),
      (error) => ({ error }),
    );
    if (own.signal.aborted) return;
    failure = outcome.error?.message ?? "";
    // A job that was retracted, say, is not old but gone.
    if (outcome.error?.refused) last = null;
    if (!failure) last = { asked, answer: outcome.answer, time: localNow() };
    // A slow server gets as long a rest as it took.
    timer = setTimeout(ask, 1000 * Math.max(failure ? RETRY : pause(), Math.min(localNow() - started, 10)));
    draw();
    checkAll();
  }

  function update() {
    const text = JSON.stringify(node.closest("[hidden]") ? null : question());
    if (text === asked.text) return draw();
    [asked, failure] = [{ text, since: localNow() }, ""];
    ask();
  }

  markOld(node, () => {
    if (asked.text === "null") return "";
    if (last?.asked !== asked) return !failure && localNow() - asked.since > UNNOTICED && "loading";
    const age = localNow() - last.time;
    if (failure) return `${duration(age)} old: the request failed`;
    return age > pause() + LATE ? `${duration(age)} old` : old(last.answer);
  });
  document.addEventListener("visibilitychange", ask);
  queueMicrotask(() => watch(update));
  return update;
}
