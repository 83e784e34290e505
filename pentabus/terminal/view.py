"""`View`: the base class of the log, the live graph and the chat transcript."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from pentabus.shared.events import Event


class View:
    """Shows events. This base class shows nothing."""

    closed = False  # set once the output's reader has closed the pipe
    since: float = 0  # a view that only adds lines may leave out what came before

    def show(self, events: Iterable[Event]) -> None:
        pass

    def paused(self) -> AbstractContextManager[None]:
        """Stop drawing while a prompt uses the terminal."""
        return nullcontext()
