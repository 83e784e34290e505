"""What the page shows is what happens: edits, JSON, runs and repeats, in a real browser."""

import re

from playwright.async_api import expect

from pentabus import Context, ToolError, tool
from pentabus.shared.values import dump
from tests.front.dashboard.jobs import (
    button,
    card,
    expire,
    go,
    hold_back,
    lose_a_reply,
    node,
    question,
    reach,
    section,
)

ODD = '{"2026":9400111899223197428490,"10":48.0,"2":[{"__proto__":null},[],"a\\"}:"]}'


async def packed(locator):
    return re.sub(r"\s", "", await locator.inner_text())


async def test_a_card_shows_the_call_that_will_run(dashboard, visit):
    @tool
    async def pay(eur: object, note: object = None) -> list[object]:
        return [eur, note]

    client, api = await dashboard([pay])
    call = {"action": "pay", "input": {"eur": 10, "note": 0}, "approval": True}
    job = await client.submit({"plan": [{"id": id, **call} for id in "abc"]})
    page = await visit(api, "inbox")
    edits = {"a": '{"eur": 9999, "note": 0}', "b": '{"eur": 10.0, "note": false}'}
    for id, typed in (edits | {"c": '{"eur": 1, "note": 0}'}).items():
        await card(page, id).get_by_text("Change the arguments").click()
        await card(page, id).get_by_label("Arguments").fill(typed)
        await card(page, id).get_by_text("Change the arguments").click()
        assert await packed(card(page, id).locator("pre")) == typed.replace(" ", "")
    await page.reload()
    await expect(card(page, "a")).to_contain_text("You changed eur: 10 → 9999")
    await button(card(page, "a"), "Discard the changes").click()
    await button(card(page, "a"), "Approve").click()
    await button(card(page, "b"), "Approve").press("Enter")
    await job.approve("c", by="ann", input={"eur": 2})
    outputs = {id: dump(node.output) for id, node in (await job.wait()).nodes.items()}
    assert outputs == {"a": "[10,0]", "b": "[10.0,false]", "c": "[2,0]"}
    await expect(card(page, "c")).to_contain_text("approved by ann, with changed arguments")
    assert await packed(card(page, "c").locator("pre")) == '{"eur":2,"note":0}'


async def test_json_passes_unchanged_and_what_is_sent_again_counts_once(dashboard, visit):
    client, api = await dashboard()
    waits = [{"id": id, "action": "wait_for_event", "input": {"name": "n"}} for id in "ab"]
    waits[1]["depends_on"] = "a"
    job = await client.submit({"id": "j", "plan": [*waits, node("c", "${{ a }}", "b")]})
    page = await visit(api, "jobs/j")
    await expect(page.get_by_text('a waits for the event "n"')).to_be_visible()

    async def send(value):
        await button(page, "Send an event").click()
        await page.get_by_label("Name").fill("n")
        await page.get_by_label("Value").fill(value)
        await button(page, "Send").click()

    await lose_a_reply(page, "**/signal")
    await send(ODD)
    await expect(page.locator("dialog output")).to_contain_text("does not answer")
    await page.reload()
    await send(ODD)
    await send("9400111899223197428490")
    nodes = (await job.wait()).nodes
    assert (dump(nodes["a"].output), nodes["b"].output) == (ODD, 9400111899223197428490)
    assert await packed(section(page, "Output")) == ODD
    await page.locator('[data-node="c"]').click()
    assert await packed(section(page, "Input")) == f'{{"value":{ODD}}}'


