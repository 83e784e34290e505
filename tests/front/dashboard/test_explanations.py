"""Why a job is slow or stuck, and finding it, in a real browser."""

import asyncio
import re
import time

import pytest
from playwright.async_api import expect

from pentabus import Flow, ToolError, tool, workflow
from pentabus.testing import HttpError, ScriptedModel
from tests.front.dashboard.jobs import box, button, expire, go, node, reach, section
from tests.support.tools import Doors, hold


async def times(page, api, route):
    """The seconds that a node's panel gives for each cause."""
    await page.goto(f"{api.base_url.join('/')}#/jobs/{route}")
    await expect(page.locator(".sheet h2")).to_have_text(route.partition("=")[2])
    await expect(page.locator(".sheet .events")).to_contain_text("done")
    found = {}
    for line in await page.locator(".times li").all_inner_texts():
        cause, amount, unit = re.fullmatch(r"(.+)\n([\d.]+) (m?s)", line).groups()
        found[cause] = float(amount) / (1000 if unit == "ms" else 1)
    return found


async def test_a_nodes_time_is_split_by_cause_and_adds_up(dashboard, visit):
    doors, tries = Doors(), []

    @tool(idempotent=True, retry=2)
    async def shaky() -> None:
        tries.append(1)
        if len(tries) < 3:
            raise ToolError("not yet")

    with ScriptedModel([HttpError(429, retry_after=0.5), "Hello."]) as model:
        client, api = await dashboard(tools=[doors.tool, shaky], models={"default": model.settings})
        await client.submit({"plan": [hold("first")], "locks": ["repo"]})
        await doors.arrival()
        plan = [
            {"id": "shaky", "action": "shaky", "locks": ["a"]},
            {"id": "ask", "action": "ask", "input": {"prompt": "Greet"}},
            {"id": "each", "action": "sleep", "input": {"seconds": 0.2}},
        ]
        plan[2] |= {"for_each": [1, 2], "concurrency": 1}
        job = await client.submit({"id": "j", "plan": plan, "locks": ["repo"]})
        await reach(job, "job.stalled")
        await asyncio.sleep(0.3)
        doors.open("first")
        result = await job.wait()

    page = await visit(api)
    split = await times(page, api, "j?node=shaky")
    assert split["the job: lock repo"] >= 0.29 and split["pause before a retry"] >= 0.29
    whole = result.nodes["shaky"].ended_at - result.submitted_at
    assert sum(split.values()) == pytest.approx(whole, abs=0.06 * len(split))
    assert (await times(page, api, "j?node=ask"))['the rate limit of the model "default"'] >= 0.49
    assert (await times(page, api, "j?node=each[1]"))["its turn (concurrency: 1)"] >= 0.19
    await button(page, "timeline").click()
    causes = page.locator(".row:has(.name:text-is('shaky')) .cause")
    await expect(causes).to_contain_text("pause before a retry")
    await expect(causes).to_contain_text("the job: lock repo")


@pytest.mark.parametrize("of_job", [True, False])
async def test_the_banner_names_who_holds_the_lock_now(dashboard, visit, of_job):
    doors = Doors()
    client, api = await dashboard(tools=[doors.tool])
    for id in ("J1", "J2", "J3"):
        lock = {"locks": ["repo"]}
        spec = {"plan": [hold(id)], **lock} if of_job else {"plan": [hold(id, **lock)]}
        job = await client.submit({"id": id, **spec})
        waits = "job.stalled" if of_job else "node.waiting"
        await reach(job, "node.started" if id == "J1" else waits)
    page = await visit(api, "jobs/J3")
    for id in ("J1", "J2"):
        holder = f"waits for lock repo, held by {f'job {id}' if of_job else f'{id}/{id}'}"
        await expect(page.locator("main > .notice")).to_contain_text(holder)
        assert holder in (await job.status()).note
        assert holder in (await api.get("jobs?search=J3")).json()["jobs"][0]["note"]
        doors.open(id, "J3")


async def test_jobs_are_found_and_an_id_that_was_used_again_opens_each_run(dashboard, visit):
    client, api = await dashboard()
    goal = "Reconcile the March invoices for Acme, Hauptstraße 1"
    old = {"id": "j", "goal": goal, "judge": False, "plan": [node("old", 1)]}
    await expire(client, await client.submit(old))
    nested = {"id": "new", "plan": [{"id": "inner", "plan": [node("leaf", "bad")]}]}
    await (await client.submit({"id": "j", "plan": [nested]})).wait()
    page = await visit(api)
    rows, search = page.locator("tbody tr"), page.get_by_label("Search jobs")
    await expect(rows).to_have_count(2)
    await search.fill("HAUPTSTRASSE  Invoices")
    await expect(rows).to_have_count(1)
    await page.get_by_role("link", name="Jobs").click()
    await expect(rows).to_have_count(2)
    await expect(search).to_have_value("")

    await page.get_by_role("link", name=goal).click()
    await page.locator('[data-node="old"]').click()
    await expect(page.locator(".sheet .events")).to_contain_text("done")
    await page.go_back()
    await page.get_by_role("link", name="j", exact=True).click()
    await expect(page.locator(".stage .tally")).to_have_text("1 failed")
    await button(page, "timeline").click()
    await expect(page.locator(".rows .name")).to_have_text(["new", "inner", "leaf"])

    await button(page, "New job").click()
    await page.get_by_label("The goal or the job").fill(
        "# mine\nid: j\nplan: [{id: a, action: echo}]"
    )
    await button(page, "Submit").click()
    await expect(page.locator("dialog output")).to_contain_text(
        'the id "j" belongs to a different job'
    )


