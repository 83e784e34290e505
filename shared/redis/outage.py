"""Log a Redis outage once when it starts and once when it ends, however many calls fail."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from redis.exceptions import ResponseError

from pentabus.shared.errors import BusError

log = logging.getLogger("pentabus")

_CALM_SECONDS = 2  # a failure within this time of the last belongs to the same outage


class Outage:
    """The connections of one process share it, across threads."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._logged: set[str] = set()
        self._retrying = 0
        self._end_timer: threading.Timer | None = None

    def report(self, error: BusError) -> None:
        # Resets, refusals, silence and loading are all one outage; a refused write is another.
        refused = isinstance(error.__cause__, ResponseError)
        kind = type(error.__cause__).__name__ if refused else "away"
        with self._lock:
            if kind not in self._logged:
                self._logged.add(kind)
                log.warning("%s; trying again until it works", str(error).rstrip("."))

    @contextmanager
    def retrying(self) -> Iterator[None]:
        """Wrap the retries of one call. The outage ends shortly after the last retry succeeds."""
        with self._lock:
            self._retrying += 1
            self.close()
        succeeded = False
        try:
            yield
            succeeded = True
        finally:
            with self._lock:
                self._retrying -= 1
                if not self._retrying:
                    self._end_timer = threading.Timer(_CALM_SECONDS, self._end, [succeeded])
                    self._end_timer.daemon = True
                    self._end_timer.start()

    def close(self) -> None:
        if self._end_timer:
            self._end_timer.cancel()

    def _end(self, succeeded: bool) -> None:
        with self._lock:
            if not self._retrying:
                self._logged.clear()
                if succeeded:
                    log.warning("Redis at %s works again", self._address)
