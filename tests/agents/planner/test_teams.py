"""Agents as actions, on a fleet with a scripted model."""

import asyncio

from pentabus.testing import Calls, ScriptedModel
from tests.support.tools import Doors, first, offered, solve

WORKER = {"worker": {"description": "Does one task", "strategy": "react", "pinned": "Be brief."}}


def task(id, goal, **fields):
    return {"id": id, "action": "worker", "input": {"goal": goal}, **fields}


def heard(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


async def run(client, plan, **fields):
    return await (await client.submit({"plan": plan, **fields})).wait()


async def test_a_supervisor_calls_workers_that_have_contexts_of_their_own(staffed):
    def reply(request):
        if "Be brief." in request.text:
            return request.last.splitlines()[0].upper()
        calls = Calls(("worker", {"goal": "north"}), ("worker", {"goal": "south"}))
        return " + ".join(heard(request)) or calls

    with ScriptedModel(reply) as model:
        client = await staffed(model, {"strategy": "react"}, agents=WORKER)
        result, _ = await solve(client, "Survey the land")
    assert result.output == "GOAL: NORTH + GOAL: SOUTH"
    assert ["Survey" in request.text for request in model.requests] == [True, False, False, True]
    assert result.usage.prompt_tokens == model.prompt_tokens


async def test_a_sub_agent_cannot_widen_its_parents_tools(staffed):
    with ScriptedModel([Calls(("boom", {})), "I may not"]) as model:
        client = await staffed(model, {"tools": ["worker", "echo"]}, agents=WORKER)
        await run(client, [task("a", "Break it")])
    assert offered(model.requests[0]) == {"echo"}
    assert "unknown or not allowed" in model.requests[1].last


async def test_twenty_sub_agents_stay_under_one_budget(staffed):
    plan = [task("all", "Task ${{ item }}", for_each=list(range(20)))]
    agents = {"worker": {"strategy": "direct"}}
    with ScriptedModel(lambda request: "word " * 70) as model:
        client = await staffed(model, agents=agents, options={"max_output_tokens": 100})
        result = await run(client, plan, budget={"tokens": 1000})
        used = (result.usage.prompt_tokens, result.usage.completion_tokens)
        assert used == (model.prompt_tokens, model.completion_tokens)
        assert (result.status, 800 < sum(used) <= 1000) == ("escalated", True)

        await client.job(result.id).resume({"tokens": 3000})
        assert (await client.job(result.id).wait()).status == "done"
    assert len(model.requests) == 20


async def test_agents_that_want_one_resource_take_turns(staffed):
    doors = Doors()

    def reply(request):
        name = request.messages[1]["content"].removeprefix("Goal: ")
        step = len(heard(request))
        return Calls(("hold", {"name": f"{name}{step}"})) if step < 2 else name

    with ScriptedModel(reply) as model:
        client = await staffed(model, tools=[doors.tool], agents=WORKER)
        running = asyncio.create_task(run(client, [task(x, x, locks=["file"]) for x in "ab"]))
        for _ in range(4):
            doors.open(await doors.arrival())
        assert (await running).status == "done"
    assert "".join(name[0] for name in doors.entered) in ("aabb", "bbaa")


async def test_peers_exchange_messages_and_share_variables(staffed):
    turns = {
        "buyer": [
            Calls(("send_message", {"to": "seller", "text": "I offer 8"})),
            Calls(("receive_message", {})),
            Calls(("get_variable", {"name": "price"})),
        ],
        "seller": [
            Calls(("receive_message", {})),
            Calls(("set_variable", {"name": "price", "value": 8})),
            Calls(("send_message", {"to": "buyer", "text": "Deal"})),
        ],
    }

    def reply(request):
        own = turns["buyer" if "You are buyer. Your peers: seller." in request.text else "seller"]
        return own.pop(0) if own else " ".join(heard(request))

    with ScriptedModel(reply) as model:
        client = await staffed(model, agents=WORKER)
        result = await run(client, [task("buyer", "Buy"), task("seller", "Sell")])
    assert result.nodes["buyer"].output == 'sent to seller {"from":"seller","text":"Deal"} 8'
    assert '{"from":"buyer","text":"I offer 8"}' in result.nodes["seller"].output


async def test_peers_that_add_to_one_variable_lose_nothing(staffed):
    def reply(request):
        adding = [("add_to_variable", {"name": "sum", "amount": 250})] * 5
        return Calls(*adding) if len(heard(request)) < 20 else "added"

    with ScriptedModel(reply) as model:
        client = await staffed(model, agents=WORKER)
        result = await run(client, [task(id, "Add") for id in "abc"])
    totals = [node.output for node in result.nodes.values() if node.action == "add_to_variable"]
    assert sorted(totals) == list(range(250, 15_001, 250))


async def test_of_peers_that_claim_one_variable_only_one_gets_it(staffed):
    def reply(request):
        claim = {"name": "owner", "expected": None, "value": request.last.splitlines()[0]}
        return " ".join(heard(request)) or Calls(("compare_and_set", claim))

    with ScriptedModel(reply) as model:
        result = await run(await staffed(model, agents=WORKER), [task(id, id) for id in "abc"])
    outcomes = [result.nodes[f"{id}.compare_and_set"].output for id in "abc"]
    assert sorted(outcome["set"] for outcome in outcomes) == [False, False, True]
    assert len({outcome["value"] for outcome in outcomes}) == 1


async def test_an_agent_with_no_tool_on_offer_is_not_told_of_peers(staffed):
    with ScriptedModel(lambda request: "Fine") as model:
        client = await staffed(model, agents={"worker": {"strategy": "direct"}})
        await run(client, [task("a", "Review"), task("b", "Review")])
    assert ["peers" in request.text for request in model.requests] == [False, False]


async def test_peers_of_a_second_plan_reach_each_other_by_their_ids(staffed):
    def reply(request):
        if "Be brief." not in request.text:
            return [task("a", "Send"), task("b", "Hear")]
        if "You are a. Your peers: b." in request.text:
            return " ".join(heard(request)) or Calls(("send_message", {"to": "b", "text": "Hi"}))
        return " ".join(heard(request)) or Calls(("receive_message", {}))

    written = [{"id": "a", "action": "boom"}, {"id": "b", "action": "boom"}]
    with ScriptedModel(reply) as model:
        result, _ = await solve(await staffed(model, agents=WORKER), plan=written)
    assert result.output == '{"from":"a","text":"Hi"}'


async def test_peers_that_all_wait_for_each_other_escalate(staffed):
    with ScriptedModel([Calls(("receive_message", {}))] * 2) as model:
        result = await run(await staffed(model, agents=WORKER), [task("a", "A"), task("b", "B")])
    assert result.status == "escalated"
    assert "message" in result.error


async def test_peers_that_never_agree_run_out_of_rounds(staffed):
    def reply(request):
        other = "b" if "You are a." in request.text else "a"
        offer = f"offer {len(heard(request))}"
        return Calls(("send_message", {"to": other, "text": offer}), ("receive_message", {}))

    with ScriptedModel(reply) as model:
        client = await staffed(model, agents={"worker": WORKER["worker"] | {"max_steps": 3}})
        result = await run(client, [task("a", "A"), task("b", "B")])
    assert (result.status, "max_steps" in result.error) == ("escalated", True)


async def test_a_cancel_reaches_into_a_sub_agent(staffed):
    doors = Doors()
    with ScriptedModel([Calls(("hold", {"name": "x"}))]) as model:
        client = await staffed(model, tools=[doors.tool], agents=WORKER)
        job = await client.submit([task("a", "A", locks=["file"])])
        await doors.arrival()
        await job.cancel()
        await first(job, "job.cancelled")
        after = await run(client, [{"id": "next", "action": "echo", "locks": ["file"]}])
    assert after.status == "done"