async def test_a_page_a_link_a_card_and_a_dialog_keep_to_their_run(dashboard, visit):
    client, api = await dashboard()

    async def submit(id, value):
        spec = {"id": id, "goal": "Pay", "plan": [node("pay", value, approval=True)], "user": "bo"}
        return await reach(await client.submit(spec), "job.waiting")

    first, other = await submit("j", "first"), await submit("k", "other")
    page = await visit(api, "inbox")
    await expect(page.locator(".request > p:has(a)")).to_have_text(
        ["Pay · job j · for bo", "Pay · job k · for bo"]
    )
    await go(page, "jobs/k")
    await go(page, "jobs/j")
    await button(page, "Cancel").click()
    await expect(page.locator("dialog .subject strong")).to_have_text("j")
    link = page.url
    await page.go_back()
    await expect(page.locator("dialog")).to_be_hidden()
    await other.cancel()

    await page.goto(link)
    await expect(card(page, "pay")).to_contain_text("first")
    held = await hold_back(page, "**/graph?*")
    await first.cancel()
    await expire(client, first)
    later = await submit("j", "later")
    await button(page, "Approve").click()
    await expect(card(page, "pay")).to_contain_text("belongs to another job")
    await button(page, "Cancel").click()
    await button(page, "Cancel the job").click()
    await expect(page.locator("dialog output")).to_contain_text("belongs to another job")
    assert (await later.status()).status == "waiting"
    await button(page, "Close").click()
    held.set()
    for _ in ("open", "opened again"):
        await expect(page.get_by_text("A later job has the same id")).to_be_visible()
        await expect(page.locator(".title .pill")).to_have_text("cancelled")
        await page.reload()
    await page.get_by_role("link", name="Open it").click()
    await expect(card(page, "pay")).to_contain_text("later")


async def test_an_archived_job_resumes_with_secrets_and_each_request_has_its_own_ending(
    dashboard, visit
):
    keys = []

    @tool
    async def call(ctx: Context) -> None:
        keys.append(ctx.secrets["key"])
        raise ToolError("no")

    client, api = await dashboard([call])
    plan = [{"id": "pay", "action": "call", "approval": True}]
    job = await client.submit({"id": "j", "plan": plan, "secrets": {"key": "the first"}})
    await reach(job, "job.waiting")
    await job.reject("pay", by="alice")
    await expire(client, job)
    page = await visit(api, "jobs/j")
    for decide, ending in [
        (job.cancel, "Nobody decided it, and it is cancelled."),
        (lambda: job.approve("pay", by="bo"), "It was approved by bo."),
    ]:
        await button(page, "Resume").click()
        await page.get_by_label("key").fill("two\nlines")
        await button(page.locator("dialog"), "Resume").click()
        await expect(button(page, "Approve")).to_be_visible()
        await decide()
        await expect(card(page, "pay").last).to_contain_text(ending)
    await job.wait()
    assert keys == ["two\nlines"]
    assert "lines" not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_typing_is_never_taken_for_shortcuts_nor_a_job_for_a_goal(dashboard, visit):
    client, api = await dashboard()
    job = await client.submit({"plan": [question("q", "Which?")]})
    page = await visit(api, "inbox")
    await page.get_by_label("Your answer").press_sequentially("the ")
    await job.answer("q", "mine", by="ann")
    await expect(card(page, "q")).to_contain_text("answered by ann")
    await page.wait_for_function("() => document.activeElement === document.body")
    await page.keyboard.type("fine june")
    assert page.url.endswith("#/inbox") and not await page.locator("dialog").is_visible()
    await page.keyboard.press("Escape")
    await page.keyboard.press("n")
    for text, is_job in {
        "locks: [a]\nplan: [{id: a, action: echo}]": True,
        "Note: our plan: to grow": False,
        "- {id: a, action: echo}": True,
        "- milk\n- eggs\nWhat do these cost?": False,
        "# mine\n---\n  user: bo\n  goal: Pay": True,
        "[urgent] Pay the invoice": False,
        "{goal: Pay}": True,
        "# Report\nWrite it up": False,
        '// mine\n{"goal": "Pay"}': True,
    }.items():
        await page.get_by_label("The goal or the job").fill(text)
        assert await page.get_by_label("A job, in YAML").is_checked() == is_job, text

    await page.get_by_label("The goal or the job").fill("```yaml\n- {id: once, action: echo}\n```")
    await lose_a_reply(page, "**/jobs?id=*")
    await button(page, "Submit").click()
    await expect(page.locator("dialog output")).to_contain_text("does not answer")
    await button(page, "Submit").click()
    await expect(page.locator(".title .pill")).to_have_text("done")
    assert len(await client.jobs()) == 2
