// The list of jobs, and the form for a new one.

import { Reader, get, jobPath, post } from "./api.js";
import { once } from "./commands.js";
import { h } from "./dom.js";
import {
  cost,
  count,
  duration,
  moment,
  statusOf,
  tokenCount,
  tokens,
  waiting,
} from "./format.js";
import { ask, empty, field, jobLink, notice, pill, table, userLink } from "./parts.js";

const PAGE = 25; // a flood of jobs replaces every row at each read, so keep them few
// A job starts as JSON or YAML does, and has one of these keys. A goal's words do not.
const OPENING = /^\s*(([#%].*|\/\/.*|---|```\w*)\s*\n\s*)*(--- +)?([[{]|-\s|["']?\w+["']?\s*:)/;
const JOB_KEY = /(^|[{[,-])\s*["']?(goal|plan|nodes|action)["']?\s*:|^\s*(\[\s*{|{\s*")|^id:/m;
const STATUSES = ["running", "waiting", "done", "failed", "escalated", "cancelled"];
const unansweredJobs = new Map(); // not stored, since a job may hold secrets

export function jobsPage(context) {
  const { query, go } = context;
  const list = new Reader(context, () => get(`jobs?limit=${PAGE}&${query}`), 2000);
  function show(changes) {
    go({ offset: null, ...changes });
    list.now();
  }
  return (offline) => {
    const { jobs, more, note, now } = list.value ?? {};
    const offset = Number(query.get("offset"));
    const filter = (status) =>
      h(
        "button",
        { "aria-pressed": String(query.get("status") === status), onclick: () => show({ status }) },
        status ?? "all",
      );
    const turn = (label, by, possible) =>
      h(
        "button",
        { disabled: !possible, onclick: () => show({ offset: Math.max(0, offset + by) }) },
        label,
      );
    return [
      h(
        "div.heading",
        h("h1", "Jobs", query.get("user") && ` of ${query.get("user")}`),
        query.has("user") && h("button.link", { onclick: () => show({ user: null }) }, "All users"),
        h("input", {
          type: "search",
          placeholder: "Search goals, ids and users",
          "aria-label": "Search jobs",
          maxlength: 500,
          value: query.get("search"),
          oninput: (event) => show({ search: event.target.value }),
        }),
        h("div.switch", { role: "group", "aria-label": "Status" }, [null, ...STATUSES].map(filter)),
      ),
      notice("failed", !offline && list.error),
      notice("waiting", note && `Archived jobs are missing: ${note}`),
      jobs &&
        h(
          "div.card",
          jobs.length
            ? jobTable(jobs, now)
            : query.size
              ? empty("No job matches")
              : empty(
                  "No jobs yet",
                  "Choose New job, or type ",
                  h("code", 'pentabus submit "your goal"'),
                ),
        ),
      (more || offset > 0) && h("footer", turn("Newer", -PAGE, offset), turn("Older", PAGE, more)),
    ];
  };
}

const remark = (job) => job.error ?? job.note ?? job.waits.map(waiting).find(Boolean);

/** A narrow screen has room for the time or the cost, whichever `lead` names. */
export const jobTable = (jobs, now, lead = "Time") =>
  table(jobs, (job) => `${job.id} ${job.submitted_at}`, {
    "Status.narrow": (job) => pill(statusOf(job)),
    "Job.fill": (job) => [
      jobLink(job.id, null, job.goal ?? job.id, job.submitted_at),
      h(
        "small",
        job.goal ? job.id : "a written plan",
        job.failures > 0 && ` · ${count(job.failures, "failure")}`,
        remark(job) && ` · ${remark(job)}`,
      ),
    ],
    ...(jobs.some((job) => job.user) && { "User.user.wide": (job) => userLink(job.user) }),
    "Submitted.right.wide": (job) => moment(job.submitted_at),
    [`Time.right${lead === "Time" ? "" : ".wide"}`]: (job) =>
      duration((job.ended_at ?? now) - job.submitted_at),
    "Tokens.right.wide": (job) => (tokens(job.usage) ? tokenCount(job.usage) : "–"),
    [`Cost.right${lead === "Cost" ? "" : ".wide"}`]: (job) =>
      tokens(job.usage) ? cost(job.usage) : "–",
  });

const unfenced = (text) => text.replace(/^\s*```\w* *\n([^]*)\n\s*```\s*$/, "$1");

export function askForJob(agents) {
  async function send({ text, kind, agent }) {
    const job = kind === "goal" ? JSON.stringify({ goal: text, agent }) : unfenced(text);
    const { id, existing } = await once(job, (id) => post(`jobs?id=${id}`, job), unansweredJobs);
    if (existing)
      throw new Error(`a job "${id}" exists already, so this one is not run; change its id`);
    location.hash = `#/${jobPath(id)}`;
  }
  let chosen = false;
  function oninput({ target: { form, value } }) {
    if (!chosen) form.kind.value = OPENING.test(value) && JOB_KEY.test(value) ? "document" : "goal";
  }
  const onchange = () => (chosen = true);
  const kind = (value, label) =>
    h(
      "label",
      h("input", { type: "radio", name: "kind", value, checked: value === "goal", onchange }),
      label,
    );
  ask(
    "New job",
    "Submit",
    send,
    h("div.kinds", kind("goal", "A goal, in words"), kind("document", "A job, in YAML or JSON")),
    h("textarea", {
      name: "text",
      rows: 7,
      oninput,
      required: true,
      autofocus: true,
      "aria-label": "The goal or the job",
    }),
    agents.length > 1 &&
      field(
        "Agent",
        h(
          "select",
          { name: "agent" },
          agents.map((agent) => h("option", agent)),
        ),
      ),
  );
}
