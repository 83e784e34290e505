"""Apply a workflow's turns to the graph, wind it down when its code has ended, and reopen it."""

from pentabus.coordinator.scheduler import endings, expansions
from pentabus.coordinator.scheduler.resources import history
from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.group import Group
from pentabus.shared.plans.flows import FlowState, FlowTurn
from pentabus.shared.records import NodeDef


def accept_turn(state: State, workflow: NodeRun, turn: FlowTurn, token: str) -> None:
    job = workflow.job
    expansions.check_room(state, workflow, len(turn.steps))
    if turn.start:
        workflow.state.group = Group(flow=turn.start)
        state.out.values.append((job, f"i:{workflow.path}", turn.input or "{}"))
        runner = expansions.add_runtime_node(
            state, workflow, "run", {}, action=workflow.spec.action
        )
        workflow.group.take_output_from(runner.path)
    flow, names = workflow.group.flow, workflow.family.names
    if flow is None or workflow.group.halted:
        return
    flow.told, flow.token, flow.made = turn.told, token, flow.made + len(turn.steps)
    state.touch(workflow)
    unknown = () if flow.trusted else job.record.doubtful or ()
    guarded = {name: f"an earlier call of {name} has an unknown outcome" for name in unknown}
    definitions = [
        NodeDef(
            workflow.inner(step.node.id),
            step.node,
            order,
            workflow.path,
            after=[workflow.inner(step.after)] if step.after else None,
            rank=workflow.definition.rank,
            round=step.position,
            guarded=None if flow.trusted else (workflow.definition.guarded or {}) | guarded or None,
        )
        for order, step in enumerate(turn.steps, len(job.nodes))
    ]
    expansions.add_nodes(state, job, definitions)
    for step in turn.steps:
        if step.error is not None:
            endings.fail(state, names[step.node.id], step.error)
        elif step.output is not None:
            endings.succeed(state, names[step.node.id], step.output)
    for id, position in turn.dropped.items():
        if not (dropped := names[id]).ended:
            dropped.state.dropped_at = position
            endings.cancel(state, list(dropped.subtree()))


def wind_down(state: State, workflow: NodeRun) -> None:
    """Once its code has ended, let running calls finish, and end all its other steps."""
    group, children = workflow.group, workflow.family.children
    if not group.halted and (group.remedy or children[0].ended):
        endings.halt(state, workflow)
        endings.cancel(state, [n for c in children if c.state.group for n in c.subtree()])


def reopen(state: State, workflow: NodeRun, flow: FlowState) -> list[NodeRun]:
    """Prepare a workflow for a resume, and return the children that must run again.

    A failure is taken out of the history, and its step tried again, unless the code has made a step
    since: it has then acted on the failure, as by a compensation. A fork leaves gaps, which close.
    """
    runner, *steps = workflow.family.children
    settled = max((step.definition.round for step in steps), default=0)
    heard = sorted((s for s in steps if s.state.position), key=lambda s: s.state.position or 0)
    kept = [s for s in heard if (s.state.position or 0) <= settled or s.state.status == "done"]
    unchanged = sum(step.state.position == number for number, step in enumerate(kept, 1))
    flow.made, flow.heard, flow.told, flow.token = len(steps), 0, min(flow.told, settled), None
    for step in heard:
        step.state.position = None
    for step in kept:
        history.record(state, step)
    workflow.group.resume(replan=False)
    again = [runner]
    for step in steps:
        own = step.state
        if own.position is None and (own.dropped_at is None or own.dropped_at > unchanged):
            own.dropped_at = None
            again.append(step)
    return [node for node in again if node.state.status != "done"]
