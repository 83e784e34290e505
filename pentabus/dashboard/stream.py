"""Send events to a browser or a script as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from time import monotonic

from pentabus.shared.errors import PentabusError
from pentabus.shared.events import EVENT, Event

_BATCH = 1000
_TICK_SECONDS = 0.05
_KEEP_ALIVE_SECONDS = 15


async def as_sse(events: AsyncIterator[Event], stopping: asyncio.Event) -> AsyncIterator[bytes]:
    """Send a batch of events each tick. The bounded queue gives backpressure from a slow reader."""
    gathered: asyncio.Queue[Event] = asyncio.Queue(_BATCH)

    async def gather() -> None:
        with suppress(PentabusError):  # the stream ends; the reader gets the error on reconnecting
            async for event in events:
                await gathered.put(event)

    gathering = asyncio.create_task(gather())
    last_sent = monotonic()
    try:
        yield b": open\n\n"
        while not (stopping.is_set() or (gathering.done() and gathered.empty())):
            await asyncio.wait([gathering], timeout=_TICK_SECONDS)
            chunk = b"".join(frame(gathered.get_nowait()) for _ in range(gathered.qsize()))
            if chunk or monotonic() > last_sent + _KEEP_ALIVE_SECONDS:
                last_sent = monotonic()
                yield chunk or b": alive\n\n"
        if gathering.done():
            gathering.result()
    finally:
        gathering.cancel()


def frame(event: Event) -> bytes:
    id = f"id: {event.id}\n".encode() if event.id else b""
    return b"%sdata: %s\n\n" % (id, EVENT.encode(event))
