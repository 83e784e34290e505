"""The built-in strategies by name. A strategy is a function that takes one turn.

To add one, list it here, and add its name to `STRATEGIES` in `shared/settings/agents.py`.
"""

from collections.abc import Awaitable, Callable

from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.strategies import code, hybrid, plan, react
from pentabus.shared.messages import Outcome

BUILT_IN: dict[str, Callable[[PlannerState], Awaitable[Outcome]]] = {
    "plan": plan.turn,
    "react": react.turn,
    "hybrid": hybrid.turn,
    "single": react.single_turn,
    "direct": react.reply,
    "code": code.turn,
}
