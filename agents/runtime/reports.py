"""Send a worker's messages to the Coordinator. Redis passes on only those with a live token."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from pentabus.shared.messages import MESSAGE, Lost, Message, Report, Started, Turned
from pentabus.shared.redis.connection import Connection, Word

_HOLD_SECONDS = 0.002  # the longest that an outcome waits for the start that follows it

# A token, what becomes of it (see report.lua), and a message.
Item: TypeAlias = tuple[str, Literal["keep", "end", "start", "claim", "open"], bytes]


def items_of(message: Message) -> list[Item]:
    token, text = message.token, MESSAGE.encode(message)
    if isinstance(message, Turned):
        return [(token, "claim", text), (message.step_token, "open", b"")]
    if isinstance(message, Started):
        return [(token, "start", text)]
    ends = isinstance(message, Lost) or (isinstance(message, Report) and not message.lingers)
    return [(token, "end" if ends else "keep", text)]


class Reports:
    def __init__(self, redis: Connection, worker: str, *, copied: bool = False) -> None:
        self._redis, self._worker, self._copied = redis, worker, copied
        self._clock_offset = time.time() - time.monotonic()

    @property
    def now(self) -> float:
        """Redis's clock: the last time that it reported, plus the time elapsed since."""
        return round(self._clock_offset + time.monotonic(), 6)

    async def send(
        self, rows: Sequence[Sequence[Item]], read_to: Mapping[str, bytes] = {}
    ) -> list[bool]:
        """Say for each row whether all of it was accepted. A refusal ends its row.

        Queues are trimmed up to the ids in `read_to`.
        """
        redis, last = self._redis, []
        keys = [
            redis.keys.leases,
            redis.keys.reports,
            redis.keys.format,
            redis.keys.turns,
            *read_to,
        ]
        words: list[Word] = []
        for row in rows:
            for at, (token, effect, text) in enumerate(row):
                words += token, effect, int(at > 0), text
            last.append(len(words) // 4)
        words[:0] = self._worker, round(redis.lease * 1000), *read_to.values()
        reply = await redis.retry(redis.script, "report", keys, words, self._copied)
        self._clock_offset = float(reply[0]) - time.monotonic()
        return [bool(reply[at]) for at in last]


class Held:
    """Outcomes that wait to be sent along with the first message of the attempt after them.

    If Redis refuses one of them, it takes nothing that was to follow.
    """

    def __init__(self, send: Callable[[list[Item]], asyncio.Future[bool]]) -> None:
        self.is_refused = False
        self.is_settled = False  # the line has ended, and Redis has taken all of it
        self.turn: str | None = None  # while a workflow's step runs: the token of its turn
        self._send = send
        self._items: list[Item] = []
        self._timer: asyncio.TimerHandle | None = None
        self._sending: asyncio.Task[bool] | None = None
        self.unanswered: tuple[str, ...] = ()  # the tokens of held outcomes, for any thread

    def add(self, message: Message) -> None:
        items = items_of(message)
        self.turn = message.token if isinstance(message, Turned) else None
        self.unanswered += tuple(token for token, _, _ in items)
        self._items += items
        self._timer = self._timer or asyncio.get_running_loop().call_later(_HOLD_SECONDS, self.send)

    def start(self, started: Started) -> asyncio.Task[bool]:
        """A cancel cannot revoke a step that the Coordinator has not heard of, only its turn."""
        turn: list[Item] = [(self.turn, "keep", b"")] if self.turn else []
        return self.send(turn + items_of(started))

    def send(self, items: Sequence[Item] = ()) -> asyncio.Task[bool]:
        """Send what is held, and then these. The task says whether all was accepted."""
        if self._timer:
            self._timer.cancel()
        held, self._items, self._timer = self._items, [], None
        self._sending = asyncio.create_task(self._send_after(self._sending, held, items))
        return self._sending

    async def _send_after(
        self, earlier: asyncio.Task[bool] | None, held: list[Item], items: Sequence[Item]
    ) -> bool:
        if earlier and not earlier.done():
            await asyncio.wait([earlier])
        if (held or items) and not self.is_refused:
            self.is_refused = not await self._send([*held, *items])
        self.unanswered = self.unanswered[len(held) :]
        return not self.is_refused
