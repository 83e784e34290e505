// JSON that passes through the page as it was written.
//
// JavaScript rounds a long integer, turns 48.0 into 48 and sorts keys such as "10". So each object
// that is parsed here keeps its members' text, and users' values are shown and sent from that.

const MEMBERS = Symbol("members");

/** Yields {token, start, end}. One pattern for a whole string would overflow on a long one. */
function* tokensOf(text) {
  const [any, closingQuote] = [/[^\s"{}[\],:]+|[{[]\s*[}\]]|\S/g, /(?<!\\)(?:\\\\)*"/g];
  for (let found; (found = any.exec(text)); ) {
    if (found[0] === '"') {
      closingQuote.lastIndex = any.lastIndex;
      closingQuote.test(text);
      any.lastIndex = closingQuote.lastIndex;
    }
    yield { token: text.slice(found.index, any.lastIndex), start: found.index, end: any.lastIndex };
  }
}

export function parse(text) {
  JSON.parse(text); // it names any fault
  const tokens = tokensOf(text);
  let last;
  const next = () => (last = tokens.next().value).token;
  function readList() {
    const items = [];
    do items.push(read(next()));
    while (next() === ",");
    return items;
  }
  function readObject() {
    const members = new Map();
    do {
      const key = JSON.parse(next());
      next(); // the colon
      const [first, start] = [next(), last.start];
      members.set(key, { value: read(first), text: text.slice(start, last.end) });
    } while (next() === ",");
    const pairs = [...members].map(([key, { value }]) => [key, value]);
    return Object.fromEntries([...pairs, [MEMBERS, members]]);
  }
  const read = (token) =>
    token === "[" ? readList() : token === "{" ? readObject() : JSON.parse(token);
  return read(next());
}

/** The keys of a parsed object, in their written order. */
export const keysOf = (holder) => [...(holder[MEMBERS]?.keys() ?? [])];

/** A member's JSON. It may be megabytes, and is shown again at each redraw, so it is kept. */
export function json(holder, key) {
  const member = holder[MEMBERS]?.get(key);
  return member && (member.indented ??= indented(member.text));
}

/** An object's JSON, from pairs of a key and a value's JSON. */
export const objectOf = (pairs) =>
  `{${pairs.map(([key, text]) => `${JSON.stringify(key)}:${text}`)}}`;

const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Characters that are invisible, or that reorder text, are spelled out. */
export const visible = (text) =>
  text.replace(/\p{Cf}/gu, (hidden) => hidden.split("").map(escape).join(""));

export function indented(text) {
  let depth = 0;
  const line = (change) => `\n${"  ".repeat((depth += change))}`;
  function laidOut({ token }) {
    if (token[0] === '"') return visible(JSON.stringify(JSON.parse(token)));
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token === ",") return token + line(0);
    return token === ":" ? ": " : token.replace(/\s/g, "");
  }
  return Array.from(tokensOf(text), laidOut).join("");
}
