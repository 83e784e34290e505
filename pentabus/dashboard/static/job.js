// One job: its graph, timeline or events, beside its result or one of its nodes.
//
// Events say when to read the job again, so the page holds no second copy of the scheduler.

import { Reader, follow, get, jobPath, post } from "./api.js";
import { h } from "./dom.js";
import { count, duration, ended, moment, number, tokens, usd } from "./format.js";
import { graphView } from "./graph.js";
import { History, eventList } from "./history.js";
import { requestCard } from "./inbox.js";
import { nodePanel } from "./node.js";
import { ask, empty, facts, field, notice, pill, section, value } from "./parts.js";
import { timelineView } from "./timeline.js";

const MOST_REQUESTS = 3;
const CHATTER = ["text.delta", "node.progress"]; // these change nothing that is stored

export function jobPage(context) {
  const { path, query, go, signal, redraw } = context;
  const history = new History();
  const graph = new Reader(context, async () => index(await get(`${path}/graph`)));
  const selected = () => query.get("node");
  const detail = new Reader(
    context,
    () => selected() && get(`${path}/nodes/${encodeURIComponent(selected())}`),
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
  follow(path, signal, take);
  let ticks = 0;
  const ticker = setInterval(() => {
    const running = graph.value && !graph.value.last;
    if (!document.hidden && (heard || (running && ++ticks % 4 === 0))) redraw();
    heard = false;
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
    return [
      heading(job, now),
      notice("failed", !offline && graph.error),
      notice(job.status, job.error),
      notice("waiting", job.note),
      h(
        "div.split",
        job.requests.length > 0 &&
          h(
            "div.column.requests",
            job.requests.slice(0, MOST_REQUESTS).map((request) => requestCard(request)),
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
  const resumable = ended(job) && job.status !== "done" && !job.refused && !job.archived;
  return h(
    "div.title",
    h("div", h("h1", { title: job.goal }, job.goal ?? job.id), pill(job.status)),
    !ended(job) && h("button", { onclick: () => askToCancel(job) }, "Cancel"),
    resumable && h("button", { onclick: () => askToResume(job) }, "Resume"),
    facts({
      Job: job.goal && job.id,
      Agent: job.goal && job.agent,
      Submitted: job.submitted_at && moment(job.submitted_at),
      Time: job.submitted_at && duration((job.ended_at ?? now) - job.submitted_at),
      Tokens: tokens(job.usage) ? number(tokens(job.usage)) : null,
      Cost: job.usage.usd ? usd(job.usage.usd) : null,
      From: job.archived && "the archive",
    }),
  );
}

/** How many nodes have each status. A press goes to the next node that has it. */
function tally(job, select) {
  return h(
    "div.tally",
    [...Map.groupBy(job.nodes, (node) => node.status)]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([status, nodes]) => {
        function onclick({ currentTarget: button }) {
          button.turn = (button.turn ?? -1) + 1;
          const leaves = nodes.filter((node) => !job.children.has(node.path));
          const among = leaves.length ? leaves : nodes;
          select(among[button.turn % among.length].path);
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
    some(job.inputs) && section("Inputs", value(job.inputs)),
    some(job.variables) && section("Variables", value(job.variables)),
    some(budget) && section("Budget", value(budget)),
    h("p.quiet", "Choose a node to see its input, output, attempts and model calls."),
  );
}

function askToCancel(job) {
  ask(
    "Cancel this job?",
    "Cancel the job",
    () => post(`${jobPath(job.id)}/cancel`),
    h("p", "Running calls are stopped. Finished nodes are kept, and the job can be resumed."),
  );
}

function askToResume(job) {
  function send(fields) {
    const given = Object.entries(fields).filter(([, text]) => text);
    return post(`${jobPath(job.id)}/resume`, {
      budget: Object.fromEntries(given.map(([name, text]) => [name, Number(text)])),
    });
  }
  const limit = (name) =>
    field(
      name,
      h("input", {
        name,
        type: "number",
        min: 0,
        step: "any",
        placeholder: job.budget?.[name] ?? "no limit",
      }),
    );
  ask(
    "Resume this job",
    "Resume",
    send,
    h("p", "Finished nodes are kept. To raise the budget, give its new totals."),
    h("div.pairs", ["tokens", "usd", "seconds", "nodes"].map(limit)),
  );
}
