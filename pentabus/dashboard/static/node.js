// All about one node.

import { h } from "./dom.js";
import { count, duration, ended, moment, spent, tokens } from "./format.js";
import { eventList } from "./history.js";
import { facts, iconButton, notice, pill, section, value } from "./parts.js";
import { split } from "./spans.js";

const MOST_LINKS = 30;

export function nodePanel(job, node, detail, now, { select, history }) {
  const full = detail.value?.path === node.path ? detail.value : null;
  const { events, attempts, text, progress } = history.of(node.path);
  const { sums } = split(job, node, attempts, now);
  const whole = sums.reduce((sum, { seconds }) => sum + seconds, 0);
  const live = !ended(node);
  const link = (other) =>
    h(
      "button.pill",
      { key: other.path, class: other.status, onclick: () => select(other.path) },
      other.path,
    );
  const links = (title, nodes = []) =>
    nodes.length > 0 &&
    section(
      title,
      h(
        "div.tally",
        nodes.slice(0, MOST_LINKS).map(link),
        nodes.length > MOST_LINKS && h("small", `and ${count(nodes.length - MOST_LINKS, "other")}`),
      ),
    );
  return h(
    "aside.card.side.sheet",
    { key: node.path, "aria-label": "Node" },
    h(
      "header",
      h("h2", node.path),
      pill(node.status),
      iconButton("close", "Close the node", () => select(null)),
    ),
    facts({
      Action: h("code", node.action),
      Started: node.started_at && moment(node.started_at),
      Time: whole > 0 && duration(whole),
      Until: live && node.due_at && moment(node.due_at),
      Attempts: node.attempts,
      "Decided by": full?.decided_by,
      Spent: tokens(full?.usage) > 0 && spent(full.usage),
    }),
    notice("failed", detail.error),
    notice("failed", full?.error),
    notice(node.status, full?.reason ?? (live && progress)),
    sums.length > 1 &&
      section(
        "Where the time went",
        h(
          "ul.times",
          sums.map(({ text, seconds }) => h("li", h("span", text), h("b", duration(seconds)))),
        ),
      ),
    live && text && section("Text so far", value(text)),
    full && [
      full.exchanges.length > 0 && section("Model calls", full.exchanges.map(exchange)),
      section("Input", value(full.input)),
      full.edited_from && section("Input before it was changed", value(full.edited_from)),
      node.status === "done" && section("Output", value(full.output)),
      full.details != null && section("Details", value(full.details)),
    ],
    events.length > 0 && section("Attempts and events", eventList(events)),
    links(
      "Follows",
      node.after.map((path) => job.byPath.get(path)),
    ),
    links("Contains", job.children.get(node.path)),
  );
}

function exchange({ attempt, model, request, reply, finish, error, seconds, usage }, at, all) {
  const message = ({ role, content, ...rest }) => [
    h("h4", role ?? "assistant"),
    content && value(content),
    Object.keys(rest).length > 0 && value(rest),
  ];
  const messages = request.messages ?? [];
  return h(
    "details.exchange",
    { open: at === all.length - 1, class: error && "failed" },
    h(
      "summary",
      error && [pill("failed"), " "],
      `${request.model ?? model} · attempt ${attempt}${request.model ? ` · ${duration(seconds)}` : ""}`,
      h("small", usage && spent(usage)),
    ),
    notice("failed", error),
    messages.length > 0 && [
      h(
        "details",
        h("summary", `Request: ${count(messages.length, "message")}`),
        messages.map(message),
      ),
      h("details", h("summary", "Request as sent"), value(request)),
    ],
    reply &&
      h(
        "details",
        { open: true },
        h("summary", `Reply: ${finish ?? "no finish reason"}`),
        message(reply).slice(1),
      ),
  );
}
