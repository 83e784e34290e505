"""Choose the inbox entries of a batch: in order, except that a huge job waits its turn aside.

A huge job is parsed on a thread, while other jobs come and go. Admitting it then blocks the
Coordinator for a moment, so it first gives way briefly to the small jobs that are under way.
"""

import math
import threading
from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field

from pentabus.coordinator.inbox import (
    Command,
    Erase,
    Refuse,
    Resume,
    SetVariable,
    Submit,
    parse_entry,
)
from pentabus.shared.limits import Limits
from pentabus.shared.redis.connection import Entry

_HUGE_JSON_BYTES = 512 * 1024
_HUGE_YAML_BYTES = 32 * 1024  # it is many times slower to read
_BATCH_BYTES = 512 * 1024
_DEFER_SECONDS = 0.5
_POLL_SECONDS = 0.02


@dataclass(slots=True)
class Arrival:
    entry: str
    command: Command
    receipt: bool


@dataclass(slots=True)
class _Aside:
    """A huge entry, or a command that may be meant for one."""

    entry: str
    fields: dict[bytes, bytes] = field(default_factory=dict)
    parser: threading.Thread | None = None
    arrival: Arrival | None = None  # once it is parsed
    until: float | None = None  # how long it gives way


class Intake:
    def __init__(self, limits: Limits, poison: dict[str, str], live: Container[str]) -> None:
        self._limits = limits
        self._poison = poison
        self._live = live  # the ids of the jobs that the scheduler holds
        self._aside: deque[_Aside] = deque()
        self._seen = "0"

    @property
    def after(self) -> str:
        """The id to read the inbox after. Commits delete every entry but those set aside."""
        return self._seen if self._aside else "0"

    def patience(self) -> float:
        """The longest that the next read may block."""
        if not self._aside:
            return math.inf
        return _POLL_SECONDS if self._aside[0].parser else 0

    def take(self, entries: list[Entry], now: float, busy: bool) -> list[Arrival]:
        if released := self._release(now, busy or bool(entries)):
            return [released]
        arrivals: list[Arrival] = []
        named, size = set[str](), 0
        for id, fields in entries:
            entry, text = id.decode(), fields.get(b"job", b"")
            if _is_huge(text):
                self._aside.append(_Aside(entry, fields))
            elif self._must_wait((arrival := self._parse(entry, fields)).command):
                self._aside.append(_Aside(entry, arrival=arrival, until=now))
            elif arrival.command.job in named and isinstance(
                arrival.command, Submit | Refuse | Resume
            ):
                break  # it may not start a job that this batch has named, before that job's commit
            else:
                named.add(arrival.command.job)
                arrivals.append(arrival)
                size += len(text)
            self._seen = entry
            # What follows an erasure must not find the erased jobs in Redis.
            if size > _BATCH_BYTES or (arrivals and isinstance(arrivals[-1].command, Erase)):
                break
        return arrivals

    def _must_wait(self, command: Command) -> bool:
        """A command must not overtake its job, whose id is unknown while it is being parsed."""
        if not self._aside or isinstance(command, SetVariable):
            return False
        if any(one.arrival and one.arrival.command.job == command.job for one in self._aside):
            return True
        return not isinstance(command, Submit | Refuse) and command.job not in self._live

    def _release(self, now: float, busy: bool) -> Arrival | None:
        if not self._aside:
            return None
        first = self._aside[0]
        if first.arrival is None:
            if first.parser is None:
                first.parser = threading.Thread(target=self._parse_aside, args=[first], daemon=True)
                first.parser.start()
            return None
        first.until = first.until or now + _DEFER_SECONDS
        return None if busy and now < first.until else self._aside.popleft().arrival

    def _parse_aside(self, aside: _Aside) -> None:
        aside.arrival = self._parse(aside.entry, aside.fields)

    def _parse(self, entry: str, fields: dict[bytes, bytes]) -> Arrival:
        error = self._poison.get(entry)
        command = Refuse(entry, error) if error else parse_entry(entry, fields, self._limits)
        return Arrival(entry, command, b"receipt" in fields)


def _is_huge(job: bytes) -> bool:
    if len(job) <= _HUGE_YAML_BYTES:
        return False
    return len(job) > _HUGE_JSON_BYTES or not job[:200].lstrip(b"{[ \t\r\n").startswith(b'"')
