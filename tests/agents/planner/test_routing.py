"""Routes on a fleet, with a scripted model."""

import json

import pytest

from pentabus.testing import Calls, ScriptedModel, Stream
from tests.support.tools import first, say, solve, texts

BILLING = {
    "billing": {"description": "Invoices and refunds", "strategy": "direct", "pinned": "EUR"}
}


def router(**routes):
    return {"strategy": "direct", "routes": routes}


def chooses(route):
    return {"reason": "it fits", "route": route}


async def test_a_rule_routes_before_the_model_is_asked(staffed):
    routes = router(
        vip={"when": "inputs.vip", "reasoning": "high"},
        bills={"when": "goal.contains('invoice')", "agent": "billing"},
    )
    with ScriptedModel(["Sent"]) as model:
        client = await staffed(model, routes, agents=BILLING)
        result, events = await solve(client, "Send my invoice")
    assert result.output == "Sent"
    assert "- EUR" in model.requests[0].text
    assert texts(events, "route.chosen") == ["bills: its rule holds: goal.contains('invoice')"]


async def test_the_model_chooses_by_description_and_a_bad_choice_is_repaired(staffed):
    with ScriptedModel([chooses("sales"), chooses("bills"), "Sent"]) as model:
        client = await staffed(model, router(bills={"agent": "billing"}), agents=BILLING)
        result, events = await solve(client)
    assert "- bills: Invoices and refunds" in model.requests[0].text
    assert (result.output, texts(events, "route.chosen")) == ("Sent", ["bills: it fits"])


async def test_a_route_brings_its_prompt_documents_model_and_reasoning_to_every_turn(
    staffed, tmp_path
):
    (tmp_path / "law.md").write_text("You are a lawyer.")
    (tmp_path / "terms.md").write_text("Returns: 30 days.")
    route = {"prompt": "law.md", "documents": ["terms.md"], "model": "big", "reasoning": "high"}
    agent = router(law={"description": "Law", **route}) | {"strategy": "react"}
    with (
        ScriptedModel([chooses("law")]) as small,
        ScriptedModel([Calls(("echo", {})), "30"]) as big,
    ):
        result, _ = await solve(await staffed(small, agent, models={"big": big.settings}))
    assert result.output == "30"
    for request in big.requests:
        assert "You are a lawyer." in request.text and "Returns: 30 days." in request.text
        assert request.body["reasoning_effort"] == "high"


@pytest.mark.parametrize(("choice", "loaded"), [("haiku", True), ("none", False)])
async def test_a_skill_is_loaded_only_when_it_is_chosen(staffed, tmp_path, choice, loaded):
    (tmp_path / "skills/haiku").mkdir(parents=True)
    text = "\ufeff---\r\nname: haiku\r\ndescription: Short poems\r\n---\r\nCount 5, 7, 5.\r\n"
    (tmp_path / "skills/haiku/SKILL.md").write_text(text, newline="")
    with ScriptedModel([chooses(choice), "Done"]) as model:
        await solve(await staffed(model, {"strategy": "direct", "skills": "skills"}))
    choosing, answering = model.requests
    assert "- haiku: Short poems" in choosing.text and "Count" not in choosing.text
    assert ("Count 5, 7, 5." in answering.text) == loaded


async def test_a_risky_route_waits_for_approval_and_is_not_chosen_again(staffed):
    routes = router(bills={"agent": "billing", "approval": True})
    with ScriptedModel([chooses("bills"), "Sent"]) as model:
        client = await staffed(model, routes, agents=BILLING)
        job = await client.submit({"goal": "Refund", "judge": False})
        await first(job, "job.waiting")
        [waiting] = (await job.status()).waiting
        assert (waiting.input["route"], len(model.requests)) == ("bills", 1)
        await job.approve(waiting.node)
        assert (await job.wait()).output == "Sent"


async def test_a_rejected_route_is_not_taken(staffed):
    routes = router(bills={"agent": "billing", "approval": True, "when": "true"})
    with ScriptedModel() as model:
        client = await staffed(model, routes, agents=BILLING)
        job = await client.submit({"goal": "Refund", "judge": False})
        await first(job, "job.waiting")
        await job.reject((await job.status()).waiting[0].node, "no refunds")
        result = await job.wait()
    assert (result.status, "no refunds" in result.error) == ("escalated", True)


async def test_agents_that_route_to_each_other_end(staffed):
    other = {"other": router(back={"when": "true", "agent": "default"})}
    with ScriptedModel() as model:
        client = await staffed(model, router(on={"when": "true", "agent": "other"}), agents=other)
        result, _ = await solve(client)
    assert (result.status, 'agent "default"' in result.error) == ("escalated", True)


async def test_a_route_is_chosen_once_even_if_the_plan_breaks_off(staffed):
    half = Stream([json.dumps([say("a")])[:-1], ", {"], end="cut")
    with ScriptedModel([chooses("fast"), half, [say("a", 1)]]) as model:
        client = await staffed(model, {"routes": {"fast": {"description": "Quick jobs"}}})
        result, events = await solve(client)
    assert (result.output, texts(events, "route.chosen")) == (1, ["fast: it fits"])
