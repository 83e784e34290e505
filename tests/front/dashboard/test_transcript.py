"""An agent's job as a conversation, and its model calls, in a real browser."""

import re
import threading

from playwright.async_api import expect

from pentabus import tool
from pentabus.strategy import Call, Retry
from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.front.dashboard.jobs import button, card, expire, go, lose_a_reply, node

MARKUP = "<b id=made>bold</b>"


@tool
async def refund(eur: int) -> str:
    """Pay money back."""
    return f"paid {eur} {MARKUP}"


def small_refunds(context, move):
    if isinstance(move, Call) and move.arguments.get("eur", 0) > 100:
        return Retry("A manager must do that.")
    return None


async def test_a_job_opens_on_its_transcript_and_is_steered_there(dashboard, visit):
    steered = threading.Event()
    replies = [
        Calls(("refund", {"eur": 500})),
        Calls(("refnud", {"eur": 5})),
        Calls(("refund", {"eur": 50})),
        Stream(["It is ", steered, "paid."]),
        f"已退款 {MARKUP}",
    ]
    agents = {"default": {"guards": [f"{__name__}.small_refunds"]}}
    with ScriptedModel(replies) as model:
        client, api = await dashboard([refund], models={"default": model.settings}, agents=agents)
        job = await client.submit({"id": "j", "goal": "Refund it", "user": "小李"})
        page = await visit(api, "jobs/j")
        entries = page.get_by_label("Transcript").get_by_role("listitem")
        await expect(entries.last).to_contain_text("plan#4")
        box = page.get_by_label("Steer the agent")
        await box.fill("用中文")
        await lose_a_reply(page, "**/steer")
        await box.press("Enter")
        await expect(page.locator(".steering output")).to_contain_text("does not answer")
        await box.press("Enter")
        await expect(entries.last).to_have_text("Steering, not read yet用中文")
        await expect(box).to_have_value("")
        steered.set()
        await job.wait()
    assert model.requests[-1].last == "用中文"
    expected = [
        "小李Refund it",
        'refundrefused{"eur":500}A manager must do that.',
        re.compile('refnudrefused{"eur":5}.*did you mean "refund"'),
        f'refunddonerefund_2{{"eur":50}}paid 50 {MARKUP}',
        "default · plan#4It is paid.",
        "Steering用中文",
        f"default · plan#5已退款 {MARKUP}",
    ]
    await expect(entries).to_have_text(expected)
    await expect(box).to_have_count(0)
    await expire(client, job)
    await page.reload()
    await expect(entries).to_have_text(expected)
    await button(entries.nth(3), "refund").click()
    await expect(page.locator(".sheet h2")).to_have_text("refund_2")
    assert await page.locator("#made").count() == 0

    await client.submit({"id": "nobodys", "plan": [{"id": "a", "action": "echo"}]})
    await page.locator(".title").get_by_role("link", name="小李").click()
    await expect(page.locator("td.user")).to_have_text(["小李"])
    await button(page, "All users").click()
    await expect(page.locator("td.user")).to_have_text(["", "小李"])


async def test_estimates_thinking_broken_replies_and_pauses_are_shown_as_such(dashboard, visit):
    opened = threading.Event()
    thought = {"choices": [{"delta": {"reasoning": "Let me see."}}]}
    replies = [
        Calls(("helper", {"goal": "Greet"})),
        Calls(("echo", {"value": 1})),
        Stream([opened, "<think>Hm.</think>Half a", " rep"], end="cut"),
        HttpError(503, retry_after=0.5),
        Stream([thought, "Hello."], usage=False),
        "Done.",
    ]
    agents = {"default": {}, "helper": {"description": "Helps", "tools": ["echo"]}}
    with ScriptedModel(replies) as model:
        priced = model.settings | {"price": {"input": 1, "output": 1}}
        client, api = await dashboard(models={"default": priced}, agents=agents)
        job = await client.submit({"id": "j", "goal": "Have the helper greet"})
        page = await visit(api, "jobs/j")
        await button(page, "Its transcript").click()
        await expect(page.get_by_label("Transcript")).to_contain_text("helper.plan#2")
        await go(page, "jobs/j?node=helper")
        spent = page.locator(".sheet .facts div", has_text="Spent")
        await expect(spent).to_have_text(re.compile(r"Spent[\d,]+ tokens"))
        opened.set()
        await expect(spent).to_contain_text("about")
        tokens = (await job.wait()).usage.tokens
    await expect(page.locator(".title")).to_contain_text(f"Tokensabout {tokens:,}Costabout $")

    await go(page, "jobs/j?node=helper.plan%232")
    shown = page.locator(".exchange details:has(> summary:text-matches('^Reply')) pre")
    await expect(shown).to_have_text(["Hm.", "Half a rep", "Let me see.", "Hello."])
    pauses = page.locator(".times li", has_text="pause before a retry")
    await expect(pauses).to_have_text(re.compile(r"[5-9]\d\d ms|\d\.\d s"))
    await go(page, "jobs")
    await expect(page.locator("tbody")).to_contain_text(f"about {tokens:,}about $")


