"""Large outputs go by reference, and large jobs are read in pages."""

import asyncio
from contextlib import suppress

import pytest
import s3fs
from redis import Redis

from pentabus import Context, tool
from pentabus.client import AsyncClient
from pentabus.shared.redis import bus
from pentabus.shared.redis.outputs import Outputs
from tests.support.processes import Processes, free_port, require, until
from tests.support.tools import first
from tests.survival.tools import bulky

SEAWEED = ("master", "volume", "filer", "s3")
SIZE = 300_000
BULKY = {"id": "n", "action": "bulky", "input": {"size": SIZE}, "for_each": [0, 1, 2]}
OUTPUTS = [str(index).ljust(SIZE, "x") for index in range(3)]


@tool
def length(value: list) -> int:
    return sum(map(len, value))


@pytest.fixture
def redis(redis_url):
    with Redis.from_url(redis_url) as redis:
        yield redis


@pytest.mark.parametrize("url", [None, "store"])
async def test_only_handles_reach_the_coordinator_and_readers_get_the_values(
    fleet, redis, tmp_path, url
):
    client = await fleet([bulky, length], outputs={"url": url})
    job = await client.submit(
        [BULKY, {"id": "sum", "action": "length", "input": {"value": "${{ n }}"}}]
    )
    result = await job.wait(30)
    assert (result.output, result.nodes["n"].output) == (3 * SIZE, OUTPUTS)
    sizes = [event.size async for event in job.events() if event.type == "node.done"]
    assert sizes[:4] == [SIZE + 2] * 3 + [3 * SIZE + 10]

    keys = client.redis.keys
    assert sum(map(len, redis.hvals(keys.job(job.id)))) < 20_000
    assert redis.hlen(keys.outputs(job.id)) == (0 if url else 3)
    assert await job.archived(30)
    stored = Outputs(client.redis, client.settings)
    await stored.remove_orphans()
    assert len(list(tmp_path.glob("store/*/*/*"))) == (3 if url else 0)

    redis.delete(*keys.of_job(job.id))
    await stored.remove_orphans()
    assert not list(tmp_path.glob("store/*/*"))
    assert (await job.status()).nodes["n[1]"].output == OUTPUTS[1]


async def test_a_fleet_sweeps_only_its_own_outputs(fleet, redis, tmp_path):
    client = await fleet([bulky], outputs={"url": "store"})
    job = await client.submit([BULKY])
    await job.wait(30), await job.archived(30)
    keys, stored = client.redis.keys, Outputs(client.redis, client.settings)

    def files():
        return len(list(tmp_path.glob("store/*/*/*")))

    with Processes(tmp_path) as processes:  # the same namespace and store, on another Redis
        url = processes.redis().url
        async with AsyncClient(url, settings=client.settings) as other:
            await Outputs(other.redis, other.settings).remove_orphans()
    assert files() == 3

    redis.delete(keys.output_folders)  # as 0.2.0 left it
    await stored.remove_orphans()
    redis.delete(*keys.of_job(job.id))
    await stored.remove_orphans()
    assert files() == 0 and not redis.exists(keys.output_folders)


@pytest.fixture
def s3(tmp_path):
    """The options of a SeaweedFS on loopback, with an empty bucket."""
    parts = [f"{part}.port{kind}" for part in SEAWEED for kind in ("", ".grpc")]
    ports = {part: free_port() for part in parts}
    flags = ["-ip=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.port.iceberg=0"]
    flags += ["-master.volumeSizeLimitMB=16", *(f"-{name}={n}" for name, n in ports.items())]
    keys = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}
    options = {"endpoint_url": f"http://127.0.0.1:{ports['s3.port']}", "key": "key"}
    options |= {"secret": "secret", "client_kwargs": {"region_name": "us-east-1"}}

    def has_bucket():
        with suppress(Exception):  # it is still starting
            s3fs.S3FileSystem(**options).mkdir("bucket")
            return True

    with Processes(tmp_path, **keys) as processes:
        server = processes.spawn(require("weed"), "server", f"-dir={tmp_path}", *flags)
        server.expect("Start Seaweed S3")
        until(has_bucket)
        yield options


