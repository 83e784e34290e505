// The fleet: workers, queues, locks, variables, schedules and spending.

import { Reader, get } from "./api.js";
import { h } from "./dom.js";
import { cost, cut, moment, number, tokenCount, tokens } from "./format.js";
import { jobTable } from "./jobs.js";
import { json } from "./json.js";
import { jobLink, notice, table, userLink } from "./parts.js";

const DAYS = 30;
const GROUPS = ["user", "agent", "model", "day"];
const MOST_ROWS = 50;

export function fleetPage(context) {
  const { query, go } = context;
  const spend = new Reader(context, readSpending, 10_000);
  async function readSpending() {
    const by = GROUPS.includes(query.get("by")) ? query.get("by") : "user";
    const since = new Date(Date.now() - (DAYS - 1) * 86_400_000).toISOString().slice(0, 10);
    const rows = await get(`spend?${new URLSearchParams({ by, since })}`);
    return { by, rows: by === "day" ? rows.reverse() : rows };
  }
  function choose(by) {
    go({ by });
    spend.now();
  }
  const fleet = new Reader(context, () => get("fleet"), 2000);
  return (offline) => [
    h(
      "div.heading",
      h("h1", "Fleet"),
      fleet.value?.coordinator && h("span.quiet", `led by ${fleet.value.coordinator}`),
    ),
    notice("failed", !offline && fleet.error),
    fleet.value && describe(fleet.value, spend, choose),
  ];
}

function describe({ now, workers, figures, locks, variables, schedules, spending }, spend, choose) {
  const sum = (name) => [name, spend.value.rows.reduce((total, row) => total + row[name], 0)];
  const total =
    spend.value && Object.fromEntries(["tokens", "usd", "estimated", "unpriced"].map(sum));
  const tile = (label, figure, more) => h("div.card", h("dt", label), h("dd", figure), more);
  const unfinished = (format) =>
    tokens(spending.unfinished) > 0 &&
    h("dd.more", `Unfinished jobs: ${format(spending.unfinished)}`);
  const queues = Object.entries(figures?.queues ?? {});
  const serving = (queue) => workers.filter((worker) => queue in worker.slots).length;
  return [
    h(
      "dl.tiles",
      tile("Workers", number(workers.length)),
      tile("Nodes running", number(workers.reduce((sum, worker) => sum + worker.running, 0))),
      tile(
        `Tokens, last ${DAYS} days`,
        total ? tokenCount(total, total.tokens) : "–",
        unfinished(tokenCount),
      ),
      tile(`Cost, last ${DAYS} days`, total ? cost(total) : "–", unfinished(cost)),
    ),
    h(
      "div.panels",
      panel("Workers", "No worker is running.", workers, {
        Name: (worker) => worker.name,
        Roles: (worker) =>
          Object.keys(worker.slots).length ? worker.roles.join(", ") : "draining",
        "Running.right": (worker) => number(worker.running),
      }),
      panel(
        "Queues",
        "The Coordinator has not reported yet.",
        queues.map(([name, depth]) => ({ name, depth })),
        {
          Queue: (queue) => queue.name,
          "Workers.right": (queue) => serving(queue.name) || h("strong.alarm", "none"),
          "Ready nodes.right": (queue) => number(queue.depth),
        },
        figures && `as of ${moment(figures.at)}`,
      ),
      panel("Locks", "No lock is held.", locks, {
        Lock: (lock) => h("code", lock.name),
        "Held by": (lock) => lock.holders.map(claimant),
        Waiting: ({ waiters, waiting }) => [
          waiters.map(claimant),
          waiting > waiters.length && `and ${number(waiting - waiters.length)} more`,
        ],
      }),
      panel(
        "Variables",
        "No fleet variable is set.",
        Object.keys(variables).map((name) => ({ name })),
        {
          Name: (variable) => h("code", variable.name),
          Value: (variable) => h("code", cut(json(variables, variable.name), 500)),
        },
      ),
      panel("Schedules", "There is no schedule.", schedules, {
        Name: (schedule) => schedule.name,
        When: (schedule) => [h("code", schedule.cron), h("small", schedule.timezone)],
        Next: (schedule) => (schedule.paused ? "paused" : moment(schedule.next_at)),
        Last: (schedule) =>
          schedule.last_job ? jobLink(schedule.last_job, null, moment(schedule.last_at)) : "–",
      }),
      spendingPanel(spend, choose),
      spending.costliest.length > 0 &&
        h(
          "section.card",
          h("header", h("h2", "Costliest recent jobs")),
          jobTable(spending.costliest, now, "Cost"),
        ),
    ),
  ];
}

function spendingPanel({ value, error }, choose) {
  const { by, rows } = value ?? { rows: [] };
  const tab = (name) =>
    h("button", { "aria-pressed": String(name === by), onclick: () => choose(name) }, name);
  return h(
    "section.card",
    { key: "spending", "aria-label": "Spending" },
    h(
      "header",
      h("h2", "Spending"),
      h("div.switch", { role: "group", "aria-label": "By" }, GROUPS.map(tab)),
      h("small", `archived jobs, last ${DAYS} days`),
    ),
    rows.length > 0 &&
      table(rows.slice(0, MOST_ROWS), (row) => `${by} ${row[by]}`, {
        [by[0].toUpperCase() + by.slice(1)]: (row) =>
          (by === "user" ? userLink(row.user) : row[by]) ?? "(none)",
        "Tokens in.right": (row) => tokenCount(row, row.prompt_tokens),
        "Tokens out.right": (row) => tokenCount(row, row.completion_tokens),
        "Cost.right": cost,
      }),
    rows.length > MOST_ROWS && h("p.quiet", `and ${number(rows.length - MOST_ROWS)} more`),
    (error || !rows.length) && h("p.quiet", error ?? "Nothing has been spent."),
  );
}

const claimant = ({ job, node, shared }) => h("div", jobLink(job, node), shared && " (shared)");

const panel = (title, none, rows, columns, remark) =>
  h(
    "section.card",
    { key: title, "aria-label": title },
    h("header", h("h2", title), h("small", remark)),
    rows.length ? table(rows, (row) => row.name, columns) : h("p.quiet", none),
  );
