import asyncio
from contextlib import AsyncExitStack

import httpx2
import pytest

from pentabus.dashboard.server import Server, listen
from tests.front.dashboard.jobs import TOKEN, TOOLS


@pytest.fixture
async def dashboard(fleet):
    """Start a fleet and its dashboard. Return a client of the fleet, and one of the API."""
    async with AsyncExitStack() as stack:

        async def dashboard(tools=(), **sections):
            client = await fleet(tools=[*TOOLS, *tools], **sections)
            server = Server(client, TOKEN, stack.enter_context(listen("127.0.0.1", 0)))
            serving = asyncio.create_task(server.run_until_stopped())
            stack.push_async_callback(asyncio.wait_for, serving, 60)
            stack.callback(server.stop)
            headers = {"Authorization": f"Bearer {TOKEN}"}
            api = httpx2.AsyncClient(
                base_url=f"{server.url}api/", headers=headers, trust_env=False, timeout=60
            )
            return client, await stack.enter_async_context(api)

        yield dashboard
