"""Add nodes to a job's graph: a plan, one child per item, or the runtime's own."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun, link
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import Catalog, narrow
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Role
from pentabus.shared.plan import NodeRun as NodeSpec
from pentabus.shared.plans.graph import PER_ITEM, Names, Step, check_plan, reads_of
from pentabus.shared.records import ROOT, Group, NodeDef, NodeState
from pentabus.shared.values import Json, JsonText, dump

_WHOLE_JOB = NodeSpec(id="_job", action="job")


def catalog_of(state: State, owner: NodeRun) -> Catalog | None:
    """The tools that a job or an agent may use, or None while nobody has published any."""
    job, settings, agents = owner.job, state.settings, owner.agents
    if job.private and job.private.everything:
        return job.tools  # its own process knows its agents
    if state.catalog is None:
        return None
    catalog = {**state.catalog, **job.tools} if job.tools else state.catalog
    if all(settings.agent(name).tools == ["*"] for name in agents):
        return catalog
    return {name: tool for name, tool in catalog.items() if settings.permits(agents, name)}


def add_job(state: State, job: JobRun, text: str | None = None) -> NodeRun:
    """Take in a new job, and return its root."""
    state.jobs[job.id] = job
    root = job.nodes[ROOT] = NodeRun(job, NodeDef(ROOT, _WHOLE_JOB, 0), NodeState(group=Group()))
    state.unfinished += 1
    state.out.admitted.append(job)
    state.out.added.append(root)
    state.touch(root)
    state.touch_job(job)
    state.emit("job.submitted", job, text=text)
    return root


def add_plan(
    state: State, parent: NodeRun, steps: Sequence[Step], guarded: dict[str, str] | None
) -> None:
    job, names = parent.job, parent.family.names
    prefix = parent.inner("")
    paths = {step.node.id: _free_path(job, prefix + step.node.id) for step in steps}
    ahead = parent.definition.rank - 1
    definitions = []
    for order, step in enumerate(steps, len(job.nodes)):
        after = [paths.get(id) or names[id].path for id in step.after if id in paths or id in names]
        definitions.append(
            NodeDef(
                paths[step.node.id],
                step.node,
                order,
                parent.path,
                uses=step.uses or None,
                after=after or None,
                rank=step.rank + ahead,
                round=parent.group.round,
                guarded=guarded,
            )
        )
    _add(state, job, definitions)


def add_planned(state: State, planner: NodeRun, nodes: list[NodeSpec]) -> None:
    """Add what a Planner sends to the plan that it is making. It may send a node twice."""
    job, parent = planner.job, planner.owner
    known = parent.family.names
    current = {id for id, node in known.items() if node.definition.round == parent.group.round}
    finished = {id for id, node in known.items() if node.state.status == "done"} - current
    nodes = [node for node in nodes if node.id not in current]
    _check_room(state, parent, len(nodes))
    catalog = catalog_of(state, parent)
    steps = check_plan(nodes, catalog and narrow(catalog, job.spec.tools), current, finished)
    add_plan(state, parent, steps, _guarded(job, catalog or {}) or None)


def _guarded(job: JobRun, catalog: Catalog) -> dict[str, str]:
    """The tools that a Planner may call only with approval, whatever it names the node."""
    children = job.root.family.children
    written = takewhile(lambda child: not child.internal, children)
    reasons = {
        name: f"the job's own plan asks for approval of {name}"
        for name in _approved_tools([child.spec for child in written])
        if name in catalog and not catalog[name].read_only
    }
    for name in job.record.doubtful or ():
        reasons[name] = f"an earlier call of {name} has an unknown outcome"
    return reasons


def _approved_tools(plan: list[NodeSpec], within: bool = False) -> Iterator[str]:
    for node in plan:
        if node.plan:
            yield from _approved_tools(node.plan, within or node.approval)
        elif node.action and (within or node.approval):
            yield node.action


def expand_into_plan(
    state: State, node: NodeRun, nodes: list[NodeSpec], result: str | None
) -> None:
    _check_room(state, node, len(nodes))
    outer = [n.family.names for n in node.lineage() if n.state.group]
    per_item = any(n.definition.index is not None for n in node.lineage())
    steps = check_plan(nodes, outer=Names(PER_ITEM if per_item else (), *outer))
    if result is not None and all(inner.id != result for inner in nodes):
        raise InputError(f'the expansion has no node "{result}" to take its output from')
    node.state.group = Group()
    add_plan(state, node, steps, node.definition.guarded)
    node.group.result = node.family.names[result or nodes[-1].id].path if nodes else None


def expand_into_agent(state: State, node: NodeRun, agent: str, goal: str) -> None:
    _check_room(state, node, 0)
    node.state.group = Group(goal=goal, agents=[*node.agents, agent])
    state.out.values.append((node.job, f"i:{node.path}", dump({"goal": goal})))


def expand_into_items(state: State, node: NodeRun, items: list[JsonText]) -> None:
    _check_room(state, node, len(items))
    node.state.group = Group(listed=True)
    whole: dict[str, Json] = {
        "for_each": None,
        "concurrency": None,
        "save_as": None,
        "depends_on": [],
    }
    spec, own = node.spec.model_copy(update=whole), node.definition
    uses = list(reads_of(spec).names) or None
    definitions = [
        NodeDef(
            f"{node.path}[{index}]",
            spec,
            len(node.job.nodes) + index,
            node.path,
            uses=uses,
            rank=own.rank,
            index=index,
            item=item,
            guarded=own.guarded,
        )
        for index, item in enumerate(items)
    ]
    _add(state, node.job, definitions)


def add_internal(
    state: State,
    owner: NodeRun,
    name: str,
    role: Role,
    action: str,
    input: dict[str, Json],
    uses: Sequence[str] = (),
    after: Sequence[str] = (),
) -> NodeRun:
    """Add one of the runtime's own nodes to the current round of a job or an agent."""
    job = owner.job
    spec = NodeSpec(id="_" + name.partition("#")[0], action=action, input=input)
    if role == "memory":  # a job can do without
        spec.on_failure = "continue"
    path = _free_path(job, owner.inner(name))  # a resume closes a round again
    definition = NodeDef(path, spec, len(job.nodes), owner.path, role, round=owner.group.round)
    definition.uses, definition.after = list(uses) or None, list(after) or None
    _add(state, job, [definition])
    return job.nodes[path]


def _add(state: State, job: JobRun, definitions: list[NodeDef]) -> None:
    nodes = [NodeRun(job, definition, NodeState()) for definition in definitions]
    if not nodes:
        return
    job.nodes.update({node.path: node for node in nodes})
    link(nodes)
    state.out.added += nodes
    state.agenda.extend(node for node in nodes if not node.unmet)
    outline = [
        {"node": d.path, "action": d.node.action, "after": d.after or [], "parent": d.parent}
        for d in definitions
    ]
    state.emit("plan.added", job, data=outline)


def _free_path(job: JobRun, path: str) -> str:
    free, number = path, 1
    while free in job.nodes:
        number += 1
        free = f"{path}~{number}"
    return free


def _check_room(state: State, parent: NodeRun, count: int) -> None:
    limits = state.settings.limits
    if (total := parent.job.planned + count) > limits.nodes:
        raise InputError(limits.exceeded(f"the job would have {total:,} nodes", "nodes"))
    if sum(node.definition.index is None for node in parent.lineage()) > limits.expansion_depth:
        raise InputError(limits.exceeded("expansions are nested too deeply", "expansion_depth"))
