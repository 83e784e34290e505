"""Search the notes for each word of the goal, and answer with the file that has the most hits."""

import re
from collections import Counter

from pentabus.strategy import Call, Catalog, Escalate, Reply, TurnContext


def decide(context: TurnContext, tools: Catalog) -> Call | list[Call] | Reply | Escalate:
    words = set(re.findall(r"\w{4,}", context.goal))
    if words and not context.calls:
        return [Call("grep", {"pattern": f"(?i){word}", "path": "notes"}) for word in sorted(words)]
    if context.calls and (last := context.calls[-1]).tool == "read_file":
        return Escalate(last.error) if last.error else Reply(last.output)
    found = [match for call in context.calls if not call.error for match in call.output["matches"]]
    for path, _ in Counter(match["path"] for match in found).most_common(1):
        return Call("read_file", {"path": path})
    return Escalate("no note has any word of the question")
