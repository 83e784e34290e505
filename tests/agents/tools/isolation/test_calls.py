import asyncio
import json
import os
import signal

import psutil
import pytest

from pentabus import Agent, tool
from pentabus.agents.tools.isolation.rq_worker import RqWorker
from pentabus.shared.errors import SettingsError
from tests.agents.tools.isolation import tools
from tests.chaos.rig import Rig
from tests.support.processes import alive, free_port, until

SECTIONS = {
    "toolbox": {"modules": ["tests.agents.tools.isolation.tools"]},
    "redis": {"lease_seconds": 2},
}


async def submit(client, action, **node):
    return await client.submit({"plan": [{"id": "a", "action": action, **node}]})


async def call(client, action, **node):
    return (await (await submit(client, action, **node)).wait(30)).nodes["a"]


async def event(job, kind):
    async for each in job.events():
        if each.type == kind:
            return each
    raise AssertionError(f"the job ended without {kind}")


async def starts(folder, count=1):
    """Wait for `hold` to start. Each start gives the pids of the RQ worker, the call, its child."""

    def read():
        lines = (folder / "starts").read_text().splitlines() if (folder / "starts").exists() else []
        return len(lines) >= count and [[*map(int, line.split())] for line in lines]

    return await asyncio.to_thread(until, read)


async def gone(*pids):
    await asyncio.to_thread(until, lambda: not any(map(alive, pids)))


async def test_a_call_has_its_own_process_and_context_and_leaves_no_keys(fleet, start):
    pool = start("isolated", **SECTIONS)
    client = await fleet(**SECTIONS)
    one, two = await call(client, "whose"), await call(client, "whose", input={"size": 300_000})
    assert len({os.getpid(), pool.pid, one.output["pid"], two.output["pid"]}) == 4
    assert two.output["text"] == "é" * 300_000

    plan = [{"id": "a", "action": "counted"}, {"id": "b", "action": "counted", "depends_on": ["a"]}]
    job = await client.submit({"plan": plan, "inputs": {"by": 2}})
    told = [each.text async for each in job.events() if each.type == "node.progress"]
    result = await job.wait()
    assert (result.output, told.count("all"), await client.variables(job.id)) == (
        4,
        2,
        {"count": 4},
    )
    assert result.nodes["b"].details["key"].endswith("/b")
    assert "cannot ask the Coordinator" in (await call(client, "swap")).error
    assert "exited with code 7" in (await call(client, "crash")).error

    job = await submit(client, "question", input={"text": "Who?"})
    await event(job, "job.waiting")
    await job.answer("a", "Ada")
    assert (await job.wait()).output == "Ada"

    pool.terminate()
    assert pool.exit_code() == 0
    redis = client.redis
    for key in await redis.call("KEYS", f"{redis.keys.rq}:*"):
        assert b":job:" not in key and b":call:" not in key
        assert await redis.call("TTL", key) >= 0, key
    assert await redis.call("KEYS", "rq:*") == []


async def test_a_timeout_and_a_finished_call_both_end_its_children(fleet, start, tmp_path):
    start("isolated", **SECTIONS)
    client = await fleet(**SECTIONS)
    assert "hold timed out after 1.5 s" in (await call(client, "hold", timeout=1.5)).error
    (tmp_path / "go").touch()
    assert (await call(client, "hold")).output == "went"
    await gone(*(pid for _, *pids in await starts(tmp_path, 2) for pid in pids))


async def test_a_call_that_is_cancelled_in_the_queue_never_starts(fleet, start, tmp_path):
    start("isolated", "--concurrency", "1", **SECTIONS)
    client = await fleet(**SECTIONS)
    first = await submit(client, "hold")
    await starts(tmp_path)
    second = await submit(client, "hold_safely")
    while not await client.redis.call("LLEN", client.redis.keys.rq_queue("isolated")):
        await asyncio.sleep(0.01)
    await second.cancel()
    assert (await second.wait()).status == "cancelled"
    (tmp_path / "go").touch()
    assert (await first.wait()).status == (await call(client, "whose")).status == "done"
    assert len(await starts(tmp_path)) == 1


