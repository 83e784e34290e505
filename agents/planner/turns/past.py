"""Read an agent's rounds from its job's nodes, and the earlier jobs of its conversation."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from pentabus.agents.models.text import as_text
from pentabus.agents.planner.turns.memo import MEMO, Memo, Observation, Turn
from pentabus.shared.records import Exchange
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import Json, differing, dump, load

NOT_AGAIN = (
    "(Not run again: you made this same call before something went wrong, and this is that "
    "result. If you do want it done once more, make the call again by itself.)"
)
_CAUSES = {
    "failed": "The last plan failed",
    "rejected": "The last attempt was rejected",
    "surprised": "The plan was stopped",
}


@dataclass
class Round:
    """A Planner's turn, and the nodes that it asked for. A written plan has only nodes."""

    number: int
    feedback: str = ""  # what the turn was told of the round before
    memo: Memo = field(default_factory=Memo)
    nodes: dict[str, StoredNode] = field(default_factory=dict)  # by id

    @property
    def turn(self) -> Turn:
        return self.memo.turn or Turn()

    @cached_property
    def calls(self) -> list[Observation]:
        """Its calls with their results. A call of `plan` stands for its nodes."""
        calls = [self.observed(call) for call in self.turn.calls if not call.nodes or call.error]
        own = {call.id for call in calls}
        return calls + [observe(node) for id, node in self.nodes.items() if id not in own]

    def observed(self, call: Observation) -> Observation:
        if node := self.nodes.get(call.id):
            return replace(observe(node), call_id=call.call_id, extra=call.extra)
        return call


@dataclass
class EarlierJob:
    """What a conversation keeps of one of its jobs."""

    stored: dict[str, Json]

    @property
    def id(self) -> str:
        return str(self.stored["job"])

    @property
    def goal(self) -> str:
        return str(self.stored["goal"] or "(a written plan)")

    @property
    def reply(self) -> str:
        if (status := self.stored["status"]) != "done":
            return f"(this ended as {status})"
        return as_text(self.stored["output"]) or '""'

    @cached_property
    def memos(self) -> list[Memo]:
        return [MEMO.decode(dump(memo)) for memo in self.stored.get("memos", ())]

    @cached_property
    def calls(self) -> list[Observation]:
        return [*map(_earlier_call, self.stored.get("calls", ()))]


@dataclass
class Past:
    """What a worker keeps of an agent between its turns. A round is final once another follows."""

    earlier: list[EarlierJob] | None = None  # the conversation before this job
    rounds: list[Round] = field(default_factory=list)  # the final ones
    memos: list[Memo] = field(default_factory=list)  # of both
    latest: Memo = field(default_factory=Memo)  # the last that had anything to pass on
    tools: list[str] | None = None  # those that a turn chose, if one had to choose
    exchange: Exchange | None = None  # the last model call that this worker made in a turn
    _skipped: int = 0  # nodes of the job that come before the round after the final ones

    def begin_with(self, earlier: list[EarlierJob]) -> None:
        if self.earlier is None:
            self.earlier = earlier
            self._add([memo for job in earlier for memo in job.memos])
            before = earlier[-1].memos if earlier else []
            self.latest = Memo(window=before[-1].window if before else None)

    def read(self, snapshot: Snapshot, owner: str) -> list[Round]:
        """Return all of its rounds. Only the nodes after the final ones are looked at."""
        nodes: defaultdict[int, list[StoredNode]] = defaultdict(list)
        for at, node in enumerate(
            islice(snapshot.nodes.values(), self._skipped, None), self._skipped
        ):
            if node.definition.parent == owner:
                if node.definition.round not in nodes:
                    self._skipped = at
                nodes[node.definition.round].append(node)
        rounds = _rounds_of(nodes)
        self.rounds += rounds[:-1]
        self._add([round.memo for round in rounds[:-1]])
        for round in rounds:
            self.latest = round.memo if round.memo != Memo() else self.latest
        return self.rounds + rounds[-1:]

    def _add(self, memos: list[Memo]) -> None:
        self.memos += memos
        self.tools = next((m.tools for m in reversed(memos) if m.tools is not None), self.tools)


def _rounds_of(nodes: dict[int, list[StoredNode]]) -> list[Round]:
    rounds = [Round(number) for number in nodes]
    for round in rounds:
        for node in nodes[round.number]:
            spec = node.definition.node
            if node.kind == "work":
                round.nodes[spec.id] = node
            elif node.kind == "plan":
                if "feedback" in spec.input:
                    round.feedback = f"{_CAUSES[spec.input['cause']]}: {spec.input['feedback']}"
                if node.state.status == "done":
                    round.memo = MEMO.decode(node.details or "{}")
    return rounds


def observe(node: StoredNode) -> Observation:
    state = node.state
    error = None if state.status == "done" else state.error or state.reason or state.status
    call = Observation(node.definition.node.id, node.action, node.arguments)
    call.output, call.error = load(node.output or "null"), error
    if state.kept_from:
        call.edit = NOT_AGAIN
    elif state.edited_from:
        changes = differing(load(state.edited_from), call.arguments)
        call.edit = (
            f"(The person who approved it changed it to {dump(changes)}. That decision is final.)"
        )
    return call


def _earlier_call(stored: dict[str, Json]) -> Observation:
    """A conversation keeps only the start of a long value, which is then no longer JSON."""
    call = Observation(stored["id"], stored["tool"], stored["input"], stored["output"])
    call.error, call.cut = stored["error"], True
    with suppress(ValueError):
        call.arguments = load(call.arguments)
    with suppress(ValueError):
        call.output, call.cut = load(call.output), False
    return call
