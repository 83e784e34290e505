"""Search and add memories without blocking, and choose whose memories a job uses."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pentabus.agents.attempt import Attempt
from pentabus.agents.memory.facts import Fact, Scope
from pentabus.agents.memory.store import open_store
from pentabus.shared.errors import UnknownJobError
from pentabus.shared.records import SPEC
from pentabus.shared.settings import Settings

_THREADS = 8  # a separate pool: a slow embedding model must not hold up the archive


class Library:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = open_store(settings)
        self._threads = ThreadPoolExecutor(_THREADS, "memory")

    @classmethod
    def of(cls, settings: Settings) -> "Library":
        """Return the instance that a worker's handler and tools share, to load a model once."""
        opened = settings.memory.opened
        library: Library = opened.get("library") or opened.setdefault("library", cls(settings))
        return library

    async def search(
        self, scope: Scope, query: str, limit: int, preferences: int = 0
    ) -> list[Fact]:
        searching = self._threads.submit(self._store.search, scope, query, limit, preferences)
        return await asyncio.wrap_future(searching)

    async def add(self, facts: Sequence[Fact]) -> None:
        await asyncio.wrap_future(self._threads.submit(self._store.add, facts))

    def close(self) -> None:
        self._settings.memory.opened.pop("library", None)
        self._store.close()


async def scope_of(attempt: Attempt) -> tuple[Scope | None, bool]:
    """Return whose memories the attempt works with, and whether its job may add to them."""
    if (user := attempt.assignment.user) is None:
        return None, False
    redis, job = attempt.link.redis, attempt.assignment.job
    if (text := await redis.retry(redis.call, "HGET", redis.keys.job(job), "spec")) is None:
        raise UnknownJobError(f'Redis no longer holds the job "{job}"')
    spec = SPEC.decode(text)
    # A job recalls before it is routed, so it must store under its own agent, not the route's.
    agent = attempt.assignment.agent if "." in attempt.assignment.path else spec.agent
    return Scope(user, agent), spec.archive
