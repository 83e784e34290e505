"""The forms in which the loop speaks with a model: native tool calls, JSON, or a program."""

from pentabus.agents.models.providers.quirks import dialect_of
from pentabus.agents.planner.strategies import Policy
from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.planner.wires.code import CodeWire
from pentabus.agents.planner.wires.in_json import JsonWire
from pentabus.agents.planner.wires.native import NativeWire
from pentabus.agents.planner.wires.wire import Wire


def wire_of(state: AgentState, policy: Policy) -> Wire:
    if policy.in_code:
        return CodeWire(state, policy)
    dialect = dialect_of(state.model)
    in_json = state.memo.in_json or dialect.prefers_json or not dialect.tools
    has_tools = policy.offers_tools and state.catalog
    return (JsonWire if in_json and has_tools else NativeWire)(state, policy)
