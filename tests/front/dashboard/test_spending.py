"""Spending, published state and resuming, all for jobs that have left Redis."""

from playwright.async_api import expect

from pentabus import Flow, ToolError, workflow
from pentabus.testing import ScriptedModel
from tests.front.dashboard.jobs import reach
from tests.users.traces import call, run


@workflow
async def report(flow: Flow) -> str:
    flow.publish("stage", "half way")
    await flow.call("ask", prompt="Hello")
    raise ToolError("no more")


async def test_a_job_that_has_left_redis_still_counts_and_shows_its_state(dashboard, visit):
    with ScriptedModel(lambda _: "Hi") as model:
        priced = model.settings | {"price": {"input": 1000, "output": 1000}}
        client, api = await dashboard([report], models={"default": priced})
        result = await run(client, id="j", plan=[call("report")], user="<b>小李")
    await client.redis.call("DEL", *client.redis.keys.of_job("j"))
    [row] = (await api.get("spend?by=user&since=2020-01-01")).json()
    assert (row["user"], row["tokens"]) == ("<b>小李", result.usage.tokens)
    assert (await api.get("spend?by=colour")).status_code == 400

    page = await visit(api, "fleet")
    panel = page.get_by_role("region", name="Spending")
    await expect(panel.locator("tbody")).to_contain_text("<b>小李")
    await expect(page.locator(".tiles")).to_contain_text(f"${result.usage.usd:.4f}")
    await panel.get_by_role("button", name="model").click()
    await expect(panel.locator("tbody")).to_contain_text("scripted")

    await page.goto(f"{api.base_url.join('/')}#/jobs/j?run={result.submitted_at}")
    await expect(page.locator("section", has_text="Published").last).to_contain_text("half way")
    await page.get_by_role("button", name="Resume").click()
    async with page.expect_response("**/resume") as resumed:
        await page.locator("dialog").get_by_role("button", name="Resume").click()
    assert (await resumed.value).ok and (await client.job("j").record()).resumed_at


async def test_what_an_unfinished_job_has_spent_is_not_left_out(dashboard, visit):
    ask = {"id": "a", "action": "ask", "input": {"prompt": "Hello"}}
    pause = {"id": "b", "action": "sleep", "input": {"seconds": 9999}, "depends_on": "a"}
    with ScriptedModel(["Hi"]) as model:
        priced = model.settings | {"price": {"input": 1000, "output": 1000}}
        client, api = await dashboard(models={"default": priced})
        job = await reach(await client.submit({"plan": [ask, pause]}), "node.done")
    page, spent = await visit(api, "fleet"), (await job.status()).usage.usd
    await expect(page.locator(".tiles")).to_contain_text(f"Unfinished jobs: ${spent:.4f}")
    await expect(page.locator("tbody .pill")).to_have_text("waiting")
