// The buttons that act on a whole job, and their dialogs.

import { parse } from "./api.js";
import { command } from "./commands.js";
import { h } from "./dom.js";
import { count, ended } from "./format.js";
import { ask, field } from "./parts.js";

const tell = (job, name, body) =>
  command(`${job.id} ${name}`, `${name} ${job.id}`, job.id, name, body);

export function controls(job) {
  const button = (label, act) => h("button", { key: label, onclick: () => act(job) }, label);
  if (job.replaced || job.refused) return null;
  if (!ended(job)) return [button("Send an event", askForEvent), button("Cancel", askToCancel)];
  if (job.status !== "done") return button("Resume", askToResume);
  return job.failures > 0 && button(`Rerun ${count(job.failures, "failure")}`, askToRerun);
}

function askForEvent(job) {
  function send({ name, text }) {
    let value;
    try {
      value = parse(text.trim() || "null");
    } catch (error) {
      if (/^\s*[[{]/.test(text)) throw new Error(`the value is not valid JSON: ${error.message}`);
      value = text;
    }
    return tell(job, "signal", { name, value });
  }
  ask(
    "Send an event",
    "Send",
    send,
    field("Name", h("input", { name: "name", required: true, value: job.awaited?.[0]?.name })),
    field("Value: JSON, or else text", h("textarea", { name: "text", rows: 4 })),
  );
}

function askToRerun(job) {
  ask(
    "Run the failures again?",
    "Rerun",
    () => tell(job, "resume", { failed: true }),
    h("p", "The failed nodes run again, and so do the nodes that depend on them."),
  );
}

function askToCancel(job) {
  ask(
    "Cancel this job?",
    "Cancel the job",
    ({ force }) => tell(job, "cancel", { force: Boolean(force) }),
    h("p", "Running calls are stopped. Finished nodes are kept, and the job can be resumed."),
    h("label", h("input", { type: "checkbox", name: "force" }), " Skip its workflows' clean-up"),
  );
}

function askToResume(job) {
  function send(fields) {
    const given = Object.entries(fields).filter(([, text]) => text);
    return tell(job, "resume", {
      budget: Object.fromEntries(given.map(([name, text]) => [name, Number(text)])),
    });
  }
  const limit = (name) =>
    field(
      name,
      h("input", {
        name,
        type: "number",
        min: 0,
        step: "any",
        placeholder: job.budget?.[name] ?? "no limit",
      }),
    );
  ask(
    "Resume this job",
    "Resume",
    send,
    h("p", "Finished nodes are kept. To raise the budget, give its new totals."),
    h("div.pairs", ["tokens", "usd", "seconds", "nodes"].map(limit)),
  );
}
