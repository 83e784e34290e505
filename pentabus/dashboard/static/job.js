// One job: its graph, timeline or events, beside its result or one of its nodes.
//
// Events say when to read the job again, so the page holds no second copy of the scheduler.

import { Reader, follow, get } from "./api.js";
import { controls } from "./controls.js";
import { h } from "./dom.js";
import { cost, count, duration, ended, moment, number, tokens } from "./format.js";
import { graphView } from "./graph.js";
import { History, eventList } from "./history.js";
import { nodePanel } from "./node.js";
import { empty, facts, notice, pill, section, value } from "./parts.js";
import { Requests } from "./requests.js";
import { timelineView } from "./timeline.js";

const MOST_REQUESTS = 3;
// These change nothing that is stored.
const CHATTER = ["text.delta", "node.progress", "filter.applied"];

export function jobPage(context) {
  const { path, query, go, signal, redraw } = context;
  const history = new History();
  const run = query.has("run") ? `?${new URLSearchParams({ run: query.get("run") })}` : "";
  const graph = new Reader(context, async () => index(await get(`${path}/graph${run}`)));
  const desk = new Requests(context);
  const selected = () => query.get("node");
  const detail = new Reader(
    context,
    () => selected() && get(`${path}/nodes/${encodeURIComponent(selected())}${run}`),
  );
  function select(node) {
    go({ node });
    detail.now();
  }
  const shared = { select, selected, history, redraw };
  const views = {
    graph: graphView(shared),
    timeline: timelineView(shared),
    events: () => eventList(history.latest, select),
  };

  let heard = false;
  function take(events) {
    heard = true;
    history.add(events);
    const changes = events.filter((event) => !CHATTER.includes(event.type));
    if (changes.length) graph.soon();
    if (changes.some((event) => event.node === selected())) detail.soon();
  }
  follow(`${path}/events${run}`, signal, take);
  let ticks = 0;
  const ticker = setInterval(() => {
    const running = graph.value && !graph.value.last;
    if (!document.hidden && (heard || (running && ++ticks % 4 === 0))) redraw();
    heard = false;
    // A lock that passes between two other jobs is no event of this one.
    if (graph.value?.note && running) [graph, detail].forEach((reader) => reader.soon(2000));
  }, 250);
  signal.addEventListener("abort", () => clearInterval(ticker));
  addEventListener(
    "keydown",
    (event) => event.key === "Escape" && !event.target.closest("dialog, input") && select(null),
    { signal },
  );

  return (offline) => {
    const job = graph.value;
    if (!job)
      return graph.error
        ? !offline && empty("This job cannot be shown", graph.error)
        : empty("Loading…");
    const now = job.last ?? Date.now() / 1000 + job.skew;
    const view = Object.hasOwn(views, query.get("view")) ? query.get("view") : "graph";
    const tab = (name) =>
      h(
        "button",
        { "aria-pressed": String(name === view), onclick: () => go({ view: name }) },
        name,
      );
    const node = job.byPath.get(selected());
    const unseen = job.requests.length - MOST_REQUESTS;
    const cards = desk.cards(job.requests, MOST_REQUESTS);
    return [
      heading(job, now),
      notice("failed", !offline && graph.error),
      notice(job.status, job.error),
      notice("waiting", job.note),
      notice("waiting", job.awaited?.slice(0, MOST_REQUESTS).map(awaiting).join("\n")),
      h(
        "div.split",
        cards[0].length > 0 &&
          h(
            "div.column.requests",
            cards,
            unseen > 0 &&
              h("a", { href: "#/inbox" }, `${count(unseen, "more request")} in the inbox`),
          ),
        h(
          "section.card.stage",
          h(
            "header",
            h("div.switch", { role: "group", "aria-label": "View" }, Object.keys(views).map(tab)),
            tally(job, select),
          ),
          job.nodes.length || view === "events"
            ? views[view](job, now)
            : empty(ended(job) ? "No node ran" : "No nodes yet"),
        ),
        node ? nodePanel(job, node, detail, now, shared) : overview(job),
      ),
    ];
  };
}

const awaiting = ({ node, name, until }) =>
  `${node} waits for the event "${name}"${until ? `, until ${moment(until)}` : ""}`;

function index(job) {
  const byPath = new Map(job.nodes.map((node) => [node.path, node]));
  const children = Map.groupBy(job.nodes, (node) => node.parent ?? "");
  const critical = new Map(); // each node of the path, with its sibling before it there
  for (const paths of Map.groupBy(job.critical_path, (path) => byPath.get(path).parent).values()) {
    paths.forEach((path, at) => critical.set(path, paths[at - 1]));
  }
  // A job learns after its end, so its last moment may be a node's.
  const over = ended(job) && !job.nodes.some((node) => node.status === "running");
  const last = over
    ? job.nodes.reduce((at, node) => Math.max(at, node.ended_at ?? 0), job.ended_at)
    : null;
  return { ...job, byPath, children, critical, last, skew: job.now - Date.now() / 1000 };
}

function heading(job, now) {
  return h(
    "div.title",
    h("div", h("h1", { title: job.goal }, job.goal ?? job.id), pill(job.status)),
    h("footer", controls(job)),
    facts({
      Job: job.goal && job.id,
      Agent: job.goal && job.agent,
      User: job.user,
      Submitted: job.submitted_at && moment(job.submitted_at),
      Time: job.submitted_at && duration((job.ended_at ?? now) - job.submitted_at),
      Tokens: tokens(job.usage) ? number(tokens(job.usage)) : null,
      Cost: tokens(job.usage) ? cost(job.usage) : null,
      From: job.archived && "the archive",
    }),
  );
}

/** How many nodes have each status, without the groups that only pass on a child's. */
function tally(job, select) {
  const own = ({ path, status }) => !job.children.get(path)?.some((c) => c.status === status);
  return h(
    "div.tally",
    [...Map.groupBy(job.nodes.filter(own), (node) => node.status)]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([status, nodes]) => {
        function onclick({ currentTarget: button }) {
          button.turn = (button.turn ?? -1) + 1;
          select(nodes[button.turn % nodes.length].path);
        }
        return h(
          "button.pill",
          { key: status, class: status, onclick, title: `Go to the next ${status} node` },
          `${number(nodes.length)} ${status}`,
        );
      }),
  );
}

function overview(job) {
  const some = (object) => Object.keys(object ?? {}).length > 0;
  const budget = Object.fromEntries(
    Object.entries(job.budget ?? {}).filter(([, most]) => most !== null),
  );
  return h(
    "aside.card.side",
    { "aria-label": "Result" },
    section(
      "Output",
      job.status === "done" || job.output != null
        ? value(job.output)
        : h("p.quiet", ended(job) ? "There is none." : "It comes when the job ends."),
    ),
    some(job.published) && section("Published", value(job.published)),
    some(job.inputs) && section("Inputs", value(job.inputs)),
    some(job.variables) && section("Variables", value(job.variables)),
    some(budget) && section("Budget", value(budget)),
    h("p.quiet", "Choose a node to see its input, output, attempts and model calls."),
  );
}
