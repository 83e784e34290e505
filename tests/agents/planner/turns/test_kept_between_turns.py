"""A worker keeps a job between turns, and stores only what is new. Nobody else can tell."""

import asyncio
import itertools
import random

import pytest

from pentabus import Agent, tool
from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.agents.runtime import job_cache
from pentabus.agents.runtime.conversation_cache import ConversationCache
from pentabus.agents.runtime.recent import Recent
from pentabus.shared.exchanges import all_shortened, made_whole
from pentabus.shared.records import EXCHANGE, Exchange
from pentabus.shared.redis.bus import read_exchanges
from pentabus.shared.redis.connection import Connection
from pentabus.strategy import Call, Reply
from pentabus.testing import Calls, HttpError, ScriptedModel
from tests.support.tools import boom, extends, solve


@tool
async def page(n: int) -> dict:
    """Read a page."""
    return {"n": n, "lines": ["lorem ipsum"] * 30}


def pages(count):
    return [*(Calls(("page", {"n": n})) for n in range(count)), "Read."]


@pytest.fixture
def reader(fleet):
    async def reader(model, options=None, **agent):
        agents = {"default": {"tools": ["page", "boom"], "max_idle": 99, "max_repeats": 99} | agent}
        models = {"default": model.settings | (options or {})}
        return await fleet([page, boom], models=models, agents=agents)

    return reader


async def test_a_turn_reads_and_stores_as_much_as_the_one_before(reader, monkeypatch):
    decode, read = job_cache.decode_nodes, []
    monkeypatch.setattr(job_cache, "decode_nodes", lambda f: read.append(len(f)) or decode(f))
    with ScriptedModel(pages(30)) as model:
        client = await reader(model)
        result, _ = await solve(client)
    stored = [len(text) for text in await read_exchanges(client.redis, result.id)]
    assert len(read) == 30 and max(read) == min(read)
    assert max(stored[1:]) < 1.1 * stored[1] < stored[0]


async def test_recorded_requests_are_whole_in_redis_in_the_archive_and_restored(reader):
    replies = pages(12)
    replies.insert(5, HttpError(500, retry_after=0.01))
    with ScriptedModel(replies) as model:
        client = await reader(model, {"context_tokens": 3000})
        result, events = await solve(client)
    sent, job = [request.body for request in model.requests], client.job(result.id)
    assert "context.compressed" in [event.type for event in events]
    assert [exchange.request for exchange in await job.exchanges()] == sent
    assert await job.archived(30)
    archived = Archive(client.settings).exchanges(job.id)
    assert [exchange.request for exchange in archived] == sent
    snapshot = await job.snapshot()
    await client.redis.call("DEL", *client.redis.keys.of_job(job.id))
    await client.records.restore(snapshot, archived, [])
    assert await job.exchanges() == archived


def test_a_request_whose_base_was_trimmed_says_so_and_keeps_its_own_part():
    said = [{"role": "user", "content": str(n)} for n in range(4)]
    whole = [Exchange(f"plan#{n}", 1, "m", {"messages": said[:n]}) for n in (1, 2, 3, 4)]
    stored = [EXCHANGE.decode(EXCHANGE.encode(one)) for one in all_shortened(whole)]
    messages = made_whole(stored[2:])[-1].request["messages"]
    assert messages[2:] == said[2:] and "dropped" in messages[0]["content"]


