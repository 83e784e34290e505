"""Add a Planner's nodes to its round, and decide whether a failure leads to a replan or rework."""

from collections.abc import Iterator
from itertools import takewhile

from pentabus.coordinator.scheduler import endings, expansions
from pentabus.coordinator.scheduler.agents.steering import note_heard
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import Catalog, ToolSpec, narrow
from pentabus.shared.errors import InputError
from pentabus.shared.group import Remedy
from pentabus.shared.messages import Done, Expand, Failed
from pentabus.shared.plan import Node
from pentabus.shared.plans.graph import check_plan
from pentabus.shared.plans.workflows import PROGRAM
from pentabus.shared.values import dump


def accept_plan(state: State, planner: NodeRun, plan: Expand) -> None:
    """Add a Planner's whole plan to its round, and end its node."""
    owner = planner.owner
    group, names = owner.group, owner.family.names
    if group.halted:
        endings.skip(state, planner, "dropped", "dropped, because a node of its plan has failed")
        return
    result = plan.result or (plan.nodes[-1].id if plan.nodes and not plan.again else "")
    if not plan.again and result not in names and all(node.id != result for node in plan.nodes):
        raise InputError(f'the plan has no node "{result}" to take its output from')
    if plan.agent in owner.agents:
        raise InputError(f'the goal cannot go back to the agent "{plan.agent}"')
    group.note_move(plan)
    state.touch(owner)
    add_planned(state, planner, plan.nodes)
    group.accept_plan(names[result].path if result in names else None, plan.again, plan.watch)
    if plan.agent:
        group.hand_over([*owner.agents, plan.agent])
    else:
        note_heard(state, planner)
    if plan.details is not None:
        state.out.values.append((planner.job, f"x:{planner.path}", plan.details))
        planner.keep_details(plan.details)
    endings.succeed(state, planner, dump([n.model_dump(exclude_defaults=True) for n in plan.nodes]))


def note_result(state: State, node: NodeRun, outcome: Done) -> None:
    """Take a Planner's reply as the result. End the round if an output meets its `watch`."""
    if node.kind == "plan":
        node.owner.group.take_output_from(node.path)
        node.keep_details(outcome.details)
        note_heard(state, node)
        state.touch(node.owner)
    if outcome.surprise:
        group = node.owner.group
        group.end_round_early(f'the output of "{node.spec.id}" meets {group.watch}')
        endings.halt(state, node.owner)


def remedy_for(node: NodeRun, failure: Failed) -> Remedy | None:
    """Decide what follows a Planner's or an Evaluator's failure. Other nodes have `on_failure`."""
    group, rejected = node.owner.group, failure.cause == "rejected"
    if node.kind not in ("plan", "evaluate"):
        return None
    if failure.of_output and node.job.spec.goal:
        group.refuse_output()
    if node.kind == "plan":
        return "replan" if rejected or group.halted else "fail"
    return "rework" if rejected else "fail"


def stop_agents(state: State, node: NodeRun, reason: str) -> None:
    """A user's guard or filter has barred the job. Running calls finish, and then it escalates."""
    groups = list(node.lineage())[1:]
    for above in groups:
        above.group.record_failure(reason, "escalate")
    endings.fail(state, node, reason, remedy="fail", escalates=True)
    for above in groups:
        state.touch(above)
        if above.flow:
            state.agenda.append(above)  # to be wound down
        else:
            endings.halt(state, above)


def add_planned(state: State, planner: NodeRun, nodes: list[Node]) -> None:
    """Add a Planner's nodes to the current round, ignoring those that it has already sent."""
    job, parent = planner.job, planner.owner
    known = parent.family.names
    current = {id for id, node in known.items() if node.definition.round == parent.group.round}
    finished = {id for id, node in known.items() if node.state.status == "done"}
    nodes = [node for node in nodes if node.id not in current]
    expansions.check_room(state, parent, len(nodes))
    catalog = expansions.catalog_of(state, parent)
    allowed = catalog and {**narrow(catalog, job.spec.tools), PROGRAM: ToolSpec(PROGRAM)}
    checked = check_plan(nodes, allowed, current | finished)  # an id may be used again
    expansions.add_plan(state, parent, checked, _guarded_tools(job, catalog or {}) or None)


def _guarded_tools(job: JobRun, catalog: Catalog) -> dict[str, str]:
    """The tools that a Planner may call only with approval, whatever it names the node."""
    children = job.root.family.children
    written = takewhile(lambda child: child.kind == "work", children)
    reasons = {
        name: f"the job's own plan asks for approval of {name}"
        for name in _approved_tools([child.spec for child in written])
        if name in catalog and not catalog[name].read_only
    }
    for name in job.record.doubtful or ():
        reasons[name] = f"an earlier call of {name} has an unknown outcome"
    return reasons


def _approved_tools(plan: list[Node], within: bool = False) -> Iterator[str]:
    for node in plan:
        if node.plan:
            yield from _approved_tools(node.plan, within or node.approval)
        elif node.action and (within or node.approval):
            yield node.action