async def test_a_node_that_failed_before_its_call_shows_what_it_was_given(dashboard, visit):
    @tool
    async def double(n: int) -> int:
        return 2 * n

    client, api = await dashboard([double])
    each = {"id": "each", "action": "double", "input": {"n": "${{ item.n }}"}}
    each |= {"for_each": [{"n": 1}, {"n": "many"}, {"m": 3}], "on_failure": "continue"}
    later = {"id": "later", "action": "double", "input": {"n": "${{ word }}"}, "depends_on": "each"}
    await (await client.submit({"id": "j", "plan": [node("word", "two"), each, later]})).wait()
    page = await visit(api)
    for path, title, text in [
        ("each[1]", "Input", '"n": "many"'),
        ("each[2]", "Refers to", '"m": 3'),
        ("later", "Input", '"n": "two"'),
    ]:
        await go(page, f"jobs/j?node={path}")
        await expect(section(page, title)).to_contain_text(text)


async def test_a_job_that_only_waits_says_so_and_until_when(dashboard, visit):
    @workflow
    async def patient(flow: Flow) -> None:
        await flow.sleep(86_400)

    doors = Doors()
    client, api = await dashboard([doors.tool, patient])
    nap = {"id": "nap", "action": "sleep", "input": {"seconds": 3600}}
    event = {"id": "e", "action": "wait_for_event", "input": {"name": "paid"}}
    jobs = {
        "early": ({"plan": [node("a")], "start_at": "2099-01-04T08:00:00Z"}, "starts at Jan 4"),
        "event": ({"plan": [event, node("a", after="e")]}, 'e waits for the event "paid"'),
        "flow": ({"plan": [{"id": "p", "action": "patient"}]}, r"p.step1 sleeps until \w+ \d"),
        "nap": ({"plan": [nap]}, r"nap sleeps until .*\d:\d\d"),
    }
    for id, (spec, _) in jobs.items():
        await client.submit({"id": id, **spec})
    await client.submit({"id": "busy", "plan": [nap, hold("a")]})
    await doors.arrival()
    page = await visit(api, "jobs?status=waiting", locale="en-US", timezone_id="UTC")
    lines = [re.compile(text) for _, text in reversed(jobs.values())]
    await expect(page.locator("td.fill")).to_have_text(lines)
    await button(page, "running").click()
    await expect(page.locator("td.fill a")).to_have_text(["busy"])
    doors.open("a")
    await expect(page.get_by_text("No job matches")).to_be_visible()
    for id, (_, text) in jobs.items():
        await go(page, f"jobs/{id}")
        await expect(page.locator("main > .notice")).to_have_text([re.compile(text)])
        await expect(page.locator(".title .pill")).to_have_text("waiting")


async def test_every_stop_before_a_resume_is_told_from_the_queue(dashboard, visit):
    tries = []

    @tool
    async def third_time() -> None:
        tries.append(1)
        assert len(tries) == 3

    client, api = await dashboard([third_time])
    job = await client.submit({"id": "j", "plan": [{"id": "a", "action": "third_time"}]})
    for _ in range(2):
        await job.wait()
        await asyncio.sleep(0.3)
        await job.resume()
    await job.wait()
    assert (await times(await visit(api), api, "j?node=a"))["until the resume"] >= 0.59


@workflow
async def count_on(flow: Flow, number: int = 0) -> int:
    await flow.call("echo", value=number)
    await flow.event("next")
    return await flow.continue_as_new(number=number + 1)


async def test_a_page_follows_a_workflow_that_continues_as_new(dashboard, visit):
    client, api = await dashboard(tools=[count_on])
    job = await client.submit({"id": "j", "plan": [{"id": "w", "action": "count_on"}]})
    page = await visit(api, "jobs/j")
    await expect(box(page, "w.step2", "waiting")).to_be_visible()
    sent = time.time()
    await job.signal("next")
    await expect(box(page, "w.step4", "waiting")).to_be_visible()
    await expect(page.locator(".tally .pill")).to_have_text(["1 done", "1 waiting"])
    took = (await api.get("jobs/j/nodes/w.step3")).json()["ended_at"] - sent
    assert sum((await times(page, api, "j?node=w.step3")).values()) < 1.1 * took + 0.005


async def test_a_failed_input_follows_a_reference_to_a_node_listed_later(dashboard, visit):
    client, api = await dashboard()
    pause = {"id": "pause", "action": "sleep", "input": {"seconds": "${{ word }}"}}
    await (await client.submit({"id": "j", "plan": [pause, node("word", "五")]})).wait()
    page = await visit(api, "jobs/j?node=pause")
    await expect(section(page, "Input")).to_contain_text('"seconds": "五"')
