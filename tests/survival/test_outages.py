"""Redis goes away, refuses or forgets. Every process carries on, and says once what happened."""

import time

import pytest

from pentabus.shared.errors import BusError, UnknownJobError
from tests.chaos.rig import DURABLE, drop_connections
from tests.support.processes import PATIENCE, until

PLAN = [
    {"id": "held", "action": "held_effect", "locks": ["door"]},
    {"id": "next", "action": "effect", "depends_on": ["held"], "locks": ["door"]},
]
TROUBLE, RELIEF = "trying again until it works", "works again"


@pytest.fixture
def server(rig):
    return rig.server(*DURABLE)


@pytest.fixture
def processes(rig, server):
    rig.connect(server.url)
    processes = rig.up("coordinator", "executor")
    yield processes
    assert [process.poll() for process in processes] == [None, None]
    assert not any("Traceback" in process.output for process in processes)


@pytest.fixture
def job(rig, processes):
    """A job in the middle of a call that must not run twice."""
    job = rig.job(*PLAN)
    rig.started()
    return job


def assert_unharmed(rig, job):
    rig.let_go()
    assert job.wait(PATIENCE).status == "done"
    assert [call.node for call in rig.ledger.calls()] == ["held", "next"]
    assert rig.client.variables() == {"calls": 2}
    until(lambda: not rig.leftovers())


def assert_said_once(processes, *texts):
    for process in processes:
        for text in texts:
            assert len(process.expect(text)) == 1, text


def outlast_the_leases(rig):
    time.sleep(1.5 * rig.settings.redis.lease_seconds)


def test_a_restart_of_redis_interrupts_no_call(rig, server, processes, job):
    rig.kill(server)
    outlast_the_leases(rig)
    rig.again(server).ready()
    assert_said_once(processes, RELIEF)
    outlast_the_leases(rig)
    assert_unharmed(rig, job)
    assert_said_once(processes, TROUBLE, RELIEF)


def test_a_redis_frozen_for_longer_than_a_lease_interrupts_no_call(rig, server, processes, job):
    rig.freeze(server)
    assert_said_once(processes, "no answer in time")
    rig.thaw(server)
    outlast_the_leases(rig)
    assert_unharmed(rig, job)
    assert_said_once(processes, TROUBLE, RELIEF)


def test_writes_refused_for_lack_of_memory_are_made_once_there_is_room(rig, server, processes, job):
    server.admin.config_set("maxmemory", 1)
    with pytest.raises(BusError, match="maxmemory"):
        rig.job(*PLAN)
    rig.let_go()
    assert_said_once(processes, "maxmemory")
    outlast_the_leases(rig)
    assert "maxmemory" in job.status().note
    assert not any(RELIEF in process.output for process in processes)
    server.admin.config_set("maxmemory", 0)
    assert_unharmed(rig, job)
    assert_said_once(processes[1:], TROUBLE, RELIEF)


def test_cancelling_the_job_that_filled_redis_frees_it(rig, server, processes):
    rig.up("memory")
    server.admin.config_set("maxmemory", server.admin.info("memory")["used_memory"] + 8_000_000)
    node = {"id": "n", "action": "bulky", "input": {"size": 1_000_000}, "concurrency": 1}
    job = rig.job(node | {"for_each": list(range(30))}, archive=True)
    until(lambda: "maxmemory" in (job.status().note or ""))
    server.admin.config_set("maxmemory", server.admin.info("memory")["used_memory"] - 2_000_000)
    until(lambda: "maxmemory" in processes[0].output)  # not just for the moment of one write
    job.cancel()

    assert job.wait(PATIENCE).status == "cancelled"
    until(lambda: not server.admin.exists(rig.keys.job(job.id)))
    assert job.status().nodes["n[0]"].output == "0".ljust(1_000_000, "x")  # from the archive
    assert rig.job({"id": "later", "action": "effect"}).wait(PATIENCE).status == "done"


def test_forgotten_scripts_and_groups_are_made_again(rig, server, processes, job):
    server.admin.script_flush()
    for queue in server.admin.keys(rig.keys.queue("*")):
        assert server.admin.xgroup_destroy(queue, "workers")
    assert_unharmed(rig, job)
    assert_said_once(processes[1:], "rejoining")


@pytest.mark.parametrize("restart", [True, False], ids=["restarted", "flushed"])
def test_the_fleet_serves_new_jobs_after_redis_has_lost_everything(
    rig, server, processes, job, restart
):
    coordinator, worker = processes
    if restart:
        rig.kill(server)
        rig.redis(port=server.port)
    else:
        server.admin.flushall()
    with pytest.raises(UnknownJobError):
        job.wait(PATIENCE)
    rig.let_go()

    assert rig.job(PLAN[0]).wait(PATIENCE).status == "done"
    old, new = rig.ledger.calls()
    assert old.fencing < new.fencing
    assert old.key != new.key
    assert rig.client.variables() == {"calls": 1}
    outlast_the_leases(rig)
    assert_said_once([coordinator], "Redis has lost data")
    assert_said_once([worker], "rejoining")


def test_work_goes_on_while_every_connection_is_dropped_again_and_again(rig, server, processes):
    plan = [{"id": f"n{i}", "action": "effect", "input": {"seconds": 0.02}} for i in range(20)]
    plan = [node | {"locks": [f"lock{i % 5}"]} for i, node in enumerate(plan)]
    jobs = [rig.job(*plan, PLAN[0]) for _ in range(3)]
    for _ in range(30):
        until(lambda: drop_connections(server))
        time.sleep(0.05)
    rig.let_go()

    assert [job.wait(PATIENCE).status for job in jobs] == ["done"] * 3
    assert len(rig.ledger.calls()) == rig.client.variables()["calls"] == 63
    assert_said_once(processes, TROUBLE, RELIEF)


def test_an_idle_fleet_is_quiet_and_does_not_spin(rig, server):
    rig.connect(
        server.url,
    )
    coordinator, worker = rig.up("coordinator", "executor")
    coordinator.expect("leads")
    before, began = server.admin.info("stats"), time.monotonic()
    time.sleep(3)  # three leases, as 30 s are by default
    after, seconds = server.admin.info("stats"), time.monotonic() - began

    commands = after["total_commands_processed"] - before["total_commands_processed"]
    assert commands < 300 * seconds  # a busy loop would send thousands a second
    assert rig.job(PLAN[1] | {"depends_on": []}).wait(PATIENCE).status == "done"
    assert "Redis" not in coordinator.output + worker.output


def test_processes_that_start_before_redis_wait_for_it(rig, server):
    rig.connect(server.url)
    rig.kill(server)
    processes = [rig.launch("coordinator"), rig.launch("executor")]
    assert_said_once(processes, TROUBLE)
    rig.again(server).ready()
    assert_unharmed(rig, rig.job(*PLAN))
    assert_said_once(processes, TROUBLE, RELIEF)


def test_the_coordinator_warns_of_settings_that_lose_jobs(rig):
    rig.connect(rig.server().url)
    [coordinator] = rig.up("coordinator")
    assert_said_once([coordinator], "set appendonly yes")
