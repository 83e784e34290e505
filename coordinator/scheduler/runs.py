"""`JobRun` and `NodeRun`: a job and a node in memory, as stored records plus the graph's links.

Throughout the scheduler, `state` is the scheduler's `State`, and `own` is one node's `NodeState`.
"""

from collections import deque
from collections.abc import Iterator

from pentabus.shared.catalog import ToolSpec
from pentabus.shared.group import Group
from pentabus.shared.messages import Private, Usage
from pentabus.shared.plan import JobSpec
from pentabus.shared.plans.workflows import ONCE, FlowState
from pentabus.shared.records import ROOT, JobRecord, NodeDef, NodeState
from pentabus.shared.values import JsonText, load

ENDED = frozenset({"done", "failed", "interrupted", "skipped", "cancelled"})
FIRST_CREDIT, MOST_CREDIT = 16, 256
STEERING = "steering:"  # the job variable with the user's messages that no turn has had


class JobRun:
    def __init__(
        self, record: JobRecord, spec: JobSpec, inputs: JsonText, private: Private | None
    ) -> None:
        self.id = record.id
        self.record = record
        self.spec = spec  # without its plan and its inputs
        self.inputs = inputs
        self.nodes: dict[str, NodeRun] = {}
        self.variables: dict[str, JsonText] = {}
        self.attempts = 0  # published, and not yet ended
        self.credit = FIRST_CREDIT  # how many nodes a worker may go ahead with; see ahead.py
        self.planned = 0  # nodes that count against the budget
        self.added = 0  # the `order` of its next node
        self.unused: set[str] = set()  # the digests of forgotten nodes' large outputs
        self.asking = 0  # nodes that wait for a person
        self.reserved = Usage()
        self.spenders: set[str] = set()  # tokens of running attempts that have called a model
        self.calls: dict[str, list[NodeRun]] = {}  # by digest; see agents/repeats.py
        self.changes: dict[str, NodeRun] = {}  # by tool that is not read-only: its latest call
        self.awaiting: dict[str, dict[NodeRun, None]] = {}  # by event, in order
        self.had_setback = False  # until it has, no call can be a repeat
        self.archiver: NodeRun | None = None
        self.memos: dict[str, JsonText] = {}  # its Planner's details by path, for its conversation
        self.serve_from(private)

    def serve_from(self, private: Private | None) -> None:
        self.private = private
        self.tools: dict[str, ToolSpec] = {t.name: t for t in private.tools} if private else {}

    @property
    def root(self) -> "NodeRun":
        return self.nodes[ROOT]

    @property
    def ended(self) -> bool:
        return self.record.ended_at is not None

    @property
    def steering(self) -> list[str]:
        return list(load(self.variables[STEERING])) if STEERING in self.variables else []


class Family:
    """The children of a node that has expanded."""

    __slots__ = (
        "admitted", "backlog", "children", "flows", "names", "news", "open", "overdue", "reusable"
    )  # fmt: skip

    def __init__(self) -> None:
        self.children: list[NodeRun] = []
        self.names: dict[str, NodeRun] = {}  # by id; of an id that was used again, the latest
        self.news: list[NodeRun] = []  # of a workflow: the steps that ended last
        self.overdue: dict[NodeRun, None] = {}  # its timers that are due; see signals.py
        self.flows: dict[NodeRun, None] = {}  # the workflows that it has called
        self.open = 0  # children that have not ended
        self.admitted: set[NodeRun] = set()  # those that count against `concurrency`
        self.backlog: deque[NodeRun] = deque()  # those that wait for a `concurrency` slot
        self.reusable: dict[tuple[str, ...], list[NodeRun]] | None = None  # see result_reuse.py


