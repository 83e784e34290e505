"""List a job's calls and results for a prompt, within a number of tokens."""

from collections.abc import Sequence

from pentabus.agents.models.text import count_tokens, share
from pentabus.shared.records import StoredNode
from pentabus.shared.values import JsonText, dump, load

_LEAST_TOKENS = 80  # per node; a shorter line would be useless
_FEW_ROWS = 5


def history(nodes: Sequence[StoredNode], tokens: int) -> str:
    """Inputs keep their references unresolved, so that no value is shown twice."""
    shown = nodes[-max(1, tokens // _LEAST_TOKENS) :]
    lines = [f"({len(nodes) - len(shown):,} earlier nodes not shown)"] * (len(shown) < len(nodes))
    owner = nodes[0].definition.parent if nodes else ""
    parts = share(
        [part for node in shown for part in (_call(node, owner), _outcome(node, tokens))], tokens
    )
    lines += [f"- {call} {end}" for call, end in zip(parts[::2], parts[1::2], strict=True)]
    return "\n".join(lines)


def _call(stored: StoredNode, owner: str) -> str:
    node = stored.definition.node
    if stored.definition.parent != owner:  # a child node: only its resolved input identifies it
        return f"{stored.definition.path}: {stored.action} {dump(stored.arguments)}"
    each = "" if node.for_each is None else f" for each of {dump(node.for_each)}"
    arguments = node.input
    if node.plan:
        arguments = {i.id: {"action": i.action, "input": i.input} for i in node.plan}
    return f"{node.id}: {stored.action} {dump(arguments)}{each}"


def _outcome(node: StoredNode, tokens: int) -> str:
    state = node.state
    if state.status == "done":
        table = _table(node.output, tokens // 8) if node.action == "query" else None
        return f"returned {table or node.output}"
    why = state.error or state.reason
    return f"{state.status}: {why}" if why else state.status


def _table(output: JsonText | None, tokens: int) -> str | None:
    """Cut a long result of `query` short. A model that is shown many rows adds them up, wrongly."""
    result = load(output or "null")
    if not isinstance(result, dict) or not isinstance(rows := result.get("rows"), list):
        return None
    if len(rows) <= _FEW_ROWS or (len(rows) <= tokens and count_tokens(dump(rows)) <= tokens):
        return f"{len(rows)} rows: {output}" if len(rows) > 1 else None
    return (
        f"{dump(result | {'rows': rows[:_FEW_ROWS]})}, the first {_FEW_ROWS} of {len(rows)} rows. "
        "That is too many to read: to get a figure, query again with SUM, COUNT or GROUP BY."
    )
