// The cards of approvals and questions. A card keeps its place and its size once it is decided.

import { get, jobPath, saved } from "./api.js";
import { command, noteRefusal, outcomeOf } from "./commands.js";
import { h } from "./dom.js";
import { editOf } from "./edits.js";
import { moment } from "./format.js";
import { json } from "./json.js";
import { icon, isSendKey, submitting } from "./parts.js";

const STILL_MS = 800; // how long a card that has moved takes no click
const ASKS = ["approval", "answer"];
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
    const { job, run, node, since } = entry.request;
    entry.ending = { text: "It no longer waits." };
    const path = `${jobPath(job)}/nodes/${encodeURIComponent(node)}?run=${run}`;
    const found = await get(path).catch(() => null);
    const wait = found?.waited?.findLast((wait) => wait.since === since);
    if (!wait || !entry.ending) return;
    const latest = !found.waited.some((other) => other.since > since && ASKS.includes(other.need));
    const now = latest ? `it is ${found.status}` : "it has asked again since";
    entry.ending = {
      text: wait.decision ? `It was ${wait.decision}.` : `Nobody decided it, and ${now}.`,
      call: wait.decision && latest && found.edited_from && json(found, "input"),
    };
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

function card({ request, ending }, link, redraw) {
  const { job, run, node, action, needs, reason, since, expires_at, editable } = request;
  const [key, question] = [keyOf(request), needs === "answer"];
  const draft = drafts.get(key) ?? {};
  const { name: sent, tone, text } = outcomeOf(key) ?? {};
  const closed = Boolean(ending) || tone === "waiting" || tone === "done";
  const edit = closed && sent !== "approve" ? null : editOf(request, draft.input);

  async function send({ command: name, ...typed }) {
    const [fields, written] = [{ node, since }, {}];
    if (name === "approve" && edit?.fault) throw new Error(edit.fault);
    if (name === "approve" && edit) written.input = edit.changes;
    if (name === "reject") fields.reason = typed.reason || typed.text || null;
    if (name === "answer") fields.text = typed.text;
    try {
      await command({ job, run }, name, fields, { written, key });
    } catch (error) {
      noteRefusal(key, error.message);
    }
    redraw();
  }
  /** A card that its own reader has moved takes a click at once. */
  function write({ form }, name, value) {
    redraw(drafts.set(key, { ...drafts.get(key), [name]: value }));
    form.querySelector("footer").movedAt = undefined;
  }
  function onclick({ detail, currentTarget: { parentElement: footer } }) {
    if (!detail || !(performance.now() - footer.movedAt < STILL_MS)) return detail < 2;
    noteRefusal(key, "This card moved as you clicked, so nothing was sent.");
    redraw();
    return false;
  }
  // Enter presses the footer's first button, which is never Approve, and only if there is text.
  function onkeydown(event) {
    if (!isSendKey(event)) return;
    event.preventDefault();
    const { form, value } = event.target;
    if (value.trim()) form.requestSubmit(form.querySelector("footer button"));
  }
  const oninput = ({ target }) => write(target, target.name, target.value);
  const discard = ({ target }) => write(target, "input", undefined);
  const button = (selector, value, label) =>
    h(selector, { name: "command", value, onclick, formnovalidate: value === "reject" }, label);
  const box = (selector, name, label, more) =>
    h(selector, { name, "aria-label": label, value: draft[name], onkeydown, ...more });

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
    // Never cut: this is the call that will run.
    !question && h("pre", ending?.call || edit?.call || json(request, "input")),
    editable &&
      h(
        "details",
        { open: draft.input !== undefined },
        h("summary", "Change the arguments"),
        box("textarea", "input", "Arguments", {
          rows: 6,
          value: draft.input ?? json(request, "input"),
          readonly: closed,
          onkeydown: null,
        }),
      ),
    edit &&
      h(
        "p.notice.edit",
        { class: edit.fault ? "failed" : "waiting", role: "status" },
        h("span", edit.fault ?? `You changed ${edit.summary}`),
        h("button.link", { type: "button", onclick: discard }, "Discard the changes"),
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
      closed &&
        h("p.outcome", { class: tone, role: "status" }, [ending?.text, text].join(" ").trim()),
    ),
    !closed && text && h("p.alarm", { role: "alert" }, text),
    h("output"),
  );
}
