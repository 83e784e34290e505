"""The leading Coordinator is killed or frozen."""

import asyncio

import pytest
from redis import Redis

from pentabus.agents.roles import build_worker
from pentabus.client import AsyncClient
from pentabus.coordinator.process import Coordinator
from pentabus.coordinator.scheduler import advancing
from pentabus.coordinator.scheduler.resources import dispatch
from pentabus.coordinator.storage.store import DeposedError, LeaderStore
from pentabus.shared.redis.connection import Connection
from tests.chaos.tools import step
from tests.support.processes import PATIENCE, until

PLAN = [
    {"id": "first", "action": "effect"},
    {"id": "held", "action": "held_effect", "depends_on": ["first"], "locks": ["door"]},
    {"id": "last", "action": "effect", "depends_on": ["held"], "locks": ["door"]},
]


@pytest.fixture
def lease():
    return 1


@pytest.fixture
def pair(rig, redis_url, lease):
    """The leader and the standby."""
    rig.connect(redis_url, lease=lease)
    *pair, _ = rig.up("coordinator", "coordinator", "executor")
    for coordinator in pair:
        coordinator.expect("leads")
    return sorted(pair, key=lambda coordinator: "stands by" in coordinator.output)


def assert_ran_once(rig, job):
    assert job.wait(PATIENCE).status == "done"
    first, held, last = rig.ledger.calls()
    assert [first.node, held.node, last.node] == ["first", "held", "last"]
    assert held.fencing < last.fencing
    assert [e.node for e in job.events() if e.type == "node.done"] == ["first", "held", "last"]
    assert rig.client.variables(job.id) == {"calls": 3}
    until(lambda: not rig.leftovers())


def test_a_standby_takes_over_from_a_killed_leader(rig, pair):
    leader, standby = pair
    job = rig.job(*PLAN)
    rig.started(2)
    rig.kill(leader)
    standby.expect("leads, with 1 unfinished")
    rig.let_go()
    assert_ran_once(rig, job)


def test_a_standby_takes_over_from_a_frozen_leader_which_wakes_to_stand_by(rig, pair):
    leader, standby = pair
    job = rig.job(*PLAN)
    rig.started(2)
    rig.freeze(leader)
    rig.let_go()  # the report may well reach the frozen leader's socket
    standby.expect("leads, with 1 unfinished")
    job.wait(PATIENCE)
    rig.thaw(leader)

    leader.expect("stands by")
    assert leader.output.count("another one has taken over") == 1
    assert "job.done" not in leader.output
    assert_ran_once(rig, job)


async def test_a_deposed_leader_cannot_commit_and_a_repeated_commit_counts_once(configure):
    redis = Connection(configure(redis={"lease_seconds": 0.2}).redis)
    old, new, key = (
        LeaderStore(redis, "old"),
        LeaderStore(redis, "new"),
        redis.keys.prefix + "count",
    )
    assert await old.lead()
    while not await new.lead():
        pass

    with pytest.raises(DeposedError):
        await old.commit([("INCRBY", key, 100)], [])
    with pytest.raises(DeposedError):
        await old.sweep()
    await new.commit([("INCRBY", key, 1)], [])
    new._seq -= 1  # as if the reply had been lost
    await new.commit([("INCRBY", key, 1)], [])
    assert await redis.call("GET", key) == b"1"
    await redis.close()


async def test_a_leader_that_wakes_deposed_does_not_blame_a_command_for_its_stale_state(
    configure, caplog
):
    lease = {"lease_seconds": 1}
    old, asleep, wake = Coordinator(configure(redis=lease)), asyncio.Event(), asyncio.Event()
    read = old._store.read

    async def frozen_read(block, **options):
        asleep.set()
        await wake.wait()
        return await read(block, **options)

    old._store.read = frozen_read
    new = Coordinator(configure(redis=lease))
    running = [asyncio.create_task(old.run())]
    await asleep.wait()
    running.append(asyncio.create_task(new.run()))
    worker = build_worker(configure(redis=lease), ["executor"], tools=[step])
    running.append(asyncio.create_task(worker.run()))
    async with AsyncClient(settings=configure(redis=lease)) as client:
        node = {"id": "n", "action": "step", "input": {"seconds": 50}}
        job = await client.submit({"plan": [node], "locks": ["door"], "archive": False})
        async for event in job.events():
            if event.type == "node.started":
                break
        new.stop()
        await running[1]
        await job.cancel()  # the old leader reads it, about a job that it has never seen
        wake.set()
        assert (await job.wait(PATIENCE)).status == "cancelled"
    assert "broke the scheduler" not in caplog.text
    old.stop()
    worker.stop()
    await asyncio.gather(*running)


@pytest.mark.parametrize("lease", [2])  # freeing the parser's nodes holds up every thread briefly
def test_a_job_that_takes_many_leases_to_parse_stops_neither_the_leader_nor_others(rig, pair):
    rows = "".join(f"  - {{number: {n}, name: row {n}}}\n" for n in range(80_000))
    text = f"id: huge\narchive: false\nplan: [{{id: a, action: step}}]\ninputs:\n  rows:\n{rows}"
    with Redis.from_url(rig.settings.redis.url) as redis:
        redis.xadd(rig.keys.inbox, {"job": text, "id": "huge"})
    assert rig.job(PLAN[0]).wait(PATIENCE).status == "done"
    assert rig.client.job("huge").wait(PATIENCE).status == "done"
    assert [call.node for call in rig.ledger.calls()] == ["first", "a"]
    assert "leads, with" not in pair[1].output


@pytest.mark.parametrize(("module", "step_name"), [(dispatch, "publish"), (advancing, "advance")])
async def test_a_job_that_breaks_the_scheduler_stops_no_other(
    fleet, monkeypatch, module, step_name
):
    sound, stage = getattr(module, step_name), {"broken": False}

    def faulty(state, node, *rest):
        if node.job.id == "bad" and (stage["broken"] or module is dispatch):
            raise RuntimeError("a bug")
        return sound(state, node, *rest)

    monkeypatch.setattr(module, step_name, faulty)
    client = await fleet([step], redis={"lease_seconds": 1})
    node = {"id": "n", "action": "step", "input": {"seconds": 0.3}}
    bad = await client.submit({"id": "bad", "plan": [node], "archive": False})
    if module is dispatch:
        assert "RuntimeError: a bug" in (await bad.wait(PATIENCE)).error
    else:  # every step of it raises, so it cannot even be failed
        await anext(event async for event in bad.events() if event.type == "node.started")
        stage["broken"] = True
    assert (
        await (await client.submit([node | {"input": {"seconds": 1}}])).wait(30)
    ).status == "done"
