// A node's whole time, from when it could start to its end, split by cause.

import { duration, ended } from "./format.js";

const LEAST = 0.05; // seconds; a shorter stay in the queue is not worth naming

function causeOf({ need, reason }, node) {
  if (need === "locks") return reason.replace(/, (held|asked for first) by .*/, "");
  if (need === "approval" || need === "answer") return need;
  if (need === "event") return reason.split(" for ")[0];
  if (need !== "time") return reason;
  return node.due_at ? "sleep" : node.path ? "pause before a retry" : "its start time";
}

/** Returns spans that neither overlap nor leave a gap, and their sums by cause, longest first. */
export function split(job, node, history, now) {
  const before = node.after.map((path) => job.byPath.get(path));
  const blocking = before.find((other) => !ended(other));
  const last = before.reduce((a, b) => ((b.ended_at ?? 0) > (a?.ended_at ?? 0) ? b : a), null);
  const dependency = (blocking ?? last)?.path;
  const end = node.ended_at ?? now;
  const parent = job.byPath.get(node.parent);
  const waits = (owner, whose = "") =>
    (owner.waited ?? []).map((wait) => ({
      kind: "wait",
      text: whose + causeOf(wait, owner),
      since: wait.since,
      until: wait.until ?? end,
    }));
  const ran = node.started_at && (ended(node) || node.status === "running");
  const { attempts, pauses } = history.of(node.path);
  const spansOf = (list, kind, text) =>
    list.filter(({ until }) => until).map((span) => ({ ...span, kind, text }));
  const own = [
    ...waits(node),
    ...spansOf(pauses, "wait", "pause before a retry"),
    ...(ran ? [{ kind: "run", text: "running", since: node.started_at, until: end }] : []),
    ...spansOf(attempts, "lost", "earlier attempts"),
  ];
  if (blocking || (!own.length && ended(node))) return { spans: [], sums: [], dependency };

  // Where two of these overlap, the first one counts.
  const stops = spansOf(history.stops, "wait", "until the resume");
  const known = [...stops, ...waits(job, "the job: "), ...own];
  const opened = parent?.continued_at ?? parent?.started_at ?? 0;
  const ready = Math.max(job.submitted_at, opened, last?.ended_at ?? 0);
  const start = Math.min(ready, ...own.map((span) => span.since));
  const unadmitted = parent?.concurrency && !node.started_at && !node.waited;
  const idle = unadmitted
    ? { kind: "wait", text: `its turn (concurrency: ${parent.concurrency})` }
    : { kind: "queue", text: "in the queue" };
  const edges = [start, end, ...known.flatMap((s) => [s.since, s.until])];
  const times = [...new Set(edges)].filter((at) => at >= start && at <= end).sort((a, b) => a - b);
  const [spans, sums] = [[], new Map()];
  times.slice(1).forEach((until, at) => {
    const since = times[at];
    const { kind, text } = known.find((span) => span.since <= since && until <= span.until) ?? idle;
    if (spans.at(-1)?.text === text) spans.at(-1).until = until;
    else spans.push({ kind, text, since, until });
    sums.set(text, { kind, text, seconds: (sums.get(text)?.seconds ?? 0) + until - since });
  });
  return { spans, sums: [...sums.values()].sort((a, b) => b.seconds - a.seconds), dependency };
}

/** Every delay, in a line. */
export const delays = (sums) =>
  sums
    .filter(({ kind, seconds }) => kind !== "run" && (kind !== "queue" || seconds >= LEAST))
    .map(({ seconds, text }) => `${duration(seconds)} ${text}`)
    .join(" · ");
