"""Give the conversations that 0.2.0 stored to their users. Only the archive knows whose they are.

It kept one list for each name, which is now that of jobs with no user. A turn of a named user moves
to that user. Any other stays, and is copied to the local user: 0.2.0 did not tell those two apart.
"""

from collections import defaultdict

from pentabus.agents.memory.archive.eraser import Eraser
from pentabus.shared.records import SPEC
from pentabus.shared.redis.connection import Connection
from pentabus.shared.redis.conversations import replace_turns
from pentabus.shared.redis.scan import scan
from pentabus.shared.users import LOCAL_USER
from pentabus.shared.values import load

_DONE = "conversations_assigned"  # a field of the fleet's hash


async def assign_old_conversations(redis: Connection, archive: Eraser) -> None:
    if await redis.call("HEXISTS", redis.keys.fleet, _DONE):
        return
    start = redis.keys.conversation("")
    async for keys in scan(redis, start):
        for key in keys:
            while not await _assign(redis, archive, key.removeprefix(start)):
                pass
    await redis.call("HSET", redis.keys.fleet, _DONE, 1)


async def _assign(redis: Connection, archive: Eraser, name: str) -> bool:
    keys = redis.keys
    texts: list[bytes] = await redis.call("LRANGE", keys.conversation(name), 0, -1)
    old = {text: turn["job"] for text in texts if "user" not in (turn := load(text))}
    if not (jobs := list(old.values())):
        return True
    users = {run.job: run.user for run in await archive.runs(jobs=jobs)}
    specs = await redis.script("fields", list(map(keys.job, jobs)), ["spec"])
    users |= {job: SPEC.decode(spec).user for job, spec in zip(jobs, specs, strict=True) if spec}
    kept: list[bytes] = []
    given: defaultdict[str, list[bytes]] = defaultdict(list)
    for text in texts:
        if text in old:
            given[keys.conversation(name, user := users.get(old[text]) or LOCAL_USER)].append(text)
            if user != LOCAL_USER:
                continue
            text = b'{"user":null,' + text[1:]  # marked, so that it is copied once
        kept.append(text)
    return await replace_turns(redis, keys.conversation(name), texts, kept, given)
