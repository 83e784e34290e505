"""Choose the inbox entries of a batch. They go in order, except that a huge job gives way briefly.

Parsing a huge job and admitting it each hold up the Coordinator for tenths of a second. Between the
two, the jobs that came meanwhile get a moment in which a small one can run to its end.
"""

import math
from dataclasses import dataclass

from pentabus.coordinator.inbox import Command, Refuse, Resume, Submit, parse_entry
from pentabus.shared.limits import Limits

_HUGE_BYTES = 512 * 1024
_MOMENT_SECONDS = 0.5


@dataclass(slots=True)
class Arrival:
    entry: str
    command: Command
    receipt: bool


class Intake:
    def __init__(self, limits: Limits, poison: dict[str, str]) -> None:
        self._limits = limits
        self._poison = poison
        self._held: Arrival | None = None
        self._until: float | None = None

    @property
    def after(self) -> str:
        """Where to read the inbox from: commits delete the entries, but for one that is held."""
        return self._held.entry if self._held else "0"

    def patience(self, now: float, busy: bool) -> float:
        """How long the next read may block, for all that a held job cares."""
        if self._held is None:
            return math.inf
        self._until = self._until or now + _MOMENT_SECONDS
        return self._until - now if busy else 0

    def take(
        self, entries: list[tuple[bytes, dict[bytes, bytes]]], now: float, busy: bool
    ) -> list[Arrival]:
        held = self._held
        due = held is not None and self._until is not None and now >= self._until
        arrivals: list[Arrival] = []
        named = {held.command.job} if held else set()
        for id, fields in [] if due else entries:
            huge = len(fields.get(b"job", b"")) > _HUGE_BYTES
            if huge and (held or arrivals):
                break
            arrival = self._parse(id.decode(), fields)
            if huge:
                self._held = arrival
                return []
            command = arrival.command
            # One that would start a job which this batch has named must see that job's commit.
            if command.job in named and (held or isinstance(command, Submit | Refuse | Resume)):
                break
            named.add(command.job)
            arrivals.append(arrival)
        if held and not arrivals and (due or entries or not busy):
            self._held = self._until = None
            return [held]
        return arrivals

    def _parse(self, entry: str, fields: dict[bytes, bytes]) -> Arrival:
        error = self._poison.get(entry)
        command = Refuse(entry, error) if error else parse_entry(entry, fields, self._limits)
        return Arrival(entry, command, b"receipt" in fields)
