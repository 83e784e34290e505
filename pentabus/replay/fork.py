"""Fork an ended job: copy what ran before a node into a new job, which then runs the rest.

The copy is stored as a cancelled job, and then resumed like any other. So a fork runs on any fleet
and is as durable as any job. Until it is resumed no Coordinator knows of it, and it can expire.
"""

import secrets
from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace

from pentabus.agents.planner.turns.memo import MEMO, Turn
from pentabus.client import AsyncClient
from pentabus.replay.recording import Recording
from pentabus.shared.events import Event
from pentabus.shared.group import Group
from pentabus.shared.jobs import job_claims
from pentabus.shared.plans import references
from pentabus.shared.records import ROOT, JobRecord, NodeDef, NodeState
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import Json, dump, load

_OPENING = ("recall", "look", "plan")  # the kinds of node that open a round


@dataclass
class Fork:
    settings: Settings
    recording: Recording
    start: str
    notes: list[str] = field(default_factory=list)  # warnings for the user

    def __post_init__(self) -> None:
        self.recording.check_ended()
        self.recording.node(self.start)
        old = self.recording.snapshot
        self._inputs = load(old.inputs)
        self._nodes = {
            node.definition.path: replace(
                node, definition=copy(node.definition), state=deepcopy(node.state)
            )
            for node in filter(None, (old.root, *old.nodes.values()))
        }
        for start in (self.start, *_failures(self.recording, ROOT)):
            path = start if start in self._nodes else ROOT  # an earlier one may have taken it along
            while path != ROOT:
                self._rewind(own := old.nodes[path].definition, start)
                path = own.parent
        for order, node in enumerate(self._nodes.values()):
            node.definition.order, state = order, node.state
            node.input = state.frozen or node.input
            # A call that is made again is resolved again, and approved again.
            state.attempt = state.hold = state.frozen = None
            if state.status != "done":
                state.approved, state.answer = False, None

    def change(self, name: str, value: Json) -> None:
        """Set the job's input of this name or, if it has none, that argument of the first call."""
        first = self._nodes.get(self.start)
        if name not in self._inputs and first and first.kind == "work" and first.action != "group":
            node, literal = first.definition.node, references.escaped(value)
            first.definition.node = node.model_copy(update={"input": node.input | {name: literal}})
            self.notes.append(
                f'the job has no input "{name}", so it is an argument of {self.start}'
            )
            return
        self._inputs[name] = value
        if stale := [
            path
            for path, node in self._nodes.items()
            if node.state.status == "done"
            for found in references.find(
                [node.definition.node.input, node.definition.node.for_each]
            )
            if found.name == "inputs" and found.keys[:1] in ((), (name,))
        ]:
            self.notes.append(f'{stale[0]} is kept as it ran, with the old "{name}"')

    def holds_text(self, name: str) -> bool:
        first = self._nodes.get(self.start)
        given = (first.definition.node.input if first else {}) | self._inputs
        return isinstance(value := given.get(name), str) and not references.is_reference(value)

    async def store(self, client: AsyncClient) -> str:
        """Store the new job as a cancelled one, and return its id."""
        recording, old, now = self.recording, self.recording.snapshot, await client.records.now()
        id = f"{int(now * 1000)}-{secrets.randbelow(900_000) + 100_000}"  # never an inbox id
        name = old.spec.conversation and id  # a fork gets its own copy of the conversation
        spec = old.spec.model_copy(update={"id": id, "webhook": None, "conversation": name})
        record = JobRecord(id, id, now, old.record.budget, "cancelled", ended_at=now, checked=True)
        record.doubtful = old.record.doubtful
        root, nodes = self._nodes[ROOT], {path: n for path, n in self._nodes.items() if path}
        if group := root.state.group:
            whole = spec.model_copy(update={"inputs": self._inputs})
            group.remember_locks(job_claims(whole, self.settings.limits))
        kept = {path: node for path, node in nodes.items() if node.state.status == "done"}
        writes = [e for e in recording.events if e.type == "variable.set" and e.node in kept]
        events = [
            Event("job.submitted", now, id, text=f"a fork of {old.record.id}, from {self.start}"),
            Event("plan.added", now, id, data=[n.definition.outline() for n in nodes.values()]),
            *(replace(e, at=now, job=id, id=None) for e in writes),  # for a fork of this fork
            *(Event("node.done", now, id, p, n.action, text="kept") for p, n in kept.items()),
        ]
        copy = Snapshot(record, spec, dump(self._inputs), None, root, nodes, self._variables())
        days = self.settings.context.conversation_days
        await client.records.add_conversation(spec, recording.earlier, days)
        exchanges = [e for e in recording.exchanges if e.node in kept]
        await client.records.add_job(copy, exchanges, events)
        return id

    def _rewind(self, own: NodeDef, start: str) -> None:
        """Reset a node's group to its state before that node ran."""
        parent, siblings = self._nodes[own.parent], self.recording.children[own.parent]
        group = parent.state.group or Group()
        if group.flow:
            self._rewind_workflow(own, start)
            parent.state, parent.output = NodeState("cancelled", 1, group=group), None
            return
        plans = own.kind in _OPENING
        dependants: dict[str, list[str]] = {}
        for sibling in siblings:
            for path in sibling.definition.after or ():
                dependants.setdefault(path, []).append(sibling.definition.path)
        again = [own.path]
        for path in again:
            again += dependants.pop(path, [])
        reset = set(again) - ({own.path} if own.path != start else set())
        for sibling in siblings:
            other = sibling.definition
            opens = other.kind in _OPENING
            closes = other.kind != "work" and not opens
            if other.round < own.round or other.path not in self._nodes or sibling.state.superseded:
                continue
            gone = other.round > own.round or closes or (plans and not opens)
            if other.role == "planner" and (gone or other.path in reset) and _hands_over(sibling):
                group.hand_over((group.agents or [])[:-1])
            if gone or other.path in reset:
                self._undo(sibling, gone)
        if plans:
            group.accept_plan(None, False, None)
        elif own.round < group.round or group.result not in self._nodes:
            self._reopen_round(group, own.parent, own.round)
        group.rewind(own.round)
        parent.state = NodeState("cancelled", parent.state.attempts, group=group)
        parent.output = None

    def _rewind_workflow(self, own: NodeDef, start: str) -> None:
        """Drop the steps that were made after this one. The resume then mends the history."""
        for sibling in self.recording.children[own.parent]:
            other = sibling.definition
            gone = other.kind == "work" and (own.kind == "run" or other.round > own.round)
            if gone or other.path == start or other.kind == "run":
                self._undo(sibling, gone)

    def _undo(self, node: StoredNode, gone: bool) -> None:
        """Drop all that is under a node. The node itself is gone too, or else runs again."""
        own = node.definition
        for path in [*self.recording.below(own.path), *[own.path] * gone]:
            self._nodes.pop(path, None)
        if not gone:
            self._nodes[own.path] = StoredNode(copy(own), NodeState(doubt=node.state.doubt))

    def _reopen_round(self, group: Group, owner: str, round: int) -> None:
        """Work out what the Planner of an earlier round had asked for."""
        work = {n.definition.node.id: n.definition.path for n in self.recording.work(owner, round)}
        result, again, watch = next(reversed(work.values()), None), False, None
        for node in self.recording.children[owner]:
            own = node.definition
            if own.role == "planner" and own.round == round + 1:
                again |= "feedback" not in own.node.input
            elif own.role == "planner" and own.round == round and node.state.status == "done":
                memo = MEMO.decode(node.details or "{}")
                turn = memo.turn or Turn()
                again = bool(turn.calls) and (turn.answer is None or group.guarded)
                names = group.agents or [self.recording.snapshot.spec.agent]
                agent = self.settings.agents.get(names[-1])
                if agent and agent.strategy == "hybrid" and not memo.reacting:
                    watch = agent.switch.when
                if not work:
                    result = own.path
                elif listed := load(node.output or "[]"):
                    result = work.get(listed[-1]["id"], result)
        group.accept_plan(result, again, watch)

    def _variables(self) -> dict[str, str]:
        """Return each of the job's variables as the last kept node set it."""
        final, values = self.recording.snapshot.variables, {}
        writes = [e for e in self.recording.events if e.type == "variable.set"]
        last = {event.text: event for event in writes}
        for event in writes:
            name, node = event.text or "", self._nodes.get(event.node or "")
            if name in final and node and node.state.status == "done":
                saved = node.output if node.definition.node.save_as == name else event.preview
                values[name] = final[name] if event is last[name] else saved or "null"
        for name, text in values.items():
            if text.endswith("…"):  # events hold only the start of a long value
                values[name] = final[name]
                self.notes.append(f'the variable "{name}" has the value that the job ended with')
        return values


def _failures(recording: Recording, parent: str) -> Iterator[str]:
    """The nodes that a plan continued past. Agents and workflows deal with their own."""
    snapshot = recording.snapshot
    owner = snapshot.nodes.get(parent) or snapshot.root
    if not (owner and (group := owner.state.group)) or group.goal or group.flow:
        return
    for node in recording.work(parent, group.round):
        if node.state.absence == "continued" and not node.state.superseded:
            yield node.definition.path
        elif not node.state.superseded:
            yield from _failures(recording, node.definition.path)


def _hands_over(planner: StoredNode) -> bool:
    """A handover to another agent is the only turn that has neither calls nor a reply."""
    return planner.output == "[]" and MEMO.decode(planner.details or "{}").turn is None