class NodeRun:
    __slots__ = (
        "_family",
        "definition",
        "dependants",
        "job",
        "kind",
        "output",
        "parent",
        "path",
        "queue",
        "spec",
        "state",
        "unmet",
    )

    def __init__(self, job: JobRun, definition: NodeDef, state: NodeState) -> None:
        self.job = job
        self.definition = definition
        self.path = definition.path
        self.kind = definition.kind
        self.spec = definition.node
        self.state = state
        self.parent = None if self.path == ROOT else job.nodes[definition.parent]
        self.output: JsonText | None = None
        self.unmet = 0  # dependencies that have not ended
        self.dependants: list[NodeRun] = []
        self.queue: str | None = None  # set while it is ready but not yet published
        self._family: Family | None = None

    def __repr__(self) -> str:
        return f"<{self.job.id}/{self.path} {self.state.status}>"

    @property
    def ended(self) -> bool:
        return self.state.status in ENDED

    @property
    def family(self) -> Family:
        if self._family is None:
            self._family = Family()
        return self._family

    @property
    def group(self) -> Group:
        if self.state.group is None:
            raise RuntimeError(f"{self} has not expanded")
        return self.state.group

    @property
    def goal(self) -> str | None:
        """Set if a Planner works on its children: it is an agent, or a job with a goal."""
        if self.parent is None:
            return self.job.spec.goal
        return self.state.group.goal if self.state.group else None

    @property
    def flow(self) -> FlowState | None:
        return self.state.group.flow if self.state.group else None

    @property
    def owner(self) -> "NodeRun":
        """The nearest agent around the node, or else the job."""
        above = self.parent or self
        while above.parent and not above.goal:
            above = above.parent
        return above

    @property
    def agents(self) -> list[str]:
        group = self.state.group
        return (group and group.agents) or self.owner.group.agents or [self.job.spec.agent]

    @property
    def calls_tool(self) -> bool:
        return self.kind in ("work", "check") and self.spec.action is not None

    @property
    def is_trusted_step(self) -> bool:
        """Whether a workflow that a person wrote has asked for it."""
        return bool(self.parent and self.parent.flow and self.parent.flow.trusted)

    @property
    def runs_code(self) -> bool:
        """Whether it needs a worker that has its parent's code."""
        return self.kind == "run" or self.spec.action == ONCE

    @property
    def blocks(self) -> bool:
        """Whether its status keeps its dependants from running."""
        return self.state.status != "done" and self.state.absence not in ("when", "continued")

    @property
    def result(self) -> JsonText:
        """The group's output, which is that of its result child."""
        return (self.group.result and self.job.nodes[self.group.result].output) or "null"

    def keep_details(self, details: JsonText | None) -> None:
        """A conversation's later jobs need what its Planner stored, after this job has expired."""
        if details and self.kind == "plan" and self.job.spec.conversation and not self.owner.parent:
            self.job.memos[self.path] = details

    def forget_children(self) -> None:
        for node in list(self.subtree()):
            node._family = None

    def inner(self, name: str) -> str:
        """The path of a child."""
        return f"{self.path}.{name}" if self.path else name

    def lineage(self) -> Iterator["NodeRun"]:
        """The node, its parent, and so on up to the job."""
        node: NodeRun | None = self
        while node:
            yield node
            node = node.parent

    def subtree(self) -> Iterator["NodeRun"]:
        yield self
        for child in self._family.children if self._family else ():
            yield from child.subtree()

    def current(self) -> list["NodeRun"]:
        """The nodes of its latest plan, or its items."""
        children, round = self.family.children, self.group.round
        latest = (c for c in children if c.kind == "work" and c.definition.round == round)
        return [child for child in latest if not child.state.superseded]

    def failures(self) -> Iterator["NodeRun"]:
        """The nodes that it continued past. Agents and workflows deal with their own."""
        for child in self.current():
            if child.state.absence == "continued" and child.state.error:
                yield child
            elif child.state.group and not (child.goal or child.flow):
                yield from child.failures()

    def lookup(self, name: str) -> "NodeRun | None":
        """Find the node that a name means here: a sibling, or else one further out."""
        scope = self.parent
        while scope:
            if found := scope.family.names.get(name):
                return found
            scope = scope.parent
        if name == "output" and (result := self.job.root.group.result):
            return self.job.nodes[result]
        return None

    def value_of(self, name: str) -> JsonText:
        """What `item`, `index` or a node's id stands for here."""
        if name in ("item", "index"):
            child = next(n.definition for n in self.lineage() if n.definition.index is not None)
            return str(child.item if name == "item" else child.index)
        return ((source := self.lookup(name)) and source.output) or "null"


def link(nodes: list[NodeRun]) -> None:
    """Link new nodes, already in `job.nodes`, to their parents and dependencies."""
    for node in nodes:
        node.job.added = max(node.job.added, node.definition.order + 1)
        if node.parent is None:
            continue
        family, state = node.parent.family, node.state
        family.children.append(node)
        if node.kind == "work":
            node.job.planned += 1
            if node.definition.index is None:
                family.names[node.spec.id] = node
        elif node.kind == "plan" and "cause" in node.spec.input:
            node.job.had_setback = True
        if flow := node.parent.flow:
            family.news += [node] * ((state.position or 0) > flow.told)
            if node.flow:
                family.flows[node] = None
        if node.ended:
            continue
        family.open += 1
        if node.definition.index is not None and (state.attempt or state.status != "pending"):
            family.admitted.add(node)
        for path in node.definition.after or ():
            if not (earlier := node.job.nodes[path]).ended:
                earlier.dependants.append(node)
                node.unmet += 1


def unlink(job: JobRun) -> None:
    job.planned = 0
    for node in job.nodes.values():
        node.unmet, node.dependants, node._family = 0, [], None


def relink(job: JobRun) -> None:
    """Rebuild all of a job's links from its records."""
    unlink(job)
    link(list(job.nodes.values()))


def break_cycles(job: JobRun) -> None:
    """Break a retired job's reference cycles, so that its outputs are freed now."""
    unlink(job)
    job.nodes, job.calls, job.changes, job.awaiting, job.archiver = {}, {}, {}, {}, None
