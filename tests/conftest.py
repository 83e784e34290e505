import asyncio
import gc
import secrets
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from pentabus.agents.roles import build_worker
from pentabus.client import AsyncClient
from pentabus.coordinator.process import Coordinator
from pentabus.shared.configuration import settings_from
from pentabus.shared.messages import ROLES
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from tests.support.processes import ROOT, Processes

# A shell ignores Ctrl-C for a background command, and the processes of tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_finish():
    """Keep the collector from walking every imported library, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def redis_url():
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        yield processes.redis("--appendonly", "yes").url


@pytest.fixture
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return folder


@pytest.fixture
def configure(redis_url, tmp_path):
    """Make settings with a namespace and a folder of this test's own."""
    own = {"url": redis_url, "namespace": f"test-{secrets.token_hex(4)}"}

    def configure(**sections):
        return settings_from(sections | {"redis": own | sections.get("redis", {})}, tmp_path)

    return configure


@pytest.fixture
async def fleet(configure):
    """Start a Coordinator and a worker in this process, and return a client of theirs."""
    started = []

    async def fleet(tools=(), roles=ROLES, declared=(), **sections):
        settings = configure(tools=list(declared), **sections)
        coordinator, background = Coordinator(settings), BackgroundLoop()
        worker = build_worker(settings, roles, tools=tools, queues=["*"])
        leading = asyncio.wrap_future(background.submit(coordinator.run()))
        working = asyncio.create_task(worker.run())
        client = AsyncClient(settings=settings)
        started.append((coordinator, background, worker, leading, working, client))
        await worker.ready.wait()
        while not await client.leader():
            await asyncio.sleep(0.005)
        return client

    yield fleet
    for coordinator, background, worker, leading, working, client in started:
        worker.stop()
        await working
        coordinator.stop()
        await leading
        background.close()
        await client.close()
