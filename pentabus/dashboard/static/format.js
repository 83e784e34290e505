// Numbers, times and values as text.

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const WRITTEN = new WeakMap(); // a value may be megabytes, and is shown again at each redraw
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const tokens = (usage) => (usage?.prompt_tokens ?? 0) + (usage?.completion_tokens ?? 0);
const usd = (value = 0) =>
  `$${value.toFixed(value > 0 && value < 1 ? Math.max(4, 1 - Math.floor(Math.log10(value))) : 2)}`;
export const cost = ({ usd: known, unpriced }) =>
  unpriced && !known ? "unknown" : `${unpriced ? "at least " : ""}${usd(known)}`;
export const clock = (at) => CLOCK.format(at * 1000);
export const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const ended = ({ status }) => !["pending", "running", "waiting"].includes(status);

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
  const about = usage.estimated ? "about " : "";
  const cached = usage.cached_tokens ? `${number(usage.cached_tokens)} of them cached, ` : "";
  const parts = `${number(usage.prompt_tokens)} in, ${cached}${number(usage.completion_tokens)} out`;
  return `${about}${count(tokens(usage), "token")} (${parts}) · ${cost(usage)}`;
}

/** JSON in which characters that are invisible, or that reorder text, are spelled out. */
export function json(value) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text =
    WRITTEN.get(value) ??
    JSON.stringify(value, null, 2).replace(/\p{Cf}/gu, (found) =>
      found.split("").map(escape).join(""),
    );
  if (value && typeof value === "object") WRITTEN.set(value, text);
  return text;
}
