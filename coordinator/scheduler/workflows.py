"""Apply a workflow's turns to the graph, wind it down when its code has ended, and reopen it."""

from pentabus.coordinator.scheduler import endings, expansions, stops
from pentabus.coordinator.scheduler.resources import history, signals
from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError
from pentabus.shared.group import Group
from pentabus.shared.messages import Done, Expand, Outcome
from pentabus.shared.plans.workflows import PUBLISHED, SLEEP, WAITS, Ending, FlowState, FlowTurn
from pentabus.shared.records import AttemptRecord, NodeDef
from pentabus.shared.values import shorten

_CLEANED_UP = "it has cleaned up after a cancel, and cannot go on from there; submit it again"


def accept_turn(state: State, workflow: NodeRun, turn: FlowTurn, token: str) -> None:
    job = workflow.job
    try:
        expansions.check_room(state, workflow, len(turn.steps))
    except InputError as error:
        advice = "" if turn.start else "; a long loop can start afresh with flow.continue_as_new"
        raise InputError(f"{error}{advice}") from None
    if turn.start:
        workflow.state.group = Group(flow=turn.start)
        workflow.state.frozen = None  # `turn.input` has the defaults too
        state.out.values.append((job, f"i:{workflow.path}", turn.input or "{}"))
        run = expansions.add_runtime_node(state, workflow, "run", {}, action=workflow.spec.action)
        workflow.group.take_output_from(run.path)
        if workflow.parent and workflow.parent.flow:
            workflow.parent.family.flows[workflow] = None
    if (flow := workflow.flow) and not workflow.group.halted:
        apply_turn(state, workflow, flow, turn, token)


def apply_turn(
    state: State, workflow: NodeRun, flow: FlowState, turn: FlowTurn, token: str
) -> None:
    job = workflow.job
    if history.holds_steps(flow):
        state.agenda.extend(step for step in workflow.family.children if not step.ended)
    flow.take(turn, token)
    state.touch(workflow)
    _add_steps(state, workflow, flow, turn)
    _drop_steps(state, workflow, turn)
    for name, value in turn.published.items():
        job.variables[PUBLISHED + name] = state.out.variables[job, PUBLISHED + name] = value
        state.emit("value.published", workflow, text=name, preview=shorten(value, endings.PREVIEW))
    if turn.ending:
        _end_code(state, workflow, flow, turn.ending)
    state.agenda.extend(node for node in workflow.lineage() if node.family.overdue)


def is_outdated(node: NodeRun, attempt: AttemptRecord, outcome: Outcome) -> bool:
    """Say whether an outcome comes from a history that has since changed.

    A resume changes it. So does a worker that goes ahead, for another that read the same turn.
    """
    flow = node.parent.flow if node.parent and node.runs_code and not node.ended else None
    if flow is None or isinstance(outcome, Done):
        return False
    turn = outcome.turn if isinstance(outcome, Expand) else None
    overtaken = turn and attempt.last_note and turn.told <= flow.told
    return bool(overtaken or int(attempt.token, 16) < flow.reopened)


def _add_steps(state: State, workflow: NodeRun, flow: FlowState, turn: FlowTurn) -> None:
    job = workflow.job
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
        for order, step in enumerate(turn.steps, job.added)
    ]
    expansions.add_nodes(state, job, definitions)


def _drop_steps(state: State, workflow: NodeRun, turn: FlowTurn) -> None:
    steps = [workflow.family.names[id] for id in turn.dropped]
    # The latest first, so that the events which they give back keep their order.
    for step in sorted(steps, key=lambda step: -(step.state.position or 0)):
        own = step.state
        if own.dropped_at is not None:
            continue
        own.dropped_at = turn.dropped[step.spec.id]
        state.touch(step)
        signals.give_back(state, step)
        if not (own.attempt and own.attempt.worker and step.spec.id in turn.left):
            stops.stop(state, step, f'cancelled by the workflow "{workflow.path}"')
        if step.ended:
            history.record(state, step)


def _end_code(state: State, workflow: NodeRun, flow: FlowState, ending: Ending) -> None:
    runner = workflow.family.children[0]
    if ending.how in ("returned", "continued"):
        flow.continues = ending.how == "continued"
        endings.succeed(state, runner, ending.text, exact=flow.nested)
    elif ending.how == "raised":
        endings.fail(state, runner, ending.text)
    elif workflow.group.stopping:
        endings.cancel(state, [runner])
    else:
        inside = "its code was cancelled from inside"
        endings.fail(state, runner, _CLEANED_UP if flow.cancelled_at else inside)


def wind_down(state: State, workflow: NodeRun) -> None:
    """If its code has ended or cannot go on, let running calls finish, and end its other steps."""
    group, children = workflow.group, workflow.family.children
    if not group.halted and (group.remedy or children[0].ended):
        endings.halt(state, workflow)
        endings.cancel(state, [n for c in children if c.state.group for n in c.subtree()])


def reopen(state: State, workflow: NodeRun, flow: FlowState) -> list[NodeRun]:
    """Prepare a workflow for a resume, and return the children that must run again.

    A failure, a timeout or a cancel is taken out of the history, unless the code has made a step
    since: it has then acted on it, as by a compensation. A fork leaves gaps, which close.
    """
    runner, *others = workflow.family.children
    steps = [step for step in others if step.kind == "work"]
    settled = max((step.definition.round for step in steps), default=0)
    heard = sorted((s for s in others if s.state.position), key=lambda s: s.state.position or 0)
    kept = [step for step in heard if _stays(step, settled, flow.told)]
    flow.made, flow.heard, flow.told, flow.token = len(steps), 0, min(flow.told, settled), None
    flow.cancelled_at, flow.reopened = None, state.serial()
    flow.upgraded_at = flow.upgraded_at and min(flow.upgraded_at, settled + 1)
    for step in heard:
        step.state.position = None
        state.touch(step)
    for step in kept:
        history.append(state, step, workflow, flow)
        dropped_at = step.state.dropped_at
        if signals.awaits_event(step) and step.output and dropped_at and dropped_at >= settled:
            signals.take_back(state, step)
    workflow.group.resume(replan=False)
    again = [] if runner.state.status == "done" else [runner]
    for step in steps:
        own = step.state
        if own.position:
            continue
        cleans_up = own.group and own.group.stopping
        if own.dropped_at is not None and own.dropped_at < settled and not cleans_up:
            history.record(state, step)
            continue
        overtaken = _is_deadline(step) and own.dropped_at is not None
        if own.status == "done" or (overtaken and (own.due_at or 0) <= state.now):
            own.due_at = None
        own.dropped_at = None  # if the code still drops it, the next turn says so
        again.append(step)
    return again


def _stays(step: NodeRun, settled: int, told: int) -> bool:
    own, position = step.state, step.state.position or 0
    if position <= settled or (own.dropped_at is not None and own.dropped_at < settled):
        return True
    if step.kind == "cancel" or (signals.awaits_event(step) and own.dropped_at is not None):
        return False
    if step.spec.action in WAITS and position > told:  # the code has yet to hear of it
        return True
    return own.status == "done" and not _is_deadline(step)


def _is_deadline(step: NodeRun) -> bool:
    return step.spec.action == SLEEP and "deadline" in step.spec.input
