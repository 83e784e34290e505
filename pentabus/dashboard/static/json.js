// JSON that passes through the page as it was written.
//
// JavaScript rounds a long integer, turns 48.0 into 48 and sorts keys such as "10". So each object
// and list that is parsed here keeps its members' text, and users' values are shown and sent from
// that text alone.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[^\s"{}[\],:]+|[{}[\]]/g;
const LAYOUT = /"[^"\\]*(?:\\.[^"\\]*)*"|\s+|[{[]\s*[}\]]|[{}[\],:]/g;
const MEMBERS = Symbol("members");

export function parse(text) {
  JSON.parse(text); // it names any fault
  const tokens = text.matchAll(TOKEN);
  let token;
  const next = () => (token = tokens.next().value)[0];
  function read(opening) {
    if (opening !== "{" && opening !== "[") return JSON.parse(opening);
    const [entries, members] = [[], new Map()];
    while (!"]}".includes(next())) {
      const key = opening === "{" ? JSON.parse(token[0]) : entries.length;
      if (opening === "{") next();
      const start = token.index;
      entries.push([key, read(token[0])]);
      members.set(key, { text: text.slice(start, token.index + token[0].length) });
    }
    const value = opening === "{" ? Object.fromEntries(entries) : entries.map(([, item]) => item);
    return Object.assign(value, { [MEMBERS]: members });
  }
  return read(next());
}

/** The keys of a parsed object, in their written order. */
export const keysOf = (holder) => [...holder[MEMBERS].keys()];

/** A member's JSON. It may be megabytes, and is shown again at each redraw, so it is kept. */
export function json(holder, key) {
  const member = holder[MEMBERS].get(key);
  return member && (member.indented ??= indented(member.text));
}

/** An object's JSON, from pairs of a key and a value's JSON. */
export const objectOf = (pairs) =>
  `{${pairs.map(([key, text]) => `${JSON.stringify(key)}:${text}`)}}`;

/** Characters that are invisible, or that reorder text, are spelled out. */
export function indented(text) {
  let depth = 0;
  const line = (change) => `\n${"  ".repeat((depth += change))}`;
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(LAYOUT, (found) => {
    if (found[0] === '"')
      return JSON.stringify(JSON.parse(found)).replace(/\p{Cf}/gu, (hidden) =>
        hidden.split("").map(escape).join(""),
      );
    if (found === "{" || found === "[") return found + line(1);
    if (found === "}" || found === "]") return line(-1) + found;
    if (found === ",") return found + line(0);
    return found === ":" ? ": " : found.replace(/\s/g, "");
  });
}