@pytest.mark.parametrize("seed", range(3))
async def test_the_model_is_sent_the_same_whatever_a_worker_has_kept(reader, monkeypatch, seed):
    """A worker that has kept nothing stands for one that takes over."""
    chance, forgetting = random.Random(seed), random.Random(seed)

    def move():
        calls = [("page", {"n": chance.randrange(5)}), ("boom", {}), ("lost", {})]
        return Calls(*chance.choices(calls, [5, 1, 1], k=chance.randint(1, 3)))

    script = [reply for _ in range(3) for reply in (*(move() for _ in range(5)), "Read.")]
    get, replies, runs = Recent.get, itertools.cycle(script), []
    with ScriptedModel(lambda _: next(replies)) as model:
        client = await reader(model, {"context_tokens": 4000})
        for kept, most_fields in ((1, 4000), (0.7, 40), (0, 4000)):
            monkeypatch.setattr(job_cache, "_MOST_FIELDS", most_fields)
            monkeypatch.setattr(
                Recent, "get", lambda *key, p=kept: get(*key) if forgetting.random() < p else None
            )
            for turn in range(3):
                fields = {"id": f"job{turn}", "conversation": "c", "archive": False}
                assert (await solve(client, f"Part {turn}", **fields))[0].output == "Read."
                assert await client.job(f"job{turn}").archived(30)
            runs.append([request.body for request in model.requests])
            model.requests.clear()
            keys = client.redis.keys
            jobs = (key for turn in range(3) for key in keys.of_job(f"job{turn}"))
            await client.redis.call("DEL", keys.conversation("c"), *jobs)
    assert runs[0] == runs[1] == runs[2]


async def test_a_conversation_goes_on_where_no_redis_is_installed(tmp_path):
    with ScriptedModel(pages(2) * 3) as model:
        agent = Agent([page], model=model, settings_path=tmp_path)
        agent.settings.redis.url = "memory"
        async with agent:
            for _ in range(3):
                assert (await agent.arun("Read", conversation="c", archive=False)).output == "Read."
    assert all(map(extends, model.requests, model.requests[1:]))


def spoiling(context, tools):
    if len(context.calls) == 3:
        return Reply([call.output["n"] for call in context.calls])
    for call in context.calls:
        call.output["n"] += 100
    return Call("page", {"n": len(context.calls)})


async def test_a_strategy_that_changes_its_context_gets_a_fresh_one_each_turn(reader, monkeypatch):
    monkeypatch.setattr("pentabus.agents.planner.handler.import_object", lambda *_: spoiling)
    with ScriptedModel() as model:
        result, _ = await solve(await reader(model, strategy="own.spoiling"))
    assert result.output == [0, 1, 2]


async def test_only_the_new_jobs_of_a_conversation_are_read_and_no_deleted_one_stays(configure):
    redis, parsed = Connection(configure().redis), []
    cache, key = ConversationCache(redis), redis.keys.conversation("c", "ann")

    async def after(*command):
        parsed.clear()
        await redis.call(command[0], key, *command[1:])
        found = await cache.get("ann", "c", lambda text: parsed.append(text) or text)
        assert found == await redis.call("LRANGE", key, 0, -1)
        return len(parsed)

    assert await after("RPUSH", *"abcde") == 5
    assert await after("RPUSH", *"fg") == 2
    assert await after("LTRIM", 2, -1) == 0
    assert await after("LREM", 0, "e") == 4
    assert await after("RPUSH", *range(200)) == 204
    assert await after("DEL") == 0
    assert await after("RPUSH", "g") == 1
    cache.close()
    await redis.close()


async def test_turns_share_a_connection_to_the_model(fleet):
    from benchmarks.agents import model, task

    connections = []

    async def serve(*streams):
        connections.append(streams[1])
        await model.serve(*streams)

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        settings = {"name": "m", "base_url": url, "context_tokens": 9000, "native_tools": True}
        client = await fleet([task.step], models={"default": settings})
        result, _ = await solve(client, task.goal_of(5))
        for writer in connections:
            writer.close()
    assert (result.output, len(connections)) == (task.REPLY, 1)


async def test_a_turn_that_is_cancelled_before_its_start_calls_no_model(reader, monkeypatch):
    get = job_cache.JobCache.get

    async def cancelling(cache, id):
        is_later_turn, job = cache.has(id), await get(cache, id)
        if is_later_turn:
            await client.job(id).cancel()
        return job

    monkeypatch.setattr(job_cache.JobCache, "get", cancelling)
    with ScriptedModel(pages(1)[:1]) as model:
        client = await reader(model)
        result, _ = await solve(client)
        assert await client.job(result.id).archived(30)
    assert (result.status, result.nodes["plan#2"].attempts) == ("cancelled", 0)
    assert (result.usage.tokens, len(model.requests)) == (
        model.prompt_tokens + model.completion_tokens,
        1,
    )
