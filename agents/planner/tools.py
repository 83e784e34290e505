"""Which tools an agent may call, which of them its model is offered, and the Planner's own."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pentabus.agents.memory.text.words import rank
from pentabus.agents.planner.strategies import Policy
from pentabus.agents.planner.turns.findings import Findings, findings_of
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.records import ROOT
from pentabus.shared.settings.agents import STRATEGIES
from pentabus.shared.values import Json

_TEXT = {"type": "string"}
_FOR_PEERS = (
    "send_message", "receive_message",
    "get_variable", "set_variable", "add_to_variable", "compare_and_set",
)  # fmt: skip
_BY_USE = (
    "query", "write_file", "read_file", "read_feed", "read_url",
    "edit_file", "append_file", "grep", "compute", "find",
)  # fmt: skip
_OPT_IN = ("bash", "search_web")  # built in, but there only if the settings ask for them
# Arguments that are meant for written plans, and those that are not worth a small window's room.
_NOT_SHOWN = {"ask": ("model", "max_tokens"), "compute": ("true_division",)}
_RARE = {
    "compute": ("values",),
    "query": ("tables", "encoding", "decimal"),
    "read_file": ("encoding",),
    "write_file": ("format",),
}


def _object(required: list[str], **fields: Json) -> dict[str, Json]:
    closed = {"required": required, "additionalProperties": False}
    return {"type": "object", "properties": fields} | closed


_NODE = _object(
    ["id", "action", "input"],
    id=_TEXT,
    action=_TEXT,
    input={"type": "object"},
    for_each={"anyOf": [_TEXT, {"type": "array", "items": {}}]},
    depends_on={"type": "array", "items": _TEXT},
)
PLAN = ToolSpec(
    "plan",
    "Run calls that depend on one another, in one turn. Each node calls the tool `action`. In its "
    "`input`, ${{ id }} or ${{ id.key }} passes on another node's result or one of the `inputs`. "
    "With `for_each`, it runs for each ${{ item }} of a list. Unrelated nodes run at once.",
    _object(["nodes"], nodes={"type": "array", "items": _NODE}),
)
READ_RESULT = ToolSpec(
    "read_result",
    "Read an earlier result that was cut, by its id.",
    _object(["id"], id=_TEXT, offset={"type": "integer"}),
)
FIND_TOOLS = ToolSpec(
    "find_tools",
    "Search for more tools, if none that you have fits.",
    _object(["query"], query=_TEXT),
)
CALL_TOOL = ToolSpec(
    "call_tool",
    "Call a tool that find_tools has found.",
    _object(["name", "arguments"], name=_TEXT, arguments={"type": "object"}),
)
OWN = {tool.name: tool for tool in (PLAN, READ_RESULT, FIND_TOOLS, CALL_TOOL)}


async def catalog_of(state: AgentState) -> Catalog:
    """Sub-agents and the tools for peers count only where they are useful, or listed by name."""
    agents, peers = state.attempt.assignment.agents, peers_of(state)
    private, by_model = state.snapshot.private, state.agent.strategy in STRATEGIES
    given = private.offered.get(agents[-1]) if private and by_model else None

    def is_usable(tool: ToolSpec) -> bool:
        if given is not None and not (tool.built_in and tool.name in _FOR_PEERS):
            return tool.name in given
        if tool.name in state.agent.tools:
            return True
        if tool.agent:
            return len(agents) == 1 and bool(tool.description)
        return not (tool.built_in and tool.name in _FOR_PEERS) or bool(peers)

    published = await state.attempt.catalog(state.snapshot)
    return {
        name: tool
        for name, tool in published.items()
        if is_usable(tool)
        and state.settings.permits(agents, name)
        and not (name in agents or tool.step_only)
    }


def peers_of(state: AgentState) -> list[str]:
    """The other agents in the same plan as this one."""
    if state.owner == ROOT:
        return []
    own = state.snapshot.nodes[state.owner].definition
    return [
        id
        for id, node in state.snapshot.planned(own.parent).items()
        if node.action in state.settings.agents
        and node.definition.round == own.round
        and id != own.node.id
    ]


def offer(
    state: AgentState, policy: Policy, cost: Callable[[ToolSpec], int], *, anew: bool
) -> Catalog:
    """Return all tools if there is room, and else those chosen at the first turn.

    `cost` gives the tokens that describing one takes. A tool that is left out may still be called.
    """
    if not (policy.offers_tools and state.catalog):
        return {}
    catalog = {name: _without(tool, _NOT_SHOWN) for name, tool in sorted(state.catalog.items())}
    names = tools_offered(state)
    if anew or names is None or not catalog.keys() >= set(names):
        names = _choose(state, catalog, cost)
        state.memo.tools = names if anew or len(names) < len(catalog) else None
    is_all = len(names) == len(catalog)
    chosen = {name: _without(catalog[name], {} if is_all else _RARE) for name in names}
    if policy.in_code:
        return chosen
    own = [PLAN] * policy.offers_plan + [FIND_TOOLS, CALL_TOOL] * (not is_all)
    return chosen | {tool.name: tool for tool in (*own, READ_RESULT) if tool.name not in catalog}


def tools_offered(state: AgentState) -> list[str] | None:
    """The tools that an earlier turn chose, if it had to choose."""
    return state.past.tools


def is_open(state: AgentState, found: Findings) -> bool:
    """Neither a tool of the user's nor a file hints at what the goal needs."""
    return not (state.has_own_tools or found.files or found.missing)


