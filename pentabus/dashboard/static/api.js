// Talk to /api. Nothing is asked while the tab is hidden, and less is asked of a busy server.

import { parse } from "./json.js";

const KEY = "pentabus.token";

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (value) => (value ? localStorage.setItem(KEY, value) : localStorage.removeItem(KEY)),
};

export const jobPath = (id) => `jobs/${encodeURIComponent(id)}`;

// A browser opens only six connections to a host, so a page that is left gives its own back.
let page = new AbortController();
addEventListener("hashchange", () => {
  page.abort();
  page = new AbortController();
});

/** A frozen server refuses nothing, so only a time limit shows that it is away. */
export const get = (path, seconds = 60) =>
  request(path, { signal: AbortSignal.any([page.signal, AbortSignal.timeout(seconds * 1000)]) });

export const post = (path, body) =>
  request(path, { method: "POST", body, signal: AbortSignal.timeout(60_000) });

async function request(path, options) {
  const response = await send(path, options);
  return parse(await response.text().catch(silent));
}

function silent() {
  throw new Error("the dashboard's server does not answer");
}

/** Whether the server takes a token. Null if it does not answer. */
export const accepts = (given) =>
  fetch("api/status", { headers: { Authorization: `Bearer ${given}` } }).then(
    (response) => response.status !== 401,
    () => null,
  );

/** A small map that outlasts a reload of this tab. It stores the latest 200 entries. */
export function saved(name) {
  const map = new Map(JSON.parse(sessionStorage.getItem(name)));
  return {
    get: (key) => map.get(key),
    entries: () => [...map],
    set(key, value) {
      map.delete(key);
      if (value !== undefined) map.set(key, value);
      try {
        sessionStorage.setItem(name, JSON.stringify([...map].slice(-200)));
      } catch {
        // It is too large to store, and lasts until the reload.
      }
    },
  };
}

async function send(path, options = {}) {
  const headers = { ...options.headers, Authorization: `Bearer ${token.get()}` };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(silent);
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("refused"));
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `the server answered ${response.status}`);
}

/** Keeps `value` or `error` up to date, with one request at a time, until the signal aborts. */
export class Reader {
  #timer;
  #busy = false;
  #again = null;
  #rested = 0;

  constructor({ signal, redraw }, load, every = null) {
    Object.assign(this, { signal, redraw, load, every });
    addEventListener("stale", () => this.now(), { signal });
    this.now();
  }

  /** Read once the server has had its rest. */
  soon(least = 0) {
    if (this.#busy) this.#again ??= () => this.soon();
    else this.#timer ??= setTimeout(() => this.now(), Math.max(least, this.#rested - Date.now()));
  }

  async now() {
    this.#timer = clearTimeout(this.#timer);
    if (this.signal.aborted || document.hidden) return;
    if (this.#busy) return void (this.#again = () => this.now());
    const began = Date.now();
    this.#busy = true;
    try {
      [this.value, this.error] = [await this.load(), null];
    } catch (error) {
      this.error = error.message;
    }
    this.redraw();
    const took = Date.now() - began;
    this.#rested = Date.now() + Math.min(250 + 10 * took, 2000 + took);
    const again = this.#again;
    [this.#busy, this.#again] = [false, null];
    if (again) again();
    else if (this.every || this.error) this.soon(this.every ?? 2000);
  }
}

/**
 * Pass on a job's events in batches, and ask again after the last one: the job may be resumed.
 * `left` is called when the job has left Redis.
 */
export async function follow(path, signal, take, left) {
  let [last, archived] = ["", false];
  do {
    const leaving = new AbortController();
    const either = AbortSignal.any([signal, leaving.signal]);
    // A hidden tab gives its connection back too.
    document.addEventListener("visibilitychange", () => leaving.abort(), { signal: either });
    try {
      if (!document.hidden) {
        const response = await send(path, { signal: either, headers: { "Last-Event-ID": last } });
        if (response.status === 204 && !archived) left();
        archived = response.status === 204;
        for await (const events of archived ? [] : batches(response.body)) {
          last = events.at(-1).id;
          take(events);
        }
      }
    } catch {
      // The page's readers report a server that is away.
    } finally {
      leaving.abort();
    }
    await pause(archived ? 10 : 1.5);
  } while (!signal.aborted);
}

async function* batches(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    const data = lines.filter((line) => line.startsWith("data:"));
    if (data.length) yield data.map((line) => JSON.parse(line.slice(5)));
  }
}

/** It ends early once a command has been sent. */
const pause = (seconds) =>
  new Promise((resolve) => {
    const end = () => resolve(removeEventListener("stale", end));
    addEventListener("stale", end);
    setTimeout(end, seconds * 1000);
  });
