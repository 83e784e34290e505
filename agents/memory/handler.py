"""The handler that runs the Memory worker's nodes."""

import asyncio

from pentabus.agents.attempt import Attempt
from pentabus.agents.memory.archive.database import Database, DatabaseError
from pentabus.agents.memory.archiver import Archiver
from pentabus.agents.memory.facts import Fact, Scope, is_wish
from pentabus.agents.memory.library import Library, scope_of
from pentabus.agents.runtime.bus_client import BusClient
from pentabus.shared.errors import SettingsError
from pentabus.shared.messages import Done, Failed, Outcome
from pentabus.shared.redis.bus import read_workers
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

_LONGEST_RECALLED = 500  # characters of one memory in a Planner's prompt
_SECONDS = {"recall": 45, "learn": 120}  # timeouts; a job can do without either
_CATCH_UP_SECONDS = 5


class Memory:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._archiver = Archiver(settings)
        self._library = Library.of(settings)
        # Running `learn` nodes of a wish or of a paused conversation, with their scopes.
        self._wishes: dict[asyncio.Future[None], Scope | None] = {}

    async def handle(self, attempt: Attempt) -> Outcome:
        if (action := attempt.assignment.node.action or "") not in _SECONDS:
            return await self._archiver.handle(attempt)
        goal = attempt.assignment.node.input["goal"] or ""
        try:
            async with asyncio.timeout(_SECONDS[action]):
                facts = await (self._recall if action == "recall" else self._learn)(attempt, goal)
        except TimeoutError:
            return Failed(f"could not {action} within {_SECONDS[action]} s")
        return Done.of([f.brief() | {"text": shorten(f.text, _LONGEST_RECALLED)} for f in facts])

    async def start_upkeep(self, link: BusClient) -> None:
        """Its worker takes no node until this returns."""
        if not link.info.private:
            await self._share_database(link)
        await self._archiver.start_upkeep(link.redis)

    async def close(self) -> None:
        await self._archiver.close()
        self._library.close()

    async def _share_database(self, link: BusClient) -> None:
        """Workers with a database each would each hold a part of the jobs and memories."""
        try:
            own = link.info.database = await asyncio.to_thread(Database(self._settings).identity)
        except DatabaseError:  # each job's archiving reports it
            return
        for other in await link.redis.retry(read_workers, link.redis):
            if other.database not in (None, own):
                raise SettingsError(
                    f"the Memory worker {other.name} uses another database; stop it, "
                    "or set memory.url to one database that all Memory workers reach"
                )

    async def _recall(self, attempt: Attempt, goal: str) -> list[Fact]:
        """Search the memories, after a short wait for preferences that are still being stored."""
        memory, (scope, _) = self._settings.memory, await scope_of(attempt)
        if scope is None:
            return []
        if pending := [wish for wish, owner in self._wishes.items() if owner in (scope, None)]:
            await asyncio.wait(pending, timeout=_CATCH_UP_SECONDS)
        return await self._library.search(scope, goal, memory.top_k, memory.preferences)

    async def _learn(self, attempt: Attempt, goal: str) -> list[Fact]:
        from pentabus.agents.memory.lessons import learn

        learnt: asyncio.Future[None] = asyncio.Future()
        wishes = self._wishes if is_wish(goal) or "paused" in attempt.assignment.node.input else {}
        wishes[learnt] = None  # every recall waits for it until its scope is known
        try:
            wishes[learnt] = scope = (await scope_of(attempt))[0]
            return await learn(attempt, self._settings, self._library, scope) if scope else []
        finally:
            del wishes[learnt]
            learnt.set_result(None)
