"""The page while real processes are missing, frozen or killed."""

import asyncio
import re

import httpx2
import pytest
from playwright.async_api import expect

from pentabus.testing import ScriptedModel, Stream
from tests.front.dashboard.jobs import TOKEN, button
from tests.support.processes import PATIENCE, free_port, until
from tests.survival.conftest import rig

__all__ = ["rig"]


@pytest.fixture
def serve(rig):
    port = free_port()

    def serve(token=TOKEN):
        server = rig.start("dashboard", "--port", port, PENTABUS_DASHBOARD_TOKEN=token)
        server.expect("http://")
        return server, httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}/api/")

    return serve


async def test_commands_that_wait_for_a_coordinator_show_what_became_of_them(
    rig, redis_url, serve, visit
):
    rig.connect(redis_url, lease=3)
    coordinator, _ = rig.up("coordinator", "executor")
    job = rig.job({"id": "pay", "action": "effect", "approval": True}, id="j")
    until(lambda: job.status().waiting)
    coordinator.terminate()
    coordinator.exit_code()
    page = await visit(serve()[1], "jobs/j")
    for name in ("no such name", "paid"):
        await button(page, "Send an event").click()
        await page.get_by_label("Name").fill(name)
        await button(page, "Send").click()
    await button(page, "Cancel").click()
    await button(page, "Cancel the job").click()
    await button(page, "Approve").click()
    await expect(page.locator(".outcome")).to_contain_text("Sent. It takes effect once")
    await page.reload()
    await expect(page.locator(".toasts")).to_contain_text("cancel j: Sent.")
    await expect(page.locator(".outcome")).to_contain_text("Sent.")

    await asyncio.to_thread(rig.up, "coordinator")
    refused = "it is cancelled; your approval had no effect"
    await expect(page.locator(".outcome")).to_contain_text(refused)
    await page.keyboard.press("f")
    refusals = [re.compile("no such name: Refused"), re.compile(refused)]
    await expect(page.locator(".toasts .notice")).to_have_text(refusals)
    for _ in refusals:
        await button(page, "Dismiss").first.click()
    await expect(page.locator(".toasts .notice")).to_have_count(0)


async def test_a_frozen_server_or_redis_an_old_link_and_a_new_token(rig, serve, visit):
    redis = rig.redis()
    rig.connect(redis.url, lease=30)
    rig.up("coordinator")
    server, api = serve()
    page = await visit(api)
    await expect(page.locator(".namespace.done")).to_be_visible()
    rig.freeze(server)
    await page.evaluate("dispatchEvent(new Event('stale'))")
    await expect(page.locator(".namespace.failed")).to_be_visible()
    await expect(page.get_by_text("Not live: the dashboard's server")).to_be_visible()
    rig.freeze(redis)
    rig.thaw(server)
    await page.evaluate("dispatchEvent(new Event('stale'))")
    await expect(page.get_by_text(f"Not live: Redis at {redis.url}")).to_be_visible()
    rig.thaw(redis)

    await page.goto(f"{api.base_url.join('/')}#token=old")
    await expect(page.get_by_text("You are still signed in")).to_be_visible()
    await expect(page.locator(".namespace.done")).to_be_visible()
    await button(page, "Dismiss").click()
    await button(page, "New job").click()
    rig.kill(server)
    serve("another")
    await expect(page.locator(".gate")).to_contain_text("no longer takes your token")
    await expect(page.locator("dialog")).to_be_hidden()
    stranger = await visit(api, token="old")
    await expect(stranger.locator(".gate")).to_contain_text("That link's token is not")


async def test_a_killed_planners_request_is_listed_and_counted(rig, redis_url, serve, visit):
    with ScriptedModel([Stream(end="stall"), "Hello."]) as model:
        settings = model.settings | {"price": {"input": 0.001, "output": 0.001}}
        agents = {"default": {"strategy": "direct"}}
        rig.connect(redis_url, lease=2, models={"default": settings}, agents=agents)
        planner, *_ = rig.up("planner", "coordinator", "executor", "memory")
        job = rig.client.submit({"id": "j", "goal": "Greet", "judge": False, "archive": False})
        until(lambda: model.requests)
        rig.kill(planner)
        rig.up("planner")
        tokens = job.wait(PATIENCE).usage.tokens
    page = await visit(serve()[1], "jobs/j?node=plan%231")
    await expect(page.locator(".sheet > .facts")).to_contain_text(f"about {tokens:,} tokens")
    await expect(page.locator(".exchange.failed > summary")).to_contain_text("attempt 1")
    await expect(page.locator(".exchange")).to_have_count(2)
    await expect(page.locator(".title")).to_contain_text(re.compile(r"\$0\.0000+[1-9]"))

    await page.keyboard.press("f")
    await page.set_viewport_size({"width": 390, "height": 700})
    await expect(page.get_by_role("cell", name="$0.0000")).to_be_visible()
    await page.set_viewport_size({"width": 320, "height": 700})
    fleet = await page.get_by_role("link", name="Fleet").bounding_box()
    theme = await button(page, "Switch between light and dark").bounding_box()
    assert fleet["x"] + fleet["width"] <= theme["x"]
