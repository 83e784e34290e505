"""Make a small model find a record before it calls a tool that takes the record's id.

Left to itself, it invents the id. When that fails, it creates a record in place of changing one.
"""

import re

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.words import words
from pentabus.shared.catalog import Catalog, ToolSpec

_ID_ARGUMENT = re.compile(r"(\w+?)(?:_id|Id)")
_SEARCH = frozenset(words("search list find lookup query"))
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d+:\d\d(:\d\d)?|\b(19|20)\d\d\b")
_ID = r"(?i)\bids?\b|_id\b|#\w|\d{3}|[a-z][-_]?\d"


def not_yet(state: PlannerState, offered: Catalog) -> set[str]:
    """Name the tools that have to wait for a search."""
    missing = _unfound(state, offered)
    own = [tool for tool in offered.values() if not tool.built_in]
    waiting = {tool.name for tool in own if not missing.keys().isdisjoint(_records(tool))}
    if missing and intent.only_alters(state.goal):
        waiting.update(tool.name for tool in own if not (tool.read_only or _records(tool)))
    return waiting


def search_hint(state: PlannerState, offered: Catalog) -> str:
    called = {call.tool for call in state.calls}
    return " ".join(
        f"{search} has found no {record} yet. If you need one, call it with fewer arguments."
        if search in called
        else f"If you need the id of an existing {record}, get it with {search}."
        for record, search in _unfound(state, offered).items()
    )


def _unfound(state: PlannerState, offered: Catalog) -> dict[str, str]:
    """Map each kind of record whose id is needed, and not known, to the tool that finds it."""
    if state.is_large_model or state.earlier or state.inputs or state.has_changed_anything:
        return {}
    own = [tool for tool in offered.values() if not tool.built_in]
    # A text is how some tools say that nothing was found.
    found = {c.tool for c in state.calls if c.output and not isinstance(c.output, str)}
    missing = {}
    for record in sorted({record for tool in own for record in _records(tool)}):
        searches = [tool.name for tool in own if _finds(tool, record)]
        if searches and found.isdisjoint(searches) and not _may_be_known(state, record):
            missing[record] = searches[0]
    return missing


def _records(tool: ToolSpec) -> list[str]:
    """The kinds of record whose ids a tool needs: `event` for `event_id`."""
    matches = map(_ID_ARGUMENT.fullmatch, tool.parameters.get("required", ()))
    return [match[1] for match in matches if match]


def _finds(tool: ToolSpec, record: str) -> bool:
    name = words(tool.name)
    named = not _SEARCH.isdisjoint(name) and name[-1:] == words(record)[-1:]
    only_text = (tool.returns or {}).get("type") == "string"  # which may or may not hold an id
    return named and tool.read_only and not (_records(tool) or only_text)


def _may_be_known(state: PlannerState, record: str) -> bool:
    results = [call.result for call in state.calls if not (call.error or type(call.output) is str)]
    said = "\n".join([*state.instructions(), state.request_text, *results])
    shown = any(file.named for file in state.findings.files)
    return shown or bool(re.search(rf"{_ID}|\b{record} \d", _TIME.sub("", said)))
