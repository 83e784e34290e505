// Commands to jobs, and what became of each. One that no Coordinator has taken is followed up.

import { get, jobPath, post, saved } from "./api.js";
import { h } from "./dom.js";
import { iconButton } from "./parts.js";

const sent = saved("pentabus.commands"); // by key: {label, tone, text, receipt}

/** Send a command. If the server refuses it at once, that is thrown. */
export async function command(key, label, job, name, body) {
  const { receipt } = await post(`${jobPath(job)}/${name}`, body);
  const text = "Sent. It takes effect once a Coordinator runs.";
  if (receipt) sent.set(key, { label, tone: "waiting", text, receipt });
  else sent.set(key, { label, tone: "done" });
  dispatchEvent(new Event("stale"));
}

export const outcomeOf = (key) => sent.get(key);
export const noteRefusal = (key, text) => sent.set(key, { tone: "failed", text });

export async function followUp() {
  for (const [key, { label, receipt }] of sent.entries()) {
    if (!receipt) continue;
    const { queued, refusal } = await get(`receipts/${receipt}`);
    if (refusal) sent.set(key, { label, tone: "failed", text: `Refused: ${refusal}` });
    else if (!queued) sent.set(key, { label, tone: "done" });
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
