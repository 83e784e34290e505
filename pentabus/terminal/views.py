"""Choose how events are shown: a live graph on a terminal, and plain lines anywhere else."""

import os
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import TextIO

from pentabus.shared.events import Event


class View:
    """Shows nothing."""

    closed = False  # its reader has gone

    def show(self, events: Iterable[Event]) -> None:
        pass

    def paused(self) -> AbstractContextManager[None]:
        """Leave the terminal to a prompt."""
        return nullcontext()


def open_view(stream: TextIO | None, verbose: bool) -> AbstractAsyncContextManager[View]:
    if stream and stream.isatty() and os.environ.get("TERM") != "dumb":
        from pentabus.terminal.live import LiveView

        return LiveView(stream, verbose)
    from pentabus.terminal.log import Log

    return nullcontext(Log(stream, verbose) if stream else View())
