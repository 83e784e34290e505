// Commands to jobs, and what became of each. One that no Coordinator has taken is followed up.

import { get, jobPath, post, saved } from "./api.js";
import { h } from "./dom.js";
import { objectOf } from "./json.js";
import { iconButton } from "./parts.js";

const sent = saved("pentabus.commands"); // by key: {name, label, tone, text, receipt}
const unanswered = saved("pentabus.unanswered"); // by content: the key that it was sent with

const newKey = () => `${Date.now()}-${crypto.getRandomValues(new Uint32Array(1))}`;

/**
 * Send a command to one run of a job. If the server refuses it at once, that is thrown.
 * `written` has the fields that are JSON already.
 */
export async function command({ job, run }, name, fields, { written = {}, key = newKey() } = {}) {
  const plain = Object.entries({ ...fields, run }).map(([k, v]) => [k, JSON.stringify(v ?? null)]);
  const body = objectOf([...plain, ...Object.entries(written)]);
  const { receipt } = await post(`${jobPath(job)}/${name}`, body);
  const label = [`${name} ${job}`, fields.node ?? fields.name].filter(Boolean).join(" › ");
  const text = receipt && "Sent. It takes effect once a Coordinator runs.";
  sent.set(key, { name, label, tone: receipt ? "waiting" : "done", text, receipt });
  dispatchEvent(new Event("stale"));
}

/** For what would count twice. Until a reply has come, the same `content` has the same key. */
export async function once(content, send, keys = unanswered) {
  const name = JSON.stringify(content);
  const key = keys.get(name) ?? newKey();
  keys.set(name, key);
  const reply = await send(key);
  keys.set(name, undefined);
  return reply;
}

export const outcomeOf = (key) => sent.get(key);
export const noteRefusal = (key, text) => sent.set(key, { tone: "failed", text });

export async function followUp() {
  for (const [key, { name, label, receipt }] of sent.entries()) {
    if (!receipt) continue;
    const { queued, refusal } = await get(`receipts/${receipt}`);
    if (refusal) sent.set(key, { label, tone: "failed", text: `Refused: ${refusal}` });
    else if (!queued) sent.set(key, { name, tone: "done" });
  }
}

/** They show on every page, until they have been carried out or are dismissed. */
export const unsettled = (redraw) =>
  sent
    .entries()
    .filter(([, { label, text }]) => label && text)
    .map(([key, { label, tone, text, receipt }]) =>
      h(
        "p.notice",
        { key, class: tone, role: receipt ? "status" : "alert" },
        h("span", `${label}: ${text}`),
        !receipt && iconButton("close", "Dismiss", () => redraw(sent.set(key, { tone, text }))),
      ),
    );
