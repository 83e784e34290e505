// An agent's job as a conversation, and the box that steers it.

import { Reader, get, saved } from "./api.js";
import { command, once } from "./commands.js";
import { h } from "./dom.js";
import { count, ended } from "./format.js";
import { visible } from "./json.js";
import { empty, isSendKey, notice, pill, submitting } from "./parts.js";

const PAGE = 500;
const NEAR_END = 40; // pixels
const drafts = saved("pentabus.messages");

export function transcriptView(context, { select, selected, history, address, isShown }) {
  const { query, go } = context;
  const agent = () => query.get("agent") ?? "";
  let limit = PAGE;
  const reader = new Reader(
    context,
    () => isShown() && get(address("transcript", { agent: agent(), limit })),
  );
  function show(path) {
    go({ agent: path });
    reader.now();
  }
  function showEarlier() {
    limit += PAGE;
    reader.now();
  }
  const link = (node, text = node) =>
    node && h("button.link", { onclick: () => select(node), title: `Open ${node}` }, text);
  const progressOf = (node, status) => status === "running" && history.of(node).progress;
  const wasRefused = (node) =>
    history.of(node).events.findLast(({ type }) => /^(guard|node\.started)/.test(type))?.type ===
    "guard.refused";

  const kinds = {
    user: ({ text }, job) => [h("small", agent() ? "Task" : (job.user ?? "User")), h("p", text)],
    steer: ({ text, unread }, job) => [
      h("small", "Steering", unread && (ended(job) ? ", not read" : ", not read yet")),
      h("p", text),
    ],
    agent({ node, text, thinking, status, error, reason }) {
      const writing = node && (history.of(node).text || (status === "running" && "…"));
      return [
        h("small", node ? [reader.value.name, " · ", link(node)] : "Earlier reply"),
        status && status !== "done" && pill(status),
        thinking && h("details", h("summary", "Thinking"), h("p.quiet", thinking)),
        (text || status !== "done") && h("p", text || writing),
        notice("waiting", reason ?? progressOf(node, status)),
        notice("failed", error),
      ];
    },
    call: ({ node, action, status, input, result, decision, is_agent }) => [
      h(
        "header",
        link(node, h("code", action)) ?? h("code", action),
        pill(status === "failed" && wasRefused(node) ? "refused" : status),
        h("small", [node, decision].filter((text) => text && text !== action).join(" · ")),
        is_agent && h("button.link", { onclick: () => show(node) }, "Its transcript"),
      ),
      h("pre", visible(input)),
      result && h("pre.result", { class: status }, result),
      notice("waiting", progressOf(node, status)),
    ],
    refusal: ({ node, text }) => [h("small", pill("refused"), " ", link(node)), h("p", text)],
    more: ({ node, calls }) => link(node, `and ${count(calls, "more call")}`),
  };

  /** Each key that is typed redraws the page, and render() skips what it has seen. */
  function item(entry, key, job) {
    const { kind, node, status, before, depth } = entry;
    const current = Boolean(node) && node === selected();
    const look = `${current} ${job.status}`;
    if (entry.look === look && (status ?? "done") === "done") return entry.item;
    const props = {
      key,
      class: [kind, before && "before"],
      style: depth ? `--indent: ${Math.min(depth, 4) * 20}px` : null,
      "aria-current": current && "true",
    };
    return Object.assign(entry, { look, item: h("li", props, kinds[kind](entry, job)) }).item;
  }

  function draw(job) {
    const { entries, earlier } = reader.value?.agent === agent() ? reader.value : {};
    followEnd();
    return [
      agent() && h("p.tools", h("button.link", { onclick: () => show(null) }, "Back to the job")),
      h(
        "ol.transcript.scroll",
        { key: agent(), "aria-label": "Transcript", tabindex: 0 },
        earlier > 0 &&
          h("li", h("button.link", { onclick: showEarlier }, `Show earlier messages (${earlier})`)),
        entries?.map((entry, at) => item(entry, earlier + at, job)) ??
          h("li", empty(reader.error ?? "Loading…")),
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
