"""What a job has done so far, as lines that a model can read and that fit its context."""

from collections.abc import Sequence

from pentabus.agents.models.text import share
from pentabus.shared.records import StoredNode
from pentabus.shared.values import dump

_LEAST_TOKENS = 80  # for one node; with less, its line would say nothing


def history(nodes: Sequence[StoredNode], tokens: int) -> str:
    """List calls with their results. Inputs keep their references, so no value is shown twice."""
    shown = nodes[-max(1, tokens // _LEAST_TOKENS) :]
    lines = [f"({len(nodes) - len(shown):,} earlier nodes not shown)"] * (len(shown) < len(nodes))
    owner = nodes[0].definition.parent if nodes else ""
    parts = share([part for node in shown for part in (_call(node, owner), _end(node))], tokens)
    lines += [f"- {call} {end}" for call, end in zip(parts[::2], parts[1::2], strict=True)]
    return "\n".join(lines)


def _call(stored: StoredNode, owner: str) -> str:
    node = stored.definition.node
    if stored.definition.parent != owner:  # a part of a node, which its resolved input tells apart
        return f"{stored.definition.path}: {stored.action} {dump(stored.arguments)}"
    each = "" if node.for_each is None else f" for each of {dump(node.for_each)}"
    arguments = node.input
    if node.plan:
        arguments = {i.id: {"action": i.action, "input": i.input} for i in node.plan}
    return f"{node.id}: {stored.action} {dump(arguments)}{each}"


def _end(node: StoredNode) -> str:
    state = node.state
    if state.status == "done":
        return f"returned {node.output}"
    why = state.error or state.reason
    return f"{state.status}: {why}" if why else state.status
