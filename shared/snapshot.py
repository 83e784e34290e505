"""`Snapshot`: all that is stored about a job, as its readers get it, and the Result made of it."""

from dataclasses import dataclass

from pentabus.shared.messages import NodeKind, Private, Usage
from pentabus.shared.plan import JobSpec
from pentabus.shared.plans.workflows import PUBLISHED
from pentabus.shared.plumbing.codec import in_bulk
from pentabus.shared.plumbing.media import without_media
from pentabus.shared.records import (
    JOB_RECORD,
    NODE_DEF,
    NODE_STATE,
    PRIVATE,
    ROOT,
    SPEC,
    JobRecord,
    NodeDef,
    NodeState,
    private_in,
)
from pentabus.shared.result import NodeResult, Result, Waiting
from pentabus.shared.values import Json, JsonText, load, shown


@dataclass(slots=True)
class StoredNode:
    definition: NodeDef
    state: NodeState
    input: JsonText | None = None
    output: JsonText | None = None
    details: JsonText | None = None

    @property
    def action(self) -> str:
        return self.definition.node.action or "group"

    @property
    def kind(self) -> NodeKind:
        return self.definition.kind

    @property
    def arguments(self) -> Json:
        """The input as resolved if that is known, and as planned if not."""
        text = self.state.frozen or self.input
        return self.definition.node.input if text is None else load(text)

    @property
    def shown_output(self) -> Json:
        output = self.output and load(self.output)
        return shown(output) if self.state.exact else output


@dataclass(slots=True)
class Snapshot:
    """Everything stored about a job. A small job is read atomically, and a large one in pages."""

    record: JobRecord
    spec: JobSpec
    inputs: JsonText
    private: Private | None
    root: StoredNode | None  # none for a job that was refused
    nodes: dict[str, StoredNode]  # by path, in the order they were added
    variables: dict[str, JsonText]

    @classmethod
    @in_bulk()
    def decode(cls, fields: dict[bytes, bytes], variables: dict[bytes, bytes]) -> "Snapshot":
        nodes = decode_nodes(fields)
        return cls(
            JOB_RECORD.decode(fields[b"job"]),
            SPEC.decode(fields[b"spec"]),
            fields.get(b"o:inputs", b"{}").decode(),
            private_in(fields),
            nodes.pop(ROOT, None),
            nodes,
            {name.decode(): value.decode() for name, value in variables.items()},
        )

    def encode(self) -> list[bytes | str]:
        """Return the hash's fields and values. `job` is last: it makes the job visible."""
        words: list[bytes | str] = ["spec", SPEC.encode(self.spec), "o:inputs", self.inputs]
        words += ("private", PRIVATE.encode(self.private)) if self.private else ()
        for node in filter(None, (self.root, *self.nodes.values())):
            path = node.definition.path
            words += f"d:{path}", NODE_DEF.encode(node.definition)
            words += f"s:{path}", NODE_STATE.encode(node.state)
            for kind, text in zip("iox", (node.input, node.output, node.details), strict=True):
                words += () if text is None else (f"{kind}:{path}", text)
        return [*words, "job", JOB_RECORD.encode(self.record)]

    def planned(self, owner: str = ROOT) -> dict[str, StoredNode]:
        """The nodes of the job's or an agent's plans by id; of an id used again, the latest."""
        return {
            node.definition.node.id: node
            for node in self.nodes.values()
            if node.definition.parent == owner and node.kind == "work"
        }

    def within(self, owner: str = ROOT) -> list[StoredNode]:
        """The nodes of the job or an agent, without those of the agents that work for it."""
        groups, found = {owner}, []
        for path, node in self.nodes.items():
            if node.definition.parent in groups:
                found.append(node)
                if node.state.group and not node.state.group.goal:
                    groups.add(path)
        return found

    def owner_of(self, path: str) -> str:
        """The nearest agent around a node, or else the job."""
        while path := self.nodes[path].definition.parent:
            if (group := self.nodes[path].state.group) and group.goal:
                break
        return path

    def opening(self, owner: str, kind: NodeKind) -> StoredNode | None:
        """Return the `recall` or `look` node that ran before an agent's first turn."""
        return self.nodes.get(f"{owner}.{kind}#1".lstrip("."))

    @in_bulk()
    def result(self) -> Result:
        result = summary(self.record, self.root.output if self.root else None)
        result.goal, result.published = self.spec.goal, published(self.variables)
        for path, node in self.nodes.items():
            state = node.state
            result.nodes[path] = NodeResult(
                action=node.action,
                status=state.status,
                input=shown(node.arguments),
                output=node.shown_output,
                error=state.error,
                attempts=state.attempts,
                started_at=state.started_at,
                ended_at=state.ended_at,
                worker=state.worker,
                reason=state.reason or (state.kept_from and f"reused from {state.kept_from}"),
                decided_by=state.decided_by,
                details=node.details and without_media(node.details),
                edited_from=state.edited_from and shown(load(state.edited_from)),
                depends_on=node.definition.after or [],
            )
            if state.asks_person and (wait := state.wait):
                result.waiting.append(
                    Waiting(
                        node=path,
                        action=node.action,
                        input=shown(node.arguments),
                        needs="answer" if state.needs == "answer" else "approval",
                        reason=wait.message or wait.approval or "",
                        since=state.waited[-1].since if state.waited else None,
                    )
                )
        return result


def decode_nodes(fields: dict[bytes, bytes]) -> dict[str, StoredNode]:
    kinds: dict[bytes, dict[str, bytes]] = {k: {} for k in b"d s i o x".split()}
    for name, value in fields.items():
        if name[1:2] == b":" and name[:1] in kinds:
            kinds[name[:1]][name[2:].decode()] = value
    definitions, states = kinds[b"d"], kinds[b"s"]
    inputs, outputs, details = (
        {name: value.decode() for name, value in kinds[k].items()} for k in b"i o x".split()
    )
    return {
        d.path: StoredNode(
            d,
            NODE_STATE.decode(states[d.path]) if d.path in states else NodeState(),
            inputs.get(d.path),
            outputs.get(d.path),
            details.get(d.path),
        )
        for d in sorted(map(NODE_DEF.decode, definitions.values()), key=lambda d: d.order)
    }


def published(variables: dict[str, JsonText]) -> dict[str, Json]:
    names = sorted(name for name in variables if name.startswith(PUBLISHED))
    return {name.removeprefix(PUBLISHED): load(variables[name]) for name in names}


def summary(record: JobRecord, output: JsonText | None = None) -> Result:
    """A job's result without its nodes."""
    return Result(
        id=record.id,
        status=record.status,
        output=output and load(output),
        error=record.error,
        usage=record.usage or Usage(),
        note=record.note,
        refused=record.refused,
        failures=record.failures,
        submitted_at=record.submitted_at,
        ended_at=record.ended_at,
    )
