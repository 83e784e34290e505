// What a job's events add to its stored state: earlier attempts, pauses, progress, streamed text.

import { h } from "./dom.js";
import { clock, cut, spent } from "./format.js";

const MOST_EVENTS = 300; // of the job, and of each node
const ATTEMPT_ENDS = /^node\.(retrying|done|failed|interrupted|cancelled|skipped)$/;
const JOB_ENDS = /^job\.(done|failed|cancelled|escalated)$/;
const TONES = {
  retrying: "waiting",
  stalled: "waiting",
  rejected: "failed",
  refused: "failed",
  steered: "running",
  approved: "done",
  answered: "done",
  started: "running",
};

export class History {
  latest = [];
  stops = []; // from each end of the job to its resume
  #endedAt;
  #nodes = new Map();

  of(path) {
    return (
      this.#nodes.get(path) ??
      this.#nodes.set(path, { events: [], attempts: [], pauses: [], text: "" }).get(path)
    );
  }

  add(events) {
    for (const event of events) {
      const own = this.of(event.node);
      const open = own.attempts.at(-1);
      if (event.type === "text.delta") {
        own.text = (event.data?.restart ? "" : own.text) + (event.text ?? "");
        own.progress = null;
        continue;
      }
      if (event.type === "node.started") {
        own.attempts.push({ since: event.at });
        own.text = "";
      } else if (open && ATTEMPT_ENDS.test(event.type)) open.until ??= event.at;
      if (event.type === "node.progress" && event.data?.pause)
        own.pauses.push({ since: event.at, until: event.at + event.data.pause });
      if (JOB_ENDS.test(event.type)) this.#endedAt = event.at;
      if (event.type === "job.resumed") this.stops.push({ since: this.#endedAt, until: event.at });
      own.progress = event.type === "node.progress" ? event.text : null;
      for (const list of [own.events, this.latest])
        if (list.push(event) > MOST_EVENTS) list.shift();
    }
  }
}

/** With `select` it is the job's list, the latest first. Without, it is one node's. */
export function eventList(events, select) {
  function line({ id, at, type, node, attempt, worker, text, preview, data }) {
    const verb = type.split(".")[1];
    const by =
      type === "node.started" ? `attempt ${attempt} on ${worker}` : data?.by && `by ${data.by}`;
    const used = type === "model.used" && data && `: ${spent(data)}`;
    return h(
      "li",
      { key: id, class: TONES[verb] ?? verb },
      h("time", clock(at)),
      h("b", select ? type : type.replace("node.", "")),
      h(
        "span",
        select && node && h("button.link", { onclick: () => select(node) }, node),
        " ",
        by,
        " ",
        cut(text || (select && preview) || "", 2000),
        used,
      ),
    );
  }
  const lines = events.map(line);
  return h(
    "ol.events",
    { class: select && "scroll", "aria-label": "Events" },
    select ? lines.reverse() : lines,
    events.length === MOST_EVENTS && h("li.quiet", `Only the latest ${MOST_EVENTS} are shown.`),
  );
}
