import asyncio
from contextlib import AsyncExitStack

import httpx2
import pytest
from playwright.async_api import async_playwright, expect

from pentabus.dashboard.server import Server, listen
from tests.front.dashboard.jobs import TOKEN, TOOLS
from tests.support.processes import PATIENCE, require

expect.set_options(timeout=PATIENCE * 1000)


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


@pytest.fixture
async def visit(dashboard):
    """Open a dashboard's page, by its link unless the token is None.

    A script's error, or a request to another server, fails the test.
    """
    program, faults = require("chromium"), []
    async with async_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = await playwright.chromium.launch(executable_path=program, args=offline)

        async def visit(api, route=None, token=TOKEN, **options):
            home = str(api.base_url.join("/"))
            page = await browser.new_page(**options)
            page.set_default_timeout(PATIENCE * 1000)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
            page.on(
                "request",
                lambda r: r.url.removeprefix("blob:").startswith(home) or faults.append(r.url),
            )
            await page.goto(f"{home}#token={token}" if token else home)
            if route:
                await page.goto(f"{home}#/{route}")
            return page

        yield visit
        await browser.close()
    assert faults == []
