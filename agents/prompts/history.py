"""List a job's calls and results for a prompt, within a number of tokens."""

import math
from collections.abc import Sequence

from pentabus.agents.models.text import count_tokens, share
from pentabus.agents.prompts.files import as_row
from pentabus.agents.prompts.records import as_table
from pentabus.agents.text.thresholds import compared
from pentabus.shared.records import StoredNode
from pentabus.shared.values import Json, JsonText, dump, load

_LEAST_TOKENS = 80  # per node; a shorter line would be useless
_FEW_ROWS = 5
_LONGEST_NUMBER = 30  # characters
_LONGEST_JSON = 400  # characters; longer records are shown to a small model as a table


def history(nodes: Sequence[StoredNode], tokens: int, goal: str = "", small: bool = False) -> str:
    """Inputs keep their references unresolved, so that no value is shown twice."""
    shown = nodes[-max(1, tokens // _LEAST_TOKENS) :]
    lines = [f"({len(nodes) - len(shown):,} earlier nodes not shown)"] * (len(shown) < len(nodes))
    owner = nodes[0].definition.parent if nodes else ""
    pairs = (
        (f"{_call(node, owner)} {edit_of(node)}".strip(), _outcome(node, tokens, goal, small))
        for node in shown
    )
    parts = share([part for pair in pairs for part in pair], tokens)
    lines += [f"- {call} {end}" for call, end in zip(parts[::2], parts[1::2], strict=True)]
    return "\n".join(lines)


def edit_of(node: StoredNode) -> str:
    """Tell the model if a person changed a call's arguments."""
    if not node.state.edited_from:
        return ""
    before = load(node.state.edited_from)
    changes = {k: v for k, v in node.arguments.items() if k not in before or before[k] != v}
    return f"(The person who approved it changed it to {dump(changes)}. That decision is final.)"


def _call(stored: StoredNode, owner: str) -> str:
    node = stored.definition.node
    if stored.definition.parent != owner:  # a child node: only its resolved input identifies it
        return f"{stored.definition.path}: {stored.action} {dump(stored.arguments)}"
    each = "" if node.for_each is None else f" for each of {dump(node.for_each)}"
    arguments = node.input
    if node.plan:
        arguments = {i.id: {"action": i.action, "input": i.input} for i in node.plan}
    return f"{node.id}: {stored.action} {dump(arguments)}{each}"


def _outcome(node: StoredNode, tokens: int, goal: str, small: bool) -> str:
    state = node.state
    if state.status == "done":
        table = _table(node.output, tokens // 8) if node.action == "query" else None
        if small and node.output and node.output[:2] == "[{" and len(node.output) > _LONGEST_JSON:
            table = as_table(load(node.output), goal)
        short = node.output and len(node.output) <= _LONGEST_NUMBER
        side = compared(load(node.output or "null"), goal) if short else ""
        return f"returned {table or node.output}" + f", which is {side}" * bool(side)
    why = state.error or state.reason
    return f"{state.status}: {why}" if why else state.status


def last_column_total(result: Json) -> float | None:
    """Add up the last column of a query's result, if it is whole and has labels and numbers."""
    rows = result.get("rows") if isinstance(result, dict) and not result.get("cut") else None
    if not (isinstance(rows, list) and all(isinstance(r, list) and len(r) > 1 for r in rows)):
        return None
    cells = [row[-1] for row in rows]
    return math.fsum(cells) if cells and all(type(c) in (int, float) for c in cells) else None


def _table(output: JsonText | None, tokens: int) -> str | None:
    """Write a result of `query` as text. A model that is shown many rows adds them up, wrongly."""
    result = load(output or "null")
    if not isinstance(result, dict) or not isinstance(rows := result.get("rows"), list):
        return None
    if not all(isinstance(row, list) for row in (result.get("columns"), *rows)):
        return None  # from a user's own tool of that name
    head, notes = f"{len(rows)} rows:", [*result.get("notes", ()), result.get("cut")]
    if len(rows) > _FEW_ROWS and (len(rows) > tokens or count_tokens(dump(rows)) > tokens):
        head, rows = f"{len(rows)} rows, of which the first {_FEW_ROWS} are:", rows[:_FEW_ROWS]
        if (total := last_column_total(result)) is not None:
            notes.append(f"over all rows, {result['columns'][-1]} adds up to {total:.12g}")
        notes.append(
            "that is too many to read; to get a figure, query again with SUM, COUNT or GROUP BY"
        )
    if len(rows) == 1:
        pairs = zip(result["columns"], rows[0], strict=False)
        lines = [", ".join(f"{column} = {as_row([value])}" for column, value in pairs)]
    else:
        lines = [head, *map(as_row, [result["columns"], *rows])]
    return "\n".join([*lines, *(f"Note: {note}" for note in notes if note)])
