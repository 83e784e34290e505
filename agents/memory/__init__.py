"""The Memory worker: it archives ended jobs, and keeps long-term memory."""

from pentabus.agents.attempt import Attempt
from pentabus.agents.memory.archiver import Archiver
from pentabus.shared.messages import Done, Outcome
from pentabus.shared.settings import Settings


class Memory:
    def __init__(self, settings: Settings) -> None:
        self._archiver = Archiver(settings)

    async def handle(self, attempt: Attempt) -> Outcome:
        if attempt.assignment.node.action == "archive":
            return await self._archiver.handle(attempt)
        return Done.of([])

    async def close(self) -> None:
        await self._archiver.close()
