"""Make a small model find a record before it calls a tool that takes the record's id.

Left to itself, it invents the id. When that fails, it creates a record in place of changing one.
"""

import re
from dataclasses import replace

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.words import mentions, words
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.values import Json

_ID_ARGUMENT = re.compile(r"(\w+?)(?:_id|Id)")
_MOST_NAMES = 50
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
    if _is_unchecked(state, own):
        waiting.update(tool.name for tool in own if not tool.read_only)
    if _lists(state, offered) and not _listed_names(state):
        waiting.update(tool for tool, _ in _misnamed(state))
    return waiting


def _is_unchecked(state: PlannerState, own: list[ToolSpec]) -> bool:
    """Say whether the goal has a condition, and nothing that could settle it has been seen."""
    seen = state.calls or state.earlier or state.inputs or state.findings.files
    can_look = any(tool.read_only for tool in own)
    return can_look and not (seen or state.is_large_model) and intent.has_a_condition(state.goal)


def held_to_names(state: PlannerState, tools: Catalog) -> Catalog:
    """Once a look-up has failed on a made-up name, allow it only the names that were listed.

    A tool that writes is left free: forced to choose, the model would change the wrong thing.
    """
    held, names = dict(tools), _listed_names(state)
    for name, argument in _misnamed(state) if names else ():
        if tool := held.get(name):
            properties = tool.parameters["properties"] | {argument: {"enum": names}}
            held[name] = replace(tool, parameters=tool.parameters | {"properties": properties})
    return held


def _misnamed(state: PlannerState) -> list[tuple[str, str]]:
    """Return the look-ups that failed on a name which the goal lacks, each with its argument."""
    failed = (call for call in state.calls if call.error and not state.is_large_model)
    return [
        (call.tool, argument)
        for call in failed
        if (tool := state.catalog.get(call.tool)) and tool.read_only and not tool.built_in
        for argument, value in (call.arguments or {}).items()
        if len(call.arguments) == 1 and argument in tool.parameters.get("properties", ())
        if isinstance(value, str)
        if intent.means_all(value) or not mentions(state.request_text, value)
    ]


def _lists(state: PlannerState, offered: Catalog) -> list[str]:
    """Name the user's tools that give a list for no arguments, and have not been called."""
    called = {call.tool for call in state.calls}
    reads = (t for t in offered.values() if t.read_only and not t.built_in and t.name not in called)
    lists = (tool for tool in reads if (tool.returns or {}).get("type") == "array")
    return [tool.name for tool in lists if not tool.parameters.get("required")]


def _listed_names(state: PlannerState) -> list[str]:
    lists = (call.output for call in state.calls if isinstance(call.output, list))
    names = list(dict.fromkeys(item for items in lists for item in items if isinstance(item, str)))
    return names if len(names) <= _MOST_NAMES else []


def search_hint(state: PlannerState, offered: Catalog) -> str:
    called = {call.tool: call.arguments or {} for call in state.calls}
    return " ".join(
        f"{search} has found no {record} yet. "
        f"If you need one, call it with {_wider(called[search], state.goal)}."
        if search in called
        else f"If you need the id of an existing {record}, get it with {search}."
        for record, search in _unfound(state, offered).items()
    )


def _wider(arguments: dict[str, Json], goal: str) -> str:
    """A small model fills in every filter. Name those whose values the goal has."""
    given = [n for n, v in arguments.items() if _TIME.sub("", str(v)) and mentions(goal, str(v))]
    return f"only {', '.join(given)}" if 0 < len(given) < len(arguments) else "fewer arguments"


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
