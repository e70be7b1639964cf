// Talking to the server: queries, polling, the live stream, and the token if it asks for one.

import { byId } from "./dom.js";

const UNREACHABLE = "The server does not answer. Is `streamperf serve` running? This page keeps trying.";
const SILENCE_MS = 6000;
const LONGEST_PAUSE_MS = 30000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function request(path, signal) {
  const token = sessionStorage.token;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`api/v1/${path}`, { headers, signal }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  if (response.status === 401) askForToken();
  const { error } = await response.json().catch(() => ({ error: UNREACHABLE }));
  throw new Error(error);
}

function askForToken() {
  const dialog = byId("login");
  if (dialog.open) return;
  byId("login-note").textContent = sessionStorage.token ? "That token was refused." : "It is the setting http_token.";
  dialog.querySelector("form").onsubmit = () => {
    sessionStorage.token = byId("token").value.trim();
    location.reload();
  };
  dialog.showModal();
}

export async function get(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  return (await request(`${path}?${new URLSearchParams(pairs)}`, AbortSignal.timeout(60000))).json();
}

/**
 * Call `show(await load())` every `seconds` while the page is visible, and less often if loading is slow.
 * Returns the function that does so at once, and drops any answer that is still on its way.
 */
export function poll(seconds, load, show, fail) {
  let turn = 0;
  let timer;
  async function refresh() {
    const own = ++turn;
    const started = performance.now();
    clearTimeout(timer);
    const outcome = await load().then(
      (data) => () => show(data),
      (error) => () => fail(error.message),
    );
    if (own !== turn) return;
    const pause = Math.max(1000 * seconds, Math.min(LONGEST_PAUSE_MS, 8 * (performance.now() - started)));
    timer = setTimeout(() => document.hidden || refresh(), pause);
    outcome();
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  queueMicrotask(refresh);
  return refresh;
}

/** Pass each server-sent event to its handler, for ever. EventSource could not send the token. */
export async function follow(handlers) {
  let connection;
  // A browser allows only six connections to one server, so a hidden tab gives its own up.
  document.addEventListener("visibilitychange", () => document.hidden && connection.abort());
  for (;;) {
    connection = new AbortController();
    let problem = UNREACHABLE;
    let watchdog = setTimeout(() => connection.abort(), SILENCE_MS);
    try {
      const response = await request("live", connection.signal).catch((error) => {
        problem = error.message;
        throw error;
      });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => connection.abort(), SILENCE_MS);
        const events = (rest + chunk.value).split("\n\n");
        rest = events.pop();
        for (const event of events) {
          const [, name, data] = /^event: (\w+)\ndata: (.*)$/s.exec(event) ?? [];
          handlers[name]?.(JSON.parse(data));
        }
      }
    } catch (error) {
      if (error.name !== "AbortError") console.debug(error);
    }
    clearTimeout(watchdog);
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    } else {
      handlers.freshness({ state: "disconnected", message: problem });
      await sleep(1500);
    }
  }
}
