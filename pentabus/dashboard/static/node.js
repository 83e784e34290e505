// All about one node.

import { h } from "./dom.js";
import { count, duration, ended, moment, spent, tokens } from "./format.js";
import { eventList } from "./history.js";
import { keysOf } from "./json.js";
import { facts, iconButton, longText, notice, pill, section, value } from "./parts.js";
import { split } from "./spans.js";

const MOST_LINKS = 30;

export function nodePanel(job, node, detail, now, { select, history }) {
  const full = detail.value?.path === node.path ? detail.value : null;
  const { events, text, progress } = history.of(node.path);
  const { sums } = split(job, node, history, now);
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
    notice(node.status, live && node.due_at ? null : (full?.reason ?? (live && progress))),
    sums.length > 1 &&
      section(
        "Where the time went",
        h(
          "ul.times",
          sums.map(({ text, seconds }) => h("li", h("span", text), h("b", duration(seconds)))),
        ),
      ),
    live && text && section("Text so far", longText(text)),
    full && [
      full.exchanges.length > 0 && section("Model calls", full.exchanges.map(exchange)),
      section("Input", value(full, "input")),
      Object.keys(full.refers_to).length > 0 && section("Refers to", value(full, "refers_to")),
      full.edited_from && section("Input before it was changed", value(full, "edited_from")),
      node.status === "done" && section("Output", value(full, "output")),
      full.details != null && section("Details", value(full, "details")),
    ],
    events.length > 0 && section("Attempts and events", eventList(events)),
    links(
      "Follows",
      node.after.map((path) => job.byPath.get(path)),
    ),
    links("Contains", job.children.get(node.path)),
  );
}

/** Its content, and then its other fields, such as its calls. */
const body = (message) =>
  keysOf(message)
    .filter((key) => key !== "role" && message[key])
    .map((key) => [key !== "content" && h("h4", key), value(message, key)]);

function exchange(call, at, all) {
  const { attempt, model, request, reply, finish, error, seconds, usage } = call;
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
        messages.map((message) => [h("h4", message.role), body(message)]),
      ),
      h("details", h("summary", "Request as sent"), value(call, "request")),
    ],
    (reply || call.received || call.thinking) &&
      h(
        "details",
        { open: true },
        h("summary", `Reply: ${reply ? (finish ?? "no finish reason") : "as far as it came"}`),
        call.thinking &&
          call.thinking !== reply?.reasoning_content && [
            h("h4", "thinking"),
            value(call, "thinking"),
            h("h4", "content"),
          ],
        reply ? body(reply) : call.received && value(call, "received"),
      ),
  );
}
