// When each node ran, and what it waited for. Only the rows in view are drawn.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { label } from "./layout.js";
import { icon } from "./parts.js";
import { delays, split } from "./spans.js";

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
      const { spans, sums, dependency } = split(job, node, history, now);
      const cause = delays(sums) || dependency;
      const depth = search || onlyCritical ? 0 : node.path.match(/[.[]/g)?.length;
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
          {
            title: `${node.path}: ${node.status}${critical ? ", on the critical path" : ""}`,
            style: depth && `padding-left: ${Math.min(depth, 6) * 10}px`,
          },
          icon(node.status),
          label(node),
          /^step\d+$/.test(label(node)) && h("small", ` ${node.action}`),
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
