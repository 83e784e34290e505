// The buttons that act on a whole job, and their dialogs.

import { command, once } from "./commands.js";
import { h } from "./dom.js";
import { count, cut, ended, moment } from "./format.js";
import { ask, field } from "./parts.js";

const LIMITS = ["tokens", "usd", "seconds", "nodes"];

export function controls(job) {
  const button = (label, act) => h("button", { key: label, onclick: () => act(job) }, label);
  if (job.replaced || job.refused) return null;
  if (!ended(job)) return [button("Send an event", askForEvent), button("Cancel", askToCancel)];
  if (job.status !== "done") return button("Resume", askToResume);
  return job.failures > 0 && button(`Rerun ${count(job.failures, "failure")}`, askToRerun);
}

/** The run that a dialog was opened for, and that its command will reach. */
const subject = ({ id, goal, submitted_at }) =>
  h(
    "p.subject",
    h("strong", id),
    submitted_at && `, submitted ${moment(submitted_at)}`,
    goal && h("small", cut(goal, 200)),
  );

function askForEvent(job) {
  function send({ name, text }) {
    const written = { value: eventValue(text) };
    return once([job.target, name, written], (key) =>
      command(job.target, "signal", { name, key }, { written }),
    );
  }
  ask(
    "Send an event",
    "Send",
    send,
    subject(job),
    field("Name", h("input", { name: "name", required: true, value: job.awaited?.[0]?.name })),
    field("Value: JSON, or else text", h("textarea", { name: "text", rows: 4 })),
  );
}

function eventValue(text) {
  const value = text.trim() || "null";
  try {
    JSON.parse(value);
    return value;
  } catch (error) {
    if (/^[[{]/.test(value)) throw new Error(`the value is not valid JSON: ${error.message}`);
    return JSON.stringify(text);
  }
}

function askToCancel(job) {
  ask(
    "Cancel this job?",
    "Cancel the job",
    ({ force }) => command(job.target, "cancel", { force: Boolean(force) }),
    subject(job),
    h(
      "p",
      "Async and isolated calls are stopped. A plain ",
      h("code", "def"),
      " that has started cannot be: it runs to its end, with all its effects. ",
      "Workflows clean up first, and finished nodes are kept.",
    ),
    h("label", h("input", { type: "checkbox", name: "force" }), " Skip its workflows' clean-up"),
  );
}

function askToRerun(job) {
  ask(
    "Run the failures again?",
    "Rerun",
    (fields) => resume(job, fields, { failed: true }),
    subject(job),
    h("p", "The failed nodes run again, and so do the nodes that depend on them."),
    secretFields(job),
  );
}

function askToResume(job) {
  function send(fields) {
    const given = LIMITS.filter((name) => fields[name]).map((name) => [name, Number(fields[name])]);
    return resume(job, fields, { budget: Object.fromEntries(given) });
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
    subject(job),
    h("p", "Finished nodes are kept. To raise the budget, give its new totals."),
    h("div.pairs", LIMITS.map(limit)),
    secretFields(job),
  );
}

function resume(job, fields, more) {
  const secrets = job.secret_names.map((name) => [name, fields[`secret ${name}`]]);
  return once([job.target, job.ended_at, more], (key) =>
    command(job.target, "resume", { ...more, key, secrets: Object.fromEntries(secrets) }),
  );
}

/** Not password fields: those drop a key's line breaks, and a browser fills them with the token. */
const secretFields = ({ secret_names: names }) =>
  names.length > 0 && [
    h("p", "Its secrets were deleted when it ended. Give them again."),
    names.map((name) =>
      field(
        name,
        h("textarea.secret", {
          name: `secret ${name}`,
          rows: 1,
          required: true,
          autocomplete: "off",
          spellcheck: "false",
        }),
      ),
    ),
  ];