async def test_a_call_that_is_delivered_twice_starts_once(fleet, start, tmp_path):
    start("isolated", **SECTIONS)
    client = await fleet(**SECTIONS)
    redis, job = client.redis, await submit(client, "hold")
    await starts(tmp_path)
    [key] = await redis.call("KEYS", redis.keys.rq_job("*"))
    await redis.call("RPUSH", redis.keys.rq_queue("isolated"), key.rpartition(b":")[2])
    assert (await call(client, "whose")).status == "done"
    (tmp_path / "go").touch()
    assert (await job.wait()).output == "went"
    assert len(await starts(tmp_path)) == 1


async def test_a_killed_rq_worker_leaves_no_orphan_and_only_a_safe_call_repeats(
    fleet, start, tmp_path
):
    start("isolated", "--concurrency", "2", **SECTIONS)
    client = await fleet(**SECTIONS)
    unsafe, safe = await submit(client, "hold"), await submit(client, "hold_safely")
    for runner, *pids in await starts(tmp_path, 2):
        os.kill(runner, signal.SIGKILL)
        await gone(*pids)
    (tmp_path / "go").touch()
    assert (await safe.wait()).output == "went"
    assert (await unsafe.wait()).nodes["a"].status == "interrupted"
    await unsafe.resume()
    await event(unsafe, "job.waiting")
    assert [waiting.needs for waiting in (await unsafe.status()).waiting] == ["approval"]
    assert len(await starts(tmp_path)) == 3


async def test_a_killed_executor_takes_its_call_along(fleet, start, tmp_path):
    start("isolated", **SECTIONS)
    executor = start("executor", **SECTIONS)
    client = await fleet(roles=["evaluator"], **SECTIONS)
    job = await submit(client, "hold")
    [[runner, *pids]] = await starts(tmp_path)
    executor.kill()
    await gone(*pids)
    assert (await job.wait()).nodes["a"].status == "interrupted"
    assert alive(runner)


async def test_a_job_with_no_isolated_worker_says_so(fleet):
    client = await fleet(**SECTIONS)
    job = await submit(client, "whose", timeout=0.1)
    assert "--role isolated" in (await event(job, "job.stalled")).text
    node = (await job.wait()).nodes["a"]
    assert "--role isolated" in node.error
    assert node.attempts == 0


@pytest.mark.parametrize("server", ["redis", "fakeredis"])
async def test_an_agent_starts_its_own_workers_at_its_first_isolated_call(
    redis_url, tmp_path, server
):
    redis = {"url": redis_url if server == "redis" else "memory", "namespace": "own-workers"}
    (tmp_path / "pentabus.yaml").write_text(json.dumps({"redis": redis}))

    def pools():
        children = psutil.Process().children(recursive=True)
        return [c for c in children if alive(c.pid) and "isolation.pool" in " ".join(c.cmdline())]

    async with Agent([tools.whose], settings_path=tmp_path) as agent:
        await agent.arun([{"id": "a", "action": "ls"}])
        assert not pools()
        result = await agent.arun([{"id": "a", "action": "whose"}])
        assert result.output["pid"] != os.getpid()
        started = [process.pid for process in pools()]
        assert started
    assert not any(map(alive, started))


async def test_a_closure_is_refused(fleet):
    with pytest.raises(SettingsError, match="top level of a module"):
        await fleet(tools=[tool(name="inner", isolation="process")(lambda: 1)])


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


@pytest.mark.parametrize("kind", ["sentinel", "cluster", "acl"])
async def test_a_call_runs_on_every_kind_of_server(rig, fleet, start, kind):
    if kind == "sentinel":
        url = rig.sentinel()[2].url
    elif kind == "cluster":
        server = rig.server("--cluster-enabled", "yes", "--cluster-port", free_port())
        server.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        until(lambda: server.admin.cluster("info")["cluster_state"] == "ok")
        url = server.url.replace("://", "+cluster://")
    else:
        server = rig.server()
        rules = ["on", ">secret", "~pentabus:{team}:*", "+@all", "-@dangerous"]
        server.admin.execute_command("ACL", "SETUSER", "team", *rules)
        url = server.url.replace("://", "://team:secret@")
    sections = SECTIONS | {"redis": {"url": url, "namespace": "team"}}
    pool = start("isolated", **sections)
    assert (await call(await fleet(**sections), "whose")).status == "done"
    assert len(pool.output.splitlines()) == 1


def test_no_connection_of_a_runner_waits_for_ever_on_a_silent_server(configure):
    runner = RqWorker(configure(), {}, ["isolated"])
    with runner.connection as client:  # its first connection was made before RQ saw the client
        assert client.connection_pool.get_connection().socket_timeout == runner.connection_timeout
