// Talking to the server: queries, downloads, the live stream, and the token if it asks for one.

import { byId, element } from "./dom.js";

const UNREACHABLE = "The server does not answer. Is `streamperf serve` running? This page keeps trying.";
const SILENCE_MS = 6000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// A header holds bytes, and the server compares those of UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function request(path, signal) {
  const { token } = sessionStorage;
  const headers = token ? { Authorization: `Bearer ${asBytes(token)}` } : {};
  const response = await fetch(path, { headers, signal }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  if (response.headers.get("WWW-Authenticate") === "Bearer") askForToken();
  const { error } = await response.json().catch(() => ({}));
  const message = error ?? `The server, or a proxy before it, answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { refused: response.status < 500 });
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

/** A list repeats its parameter, and null leaves it out. */
export function urlOf(name, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([key, value]) => [value ?? []].flat().map((one) => [key, one]));
  return `api/v1/${name}?${new URLSearchParams(pairs)}`;
}

export async function get(name, parameters, signal) {
  const response = await request(urlOf(name, parameters), signal);
  return response.json().catch(() => {
    throw new Error(UNREACHABLE);
  });
}

/** Follow a link to the server here, since the browser would neither send the token nor say why a download failed. */
export function withToken(anchor) {
  anchor.onclick = async (event) => {
    if (!sessionStorage.token && !anchor.download) return;
    event.preventDefault();
    try {
      const href = URL.createObjectURL(await (await request(anchor.href)).blob());
      element("a", anchor.download ? { href, download: anchor.download } : { href }).click();
    } catch (error) {
      alert(error.message);
    }
  };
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
      const response = await request(urlOf("live"), connection.signal).catch((error) => {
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
      handlers.lost(problem);
      await sleep(1500);
    }
  }
}
