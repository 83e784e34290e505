"""Agent policy: all that the scheduler does only for goals, Planners and peers.

The rest of the scheduler handles any graph, and calls nothing here but the names below.
It may import the rest of the scheduler.
"""

from pentabus.coordinator.scheduler.agents.learning import (
    distil_paused,
    drop_unlearnt,
    note_arrival,
    restore_unlearnt,
)
from pentabus.coordinator.scheduler.agents.mail import deliver_mail, end_stranded, send_mail
from pentabus.coordinator.scheduler.agents.plans import (
    accept_plan,
    add_planned,
    note_result,
    remedy_for,
    stop_agents,
)
from pentabus.coordinator.scheduler.agents.repeats import check_repeat, note_call
from pentabus.coordinator.scheduler.agents.result_reuse import reuse_result
from pentabus.coordinator.scheduler.agents.rounds import (
    ask_planner,
    close_job,
    reopen_round,
    start_next_round,
)
from pentabus.coordinator.scheduler.agents.steering import steer

__all__ = [
    "accept_plan",
    "add_planned",
    "ask_planner",
    "check_repeat",
    "close_job",
    "deliver_mail",
    "distil_paused",
    "drop_unlearnt",
    "end_stranded",
    "note_arrival",
    "note_call",
    "note_result",
    "remedy_for",
    "reopen_round",
    "restore_unlearnt",
    "reuse_result",
    "send_mail",
    "start_next_round",
    "steer",
    "stop_agents",
]
