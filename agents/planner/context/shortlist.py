"""When there are too many tools to offer, pick those that best match the goal."""

from collections.abc import Callable

from pentabus.agents.planner.context.relevance import relevant
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text.words import rank
from pentabus.shared.catalog import Catalog, ToolSpec


def shortlist(state: PlannerState, cost: Callable[[ToolSpec], int]) -> Catalog:
    """Return the tools to offer, by name. `cost` gives the tokens that describing one takes."""
    catalog, most = relevant(state), state.agent.max_tools
    tokens = state.room * 3 // 5
    if len(catalog) <= most and sum(map(cost, catalog.values())) <= tokens:
        return _ordered(catalog)
    user_texts = [turn.user for turn in state.earlier[-1:] + state.turns[-1:]]
    best = best_for(" ".join([state.goal, *user_texts]), catalog)
    used = [call.tool for turn in reversed(state.turns[-5:]) for call in turn.calls]
    built_in = [name for name, tool in catalog.items() if tool.built_in]
    chosen: dict[str, ToolSpec] = {}
    tokens = state.room * 2 // 5
    for name in dict.fromkeys([*state.memo.found, *best[:3], *used, *built_in, *best]):
        if name in catalog and len(chosen) < most and (not chosen or cost(catalog[name]) <= tokens):
            chosen[name] = catalog[name]
            tokens -= cost(catalog[name])
    return _ordered(chosen)


def _ordered(tools: Catalog) -> Catalog:
    """Put built-in tools last: they vary with the goal, and servers cache a prompt's prefix."""
    return dict(sorted(tools.items(), key=lambda pair: (pair[1].built_in, pair[0])))


def best_for(query: str, catalog: Catalog) -> list[str]:
    names = sorted(catalog)
    texts = [
        f"{name} {name} {tool.description} {' '.join(tool.parameters.get('properties', ()))}"
        for name, tool in sorted(catalog.items())
    ]
    return [names[at] for at in rank(query, texts)]
