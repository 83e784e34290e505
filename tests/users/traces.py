"""Run jobs to their end, and read all that a fleet has stored."""

import asyncio
from contextlib import closing

import sqlalchemy as sa

from pentabus.agents.memory.store import open_store

READS = {
    b"string": ["GET"],
    b"hash": ["HGETALL"],
    b"list": ["LRANGE", 0, -1],
    b"set": ["SMEMBERS"],
    b"zset": ["ZRANGE", 0, -1],
    b"stream": ["XRANGE", "-", "+"],
    b"none": ["EXISTS"],
}


def call(action, **input):
    return {"id": action, "action": action, "input": input}


def learning(request):
    return "worth remembering" in request.messages[0]["content"]


def lessons(*memories):
    keys = ("text", "topic", "category")
    return {"lasting": True, "memories": [dict(zip(keys, one, strict=True)) for one in memories]}


async def run(client, goal=None, **fields):
    job = await client.submit({"goal": goal, **fields})
    await job.wait(60)
    assert await job.archived(60)
    return await job.status()


async def eventually(check):
    async with asyncio.timeout(60):
        while not await check():
            await asyncio.sleep(0.02)


async def idle(client):
    async def is_idle():
        return not await client.records.jobs()

    await eventually(is_idle)


def memories(settings, user=None):
    with closing(open_store(settings)) as store:
        return store.facts(user)


async def places_of(word, client):
    """Name the Redis keys, the tables and the files that hold a word."""
    redis, settings, found = client.redis, client.settings, set()
    for key in await redis.call("KEYS", f"{redis.keys.prefix}*"):
        command, *rest = READS[await redis.call("TYPE", key)]
        if word in f"{key} {await redis.call(command, key, *rest)}":
            found.add(key.decode().removeprefix(redis.keys.prefix))
    url = settings.memory.url or f"sqlite:///{settings.state_folder}/pentabus.db"
    engine, schema = sa.create_engine(url, poolclass=sa.NullPool), sa.MetaData()
    schema.reflect(engine)
    with engine.connect() as db:
        found |= {
            t.name
            for t in schema.tables.values()
            if word in str([*map(tuple, db.execute(t.select()))])
        }
    # Another process reads them: to close one of SQLite's files here would drop its locks.
    grep = await asyncio.create_subprocess_exec(
        "grep", "-rlF", word, ".", cwd=settings.folder, stdout=asyncio.subprocess.PIPE
    )
    return found | set((await grep.communicate())[0].decode().split())
