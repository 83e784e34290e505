"""A tool blocks, hangs or crashes its worker, and other jobs still end."""

import pytest

from tests.support.processes import PATIENCE, until

HEALTHY = {"id": "healthy", "action": "step"}


def test_a_tool_that_blocks_the_loop_times_out_and_its_neighbour_is_unharmed(rig, redis_url):
    rig.connect(redis_url)
    _, worker = rig.up("coordinator", "executor")
    neighbour = rig.job({"id": "pay", "action": "hog", "input": {"seconds": 0, "loop": False}})
    waiting = rig.job(HEALTHY | {"input": {"seconds": 1}})
    rig.started(2)
    job = rig.job({"id": "n", "action": "block", "input": {"stubborn": False}, "timeout": 1})
    assert "block timed out after 1 s" in job.wait(PATIENCE).error
    assert [one.wait(PATIENCE).status for one in (neighbour, waiting)] == ["done", "done"]
    assert len(rig.ledger.calls()) == 2
    assert "the tool block blocks the event loop" in worker.output
    assert worker.poll() is None


def test_a_worker_whose_loop_cannot_be_freed_hands_back_its_work_and_exits(rig, redis_url):
    rig.connect(redis_url)
    _, worker = rig.up("coordinator", "executor")
    neighbour = rig.job({"id": "held", "action": "held_step"})
    rig.started()
    job = rig.job({"id": "n", "action": "block", "input": {"stubborn": True}, "timeout": 0.5})
    assert "block timed out" in job.wait(PATIENCE).error
    assert worker.exit_code() == 75
    rig.let_go()
    rig.again(worker)
    assert neighbour.wait(PATIENCE).status == "done"


def test_workers_with_too_many_hung_threads_are_replaced(rig, redis_url):
    rig.connect(redis_url, workers={"stuck_threads": 8, "threads": 4})
    _, worker = rig.up("coordinator", "executor")
    hung = {"id": "n", "action": "hang", "timeout": 0.05, "on_failure": "continue"}
    job = rig.job(hung | {"for_each": list(range(14))})
    assert worker.exit_code() == 75
    assert "8 calls hang past their timeouts" in worker.output
    rig.again(worker)
    errors = {node.error for path, node in job.wait(PATIENCE).nodes.items() if path != "n"}
    assert errors == {"hang timed out after 0.05 s"}


def test_a_tool_that_crashes_its_worker_does_so_once(rig, redis_url):
    rig.connect(redis_url, lease=10 * PATIENCE)  # so nothing here can wait for a lease
    up = rig.start("up")
    try:
        up.expect(r"executor ready")
        job = rig.job({"id": "n", "action": "segfault", "for_each": list(range(10))})
        assert "killed by signal 11" in job.wait(PATIENCE).error
        assert rig.job(HEALTHY).wait(PATIENCE).status == "done"
        assert up.output.count("executor 1 was killed") == 1
        assert "the tool segfault has crashed a worker" in up.output
    finally:
        up.terminate()
        up.exit_code()


def test_a_tool_that_kills_its_worker_without_a_trace_is_found_once_for_all_items(rig, redis_url):
    rig.connect(redis_url)
    _, *workers = rig.up("coordinator", "executor")
    job = rig.job({"id": "n", "action": "killer", "for_each": list(range(10))})
    crashes = 0
    while until(lambda: workers[-1].poll() or job.status().ended) is not True:
        crashes += 1
        workers.append(rig.again(workers[-1]))
    assert "kills its worker" in job.wait(PATIENCE).error
    # Three at best. Leases that lapse a moment apart split the items into groups, each with crashes
    # of its own, but never as many as there are items.
    assert 3 <= crashes < 10


@pytest.mark.parametrize(
    "node", [{"action": "step", "input": {"seconds": 3600}}, {"action": "held_step"}]
)
def test_a_call_that_is_handed_back_again_and_again_is_not_blamed(rig, redis_url, node):
    rig.connect(redis_url, workers={"drain_seconds": 0})
    _, worker = rig.up("coordinator", "executor")
    job = rig.job({"id": "n", **node})
    for starts in range(1, 4):
        rig.started(starts)
        worker.terminate()
        assert worker.exit_code() == 0
        worker = rig.again(worker)
    until(lambda: len(rig.ledger.calls()) == 4 or job.status().ended)
    assert job.status().status == "running"
