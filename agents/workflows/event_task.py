"""The task of a bare `flow.event`, which may get its event while nothing awaits it.

The loser of a race can end like that before it is cancelled. Until the code has looked at it, it
can still be cancelled, as if its event had come a moment later, and the event is given back.
"""

import asyncio
from collections.abc import Callable, Generator
from typing import Any

from pentabus.agents.workflows.loop import FlowTask


class EventTask(FlowTask):
    give_back: Callable[[], object] | None = None  # set while its event is unread
    _withdrawn = False

    @property
    def is_awaited(self) -> bool:
        return len(self._callbacks or ()) > 1  # one is the loop's

    def cancel(self, msg: Any = None) -> bool:
        if self.give_back is None:
            return super().cancel(msg)
        self.give_back()
        self.give_back, self._withdrawn = None, True
        return True

    def cancelled(self) -> bool:
        return self._withdrawn or super().cancelled()

    def done(self) -> bool:
        self.give_back = None
        return super().done()

    def add_done_callback(self, *listed: Any, **named: Any) -> None:
        self.give_back = None
        super().add_done_callback(*listed, **named)

    def result(self) -> Any:
        self._read()
        return super().result()

    def exception(self) -> BaseException | None:
        self._read()
        return super().exception()

    def __await__(self) -> Generator[Any, None, Any]:
        self._read()
        return super().__await__()

    def _read(self) -> None:
        self.give_back = None
        if self._withdrawn:
            raise asyncio.CancelledError
