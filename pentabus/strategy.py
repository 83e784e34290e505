"""What a custom strategy, a guard and a filter take and return."""

from pentabus.agents.planner.turns.memo import Observation
from pentabus.agents.planner.turns.moves import Call, Escalate, Reply, Retry, TurnContext
from pentabus.shared.catalog import Catalog, ToolSpec

__all__ = [
    "Call", "Catalog", "Escalate", "Observation", "Reply", "Retry", "ToolSpec", "TurnContext",
]  # fmt: skip
