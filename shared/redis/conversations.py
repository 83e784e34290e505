"""Change the turns that a conversation has stored."""

from collections.abc import Container, Mapping

from pydantic_core import to_json

from pentabus.shared.redis.connection import Connection
from pentabus.shared.values import dump, load


async def replace_turns(
    redis: Connection,
    key: str,
    read: list[bytes],
    kept: list[bytes],
    given: Mapping[str, list[bytes]],
) -> bool:
    """Keep some turns, and put others first in other conversations. False if one came meanwhile."""
    lists = map(to_json, (kept, *given.values()))
    return bool(await redis.script("turns", [key, *given], [read[-1], *lists]))


async def drop_turns(redis: Connection, key: str, jobs: Container[str]) -> None:
    """Later turns' transcripts may quote these jobs. Without one, a Planner writes it anew."""
    while texts := await redis.call("LRANGE", key, 0, -1):
        turns = [turn for turn in map(load, texts) if turn["job"] not in jobs]
        kept = [dump(turn | {"memos": []}).encode() for turn in turns]
        if len(kept) == len(texts) or await replace_turns(redis, key, texts, kept, {}):
            return
