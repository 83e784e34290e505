"""Renew the leader's lease from a second thread while one long batch keeps its loop busy.

Otherwise a standby would take over, meet the same batch, and lose the lead in its turn.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pentabus.coordinator.storage.store import LeaderStore
from pentabus.shared.errors import BusError
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.redis.connection import Connection

_LONGEST_SECONDS = 300  # a batch that takes longer is stuck, and a standby should take over


class LeaseRenewer:
    def __init__(self, store: LeaderStore) -> None:
        self._store = store
        self._redis = Connection(store.redis.settings)
        self._busy_since: float | None = None
        self._background = BackgroundLoop("pentabus-lease")
        self._renewing = self._background.submit(self._renew())

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._busy_since = time.monotonic()
        try:
            yield
        finally:
            self._busy_since = None

    def close(self) -> None:
        self._renewing.cancel()
        self._background.close(self._redis.close())

    async def _renew(self) -> None:
        pause = self._redis.lease / 8
        while True:
            await asyncio.sleep(pause)
            since = self._busy_since
            if since is not None and pause / 2 < time.monotonic() - since < _LONGEST_SECONDS:
                with suppress(BusError):  # the leader's own next call reports an outage
                    await self._store.extend(self._redis)
