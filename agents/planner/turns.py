"""Rebuild an agent's earlier turns, with their calls and results, from the job's nodes."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from operator import itemgetter

from pentabus.agents.models.text import as_text
from pentabus.agents.prompts.history import edit_of
from pentabus.shared.plumbing.codec import Codec
from pentabus.shared.records import Snapshot, StoredNode
from pentabus.shared.values import Json, JsonText, load

CAUSES = {
    "failed": "The last plan failed",
    "rejected": "The last attempt was rejected",
    "surprised": "The plan was stopped",
}


@dataclass(slots=True)
class Observation:
    """A call, and what came of it."""

    id: str  # of its node
    tool: str
    arguments: Json = None
    output: Json = None
    error: str | None = None
    call_id: str | None = None  # the id that the model's server gave it
    extra: Json = None  # data that must go back to that server with the call
    cut: bool = False
    edit: str = ""  # says that a person changed its arguments

    @property
    def result(self) -> str:
        """The output or the error, as a model gets to read it."""
        text = f"Error: {self.error}" if self.error else as_text(self.output) or '""'
        text = f"{self.edit}\n{text}" if self.edit else text
        return f'{text}\n[cut: read_result has all of "{self.id}"]' if self.cut else text


@dataclass(slots=True)
class Turn:
    """What the user said, if anything; then the agent's words and calls, with their results."""

    user: str = ""
    text: str = ""
    calls: list[Observation] = field(default_factory=list)
    reasoning: str = ""
    earlier: bool = False  # it is another job of the conversation
    objection: str = ""  # why its reply or its calls were sent back


@dataclass(slots=True)
class Memo:
    """The state that one turn passes to the next, stored in its node's details."""

    route: str | None = None  # empty if it chose none
    reacting: bool = False
    window: int | None = None  # once the server has turned out to have a smaller one
    found: list[str] = field(default_factory=list)  # tools that the model has looked up
    barred: list[str] = field(default_factory=list)  # tools that the next turn is not to call
    must_call: bool = False  # the next turn is not to reply
    written: str | None = None  # the reply to give, if the latest turn gave the last file whole
    reviewed: bool = False  # its reply was written with the results in view, and passed
    turn: Turn | None = None  # its calls have results only if no node was made for them


MEMO: Codec[Memo] = Codec(Memo)
_CALL = itemgetter("id", "tool", "input", "output", "error")


def read_turns(snapshot: Snapshot, owner: str) -> tuple[list[Turn], Memo]:
    """Return the turns of a job or an agent, one for each round, and the latest Planner's memo."""
    rounds: defaultdict[int, list[StoredNode]] = defaultdict(list)
    for node in snapshot.nodes.values():
        if node.definition.parent == owner:
            rounds[node.definition.round].append(node)
    turns, latest = [], Memo()
    for nodes in rounds.values():
        turn = Turn()
        for planner in (node for node in nodes if node.definition.role == "planner"):
            request = planner.definition.node.input
            if planner.state.status == "done":
                latest = MEMO.decode(planner.details or "{}")
                turn = latest.turn or turn
            if "feedback" in request:
                turn.user = f"{CAUSES[request['cause']]}: {request['feedback']}"
        made = {
            node.definition.node.id: node
            for node in nodes
            if node.kind == "work" and node.state.absence != "dropped"
        }
        calls = {call.id: call for call in turn.calls}
        for id, node in made.items():
            calls[id] = _with_result(calls.get(id) or Observation(id, node.action), node)
        turn.calls = list(calls.values())
        if turn != Turn():
            turns.append(turn)
    return turns, replace(latest, turn=None)


def earlier_turn(job: Json) -> Turn:
    """Convert an earlier job of the conversation into a turn."""
    text = as_text(job["output"]) if job["status"] == "done" else f"(this ended as {job['status']})"
    calls = [
        Observation(f"{job['job']}/{id}", tool, _start(given), _start(output), error)
        for id, tool, given, output, error in map(_CALL, job.get("calls", ()))
    ]
    return Turn(job["goal"] or "(a written plan)", text or '""', calls, earlier=True)


def _start(text: JsonText) -> Json:
    """Read a value, of which a conversation may have kept only the start."""
    try:
        return load(text)
    except ValueError:
        return text


def _with_result(call: Observation, node: StoredNode) -> Observation:
    state = node.state
    error = None if state.status == "done" else state.error or state.reason or state.status
    output = load(node.output or "null")
    return replace(call, arguments=node.arguments, output=output, error=error, edit=edit_of(node))
