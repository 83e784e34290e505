"""A cache in Redis for the results of read-only tools. Each user has their own."""

import math
from hashlib import sha256
from typing import Any

from pentabus.agents.attempt import Attempt
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.shared.messages import Claim, Done
from pentabus.shared.values import Json, dump, load


class Entry:
    """The cache entry of one call, shared by a user's calls with equal arguments."""

    def __init__(
        self,
        attempt: Attempt,
        tool: Tool,
        given: dict[str, Json],
        arguments: dict[str, Any],
        inputs: Json,
    ) -> None:
        # Key other types by the raw input: their own JSON may hide a part, as a SecretStr's does.
        values = tool.signature.defaults | {
            name: value if isinstance(value, str | int | float) else given.get(name, value)
            for name, value in arguments.items()
        }
        user = attempt.assignment.user
        call = [tool.name, sorted(values.items()), attempt.assignment.workspace, inputs, user]
        digest = sha256(dump(call).encode()).hexdigest()[:32]
        self.claim = Claim(f"cache:{digest}")  # equal calls take turns, so only the first misses
        self._redis = attempt.link.redis
        self._key = self._redis.keys.cache(digest, user)
        self._milliseconds = math.ceil(min(tool.options.cache or 0, 1e9) * 1000)

    async def get(self) -> Done | None:
        stored = await self._redis.retry(self._redis.call, "GET", self._key)
        return None if stored is None else Done(**load(stored))

    async def put(self, done: Done) -> None:
        text = dump({"output": done.output, "details": done.details})
        await self._redis.retry(self._redis.call, "SET", self._key, text, "PX", self._milliseconds)
