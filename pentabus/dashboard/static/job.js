// One job: its transcript, graph, timeline or events, beside its result or one of its nodes.
//
// Events say when to read the job again, so the page holds no second copy of the scheduler.

import { Reader, follow, get } from "./api.js";
import { controls } from "./controls.js";
import { h } from "./dom.js";
import {
  cost,
  count,
  duration,
  ended,
  moment,
  number,
  statusOf,
  tokenCount,
  tokens,
  waiting,
} from "./format.js";
import { graphView } from "./graph.js";
import { History, eventList } from "./history.js";
import { nodePanel } from "./node.js";
import { empty, facts, jobLink, notice, pill, section, userLink, value } from "./parts.js";
import { Requests } from "./requests.js";
import { timelineView } from "./timeline.js";
import { transcriptView } from "./transcript.js";

const MOST_REQUESTS = 3;
// These change nothing that is stored.
const CHATTER = ["text.delta", "node.progress", "filter.applied"];

export function jobPage(context) {
  const { path, query, go, signal, redraw } = context;
  const history = new History();
  const selected = () => query.get("node");
  const address = (part, more) =>
    `${path}/${part}?${new URLSearchParams({ run: query.get("run") ?? "", ...more })}`;
  const graph = new Reader(context, readGraph);
  const detail = new Reader(
    context,
    () => selected() && get(address(`nodes/${encodeURIComponent(selected())}`)),
  );
  const desk = new Requests(context);
  function select(node) {
    go({ node });
    detail.now();
  }
  function turnTo(view) {
    go({ view });
    transcript.reader.now();
  }
  const isShown = () => graph.value && viewOf(graph.value) === "transcript";
  const shared = { select, selected, history, redraw, address, isShown };
  const transcript = transcriptView(context, shared);
  const views = {
    transcript: transcript.draw,
    graph: graphView(shared),
    timeline: timelineView(shared),
    events: () => eventList(history.latest, select),
  };
  const viewsOf = (job) => Object.keys(views).filter((v) => v !== "transcript" || isAgent(job));
  const viewOf = (job) => viewsOf(job).find((v) => v === query.get("view")) ?? viewsOf(job)[0];

  // An id can be used again, so the page and its address keep to the first run that they show.
  // A job in the inbox has no run yet, and a refused one gives way to its correction.
  let [following, heard] = [false, false];
  async function readGraph() {
    const job = index(await get(address("graph")));
    if (!job.submitted_at || (job.refused && !query.has("run")))
      setTimeout(() => graph.soon(), job.refused ? 2000 : 500);
    else if (!following) {
      following = true;
      go({ run: job.submitted_at });
      follow(address("events"), signal, take, () => graph.soon());
    }
    transcript.reader.soon();
    return job;
  }
  function take(events) {
    heard = true;
    history.add(events);
    const changes = events.filter((event) => !CHATTER.includes(event.type));
    if (changes.length) graph.soon();
    if (changes.some(({ node }) => !node || node.startsWith(selected()))) detail.soon();
  }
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
    const view = viewOf(job);
    const tab = (name) =>
      h(
        "button",
        { key: name, "aria-pressed": String(name === view), onclick: () => turnTo(name) },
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
      notice("waiting", waitsOf(job).join("\n")),
      job.replaced &&
        notice("waiting", ["A later job has the same id. ", jobLink(job.id, null, "Open it")]),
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
            h("div.switch", { role: "group", "aria-label": "View" }, viewsOf(job).map(tab)),
            tally(job, select),
          ),
          job.nodes.length || view === "events" || view === "transcript"
            ? views[view](job, now)
            : empty(ended(job) ? "No node ran" : "No nodes yet"),
        ),
        node ? nodePanel(job, node, detail, now, shared) : overview(job),
      ),
    ];
  };
}

/** A written plan that has a goal becomes an agent's work only if it fails. */
const isAgent = ({ goal, has_turns, nodes }) =>
  has_turns || (goal && nodes.every(({ path }) => path.includes("#")));

/** An event can be sent at any time. A sleep matters only while nothing else runs. */
function waitsOf({ awaited = [], waits }) {
  const lines = [...awaited.slice(0, MOST_REQUESTS), ...waits].map(waiting);
  return [...new Set(lines)].filter(Boolean);
}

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
  const target = { job: job.id, run: job.submitted_at }; // of its commands
  return { ...job, byPath, children, critical, last, target, skew: job.now - Date.now() / 1000 };
}

function heading(job, now) {
  return h(
    "div.title",
    h("div", h("h1", { title: job.goal }, job.goal ?? job.id), pill(statusOf(job))),
    h("footer", controls(job)),
    facts({
      Job: job.goal && job.id,
      Agent: job.goal && [...new Set([job.agent, job.routed_to ?? job.agent])].join(" → "),
      User: userLink(job.user),
      Conversation: job.conversation,
      Submitted: job.submitted_at && moment(job.submitted_at),
      Time: job.submitted_at && duration((job.ended_at ?? now) - job.submitted_at),
      Tokens: tokens(job.usage) ? tokenCount(job.usage) : null,
      Cost: tokens(job.usage) ? cost(job.usage) : null,
      From: job.archived && "the archive",
    }),
  );
}

/** How many nodes have each status, without the groups that only pass on or await a child's. */
function tally(job, select) {
  const own = ({ path, status }) =>
    !job.children.get(path)?.some((c) => c.status === status || c.status === "waiting");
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
  const limits = Object.entries(job.budget ?? {}).filter(([, most]) => most !== null);
  return h(
    "aside.card.side",
    { "aria-label": "Result" },
    some(job.published) && section("Published", value(job, "published")),
    section(
      "Output",
      job.status === "done" || job.output != null
        ? value(job, "output")
        : h("p.quiet", ended(job) ? "There is none." : "It comes when the job ends."),
    ),
    some(job.inputs) && section("Inputs", value(job, "inputs")),
    some(job.variables) && section("Variables", value(job, "variables")),
    limits.length > 0 &&
      section("Budget", facts(Object.fromEntries(limits.map(([k, most]) => [k, String(most)])))),
    h("p.quiet", "Choose a node to see its input, output, attempts and model calls."),
  );
}
