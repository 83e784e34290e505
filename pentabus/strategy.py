"""What a custom strategy's `decide(context, tools)` takes and returns."""

from pentabus.agents.planner.strategies.custom import Call, Escalate, Reply, TurnContext
from pentabus.agents.planner.turns import Observation
from pentabus.shared.catalog import Catalog, ToolSpec

__all__ = ["Call", "Catalog", "Escalate", "Observation", "Reply", "ToolSpec", "TurnContext"]