async def test_outputs_go_to_a_real_s3_server_and_leave_with_their_job(s3, fleet, redis):
    client = await fleet([bulky, length], outputs={"url": "s3://bucket/out", "options": s3})
    job = await client.submit(
        [BULKY, {"id": "s", "action": "length", "input": {"value": "${{ n }}"}}]
    )
    assert (await job.wait(60)).output == 3 * SIZE
    files = s3fs.S3FileSystem(**s3, use_listings_cache=False)
    assert len(stored := files.find("bucket/out")) == 3
    assert await job.archived(30)
    redis.delete(*client.redis.keys.of_job(job.id))
    await Outputs(client.redis, client.settings).remove_orphans()
    assert not any(map(files.exists, stored))
    assert (await job.status()).nodes["n"].output == OUTPUTS


async def test_the_jobs_own_output_and_a_variable_are_whole(fleet, redis):
    client = await fleet([bulky])
    saved = {"id": "saved", "action": "bulky", "input": {"size": 70_000}, "save_as": "text"}
    job = await client.submit([saved, BULKY])
    assert (await job.wait(30)).output == OUTPUTS
    assert OUTPUTS[2].encode() in redis.get(client.redis.keys.result(job.id))
    assert await client.variables(job.id) == {"text": "x" * 70_000}


async def test_a_store_that_is_down_loses_no_result(fleet, tmp_path, caplog):
    (tmp_path / "store").write_text("a file, where a folder should be")
    client = await fleet([bulky], outputs={"url": "store"})
    assert (await (await client.submit([BULKY])).wait(30)).output == OUTPUTS
    assert "cannot use the store of outputs.url" in caplog.text


async def test_a_running_job_that_is_read_in_pages_has_each_finished_output(fleet, monkeypatch):
    monkeypatch.setattr(bus, "_MOST_FIELDS", 5)
    monkeypatch.setattr(bus, "_PAGE_FIELDS", 5)
    client = await fleet([bulky])
    node = BULKY | {"input": {"size": 9}, "for_each": list(range(300)), "concurrency": 2}
    job = await client.submit([node])
    while not (result := await job.status()).ended:
        assert all(n.output for n in result.nodes.values() if n.status == "done")
        await asyncio.sleep(0)
    assert len(result.nodes) == 301


async def test_a_call_that_changes_a_large_value_changes_it_for_no_other(fleet):
    @tool
    def spoil(rows: object, ctx: Context) -> int:
        rows.pop(), ctx.inputs["rows"].pop()
        return len(rows) + len(ctx.inputs["rows"])

    client = await fleet([spoil])
    node = {
        "id": "n",
        "action": "spoil",
        "input": {"rows": "${{ inputs.rows }}"},
        "for_each": [1, 2, 3],
    }
    job = await client.submit({"plan": [node], "inputs": {"rows": list(range(2001))}})
    assert (await job.wait(30)).output == [4000] * 3


async def test_an_output_that_is_lost_before_its_report_is_stored_again(fleet, redis, monkeypatch):
    put, lost = Outputs.put, []

    async def forgetful(self, job, *rest):
        handle = await put(self, job, *rest)
        if not lost:
            lost.append(redis.delete(client.redis.keys.outputs(job)))
        return handle

    monkeypatch.setattr(Outputs, "put", forgetful)
    client = await fleet([bulky, length])
    plan = [BULKY | {"for_each": [0]}, {"id": "a", "action": "length", "input": {"value": []}}]
    job = await client.submit([plan[0], plan[1] | {"depends_on": "n", "approval": True}])
    await first(job, "job.waiting")
    await asyncio.to_thread(until, lambda: redis.exists(client.redis.keys.outputs(job.id)))
    assert (lost, (await job.status()).nodes["n[0]"].output) == ([1], OUTPUTS[0])
