"""Large outputs go by reference, and large jobs are read in pages."""

import asyncio

import pytest
from redis import Redis

from pentabus import Context, tool
from pentabus.shared.redis import bus
from pentabus.shared.redis.outputs import Outputs
from tests.survival.tools import bulky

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
