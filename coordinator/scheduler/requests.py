"""Answer a running handler's requests: add nodes, swap a variable, reserve or settle a call."""

from pentabus.coordinator.scheduler import agents
from pentabus.coordinator.scheduler.resources import budgets, variables
from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError
from pentabus.shared.messages import AddNodes, Ask, CompareAndSet, Reserve, Response, Settle, Tell
from pentabus.shared.records import AttemptRecord


def answer(state: State, node: NodeRun, attempt: AttemptRecord, ask: Ask) -> None:
    """Serve a request. A repeated one gets the stored reply, so retries are idempotent."""
    if attempt.worker is None or (attempt.reply and ask.seq < attempt.reply.seq):
        return
    if attempt.reply is None or ask.seq > attempt.reply.seq:
        try:
            if (ok := _serve(state, node, attempt, ask)) is None:
                state.reserving[ask.token] = ask
                return
            attempt.reply = Response(ask.token, ask.seq, ok)
        except InputError as error:
            attempt.reply = Response(ask.token, ask.seq, False, str(error))
        state.reserving.pop(ask.token, None)
        state.touch(node)
    state.out.signals.append((attempt.worker, attempt.reply))


def hear(state: State, node: NodeRun, attempt: AttemptRecord, told: Tell) -> None:
    """Record a model call that went on credit. It has been made, so it cannot be refused."""
    if isinstance(told.request, Reserve):
        budgets.grant(state, node, attempt, told.request)
    elif isinstance(told.request, Settle):
        _settle(state, node, attempt, told.request)


def _settle(state: State, node: NodeRun, attempt: AttemptRecord, request: Settle) -> None:
    budgets.settle(state, node, attempt, request)
    if request.exchange:
        state.out.exchanges.append((node.job, request.exchange))


def _serve(state: State, node: NodeRun, attempt: AttemptRecord, ask: Ask) -> bool | None:
    """Return the answer, or None if the request must wait."""
    request, job = ask.request, node.job
    if isinstance(request, Settle):
        _settle(state, node, attempt, request)
        return True
    if isinstance(request, CompareAndSet):
        return variables.compare_and_set(state, node, request)
    over = job.ended and node.ended  # the `learn` node runs after its job has ended
    if isinstance(request, Reserve) and not over:
        budgets.settle(state, node, attempt)  # an earlier call that was never settled
        if budgets.reserve(state, node, attempt, request):
            return True
    if over:
        raise InputError(job.record.error or f"the job is {job.record.status}")
    if not isinstance(request, AddNodes):
        return None
    if node.kind != "plan" or node.owner.group.halted:
        raise InputError("the plan takes no more nodes")
    agents.add_planned(state, node, request.nodes)
    state.agenda.appendleft(job.root)
    return True