async def test_the_calls_inside_a_loop_or_a_program_are_shown(dashboard, visit):
    amounts = [*range(24), "2\u202e5"]
    loop = {"id": "each", "action": "refund", "for_each": amounts, "input": {"eur": "${{ item }}"}}
    program = "I pay.\n```python\nrefund(eur=7)\n```"
    with ScriptedModel([Calls(("plan", {"nodes": [loop]})), "No.", program]) as model:
        agents = {"default": {}, "coder": {"strategy": "code"}}
        client, api = await dashboard([refund], models={"default": model.settings}, agents=agents)
        await (await client.submit({"id": "loop", "goal": "Refund all"})).wait()
        await (await client.submit({"id": "code", "goal": "Refund", "agent": "coder"})).wait()
    page = await visit(api, "jobs/loop")
    entries = page.get_by_label("Transcript").get_by_role("listitem")
    await expect(entries.nth(-2)).to_have_text("and 5 more calls")
    await expect(entries.nth(-3)).to_contain_text('failedeach[24]{"eur":"2\\u202e5"}')
    await go(page, "jobs/code")
    await expect(entries).to_have_text(
        [
            "UserRefund",
            "coder · plan#1I pay.",
            re.compile(r"flow.programdoneprogramrefund\(eur=7\)"),
            f'refunddoneprogram.step1{{"eur":7}}paid 7 {MARKUP}',
        ]
    )


async def test_a_transcript_says_who_speaks_why_it_waits_and_what_came_before(dashboard, visit):
    routes = {"all": {"when": "true", "agent": "billing", "approval": True}}
    agents = {"default": {"routes": routes}, "billing": {}}
    with ScriptedModel([HttpError(503, "overloaded", retry_after=30)]) as model:
        client, api = await dashboard(models={"default": model.settings}, agents=agents)
        await (await client.submit({"plan": [node("a", "bad")], "conversation": "c"})).wait()
        job = await client.submit({"id": "j", "goal": "Again", "conversation": "c"})
        page = await visit(api, "jobs/j")
        entries = page.get_by_label("Transcript").get_by_role("listitem")
        await expect(entries.last).to_contain_text('the route "all" needs approval')
        await expect(card(page, "plan#1")).not_to_contain_text("Change the arguments")
        await job.approve("plan#1")
        await expect(entries).to_have_text(
            [
                "User(a written plan)",
                "Earlier reply(this ended as failed)",
                "UserAgain",
                re.compile("billing · plan#2running.*overloaded"),
            ]
        )
        await expect(page.locator(".title")).to_contain_text("default → billing")
        await job.cancel()


async def test_a_long_transcript_can_be_read_to_its_start(dashboard, visit):
    client, api = await dashboard()
    messages = [{"role": "user", "content": f"第{number}条"} for number in range(600)]
    await client.submit(
        {"id": "j", "goal": "Go", "messages": messages, "start_at": "2999-01-01T00:00Z"}
    )
    page = await visit(api, "jobs/j")
    await page.get_by_role("button", name="Show earlier messages").click()
    await expect(page.locator(".transcript > li").first).to_have_text("User第0条")
