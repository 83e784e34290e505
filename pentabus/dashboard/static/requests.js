// The cards of approvals and questions. A card keeps its place and its size once it is decided.

import { get, jobPath, parse, saved } from "./api.js";
import { command, noteRefusal, outcomeOf } from "./commands.js";
import { h } from "./dom.js";
import { json, moment } from "./format.js";
import { icon, submitting } from "./parts.js";

const STILL_MS = 800; // how long a card that has moved takes no click
const drafts = saved("pentabus.drafts");
const keyOf = ({ job, node, since }) => `${job} ${node} ${since}`;

export class Requests {
  #shown = new Map(); // by key: the request, and its ending once it no longer waits

  constructor({ redraw }, linkOf = () => null) {
    Object.assign(this, { redraw, linkOf });
  }

  /** New cards come last, and only while fewer than `most` are undecided. */
  cards(requests, most = Infinity) {
    const waiting = new Map(requests.map((request) => [keyOf(request), request]));
    let open = 0;
    for (const [key, entry] of this.#shown) {
      if (waiting.has(key)) [entry.ending, open] = [null, open + 1];
      else if (!entry.ending) this.#learnEnding(entry);
    }
    for (const [key, request] of waiting)
      if (!this.#shown.has(key) && open++ < most) this.#shown.set(key, { request });
    const entries = [...this.#shown.values()];
    const clear = () => {
      for (const [key, { ending }] of this.#shown) if (ending) this.#shown.delete(key);
      this.redraw();
    };
    return [
      entries.map((entry) => card(entry, this.linkOf(entry.request), this.redraw)),
      entries.some(({ ending }) => ending) &&
        h("button.link", { key: "clear", onclick: clear }, "Clear the decided ones"),
    ];
  }

  async #learnEnding(entry) {
    const { job, node } = entry.request;
    entry.ending = "It no longer waits.";
    const found = await get(`${jobPath(job)}/nodes/${encodeURIComponent(node)}`).catch(() => null);
    if (!found || !entry.ending) return;
    const { verdict, decided_by, edited_from, status } = found;
    entry.ending = verdict
      ? `It was ${verdict} by ${decided_by}${edited_from ? ", with changed arguments" : ""}.`
      : `Nobody decided it, and it is ${status}.`;
    this.redraw();
  }
}

/** Draw the page, and note which cards' buttons that has moved. */
export function watchingMoves(draw) {
  const top = (footer) => footer.getBoundingClientRect().top;
  const before = [...document.querySelectorAll(".request footer")].map((one) => [one, top(one)]);
  draw();
  for (const [footer, was] of before)
    if (Math.abs(top(footer) - was) > 4) footer.movedAt = performance.now();
}

/** The arguments that differ from the waiting call's. */
function changes(before, text) {
  if (text === json(before)) return null;
  let after;
  try {
    after = parse(text);
  } catch (error) {
    throw new Error(`the arguments are not valid JSON: ${error.message}`);
  }
  if (after?.constructor !== Object) throw new Error("the arguments must be a JSON object");
  const removed = Object.keys(before).find((name) => !(name in after));
  if (removed) throw new Error(`"${removed}" can be changed, but not taken out`);
  const changed = ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]);
  return Object.fromEntries(Object.entries(after).filter(changed));
}

function card({ request, ending }, link, redraw) {
  const { job, node, action, input, needs, reason, since, expires_at } = request;
  const [key, question] = [keyOf(request), needs === "answer"];
  const draft = drafts.get(key) ?? {};
  async function send({ command: name, ...fields }) {
    const body = { node };
    if (name === "approve") body.input = changes(input, fields.input);
    if (name === "reject") body.reason = fields.reason || fields.text || null;
    if (name === "answer") body.text = fields.text;
    try {
      await command(key, `${name} ${job} › ${node}`, job, name, body);
    } catch (error) {
      noteRefusal(key, error.message);
    }
    redraw();
  }
  function onclick({ detail, currentTarget: { parentElement: footer } }) {
    if (!detail || !(performance.now() - footer.movedAt < STILL_MS)) return detail < 2;
    noteRefusal(key, "This card moved as you clicked, so nothing was sent.");
    redraw();
    return false;
  }
  // Enter presses the form's first button, which is never Approve, and only if there is text.
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    const { form, value } = event.target;
    if (value.trim()) form.requestSubmit(form.querySelector("button"));
  }
  const oninput = ({ target }) =>
    drafts.set(key, { ...drafts.get(key), [target.name]: target.value });
  const button = (selector, value, label) =>
    h(selector, { name: "command", value, onclick, formnovalidate: value === "reject" }, label);
  const box = (selector, name, label, more) =>
    h(selector, { name, "aria-label": label, value: draft[name], onkeydown, ...more });

  const { tone, text } = outcomeOf(key) ?? {};
  const closed = Boolean(ending) || tone === "waiting" || tone === "done";
  const when = `since ${moment(since)}${expires_at ? `, expires ${moment(expires_at)}` : ""}`;
  return h(
    "form.card.request",
    {
      key,
      class: closed && "decided",
      onsubmit: submitting(send),
      oninput,
      "aria-label": `Request of ${node}`,
    },
    h(
      "header",
      icon("waiting"),
      h("h2", question ? "A question" : ["Approve ", h("code", action), "?"]),
      h("small", `${node} · ${when}`),
    ),
    link && h("p", link),
    h(question ? "p.question" : "p.quiet", reason),
    !question && h("pre", json(input)), // never cut: this is the call that will run
    !question &&
      h(
        "details",
        { open: draft.input !== undefined },
        h("summary", "Change the arguments"),
        box("textarea", "input", "Arguments", {
          rows: 6,
          value: draft.input ?? json(input),
          readonly: closed,
          onkeydown: null,
        }),
      ),
    h(
      "footer",
      question
        ? [
            box("textarea", "text", "Your answer", {
              rows: 2,
              required: true,
              placeholder: "Your answer. Shift+Enter starts a new line.",
            }),
            button("button.primary", "answer", "Answer"),
            button("button", "reject", "Reject"),
          ]
        : [
            box("input", "reason", "Reason", { placeholder: "Reason to reject" }),
            button("button", "reject", "Reject"),
            button("button.primary", "approve", "Approve"),
          ],
      closed && h("p.outcome", { class: tone, role: "status" }, [ending, text].join(" ").trim()),
    ),
    !closed && text && h("p.alarm", { role: "alert" }, text),
    h("output"),
  );
}
