"""Choose how events are shown: a live graph on a terminal, and plain lines anywhere else."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from typing import Protocol, TextIO

from pentabus.cli.log import Log
from pentabus.shared.events import Event


class View(Protocol):
    closed: bool

    def show(self, events: Iterable[Event]) -> None: ...

    def paused(self) -> AbstractContextManager[None]:
        """Leave the terminal to a prompt."""


class _Lines(Log):
    @contextmanager
    def paused(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def open_view(stream: TextIO | None, verbose: bool) -> AsyncIterator[View]:
    if stream is None:
        with open(os.devnull, "w") as nowhere:
            yield _Lines(nowhere)
    elif stream.isatty() and os.environ.get("TERM") != "dumb":
        from pentabus.cli.live import LiveView

        async with LiveView(stream, verbose) as view:
            yield view
    else:
        yield _Lines(stream, verbose)
