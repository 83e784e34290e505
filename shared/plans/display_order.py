"""The edges of a job's graph as the dashboard and Mermaid draw it."""

from pentabus.shared.messages import kind_at
from pentabus.shared.snapshot import StoredNode


def display_order(siblings: list[StoredNode]) -> dict[str, list[str]]:
    """Say what each node follows, with the order that rounds imply but no dependency states.

    A plan follows its Planner. A Planner's next turn, the output and the verdict follow every
    earlier node that nothing else follows.
    """
    after: dict[str, list[str]] = {}
    followed: set[str] = set()
    planner: str | None = None
    rounds = {node.definition.path: node.definition.round for node in siblings}
    for node in siblings:
        definition = node.definition
        before = list(definition.after or ())
        if definition.kind != "work" and not before:
            last = next(reversed(after), "")
            parallel = definition.kind == kind_at(last) == "check"
            before = after[last] if parallel else [path for path in after if path not in followed]
        elif planner and all(rounds.get(path) != definition.round for path in before):
            before.append(planner)
        after[definition.path] = before
        followed.update(before)
        planner = definition.path if definition.role == "planner" else planner
    return after
