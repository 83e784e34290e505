// Numbers, times and values as text.

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const WAITS = { rate: "a rate limit", message: "a message from a peer" };

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const tokens = (usage) => (usage?.prompt_tokens ?? 0) + (usage?.completion_tokens ?? 0);
const usd = (value = 0) =>
  `$${value.toFixed(value > 0 && value < 1 ? Math.max(4, 1 - Math.floor(Math.log10(value))) : 2)}`;
const about = ({ estimated }) => (estimated ? "about " : "");
export const tokenCount = (usage, amount = tokens(usage)) => about(usage) + number(amount);
export const cost = (usage) =>
  usage.unpriced && !usage.usd
    ? "unknown"
    : `${usage.unpriced ? "at least " : ""}${about(usage)}${usd(usage.usd)}`;
export const clock = (at) => CLOCK.format(at * 1000);
export const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const ended = ({ status }) => !["pending", "running", "waiting"].includes(status);
/** To the API, a job is `waiting` only for a person. */
export const statusOf = (job) => (job.waits?.length ? "waiting" : job.status);

export function moment(at) {
  if (!at) return "–";
  return new Date(at * 1000).toDateString() === new Date().toDateString()
    ? clock(at)
    : DATE.format(at * 1000);
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(Math.max(0, seconds) * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${(seconds / 3600).toFixed(1)} h`
    : `${Math.round(seconds / 86400)} days`;
}

export function spent(usage) {
  const cached = usage.cached_tokens ? `${number(usage.cached_tokens)} of them cached, ` : "";
  const parts = `${number(usage.prompt_tokens)} in, ${cached}${number(usage.completion_tokens)} out`;
  return `${about(usage)}${count(tokens(usage), "token")} (${parts}) · ${cost(usage)}`;
}

/** What a node, or with no node the job, waits for. */
export function waiting({ node, needs, name, until }) {
  const end = until ? `until ${moment(until)}` : "";
  if (!node && until) return `It starts at ${moment(until)}`;
  if (needs === "event") return `${node} waits for the event "${name}"${end && ", "}${end}`;
  if (needs === "sleep") return `${node} sleeps ${end}`;
  if (needs === "time") return `${node} is tried again at ${moment(until)}`;
  return needs === "locks" ? null : `${node} waits for ${WAITS[needs] ?? `its ${needs}`}`;
}
