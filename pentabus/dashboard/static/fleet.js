// The fleet: workers, queues, locks, variables, schedules and spending.

import { Reader, get } from "./api.js";
import { h } from "./dom.js";
import { count, cut, json, moment, number, tokens, usd } from "./format.js";
import { jobTable } from "./jobs.js";
import { jobLink, notice, table } from "./parts.js";

export function fleetPage(context) {
  const fleet = new Reader(context, () => get("fleet"), 2000);
  return (offline) => [
    h(
      "div.heading",
      h("h1", "Fleet"),
      fleet.value?.coordinator && h("span.quiet", `led by ${fleet.value.coordinator}`),
    ),
    notice("failed", !offline && fleet.error),
    fleet.value && describe(fleet.value),
  ];
}

function describe({ now, workers, figures, locks, variables, schedules, spending }) {
  const tile = (label, figure) => h("div.card", h("dt", label), h("dd", figure));
  const queues = Object.entries(figures?.queues ?? {});
  const serving = (queue) => workers.filter((worker) => queue in worker.slots).length;
  return [
    h(
      "dl.tiles",
      tile("Workers", number(workers.length)),
      tile("Nodes running", number(workers.reduce((sum, worker) => sum + worker.running, 0))),
      tile(`Tokens, last ${count(spending.jobs, "job")}`, number(tokens(spending.usage))),
      tile(`Cost, last ${count(spending.jobs, "job")}`, usd(spending.usage.usd)),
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
        Object.entries(variables).map(([name, value]) => ({ name, value })),
        {
          Name: (variable) => h("code", variable.name),
          Value: (variable) => h("code", cut(json(variable.value), 500)),
        },
      ),
      panel("Schedules", "There is no schedule.", schedules, {
        Name: (schedule) => schedule.name,
        When: (schedule) => [h("code", schedule.cron), h("small", schedule.timezone)],
        Next: (schedule) => (schedule.paused ? "paused" : moment(schedule.next_at)),
        Last: (schedule) =>
          schedule.last_job ? jobLink(schedule.last_job, null, moment(schedule.last_at)) : "–",
      }),
      spending.costliest.length > 0 &&
        h(
          "section.card",
          h("header", h("h2", "Costliest jobs")),
          jobTable(spending.costliest, now, "Cost"),
        ),
    ),
  ];
}

const claimant = ({ job, node, shared }) => h("div", jobLink(job, node), shared && " (shared)");

const panel = (title, none, rows, columns, remark) =>
  h(
    "section.card",
    { key: title, "aria-label": title },
    h("header", h("h2", title), h("small", remark)),
    rows.length ? table(rows, (row) => row.name, columns) : h("p.quiet", none),
  );
