"""Write out the result of a call for the model. The Planner's own tools are answered here."""

from dataclasses import replace

from pentabus.agents.models.text import count_tokens
from pentabus.agents.planner.tools import FIND_TOOLS, READ_RESULT, best_for, tools_offered
from pentabus.agents.planner.turns.hooks import Filters
from pentabus.agents.planner.turns.memo import Observation
from pentabus.agents.planner.turns.past import NOT_AGAIN, EarlierJob, Round, observe
from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.planner.wires.signatures import signature
from pentabus.shared.catalog import SHOWS_FILE
from pentabus.shared.errors import suggest
from pentabus.shared.snapshot import StoredNode
from pentabus.shared.values import dump, load

_TOOLS_PER_SEARCH = 5
_MOST_INNER_CALLS = 50


async def of_call(state: AgentState, round: Round, call: Observation, show: Filters) -> str:
    if call.nodes:
        lines = [await show(call.result)] * bool(call.error)
        for id in call.nodes:
            if node := round.nodes.get(id):
                lines.append(f"{id}: {await _of_node(state, node, show)}")
            elif id in call.kept:
                node = next(
                    r.nodes[id]
                    for r in reversed(state.rounds)
                    if r.number < round.number and id in r.nodes
                )
                lines.append(f"{id}: {NOT_AGAIN}\n{await _of_node(state, node, show)}")
            else:
                lines.append(f"{id}: Not run, since the plan was stopped before it.")
        return "\n".join(lines)
    if node := round.nodes.get(call.id):
        return await _of_node(state, node, show)
    if not call.error and call.tool == FIND_TOOLS.name:
        offered = tools_offered(state) or ()
        others = {name: tool for name, tool in state.catalog.items() if name not in offered}
        found = best_for(call.arguments["query"], others)[:_TOOLS_PER_SEARCH]
        listed = "\n".join(signature(state.catalog[name]) for name in found)
        return f"You can also call these, with call_tool(name, arguments):\n{listed}"
    if not call.error and call.tool == READ_RESULT.name:
        return await _page(state, call.arguments["id"], call.arguments.get("offset", 0), show)
    return await show(call.result)


def of_earlier(job: EarlierJob, call: Observation) -> str:
    """The result of a call that no model saw, as far as its conversation has kept it."""
    kept = {made.id.partition("~")[0]: made.result for made in job.calls}
    if call.nodes:
        return "\n".join(f"{id}: {kept.get(id, 'no result')}" for id in call.nodes)
    return kept.get(call.id) or (call.result if call.error or call.output else "no result")


def id_of(state: AgentState, job: str, id: str) -> str:
    """Node ids start afresh in each job of a conversation."""
    return f"{job}/{id}" if state.snapshot.spec.conversation else id


def files_seen(state: AgentState, round: Round) -> list[str]:
    """The paths that a round has read or written whole, for a conversation's later jobs."""
    nodes = [inner for node in round.nodes.values() for inner in (node, *_inner(state, node))]
    done = (n for n in nodes if n.state.status == "done" and n.action in SHOWS_FILE)
    return [path for node in done if isinstance(path := node.arguments.get("path"), str)]


async def with_shown_arguments(call: Observation, show: Filters) -> Observation:
    text = dump(call.arguments)
    if (shown := await show(text)) == text and isinstance(call.arguments, dict):
        return call
    try:
        arguments = load(shown)
    except ValueError:
        arguments = shown
    is_object = isinstance(arguments, dict)  # servers take nothing else
    return replace(call, arguments=arguments if is_object else {"arguments": arguments})


async def _of_node(state: AgentState, node: StoredNode, show: Filters) -> str:
    """A group that failed has no output, so the calls that it did make are listed."""
    lines = [await show(observe(node).result)]
    done = [inner for inner in _inner(state, node) if inner.state.status == "done"]
    if node.state.status != "done" and done:
        lines.append(f"Before that, it made {len(done):,} calls:")
        for call in map(observe, done[:_MOST_INNER_CALLS]):
            lines.append(await show(f"- {call.tool} {dump(call.arguments)} gave {call.result}"))
    elif kept := sum(bool(inner.state.kept_from) for inner in done):
        lines.insert(0, f"For {kept:,} of its calls: {NOT_AGAIN}")
    return "\n".join(lines)


def _inner(state: AgentState, node: StoredNode) -> list[StoredNode]:
    if node.state.group is None:
        return []
    within = state.snapshot.within(node.definition.path)
    return [inner for inner in within if inner.kind == "work" and not inner.state.group]


async def _page(state: AgentState, id: str, start: int, show: Filters) -> str:
    job = state.snapshot.record.id
    own = {
        id_of(state, job, call.id): (round, call)
        for round in state.rounds
        for call in (*round.calls, *round.turn.calls)
        if call.tool != READ_RESULT.name
    }
    shown = {e.id: e.content for memo in state.memos for e in memo.added if e.role == "tool"}
    if found := own.get(id) or own.get(id_of(state, job, id)):
        whole = await of_call(state, *found, show)
    elif (whole := shown.get(id, "")) == "":
        return f'Error: there is no result "{id}"{suggest(id, {*own, *shown})}'
    tokens = state.room // 4
    page = whole[start : start + 4 * tokens]
    while count_tokens(page) > tokens:
        page = page[: len(page) * 3 // 4]
    if (end := start + len(page)) < len(whole):
        return f"{page}\n[{len(whole) - end:,} more characters, from offset {end}]"
    return page or f"Error: it has only {len(whole):,} characters"
