// An agent's job as a conversation, and the box that steers it.

import { Reader, get, saved } from "./api.js";
import { command, once } from "./commands.js";
import { h } from "./dom.js";
import { count, ended } from "./format.js";
import { empty, isSendKey, notice, pill, submitting } from "./parts.js";

const NEAR_END = 40; // pixels
const drafts = saved("pentabus.messages");

export function transcriptView(context, { select, selected, history, address, isShown }) {
  const { query, go } = context;
  const agent = () => query.get("agent") ?? "";
  const reader = new Reader(
    context,
    () => isShown() && get(address("transcript", { agent: agent() })),
  );
  function show(path) {
    go({ agent: path });
    reader.now();
  }
  const link = (node, text = node) =>
    node && h("button.link", { onclick: () => select(node), title: `Open ${node}` }, text);
  const wasRefused = (node) =>
    history.of(node).events.findLast(({ type }) => /^(guard|node\.started)/.test(type))?.type ===
    "guard.refused";

  const kinds = {
    user: ({ text }, job) => [h("small", agent() ? "Task" : (job.user ?? "User")), h("p", text)],
    steer: ({ text, unread }) => [h("small", "Steering", unread && ", not read yet"), h("p", text)],
    agent({ node, text, thinking, status, error }, job) {
      const writing = status === "running" && (history.of(node).text || "…");
      return [
        h("small", agent() || job.agent, node && " · ", link(node)),
        status && status !== "done" && pill(status),
        thinking && h("details", h("summary", "Thinking"), h("p.quiet", thinking)),
        (text || writing) && h("p", text || writing),
        notice("failed", error),
      ];
    },
    call: ({ node, action, status, input, result, decision, is_agent }) => [
      h(
        "header",
        link(node, h("code", action)) ?? h("code", action),
        pill(status === "failed" && wasRefused(node) ? "refused" : status),
        decision && h("small", decision),
        is_agent && h("button.link", { onclick: () => show(node) }, "Its transcript"),
      ),
      h("pre", input),
      result && h("pre.result", { class: status }, result),
    ],
    refusal: ({ node, text }) => [h("small", pill("refused"), " ", link(node)), h("p", text)],
  };

  function draw(job) {
    const { entries, earlier } = reader.value?.agent === agent() ? reader.value : {};
    followEnd();
    return [
      agent() && h("p.tools", h("button.link", { onclick: () => show(null) }, "Back to the job")),
      h(
        "ol.transcript.scroll",
        { key: agent(), "aria-label": "Transcript", tabindex: 0 },
        earlier > 0 && h("li.quiet", `The graph has the ${count(earlier, "earlier message")}.`),
        entries?.map((entry, at) =>
          h(
            "li",
            {
              key: earlier + at,
              class: [entry.kind, entry.before && "before"],
              "aria-current": entry.node && entry.node === selected() && "true",
            },
            kinds[entry.kind](entry, job),
          ),
        ) ?? h("li", empty(reader.error ?? "Loading…")),
      ),
      !agent() && steeringBox(job, context.redraw),
    ];
  }
  return { draw, reader };
}

/** Keep the latest entry in view, unless the reader has scrolled back. */
function followEnd() {
  const list = document.querySelector(".transcript");
  if (list && list.scrollHeight - list.scrollTop - list.clientHeight > NEAR_END) return;
  queueMicrotask(() => document.querySelector(".transcript")?.scrollTo(0, 1e9));
}

/** It stays after the job's end for as long as it holds a message that was not sent. */
function steeringBox(job, redraw) {
  const draft = JSON.stringify(job.target);
  if (job.replaced || (ended(job) && !drafts.get(draft))) return null;
  async function send({ text }) {
    await once([job.target, text], (key) => command(job.target, "steer", { text, key }));
    const typedSince = drafts.get(draft)?.replace(text, "");
    redraw(drafts.set(draft, typedSince || undefined));
  }
  function onkeydown(event) {
    if (!isSendKey(event)) return;
    event.preventDefault();
    if (event.target.value.trim()) event.target.form.requestSubmit();
  }
  return h(
    "form.steering",
    { onsubmit: submitting(send) },
    h("textarea", {
      name: "text",
      rows: 2,
      required: true,
      "aria-label": "Steer the agent",
      placeholder: "A message for the agent's next turn",
      value: drafts.get(draft),
      oninput: ({ target }) => redraw(drafts.set(draft, target.value)),
      onkeydown,
    }),
    h("button.primary", "Steer"),
    h("output"),
  );
}
