"""The page in a real browser."""

import asyncio
import json
import threading

from playwright.async_api import expect

from pentabus import ToolError, tool
from pentabus.testing import ScriptedModel, Stream
from tests.front.dashboard.jobs import TOKEN, box, button, expire, node, question, reach

MARKUP = "<b id=made>bold</b><img src=none>"


async def test_a_goal_is_submitted_grows_as_it_is_planned_and_is_approved(dashboard, visit):
    rest = threading.Event()
    call = {"text": MARKUP, "account": 2**63 - 1, "to": "a\u202eb"}
    first, second = json.dumps(node("look", MARKUP)), json.dumps(node("pay", call, approval=True))
    plan = Stream([f"[{first}, ", '{"id"', rest, second.removeprefix('{"id"'), "]"])
    with ScriptedModel([plan, {"reason": MARKUP, "verdict": "accept"}]) as model:
        _, api = await dashboard(models={"default": model.settings})
        page = await visit(api)
        await expect(page.get_by_text("No jobs yet")).to_be_visible()
        assert TOKEN not in page.url
        await page.keyboard.press("n")
        await page.keyboard.insert_text(json.dumps({"goal": f"Pay {MARKUP}", "judge": True}))
        await page.keyboard.press("Control+Enter")

        await button(page, "graph").click()
        await expect(box(page, "look", "done")).to_be_visible()
        await expect(box(page, "plan#1", "running")).to_be_visible()
        rest.set()
        await expect(box(page, "pay", "waiting")).to_be_visible()
        shown = await page.locator(".request pre").inner_text()
        assert json.loads(shown) == {"value": call}
        assert "a\\u202eb" in shown
        await page.get_by_text("Change the arguments").click()
        await page.get_by_label("Arguments").fill("{")
        await button(page, "Approve").click()
        await expect(page.locator(".request output")).to_contain_text("not valid JSON")
        await page.get_by_label("Arguments").fill(json.dumps({"value": call | {"to": "c"}}))
        await button(page, "Approve").click()
        await expect(page.locator(".title .pill")).to_have_text("done")
        assert f'"account":{2**63 - 1},"to":"c"' in model.requests[1].last

    await box(page, "evaluate#1", "done").click()
    await page.get_by_text("Request as sent").click()
    sent = await page.locator("details:has(> :text('Request as sent')) > pre").inner_text()
    assert json.loads(sent) == model.requests[1].body
    await expect(page.locator("details:has(> :text('Reply: stop')) > pre")).to_contain_text(MARKUP)
    await expect(page.locator("h1")).to_have_text(f"Pay {MARKUP}")
    await button(page, "timeline").click()
    waited = page.locator(".row.critical:has(.name:text-is('pay')) [title^='approval']")
    await expect(waited).to_have_count(1)
    await button(page, "events").click()
    await expect(page.locator(".events.scroll")).to_contain_text(MARKUP)
    assert await page.locator("#made, main img").count() == 0


async def test_the_keyboard_signs_in_answers_cancels_resumes_and_searches(dashboard, visit):
    tries = []

    @tool(idempotent=True, retry=1)
    async def shaky() -> None:
        """Fail the first time."""
        tries.append(1)
        if len(tries) == 1:
            raise ToolError("not this time")

    client, api = await dashboard(tools=[shaky])
    await expire(
        client, await client.submit({"id": "old", "plan": [{"id": "s", "action": "shaky"}]})
    )
    plan = [question("ask", "Which?"), node("pay", "${{ ask }}", approval=True)]
    job = await reach(await client.submit({"id": "new", "plan": plan}), "job.waiting")
    page = await visit(api, token=None)
    keys = page.keyboard

    async def tab_to(target):
        await expect(target).to_be_visible()
        for _ in range(30):
            if await target.evaluate("element => element === document.activeElement"):
                return
            await keys.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    async def enter(target, text=""):
        await tab_to(target)
        await keys.insert_text(text)
        await keys.press("Enter")

    await enter(page.get_by_label("Token"), "wrong")
    await expect(page.locator("output")).to_contain_text("not this dashboard's token")
    await keys.press("Control+a")
    await enter(page.get_by_label("Token"), TOKEN)
    await expect(page.locator("tbody tr")).to_have_count(2)

    await keys.press("i")
    await tab_to(page.get_by_label("Your answer"))
    await keys.type("fin")  # each is a shortcut, outside a field
    async with page.expect_response("**/inbox"):  # what was typed outlives a refresh
        await page.evaluate("dispatchEvent(new Event('stale'))")
    await enter(page.get_by_label("Your answer"), "e")
    await expect(page.locator(".request pre")).to_contain_text('"fine"')
    await enter(page.get_by_role("link", name="new", exact=True).last)
    await enter(button(page, "Cancel"))
    await enter(button(page, "Cancel the job"))
    await enter(button(page, "Resume"))
    await enter(page.get_by_label("nodes", exact=True), "50")
    await enter(
        page.get_by_role("textbox", name="Reason"), "too dear"
    )  # Enter here must not approve
    await expect(page.locator(".title .pill")).to_have_text("failed")
    assert "too dear" in (await job.status()).error
    assert (await job.record()).budget.nodes == 50

    await keys.press("j")
    await expect(page.get_by_label("Search jobs")).to_be_visible()
    await keys.press("/")
    await keys.type("OLD")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await enter(page.get_by_role("link", name="old"))
    await expect(page.locator(".title")).to_contain_text("the archive")
    await tab_to(page.get_by_label("Graph"))
    await keys.press("ArrowDown")
    for words in ("not this time", "attempt 2"):
        await expect(page.locator(".sheet")).to_contain_text(words)
    await keys.press("Escape")
    await expect(page.locator(".sheet")).to_have_count(0)


