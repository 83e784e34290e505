"""Approvals, questions and other commands, in a real browser."""

import pytest
from playwright.async_api import expect

from pentabus import Flow, InputError, tool, workflow
from tests.front.dashboard.jobs import box, button, card, hold_back, node, question, reach


async def test_no_card_moves_and_the_loser_of_a_race_is_told(dashboard, visit):
    client, api = await dashboard()
    plan = [node("small", 5, approval=True), node("large", 99_999, approval=True)]
    job = await reach(await client.submit({"id": "j", "plan": plan}), "node.waiting", 2)
    page = await visit(api, "inbox")
    await expect(page.locator(".badge")).to_have_text("2")
    place = await button(card(page, "large"), "Approve").bounding_box()

    held = await hold_back(page, "**/api/inbox")
    await job.approve("small", by="the night shift")
    await button(card(page, "small"), "Reject").click()
    lost = "already approved by the night shift; your rejection had no effect"
    await expect(card(page, "small")).to_contain_text(lost)
    held.set()
    await expect(card(page, "small").locator(".outcome")).to_contain_text(lost)
    await expect(page.locator(".badge")).to_have_text("1")
    assert await button(card(page, "large"), "Approve").bounding_box() == place
    with pytest.raises(InputError, match=lost) as refusal:
        await job.reject("small")
    assert "large" not in str(refusal.value)

    # What must move takes no click for a moment.
    await page.clock.install()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 5"))
    await button(page, "Clear the decided ones").click()
    await button(card(page, "large"), "Approve").click()
    await expect(card(page, "large")).to_contain_text("This card moved as you clicked")
    assert (await job.status()).status == "waiting"
    await page.clock.run_for(1000)
    await page.clock.resume()
    await button(card(page, "large"), "Approve").click()
    await expect(card(page, "large")).to_contain_text("It was approved by dashboard.")


async def test_an_answer_has_lines_and_a_draft_is_kept(dashboard, visit):
    client, api = await dashboard()
    plan = [question("one", "Where?"), question("two", "Why?"), node("pay", approval=True)]
    plan = [each | {"on_failure": "continue"} for each in plan]
    job = await reach(await client.submit({"id": "j", "plan": plan}), "node.waiting", 3)
    page = await visit(api, "inbox")
    await card(page, "pay").get_by_label("Reason").press("Enter")
    answer = card(page, "one").get_by_label("Your answer")
    await answer.fill("Mill Lane\nLeeds")
    await answer.press("Shift+Enter")
    await answer.press_sequentially("UK")
    await card(page, "one").get_by_role("link").click()
    await expect(box(page, "one", "waiting")).to_be_visible()
    await page.go_back()
    await expect(page.locator("h1")).to_have_text("Inbox")
    await answer.press("Enter")
    await button(card(page, "two"), "Reject").click()
    await expect(card(page, "two")).to_contain_text("It was rejected by dashboard.")
    await job.approve("pay")
    assert (await job.wait()).nodes["one"].output == "Mill Lane\nLeeds\nUK"


async def test_an_event_is_sent_and_failures_are_run_again(dashboard, visit):
    tries = []

    @tool
    def once_more() -> None:
        tries.append(1)
        assert len(tries) > 1

    @workflow
    async def order(flow: Flow) -> object:
        await flow.sleep(0.1)
        return await flow.event("paid", timeout=3600)

    client, api = await dashboard(tools=[order, once_more])
    plan = [{"id": "f", "action": "once_more", "on_failure": "continue"}]
    job = await client.submit({"id": "j", "plan": [*plan, {"id": "o", "action": "order"}]})
    page = await visit(api, "jobs/j?view=timeline")
    await expect(page.get_by_text('o.step2 waits for the event "paid", until')).to_be_visible()
    await expect(page.locator(".rows .name")).to_have_text(
        ["f", "o", "step1 flow.sleep", "step2 flow.event"]
    )
    await expect(page.locator(".rows .cause").nth(2)).to_contain_text("ms sleep")
    await button(page, "Send an event").click()
    await page.get_by_label("Value").fill('{"eur": 5}')
    await button(page, "Send").click()
    await button(page, "Rerun 1 failure").click()
    await button(page, "Rerun").click()
    await expect(button(page, "3 done")).to_be_visible()
    assert ((await job.wait()).output, len(tries)) == ({"eur": 5}, 2)
