import os
import re
from collections import Counter

import pytest

from pentabus.coordinator.scheduler import ahead, attempts, endings, stops
from pentabus.coordinator.scheduler.resources import (
    budgets,
    credit,
    history,
    lock_requests,
    signals,
)
from pentabus.coordinator.scheduler.resources.lock_table import LockTable
from tests.coordinator.simulation.world import World

SEEDS = int(os.environ.get("PENTABUS_SIMULATION_SEEDS", "24"))


# Rare cases: a cycle of mere waiters, a resume during a line, and a resumed group in a deadlock.
@pytest.mark.parametrize("seed", sorted({*range(SEEDS), 162, 293, 627}))
def test_the_guarantees_hold_after_every_step(seed):
    World(seed).run()


def test_the_simulation_reaches_every_kind_of_trouble():
    seen = Counter()
    for seed in range(8):
        world = World(seed)
        world.run()
        seen += world.referee.events + world.referee.gone_ahead
    kinds = ["done", "failed", "cancelled", "escalated", "resumed", "waiting", "archived"]
    assert {f"job.{kind}" for kind in kinds} <= set(seen)
    assert {"node.interrupted", "node.retrying", "node.rejected", "lock.granted"} <= set(seen)
    assert {"signal.received", "node.continued", "value.published", "step", "node"} <= set(seen)


def trust_any_token(patch):
    receive, seen = attempts.receive, {}

    def gullible(state, worker, message):
        node = seen.setdefault((state, message.token), state.attempts.get(message.token))
        if node and node.state.attempt and message.kind == "report":
            message.token = node.state.attempt.token
        receive(state, worker, message)

    patch.setattr(attempts, "receive", gullible)


def rerun_what_is_not_idempotent(patch):
    start = attempts._start

    def forgetful(state, node, attempt, worker, started):
        started.idempotent = True
        start(state, node, attempt, worker, started)

    patch.setattr(attempts, "_start", forgetful)


def blame_hand_backs(patch):
    lose = attempts._handle_loss
    patch.setattr(attempts, "_handle_loss", lambda *given: lose(*given[:3], False))


def ignore_holders(patch):
    patch.setattr(LockTable, "_has_room", lambda *_: True)


def keep_locks(patch):
    patch.setattr(lock_requests, "attempt_ended", lambda *_: None)


def reverse_histories(patch):
    append = history.append

    def careless(state, node, workflow, flow):
        append(state, node, workflow, flow)
        if node.state.position == 2:
            first = next(n for n in workflow.family.children if n.state.position == 1)
            first.state.position, node.state.position = 2, 1
            state.touch(first)

    patch.setattr(history, "append", careless)


def undo_at_once(patch):
    patch.setattr(history, "_still_runs", lambda *_: False)


def keep_dropped_events(patch):
    patch.setattr(signals, "give_back", lambda *_: None)


def ignore_budgets(patch):
    patch.setattr(budgets, "_exceeded", lambda *_: None)


def give_credit_despite_budgets(patch):
    patch.setattr(credit, "model", lambda *_: "m")


def forget_credit(patch):
    patch.setattr(budgets, "grant", lambda *_: None)


def cancel_before_the_worker_has_caught_up(patch):
    tell = stops.tell_workflow

    def hasty(state, workflow):
        if attempt := workflow.family.children[0].state.attempt:
            endings.signal_stop(state, workflow.family.children[0])
            attempt.makes_steps = False
            state.touch(workflow.family.children[0])
        tell(state, workflow)

    patch.setattr(stops, "tell_workflow", hasty)


def ignore_steps_after_the_end(patch):
    accept = ahead.accept_step
    patch.setattr(ahead, "accept_step", lambda *given: given[1].ended or accept(*given))


def leave_lines_running(patch):
    stop = endings.signal_stop

    def only_what_was_sent(state, node):
        attempt = node.state.attempt
        if attempt and (attempt.worker or node in state.queues[attempt.queue].unclaimed):
            stop(state, node)

    patch.setattr(endings, "signal_stop", only_what_was_sent)


def keep_unused_lines(patch):
    patch.setattr(attempts, "_end_line", lambda *_: None)


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (trust_any_token, "a void attempt committed"),
        (rerun_what_is_not_idempotent, "an effect started twice"),
        (blame_hand_backs, "a hand-back was blamed"),
        (ignore_holders, "a lock has too many holders"),
        (keep_locks, "a job is stuck|a lock leaked"),
        (reverse_histories, "a workflow's history is wrong"),
        (undo_at_once, "an undo overtook its effect"),
        (keep_dropped_events, "an event was lost"),
        (ignore_budgets, "a budget was overspent"),
        (give_credit_despite_budgets, "a budget was overspent"),
        (forget_credit, "a call on credit was not charged once"),
        (cancel_before_the_worker_has_caught_up, "a workflow's history is wrong"),
        (ignore_steps_after_the_end, "a call that started is not recorded"),
        (leave_lines_running, "it started after"),
        (keep_unused_lines, "a job is stuck"),
    ],
)
def test_a_broken_rule_is_caught(monkeypatch, sabotage, complaint):
    sabotage(monkeypatch)
    assert any(re.search(complaint, fault_of(seed)) for seed in range(80))


def fault_of(seed):
    """A broken rule may trip another check first, or the scheduler itself."""
    try:
        World(seed).run()
    except (AssertionError, KeyError) as error:
        return str(error)
    return ""
