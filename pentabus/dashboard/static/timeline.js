// When each node ran, and what it waited for. Only the rows in view are drawn.

import { h } from "./dom.js";
import { duration, ended } from "./format.js";
import { icon } from "./parts.js";

const ROW = 30;
const SPARE_ROWS = 10;
const STEPS = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -15,
  PageDown: 15,
  Home: -Infinity,
  End: Infinity,
};

export function timelineView({ select, selected, history, redraw }) {
  let [search, onlyCritical, followed] = ["", false, null];
  const change = (apply) => (event) => {
    apply(event.target);
    redraw();
  };
  return (job, now) => {
    const matches = (node) =>
      `${node.path} ${node.action} ${node.status}`.toLowerCase().includes(search.toLowerCase());
    const nodes = inOrder(job.children).filter(
      (node) => matches(node) && (!onlyCritical || job.critical.has(node.path)),
    );
    const at = nodes.findIndex((node) => node.path === selected());
    const list = document.querySelector(".rows");
    if (!list) {
      followed = null;
      queueMicrotask(redraw); // then there is a list to scroll
    } else if (at >= 0 && followed !== selected()) {
      list.scrollTop = Math.min(
        at * ROW,
        Math.max(list.scrollTop, (at + 1) * ROW - list.clientHeight),
      );
      followed = selected();
    }
    const first = Math.max(0, Math.floor((list?.scrollTop ?? 0) / ROW) - SPARE_ROWS);
    const visible = nodes.slice(first, first + Math.ceil(innerHeight / ROW) + 2 * SPARE_ROWS);
    const total = Math.max(now - job.submitted_at, 0.001);
    const bar = ({ kind, since, until, text }) =>
      h("i", {
        class: kind,
        title: `${text}: ${duration(until - since)}`,
        style: `left: ${(100 * (since - job.submitted_at)) / total}%; width: ${(100 * (until - since)) / total}%`,
      });

    function row(node, index) {
      const { spans, cause } = explain(job, node, history.of(node.path).attempts, now);
      const [chosen, critical] = [node.path === selected(), job.critical.has(node.path)];
      return h(
        "div.row",
        {
          key: node.path,
          class: [node.status, critical && "critical"],
          style: `top: ${(first + index) * ROW}px`,
          role: "option",
          id: chosen && "selected",
          "aria-selected": String(chosen),
          onclick: () => select(node.path),
        },
        h(
          "span.name",
          { title: `${node.path}: ${node.status}${critical ? ", on the critical path" : ""}` },
          icon(node.status),
          node.path,
        ),
        h("span.bars", spans.map(bar)),
        h("span.cause", { title: cause }, cause),
      );
    }
    function onkeydown(event) {
      if (!STEPS[event.key] || !nodes.length) return;
      event.preventDefault();
      select(nodes[Math.max(0, Math.min(nodes.length - 1, at + STEPS[event.key]))].path);
    }
    return [
      h(
        "div.tools",
        h("input", {
          type: "search",
          placeholder: "Filter nodes",
          "aria-label": "Filter nodes",
          value: search,
          oninput: change((box) => (search = box.value)),
        }),
        h(
          "label",
          h("input", {
            type: "checkbox",
            checked: onlyCritical,
            onchange: change((box) => (onlyCritical = box.checked)),
          }),
          "Only the critical path",
        ),
        h(
          "span.legend",
          Object.entries({
            key: "critical path",
            run: "ran",
            lost: "earlier attempt",
            wait: "waited",
            queue: "queued",
          }).map(([kind, text]) => h("span", h("i", { class: kind }), text)),
        ),
      ),
      h(
        "div.row.axis",
        h("span", "Node"),
        h(
          "span.bars",
          [0, 0.5, 1].map((part) => h("span", part ? duration(part * total) : "0")),
        ),
        h("span.cause", "Waited for"),
      ),
      h(
        "div.rows.scroll",
        {
          tabindex: 0,
          role: "listbox",
          "aria-label": "Timeline",
          "aria-activedescendant": at >= 0 && "selected",
          onscroll: redraw,
          onkeydown,
        },
        h("div", { style: `height: ${nodes.length * ROW}px` }, visible.map(row)),
      ),
    ];
  };
}

const inOrder = (children, parent = "") =>
  (children.get(parent) ?? []).flatMap((node) => [node, ...inOrder(children, node.path)]);

/** A node's time in spans. Once it is ready, time that nothing else explains was spent in a queue. */
function explain(job, node, attempts, now) {
  const before = node.after.map((path) => job.byPath.get(path));
  const blocking = before.find((other) => !ended(other));
  const last = before.reduce((a, b) => ((b.ended_at ?? 0) > (a?.ended_at ?? 0) ? b : a), null);
  const end = node.ended_at ?? now;
  const holder = job.byPath.get(node.parent) ?? job;
  const waits = (node.waited ?? []).map(({ reason, since, until }) => ({
    kind: "wait",
    text: reason,
    since,
    until: until ?? end,
  }));
  const ran = node.started_at && (ended(node) || node.status === "running");
  const earlier = attempts.filter(({ since, until }) => until && (!ran || since < node.started_at));
  const known = [
    ...waits,
    ...earlier.map((span) => ({ ...span, kind: "lost", text: "an earlier attempt" })),
  ];
  if (ran) known.push({ kind: "run", text: "ran", since: node.started_at, until: end });
  else if (!ended(node) && !blocking) known.push({ since: end, until: end });

  const spans = [];
  let cursor = Math.max(
    job.submitted_at,
    holder.started_at ?? 0,
    holder.waited?.at(-1).until ?? 0,
    last?.ended_at ?? 0,
  );
  for (const span of known.sort((a, b) => a.since - b.since)) {
    if (span.since >= job.resumed_at) cursor = Math.max(cursor, job.resumed_at);
    if (span.since > cursor)
      spans.push({ kind: "queue", text: "in the queue", since: cursor, until: span.since });
    if (span.kind) spans.push(span);
    cursor = Math.max(cursor, span.until);
  }
  const length = (span) => span.until - span.since;
  const delays = spans.filter(
    (span) => span.kind !== "run" && (span.kind !== "queue" || length(span) >= 0.05),
  );
  const [longest] = delays.sort((a, b) => length(b) - length(a));
  const dependency = node.started_at ? last : blocking;
  return {
    spans,
    cause: longest ? `${duration(length(longest))} · ${longest.text}` : (dependency?.path ?? ""),
  };
}
