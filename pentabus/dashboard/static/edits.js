// An approver's changes to a call's arguments.

import { cut } from "./format.js";
import { indented, json, keysOf, objectOf, parse } from "./json.js";

const brief = (text) => cut(text?.replace(/\n\s*/g, " ") ?? "nothing", 60);

/** Compare what was typed with the waiting call. Null if they are the same. */
export function editOf({ input: before }, typed) {
  if (typed === undefined) return null;
  let after;
  try {
    after = parse(typed);
  } catch (error) {
    return { fault: `the arguments are not valid JSON: ${error.message}` };
  }
  if (!typed.trimStart().startsWith("{")) return { fault: "the arguments must be a JSON object" };
  const removed = keysOf(before).find((name) => !Object.hasOwn(after, name));
  if (removed !== undefined) return { fault: `"${removed}" can be changed, but not taken out` };
  const changed = keysOf(after).filter((name) => json(after, name) !== json(before, name));
  if (!changed.length) return null;
  const only = (names) => objectOf(names.map((name) => [name, json(after, name)]));
  return {
    call: indented(only(keysOf(after))),
    changes: only(changed),
    summary: changed
      .map((name) => `${name}: ${brief(json(before, name))} → ${brief(json(after, name))}`)
      .join("\n"),
  };
}
