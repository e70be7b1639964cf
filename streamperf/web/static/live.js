// What the live stream last said, and how far that can be trusted now.

import { follow } from "./api.js";
import { element, plain } from "./dom.js";

// The server's limit, and a second for the stream's own pace.
const STALE_AFTER = 6;

export const live = { cluster: null, counters: null };

const listeners = [];
let said = { state: "waiting", message: "" };
// The server's clock less this browser's, which need not agree.
let skew = 0;
let trueAt = null;

export const localNow = () => Date.now() / 1000;
export const serverNow = () => localNow() + skew;

export const onLive = (listener) => void listeners.push(listener);

/** The state is the server's last word, unless the values have grown old here since. */
export function freshness() {
  const age = trueAt === null ? null : localNow() - trueAt;
  const silent = said.state === "live" && age > STALE_AFTER;
  return { ...(silent ? { state: "stale", message: "Waiting for the server." } : said), age };
}

/** A message, whose `commands` are set as code, and given the options that reach this cluster. */
export const prose = (text) =>
  plain(text)
    .split("`")
    .map((part, at) =>
      at % 2
        ? element(
            "code",
            part.replace(/^streamperf [a-z]+/, (start) => start + (live.cluster?.options ?? "")),
          )
        : part,
    );

export function startLive() {
  const telling = (take) => (data) => {
    take(data);
    listeners.forEach((listener) => listener());
  };
  follow({
    cluster: telling((cluster) => {
      live.cluster = cluster;
      skew = cluster.time - localNow();
    }),
    counters: telling((counters) => {
      live.counters = counters;
      trueAt = localNow() - counters.age;
    }),
    freshness: telling((data) => (said = data)),
    lost: telling((message) => (said = { state: "disconnected", message, lost: true })),
  });
}
