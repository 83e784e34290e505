import asyncio
from contextlib import asynccontextmanager

from pentabus.agents.roles import build_worker
from pentabus.fleet import working


async def start(client, name, job=None, **given):
    plan = [{"id": "w", "action": name, "input": given}]
    return await client.submit({"plan": plan, **(job or {})})


@asynccontextmanager
async def executor(client, *tools):
    async with working(build_worker(client.settings, ["executor"], tools=tools)):
        yield


async def eventually(check):
    """Wait for something that no event announces. `check` may return an awaitable."""
    async with asyncio.timeout(30):
        while not (await found if asyncio.iscoroutine(found := check()) else found):
            await asyncio.sleep(0.01)
