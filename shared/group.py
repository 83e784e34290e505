"""`Group`: the stored state of a node that has expanded into children. Only its methods change it.

A job, an agent, a workflow, a `for_each` and a nested plan are all groups. A job with a goal and
an agent work in rounds: a Planner's turn, then the nodes that it asked for.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from pentabus.shared.messages import Claim, Expand
from pentabus.shared.plans.workflows import FlowState

Remedy: TypeAlias = Literal["fail", "escalate", "replan", "rework"]
FINAL = ("fail", "escalate")  # the remedies that end a group. The others start a new round


@dataclass(slots=True)
class Group:
    listed: bool = False  # its output is the list of its children's outputs
    result: str | None = None  # the path of the child whose output it takes
    goal: str | None = None  # set if it is an agent
    agents: list[str] | None = None  # from the job's own agent down to the one at work here
    deadline: float | None = None
    round: int = 0
    steps: int = 0  # a Planner's turns, since the start or the last resume
    again: bool = False  # the Planner wants another turn after this round
    watch: str | None = None  # a condition on outputs that ends the round early
    refused: bool = False  # the Planner has refused a part of this round's move
    by_model: bool = False  # a model chooses its calls
    guarded: bool = False  # its calls must pass the agent's guards
    heard: int = 0  # how many of the user's messages went out with the running turn
    closing: bool = False  # the round's output, checks and verdict have been added
    replans: int = 0  # since the last round that went well
    reworks: int = 0
    fault: str | None = None  # the first failure of this round
    remedy: Remedy | None = None  # what follows from that failure
    output_refused: bool = False  # the job's own `output` was rejected, so a plan must give another
    halted: bool = False  # its unstarted children are dropped
    stopping: str | None = None  # why it is cancelled, while the workflows in it clean up
    locks: list[Claim] | None = None  # to take again after a resume
    flow: FlowState | None = None  # set if it is a workflow

    def take_output_from(self, path: str | None) -> None:
        self.result = path

    def remember_locks(self, claims: list[Claim]) -> None:
        self.locks = claims or None

    def set_deadline(self, at: float) -> None:
        self.deadline = at

    def record_failure(self, fault: str, remedy: Remedy) -> None:
        """Keep the round's first failure, unless a later one is final and the first is not."""
        if self.remedy is None or (remedy in FINAL and self.remedy not in FINAL):
            self.fault, self.remedy = fault, remedy

    def refuse_output(self) -> None:
        self.output_refused = True

    def halt(self) -> None:
        self.halted = True

    def stop(self, reason: str) -> None:
        self.stopping = reason

    def continue_as(self, flow: FlowState) -> None:
        self.flow = flow
        self._open(self.round)

    def close(self) -> None:
        self.closing = True

    def count_turn(self) -> None:
        self.steps += 1

    def accept_plan(self, result: str | None, again: bool, watch: str | None) -> None:
        self.result, self.again, self.watch = result, again, watch

    def note_move(self, move: Expand) -> None:
        self.refused, self.by_model, self.guarded = move.refused, move.by_model, move.guarded

    def hear(self, messages: int) -> None:
        self.heard = messages

    def hand_over(self, agents: list[str]) -> None:
        """Give the goal to the last of `agents`, whose turns are counted from zero."""
        self.agents, self.steps = agents or None, 0

    def end_round_early(self, reason: str) -> None:
        self.again, self.fault = True, self.fault or reason

    def next_round(self) -> None:
        self.reworks += self.remedy == "rework"
        if self.remedy or self.refused:
            self.replans += self.remedy == "replan"
        else:
            self.replans = 0
        self.refused = False
        self.accept_plan(None, False, None)
        self._open(self.round + 1)

    def resume(self, *, replan: bool) -> None:
        """Reset the limits. Then go on with the current round or, with `replan`, give it up."""
        self.replans = self.reworks = self.steps = 0
        self.deadline = self.stopping = None
        if replan:
            self.remedy, self.fault = "replan", self.fault or "the plan was cut short"
        else:
            self._open(self.round)

    def rewind(self, round: int) -> None:
        """Go back to a round, for a fork."""
        self.output_refused = False
        self._open(round)

    def _open(self, round: int) -> None:
        self.round, self.fault, self.remedy = round, None, None
        self.halted = self.closing = False
