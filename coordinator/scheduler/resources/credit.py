"""Decide what a worker may do without asking: call a model, or go ahead with further nodes."""

from collections.abc import Iterator

from pentabus.coordinator.scheduler.expansions import agent_of
from pentabus.coordinator.scheduler.runs import MOST_CREDIT, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import threads_of
from pentabus.shared.plans.workflows import WAITS, FlowState


def model(state: State, owner: NodeRun) -> str | None:
    """Return the agent's model, if no budget or pause could hold back a call of it.

    A Planner with credit only tells of its call, which saves it waiting for two commits.
    """
    job, name = owner.job, agent_of(state, owner).model
    budgets = job.record.budget, state.settings.budget.per_user if job.spec.user else None
    if any(one and (one.tokens is not None or one.usd is not None) for one in budgets):
        return None
    return None if name in state.rates and state.rates[name].paused_until > state.now else name


def successors(state: State, node: NodeRun, queue: str) -> Iterator[NodeRun]:
    """Yield the nodes that follow this one in a row, and wait for nothing else."""
    if len(node.dependants) != 1 or node.kind != "work" or not _may_go_ahead(state, node, queue):
        return
    if node.job.record.resumed_at:  # a node may then take the output of an earlier one
        return
    for _ in range(node.job.credit):
        spec = node.spec
        if len(node.dependants) != 1 or spec.save_as or spec.for_each is not None or spec.plan:
            return
        [node] = node.dependants
        own, spec, after = node.state, node.spec, node.definition.after or ()
        if node.unmet > 1 or own.status != "pending" or own.attempt or own.wait or own.losses:
            return
        if spec.locks or spec.approval or sum(node.job.nodes[p].output is None for p in after) > 1:
            return
        yield node


def steps(state: State, run: NodeRun, flow: FlowState, queue: str) -> int:
    """Return how many steps the worker that takes this turn may run itself.

    The workflow must be making one step at a time, and the last must have succeeded. Then nothing
    else can join its history meanwhile, and a resume takes nothing out of it.
    """
    job, last = run.job, run.job.nodes[run.definition.parent].family.children[-1]
    in_a_row = flow.made == flow.heard == last.state.position == last.definition.round + 1
    if not (in_a_row and flow.trusted and flow.token and flow.upgraded_at is not None):
        return 0
    if last.output is None or last.spec.action in WAITS or last.state.dropped_at is not None:
        return 0
    if (job.record.budget and job.record.budget.nodes is not None) or job in state.skipping:
        return 0
    if job.private and not any(w.private and queue in w.slots for w in state.workers):
        return 0  # its submitter's tools may have the same names as the fleet's
    threads = state.queues.get(threads_of(queue))
    if (threads and threads.depth) or not _may_go_ahead(state, run, queue):
        return 0
    lent = MOST_CREDIT * (job.attempts + 2)  # at most, and with room to spare
    return job.credit if job.planned + lent <= state.settings.limits.nodes else 0


def _may_go_ahead(state: State, node: NodeRun, queue: str) -> bool:
    """An agent's calls read one another's records, and nodes that wait for a worker come first."""
    if node.state.losses or state.queues[queue].depth or node.owner.goal:
        return False
    return not any(n.group.stopping or n.group.halted for n in node.lineage() if n.state.group)
