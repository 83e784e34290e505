"""Choose how events are shown: a live graph on a terminal, and plain lines anywhere else."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from pentabus.shared.events import Event


class View:
    """Shows nothing."""

    closed = False  # its reader has gone

    def show(self, events: Iterable[Event]) -> None:
        pass

    def paused(self) -> AbstractContextManager[None]:
        """Leave the terminal to a prompt."""
        return nullcontext()
