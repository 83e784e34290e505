"""Add nodes to a job's graph: a plan, one child per item, or a runtime node such as `plan#1`."""

from collections.abc import Sequence
from itertools import pairwise

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun, link
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import Catalog
from pentabus.shared.errors import InputError
from pentabus.shared.group import Group
from pentabus.shared.messages import NodeKind, Role
from pentabus.shared.plan import Node
from pentabus.shared.plans.graph import PER_ITEM, CheckedNode, Names, check_plan, reads_of
from pentabus.shared.records import ROOT, NodeDef, NodeState
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.values import Json, JsonText, dump

_WHOLE_JOB = Node(id="_job", action="job")
_WAITS = "wait_for_event", "receive_message"
_ROLES: dict[NodeKind, Role] = {
    "recall": "memory",
    "plan": "planner",
    "evaluate": "evaluator",
    "learn": "memory",
}  # an Executor runs the other kinds


def catalog_of(state: State, owner: NodeRun) -> Catalog | None:
    """The tools that a job or an agent may use, or None while nobody has published any."""
    job, settings, agents = owner.job, state.settings, owner.agents
    if job.private and job.private.everything:
        return job.tools  # its own process knows its agents
    if state.catalog is None:
        return None
    catalog = {**state.catalog, **job.tools} if job.tools else state.catalog
    if all((a := settings.agent(name)).tools == ["*"] and not a.hidden for name in agents):
        return catalog
    return {name: tool for name, tool in catalog.items() if settings.permits(agents, name)}


def agent_of(state: State, owner: NodeRun) -> AgentSettings:
    """A process that runs its own jobs brings its agents, which the leader's settings may lack."""
    name, private = owner.agents[-1], owner.job.private
    own = private and private.agents.get(name)
    return own or state.settings.agents.get(name) or state.settings.agent("default")


def add_job(state: State, job: JobRun, text: str | None = None) -> NodeRun:
    """Register a new job, and return its root."""
    state.jobs[job.id] = job
    root = job.nodes[ROOT] = NodeRun(job, NodeDef(ROOT, _WHOLE_JOB, 0), NodeState(group=Group()))
    link([root])
    state.unfinished += 1
    state.out.admitted.append(job)
    state.out.added.append(root)
    state.touch(root)
    state.touch_job(job)
    state.emit("job.submitted", job, text=text)
    return root


def add_plan(
    state: State, parent: NodeRun, plan: Sequence[CheckedNode], guarded: dict[str, str] | None
) -> None:
    job, names = parent.job, parent.family.names
    prefix = parent.inner("")
    paths = {one.node.id: _free_path(job, prefix + one.node.id) for one in plan}
    ahead = parent.definition.rank - 1
    definitions = []
    for order, one in enumerate(plan, job.added):
        after = [paths.get(id) or names[id].path for id in one.after if id in paths or id in names]
        definitions.append(
            NodeDef(
                paths[one.node.id],
                one.node,
                order,
                parent.path,
                uses=one.uses or None,
                after=after or None,
                rank=one.rank + ahead,
                round=parent.group.round,
                guarded=guarded,
            )
        )
    changing = (one for one in definitions if needs_order(state, parent, one.node))
    for earlier, later in pairwise(sorted(changing, key=lambda one: -one.rank)):
        later.after = list(dict.fromkeys([*(later.after or ()), earlier.path]))
    add_nodes(state, job, definitions)


def needs_order(state: State, parent: NodeRun, node: Node) -> bool:
    """An agent with guards makes one change at a time, so that they see every earlier one."""
    if not (parent if parent.goal else parent.owner).group.guarded:
        return False
    tool = state.tool_of(parent.job, node.action)
    waits = tool and tool.built_in and tool.name in _WAITS  # perhaps for a call that comes later
    return not (waits or (tool and (tool.read_only or tool.agent)))


def expand_into_plan(state: State, node: NodeRun, nodes: list[Node], result: str | None) -> None:
    check_room(state, node, len(nodes))
    outer = [n.family.names for n in node.lineage() if n.state.group]
    per_item = any(n.definition.index is not None for n in node.lineage())
    plan = check_plan(nodes, outer=Names(PER_ITEM if per_item else (), *outer))
    if result is not None and all(inner.id != result for inner in nodes):
        raise InputError(f'the expansion has no node "{result}" to take its output from')
    node.state.group = Group()
    add_plan(state, node, plan, node.definition.guarded)
    if nodes:
        node.group.take_output_from(node.family.names[result or nodes[-1].id].path)


def expand_into_agent(state: State, node: NodeRun, agent: str, goal: str) -> None:
    check_room(state, node, 0)
    node.state.group = Group(goal=goal, agents=[*node.agents, agent])
    state.out.values.append((node.job, f"i:{node.path}", dump({"goal": goal})))


def expand_into_items(state: State, node: NodeRun, items: list[JsonText]) -> None:
    check_room(state, node, len(items))
    node.state.group = Group(listed=True)
    parent_only: dict[str, Json] = {
        "for_each": None,
        "concurrency": None,
        "save_as": None,
        "depends_on": [],
    }
    spec = node.spec.model_copy(update=parent_only)
    uses = list(reads_of(spec).names) or None
    definitions = [
        NodeDef(
            f"{node.path}[{index}]",
            spec,
            node.job.added + index,
            node.path,
            uses=uses,
            rank=node.definition.rank,
            index=index,
            item=item,
            guarded=node.definition.guarded,
        )
        for index, item in enumerate(items)
    ]
    add_nodes(state, node.job, definitions)


def add_runtime_node(
    state: State,
    owner: NodeRun,
    kind: NodeKind,
    input: dict[str, Json],
    *,
    number: int | str = 1,
    action: str | None = None,
    uses: Sequence[str] = (),
    after: Sequence[str] = (),
) -> NodeRun:
    """Add one of the runtime's own nodes to the current round of a job or an agent."""
    job, role = owner.job, _ROLES.get(kind, "executor")
    spec = Node(id=f"_{kind}", action=action or kind, input=input)
    if kind in ("recall", "look", "check", "learn"):  # the job goes on if these fail
        spec.on_failure = "continue"
    path = _free_path(job, owner.inner(f"{kind}#{number}"))  # a resume closes a round again
    new = NodeDef(path, spec, job.added, owner.path, role, round=owner.group.round, kind=kind)
    new.uses, new.after = list(uses) or None, list(after) or None
    add_nodes(state, job, [new])
    return job.nodes[path]


def add_nodes(state: State, job: JobRun, definitions: list[NodeDef]) -> None:
    nodes = [NodeRun(job, definition, NodeState()) for definition in definitions]
    if not nodes:
        return
    job.nodes.update({node.path: node for node in nodes})
    link(nodes)
    state.out.added += nodes
    state.agenda.extend(node for node in nodes if not node.unmet)
    state.emit("plan.added", job, data=[definition.outline() for definition in definitions])


def _free_path(job: JobRun, path: str) -> str:
    free, number = path, 1
    while free in job.nodes:
        number += 1
        free = f"{path}~{number}"
    return free


def check_room(state: State, parent: NodeRun, count: int) -> None:
    limits = state.settings.limits
    if (total := parent.job.planned + count) > limits.nodes:
        raise InputError(limits.exceeded(f"the job would have {total:,} nodes", "nodes"))
    if sum(node.definition.index is None for node in parent.lineage()) > limits.expansion_depth:
        raise InputError(limits.exceeded("expansions are nested too deeply", "expansion_depth"))
