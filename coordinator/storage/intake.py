"""Choose the inbox entries of a batch: in order, except that a huge job is briefly deferred.

Parsing a huge job and admitting it each block the Coordinator for tenths of a second. A pause
between the two lets small jobs that arrived meanwhile run to their end.
"""

import math
from dataclasses import dataclass

from pentabus.coordinator.inbox import Command, Refuse, Resume, Submit, parse_entry
from pentabus.shared.limits import Limits
from pentabus.shared.redis.connection import Entry

_HUGE_BYTES = 512 * 1024
_DEFER_SECONDS = 0.5


@dataclass(slots=True)
class Arrival:
    entry: str
    command: Command
    receipt: bool


class Intake:
    def __init__(self, limits: Limits, poison: dict[str, str]) -> None:
        self._limits = limits
        self._poison = poison
        self._deferred: Arrival | None = None
        self._until: float | None = None

    @property
    def after(self) -> str:
        """The id to read the inbox after. Commits delete every entry but a deferred one."""
        return self._deferred.entry if self._deferred else "0"

    def patience(self, now: float, busy: bool) -> float:
        """The longest that the next read may block while a huge job is deferred."""
        if self._deferred is None:
            return math.inf
        self._until = self._until or now + _DEFER_SECONDS
        return self._until - now if busy else 0

    def take(self, entries: list[Entry], now: float, busy: bool) -> list[Arrival]:
        deferred = self._deferred
        due = deferred is not None and self._until is not None and now >= self._until
        arrivals: list[Arrival] = []
        named = {deferred.command.job} if deferred else set()
        for id, fields in [] if due else entries:
            huge = len(fields.get(b"job", b"")) > _HUGE_BYTES
            if huge and (deferred or arrivals):
                break
            arrival = self._parse(id.decode(), fields)
            if huge:
                self._deferred = arrival
                return []
            command = arrival.command
            # A command must not overtake its deferred job. Nor may it start a job that this batch
            # has already named, before that job's commit.
            if command.job in named and (deferred or isinstance(command, Submit | Refuse | Resume)):
                break
            named.add(command.job)
            arrivals.append(arrival)
        if deferred and not arrivals and (due or entries or not busy):
            self._deferred = self._until = None
            return [deferred]
        return arrivals

    def _parse(self, entry: str, fields: dict[bytes, bytes]) -> Arrival:
        error = self._poison.get(entry)
        command = Refuse(entry, error) if error else parse_entry(entry, fields, self._limits)
        return Arrival(entry, command, b"receipt" in fields)
