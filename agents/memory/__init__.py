"""The Memory worker: it archives ended jobs, recalls before a plan, and learns from a result."""

from pentabus.agents.attempt import Attempt
from pentabus.agents.memory.archiver import Archiver
from pentabus.agents.memory.library import Library, scope_of
from pentabus.shared.messages import Done, Outcome
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

_LONGEST_RECALLED = 500  # characters of one memory in a Planner's prompt


class Memory:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._archiver = Archiver(settings)
        self._library = Library.of(settings)

    async def handle(self, attempt: Attempt) -> Outcome:
        node, memory = attempt.assignment.node, self._settings.memory
        if node.action == "recall":
            scope, _ = await scope_of(attempt)
            goal = node.input["goal"] or ""
            facts = await self._library.search(scope, goal, memory.top_k, memory.preferences)
        elif node.action == "learn":
            from pentabus.agents.memory.lessons import learn

            facts = await learn(attempt, self._settings, self._library)
        else:
            return await self._archiver.handle(attempt)
        return Done.of([f.brief() | {"text": shorten(f.text, _LONGEST_RECALLED)} for f in facts])

    async def close(self) -> None:
        await self._archiver.close()
        self._library.close()