async def test_among_2000_nodes_the_failed_one_is_a_click_away(dashboard, visit):
    client, api = await dashboard()
    each = node("each", "${{ item }}", for_each="${{ inputs.items }}", on_failure="continue")
    tangle = [node(f"n{n}", after={f"n{n // 2}", f"n{n // 3}"} if n else ()) for n in range(999)]
    items = ["long" * 9000, *range(998), "bad"]
    job = await client.submit({"id": "big", "inputs": {"items": items}, "plan": [*tangle, each]})
    await job.wait()
    page = await visit(api, "jobs/big")
    await expect(page.locator("[data-node]")).to_have_count(2000)
    async with page.expect_download() as saving:  # the output is too long to show whole
        await page.get_by_text("Save all").first.click()
    assert json.loads((await (await saving.value).path()).read_text()) == [*items[:-1], None]
    await button(page, "1 failed").click()
    await expect(page.locator(".sheet .notice")).to_have_text("a bad value")
    await expect(box(page, "each[999]", "failed")).to_be_in_viewport()

    await button(page, "timeline").click()
    await expect(page.locator(".row#selected", has_text="each[999]")).to_be_in_viewport()
    assert await page.locator(".row").count() < 100
    await page.get_by_label("Timeline").press("ArrowUp")
    await expect(page.locator(".sheet h2")).to_have_text("each[998]")
    await page.get_by_label("Filter nodes").fill("n998")
    await expect(page.locator(".rows .name")).to_have_text(["n998"])


async def test_every_page_fits_a_phone_in_the_dark_and_says_when_it_is_not_live(dashboard, visit):
    client, api = await dashboard()
    long = "long" * 30
    plan = [node(long, long, approval=True)]
    spec = {"id": long, "goal": long, "judge": False, "locks": [long], "plan": plan}
    await asyncio.gather(
        client.set_variable(long, long), client.add_schedule("s", "0 0 1 1 *", plan)
    )
    await reach(await client.submit(spec), "job.waiting")
    page = await visit(api, viewport={"width": 360, "height": 700}, color_scheme="dark")
    overflow = """[document.documentElement, ...document.querySelectorAll(".card")]
        .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.outerHTML)"""
    views = (f"jobs/{long}?node={long}&view={view}" for view in ("graph", "timeline", "events"))
    for route in ("jobs", "inbox", "fleet", *views):
        await page.goto(f"{api.base_url.join('/')}#/{route}")
        await expect(page.locator(".card", has_text=long).first).to_be_visible()
        assert await page.evaluate(overflow) == [], route

    await expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
    await button(page, "Switch between light and dark").click()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    for offline in (True, False):
        await page.context.set_offline(offline)
        await expect(page.get_by_text("Not live")).to_have_count(int(offline))
    await client.job(long).approve(long)
    await expect(page.locator(".events.scroll b", has_text="job.done")).to_have_count(1)
    await expect(page.locator(".events.scroll b", has_text="job.submitted")).to_have_count(1)