def best_for(query: str, catalog: Catalog) -> list[str]:
    names = sorted(catalog)
    texts = [
        f"{name} {name} {tool.description} {' '.join(tool.parameters.get('properties', ()))}"
        for name, tool in sorted(catalog.items())
    ]
    return [names[at] for at in rank(query, texts)]


def _choose(state: AgentState, catalog: Catalog, cost: Callable[[ToolSpec], int]) -> list[str]:
    """The user's tools come first. Built-in ones get a small part of the room, by their use."""
    listed = {*state.agent.tools, *(state.snapshot.spec.tools or ()), *_OPT_IN, *_FOR_PEERS}
    costs, most = {name: cost(tool) for name, tool in catalog.items()}, state.agent.max_tools

    def first(names: list[str], count: int, tokens: int) -> list[str]:
        taken: list[str] = []
        for name in names:
            if len(taken) < count and costs[name] <= tokens:
                taken.append(name)
                tokens -= costs[name]
        return taken

    own = [name for name, tool in catalog.items() if not tool.built_in or name in listed]
    others = [name for name in catalog if name not in own]
    if len(first(own, most, state.room * 3 // 5)) < len(own):
        own = best_for(state.goal, {name: catalog[name] for name in own})
        own = first(own, most, state.room * 2 // 5)
    if len(first(others, most - len(own), state.room // 6)) < len(others):
        others = [name for name in _by_use(state) if name in others]
        others = first(others, most - len(own), state.room // 6)
    return sorted(own) + sorted(others)


def _by_use(state: AgentState) -> list[str]:
    """List the built-in tools that have a use, going by what the look found."""
    found = findings_of(state.snapshot, state.owner)
    if not found.looked or state.snapshot.spec.conversation:
        return list(_BY_USE)
    named = [file for file in found.files if file.named]
    has_own = state.has_own_tools
    texts = [file for file in found.files if not file.tables]
    others = found.has_other_texts and not has_own
    unread = others or any(file.characters > state.room or file.error for file in texts)
    is_remote = found.has_addresses or not (has_own or found.files)
    is_remote |= any("://" in (file.text or "") for file in texts)
    has_use = {
        "query": found.has_tables,
        "write_file": (bool(found.files or found.missing) and (bool(named) or not has_own))
        or is_remote,
        "read_file": bool(texts) or others,
        "edit_file": bool(texts) or others,
        "append_file": bool(texts) or others,
        "grep": unread,
        "read_feed": is_remote,
        "read_url": is_remote,
        "compute": is_open(state, found),
        "find": found.more,
    }
    return [name for name in _BY_USE if has_use[name]]


def _without(tool: ToolSpec, arguments: Mapping[str, tuple[str, ...]]) -> ToolSpec:
    if not (hidden := tool.built_in and arguments.get(tool.name)):
        return tool
    fields = {k: v for k, v in tool.parameters["properties"].items() if k not in hidden}
    if "format" in hidden:  # which data needs
        fields["content"] = _TEXT
        tool = replace(tool, description="Write the whole text of a file.")
    return replace(tool, parameters=tool.parameters | {"properties": fields})
