"""Convert a turn's tool calls into nodes. An invalid call becomes an error for the next turn."""

from dataclasses import replace
from itertools import count

from pentabus.agents.models.protocol.tool_calls import mend_arguments
from pentabus.agents.models.text import count_tokens
from pentabus.agents.planner.context.shortlist import best_for
from pentabus.agents.planner.parsing.decision import id_for
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Observation, Turn
from pentabus.shared.catalog import Catalog, ToolSpec, check_call
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.messages import Expand
from pentabus.shared.plan import Node
from pentabus.shared.plans.references import escaped
from pentabus.shared.values import Json, kind_of, nests_deeper

_TOOLS_PER_SEARCH = 5


def _planner_tool(name: str, description: str, **kinds: str) -> ToolSpec:
    properties = {key: {"type": kind} for key, kind in kinds.items()}
    schema = {"type": "object", "properties": properties, "required": [*kinds][:1]}
    return ToolSpec(name, description, schema | {"additionalProperties": False})


# The Planner runs these two tools itself, since they read only its own state.
READ_RESULT = _planner_tool(
    "read_result", "Read an earlier result that was cut, by its id.", id="string", offset="integer"
)
FIND_TOOLS = _planner_tool("find_tools", "Get more tools, if none here fits.", query="string")


def expand(state: PlannerState, turn: Turn) -> Expand:
    """Run the calls in parallel, and ask for another turn to see their results."""
    taken = {call.id for call in state.calls} | state.snapshot.planned(state.owner).keys()
    numbers, nodes, recorded = count(len(state.calls) + 1), [], []
    for call in turn.calls:
        stem = id_for(call.tool)
        ids = (f"{stem}_{number}" for number in numbers)
        call = replace(call, id=next(id for id in ids if id not in taken))
        try:
            if node := _node(state, call):
                nodes.append(node)
                call.arguments = None  # the node has them
        except InputError as error:
            call.error = str(error)
        recorded.append(call)
    state.memo.turn = replace(turn, calls=recorded)
    return Expand(nodes, again=True)


def search_in(listed: list[Json], catalog: Catalog) -> Observation | None:
    """Return a plan's call of find_tools, if it has one."""
    for call in listed if FIND_TOOLS.name not in catalog else ():
        if isinstance(call, dict) and call.get("name") == FIND_TOOLS.name:
            return Observation("", FIND_TOOLS.name, call.get("arguments") or {})
    return None


def mended(name: str, arguments: Json, catalog: Catalog) -> Json:
    """Fix the common mistakes in the arguments of a model's call."""
    if not (tool := catalog.get(name)):
        return arguments
    arguments = mend_arguments(arguments, tool.parameters)
    computes = tool.built_in and name == "compute" and isinstance(arguments, dict)
    if computes and "/" in str(arguments.get("expression")):
        return {**arguments, "true_division": True}  # in CEL, 7 / 2 is 3
    return arguments


def _node(state: PlannerState, call: Observation) -> Node | None:
    arguments, limits = call.arguments, state.settings.limits
    if call.error:
        return None
    if not isinstance(arguments, dict):
        call.arguments = {}  # they go back to the server, which takes only an object
        raise InputError(f"the arguments must be an object, got {kind_of(arguments)}")
    if nests_deeper(arguments, limits.nesting):
        call.arguments = {}
        raise InputError(limits.exceeded("the arguments nest too deeply", "nesting"))
    catalog = {READ_RESULT.name: READ_RESULT, FIND_TOOLS.name: FIND_TOOLS, **state.catalog}
    check_call(catalog, call.tool, literal := escaped(arguments))
    if call.tool in state.catalog:
        return Node(id=call.id, action=call.tool, input=literal, on_failure="continue")
    if call.tool == FIND_TOOLS.name:
        call.output = best_for(arguments["query"], state.catalog)[:_TOOLS_PER_SEARCH]
        state.memo.found = [*call.output, *state.memo.found][: 2 * _TOOLS_PER_SEARCH]
    else:
        try:
            start = int(float(arguments.get("offset", 0)))
        except (ValueError, OverflowError):  # "nan" and "inf" pass for numbers
            start = -1
        if start < 0:
            raise InputError("input.offset must be a whole number, 0 or more")
        made = [call for turn in state.earlier for call in turn.calls] + state.calls
        call.output = _page(made, arguments["id"], start, state.room // 8)
    return None


def _page(calls: list[Observation], id: str, start: int, tokens: int) -> str:
    results = {call.id: call for call in calls}
    if id not in results:
        raise InputError(f'there is no result "{id}"{suggest(id, results)}')
    whole = results[id].result
    page = whole[start : start + 4 * tokens]
    while count_tokens(page) > tokens:
        page = page[: len(page) * 3 // 4]
    if (end := start + len(page)) < len(whole):
        return f"{page}\n[{len(whole) - end:,} more characters, from offset {end}]"
    return page
