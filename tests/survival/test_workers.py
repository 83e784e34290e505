"""Workers are killed, frozen and replaced."""

import pytest

from tests.support.processes import PATIENCE, until


@pytest.fixture(autouse=True)
def connected(rig, redis_url):
    rig.connect(redis_url)


def running(call, workers):
    """Return the worker that runs a call, and the other one."""
    return sorted(workers, key=lambda worker: worker.pid != call.pid)


def test_an_effect_whose_worker_is_killed_is_interrupted_and_reruns_only_if_approved(rig):
    _, *workers = rig.up("coordinator", "executor", "executor")
    job = rig.job({"id": "pay", "action": "held_effect"})
    [first] = rig.started()
    rig.kill(running(first, workers)[0])
    rig.let_go()

    result = job.wait(PATIENCE)
    assert (result.status, result.nodes["pay"].status) == ("failed", "interrupted")
    assert "outcome is unknown" in result.error

    job.resume()
    [waiting] = until(lambda: job.status().waiting)
    assert (waiting.node, waiting.needs) == ("pay", "approval")
    assert len(rig.ledger.calls()) == 1

    job.approve("pay")
    assert job.wait(PATIENCE).status == "done"
    assert [call.key for call in rig.ledger.calls()] == [first.key] * 2


def test_a_tool_that_hogs_the_loop_for_longer_than_its_lease_starts_once(rig):
    rig.up("coordinator", "executor")
    result = rig.job(
        {"id": "looping", "action": "hog", "input": {"seconds": 2.5, "loop": True}},
        {"id": "blocking", "action": "hog", "input": {"seconds": 2.5, "loop": False}},
    ).wait(PATIENCE)
    assert result.status == "done"
    assert sorted(call.node for call in rig.ledger.calls()) == ["blocking", "looping"]


def test_the_next_in_line_gets_the_lock_of_a_killed_holder_with_a_higher_fencing_number(rig):
    _, *workers = rig.up("coordinator", "executor", "executor")
    holder = rig.job({"id": "holder", "action": "held_effect", "locks": ["door"]})
    [first] = rig.started()
    next_in_line = rig.job({"id": "next", "action": "step", "locks": ["door"]})
    until(lambda: (node := next_in_line.status().nodes.get("next")) and node.status == "waiting")
    rig.kill(running(first, workers)[0])

    assert next_in_line.wait(PATIENCE).status == "done"
    assert holder.wait(PATIENCE).status == "failed"
    first, second = rig.ledger.calls()
    assert first.end < second.start
    assert first.fencing < second.fencing
    until(lambda: not rig.leftovers())


def test_a_job_ends_and_leaves_nothing_pending_when_one_worker_of_two_is_killed(rig):
    _, *workers = rig.up("coordinator", "executor", "executor")
    job = rig.job(*({"id": f"n{i}", "action": "held_step"} for i in range(20)))
    victim, survivor = running(rig.started(20)[0], workers)
    rig.kill(victim)
    rig.let_go()

    result = job.wait(PATIENCE)
    calls = rig.ledger.calls()
    assert result.status == "done"
    assert len(calls) == 20 + sum(call.pid == victim.pid for call in calls)
    assert {n.output for n in result.nodes.values()} == {
        call.id for call in calls if call.pid == survivor.pid
    }
    assert len({call.key for call in calls}) == len({(call.node, call.key) for call in calls}) == 20
    assert rig.client.variables(job.id) == {"calls": 20}
    until(lambda: not rig.leftovers() and len(rig.client.workers()) == 1)


def test_a_frozen_worker_that_wakes_cannot_commit(rig):
    _, *workers = rig.up("coordinator", "executor", "executor")
    job = rig.job({"id": "n", "action": "held_step", "locks": ["door"]})
    sleeper, _ = running(rig.started()[0], workers)
    rig.freeze(sleeper)
    old, new = rig.started(2)
    assert old.key == new.key
    assert old.fencing < new.fencing

    rig.let_go(attempt=1)
    rig.thaw(sleeper)
    sleeper.expect("rejoining")
    until(lambda: len(rig.client.workers()) == 2)
    sleeper.terminate()  # it leaves only after it has sent its result
    assert sleeper.exit_code() == 0
    assert rig.ledger.entries("end")[0]["id"] == old.id
    assert job.status().nodes["n"].status == "running"

    rig.let_go()
    assert job.wait(PATIENCE).output == new.id
    assert rig.client.variables(job.id) == {"calls": 1}


def test_every_job_ends_while_all_processes_are_replaced_one_by_one(rig):
    plan = [
        {"id": "a", "action": "effect", "input": {"seconds": 0.3}},
        {"id": "b", "action": "effect", "input": {"saw": "${{ a }}"}, "locks": ["door"]},
    ]
    jobs = []
    for old in rig.up("executor", "executor", "coordinator"):
        rig.again(old).ready()
        jobs += [rig.job(*plan) for _ in range(20)]
        rig.started(len(jobs) - 10, "a")
        old.terminate()
        jobs += [rig.job(*plan) for _ in range(10)]
        assert old.exit_code() == 0

    assert {job.wait(PATIENCE).status for job in jobs} == {"done"}
    assert len(rig.ledger.calls()) == rig.client.variables()["calls"] == 2 * len(jobs)


def test_a_tool_that_kills_its_worker_starts_three_times_and_its_neighbours_finish(rig):
    _, worker = rig.up("coordinator", "executor")
    neighbours = [{"id": f"n{i}", "action": "step", "input": {"seconds": 0.3}} for i in range(3)]
    job = rig.job({"id": "killer", "action": "killer"}, *neighbours)
    for _ in range(3):
        assert worker.exit_code() == -9
        worker = rig.again(worker)

    nodes = job.wait(PATIENCE).nodes
    assert len(rig.ledger.calls("killer")) == 3
    assert "it kills its worker" in nodes.pop("killer").error
    assert {node.status for node in nodes.values()} == {"done"}


def test_a_cancel_holds_for_a_worker_that_starts_later(rig):
    coordinator, worker = rig.up("coordinator", "executor")
    worker.terminate()
    worker.exit_code()
    cancelled = rig.job({"id": "cancelled", "action": "effect"})
    coordinator.expect("no executor worker is running")
    cancelled.cancel()
    rig.again(worker)

    assert rig.job({"id": "later", "action": "effect"}).wait(PATIENCE).status == "done"
    assert cancelled.status().status == "cancelled"
    until(lambda: not rig.leftovers())
    assert [call.node for call in rig.ledger.calls()] == ["later"]
