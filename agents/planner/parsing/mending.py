"""Correct the slips in a call's arguments whose meaning is plain, which saves a turn."""

import re
from collections.abc import Collection, Mapping

from pentabus.agents.findings import Findings
from pentabus.agents.planner import calls
from pentabus.agents.planner.context.result_tables import result_tables, with_results
from pentabus.agents.planner.ordered_change import with_days
from pentabus.agents.planner.state import PlannerState
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump, load

_BARE_REFERENCE = re.compile(r"(?<!\$)\{\{ ?(\w+)[\w.\[\]]* ?\}\}")
_PART = re.compile(r"\$\{\{ ?(\w+)\.(?!columns|notes|cut)\w+ ?\}\}")  # `rows`, or a column
_NO_HEADER = re.compile(r"(?i)\b(no|without( an?| the)?) head(er|ing)")


class Mender:
    def __init__(self, state: PlannerState, finished: Mapping[str, Node]) -> None:
        self._state = state
        self._finished = finished
        self._tables = result_tables(state)

    def __call__(self, tool: str, arguments: Json) -> Json:
        state = self._state
        arguments = calls.mended(tool, arguments, state.catalog)
        if tool != "template" and "{{" not in state.goal:
            arguments = _with_dollars(arguments, self._finished)
        if not isinstance(arguments, dict):
            return arguments
        if (own := state.catalog.get(tool)) and not own.built_in:
            arguments = with_days(state, own, arguments)
        if tool == "edit_file":
            return _with_line_ending(arguments, state.findings)
        if tool == "write_file" and not _NO_HEADER.search(state.goal):
            return _with_header(arguments, self._finished)
        if tool != "query":
            return arguments
        if (view := state.comparison) and isinstance(sql := arguments.get("sql"), str):
            arguments = arguments | {"sql": view.defined_in(sql)}
        return with_results(arguments, self._tables, self._finished)


def _with_header(write: dict[str, Json], finished: Mapping[str, Node]) -> dict[str, Json]:
    """Write a query's whole result, since the first of its bare rows would pass for the header."""
    part = _PART.fullmatch(str(write.get("content")))
    source = finished.get(part[1]) if part else None
    if source and source.action == "query" and not str(write.get("path")).endswith(".json"):
        return write | {"content": f"${{{{ {source.id} }}}}"}
    return write


def _with_line_ending(edit: dict[str, Json], findings: Findings) -> dict[str, Json]:
    """An edit that deletes whole lines takes their ending too, and so leaves no blank line."""
    text = findings.text_of(edit.get("path"))
    old = edit.get("old")
    deletes = edit.get("new") == "" and isinstance(old, str) and old and not old.endswith("\n")
    if deletes and text and f"\n{text}".count(f"\n{old}\n") == text.count(str(old)) > 0:
        return edit | {"old": f"{old}\n"}
    return edit


def _with_dollars(arguments: Json, ids: Collection[str]) -> Json:
    """Correct `{{ a }}` to the reference `${{ a }}`, if `a` is a finished call."""
    text = dump(arguments)
    mended = _BARE_REFERENCE.sub(lambda found: "$" * (found[1] in ids) + found[0], text)
    return arguments if mended == text else load(mended)
