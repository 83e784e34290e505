"""Say once that Redis is in trouble, and once that it is over, however many calls are hit."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from redis.exceptions import ResponseError

from pentabus.shared.errors import BusError

log = logging.getLogger("pentabus")

_CALM_SECONDS = 2  # trouble that returns sooner than this is the same outage


class Outage:
    """The connections of one process share it, across threads."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._said: set[str] = set()
        self._retrying = 0
        self._relief: threading.Timer | None = None

    def tell(self, error: BusError) -> None:
        # Resets, refusals, silence and loading are all one outage; a refused write is another.
        refused = isinstance(error.__cause__, ResponseError)
        kind = type(error.__cause__).__name__ if refused else "away"
        with self._lock:
            if kind not in self._said:
                self._said.add(kind)
                log.warning("%s; trying again until it works", str(error).rstrip("."))

    @contextmanager
    def retrying(self) -> Iterator[None]:
        """Wrap the retries of one call. The outage ends a while after the last one has passed."""
        with self._lock:
            self._retrying += 1
            self.close()
        passed = False
        try:
            yield
            passed = True
        finally:
            with self._lock:
                self._retrying -= 1
                if not self._retrying:
                    self._relief = threading.Timer(_CALM_SECONDS, self._end, [passed])
                    self._relief.daemon = True
                    self._relief.start()

    def close(self) -> None:
        if self._relief:
            self._relief.cancel()

    def _end(self, passed: bool) -> None:
        with self._lock:
            if not self._retrying:
                self._said.clear()
                if passed:
                    log.warning("Redis at %s works again", self._address)
