import secrets

import pytest
from redis import Redis

from pentabus.client.blocking import Client
from tests.chaos.ledger import Ledger
from tests.chaos.rig import Rig
from tests.support.processes import until


class ClientRig(Rig):
    """A rig with the tools that tests control, and a client."""

    client = None

    def connect(self, url, **options):
        namespace = f"test-{secrets.token_hex(4)}"
        self.configure(url, namespace=namespace, tools="tests.survival.tools", **options)
        self.client = Client(settings=self.settings)

    def job(self, *plan, **fields):
        return self.client.submit({"plan": list(plan), "archive": False, **fields})

    def started(self, count=1, node=None):
        """Wait until tools have started so many times, and return those calls."""
        return until(lambda: len(calls := self.ledger.calls(node)) >= count and calls)

    def leftovers(self):
        """The keys of work in progress that are not empty."""
        keys = self.keys
        with Redis.from_url(self.settings.redis.url) as redis:
            streams = [keys.inbox, keys.reports, *redis.keys(keys.queue("*"))]
            others = (keys.live, keys.leases, keys.locks)
            return [*filter(redis.xlen, streams), *filter(redis.exists, others)]

    def let_go(self, attempt=None):
        (self.folder / (f"go.{attempt}" if attempt else "go")).touch()


@pytest.fixture
def rig(tmp_path):
    with ClientRig(tmp_path) as rig:
        yield rig
        if rig.client:
            rig.client.close()


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)
