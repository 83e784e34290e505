"""Each strategy and its guards on a fleet, with a scripted model."""

import asyncio
import itertools

import pytest

from pentabus import tool
from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.support.tools import Doors, first, hold, say, solve, texts

REACT = {"strategy": "react"}
STRICT = REACT | {"max_repeats": 3}
both_ways = pytest.mark.parametrize("native", [True, False], ids=["native", "json"])


def echoes(*values):
    return Calls(*(("echo", {"value": value}) for value in values))


def pieces(*calls):
    return Stream([{"choices": [{"index": 0, "delta": {"tool_calls": [c]}}]} for c in calls])


@tool(read_only=True)
async def double(n: int) -> int:
    """Double a number."""
    return 2 * n


@both_ways
async def test_react_sees_its_results_and_streams_its_reply(staffed, native):
    reply = "It is forty-two, or 四十二."
    replies = [Calls(("double", {"n": 21})), reply if native else {"reply": reply}]
    with ScriptedModel(replies) as model:
        result, events = await solve(
            await staffed(model, REACT, [double], {"native_tools": native})
        )
    assert (result.status, result.output) == ("done", reply)
    assert ("tools" in model.requests[0].body) == native
    assert model.requests[1].last.splitlines()[0].endswith("42")
    assert "".join(texts(events, "text.delta")) == reply
    assert result.usage.prompt_tokens == model.prompt_tokens


async def test_the_calls_of_one_turn_run_side_by_side(staffed):
    doors = Doors()
    with ScriptedModel([Calls(("hold", {"name": "a"}), ("hold", {"name": "b"})), "ok"]) as model:
        solving = asyncio.create_task(solve(await staffed(model, REACT, [doors.tool])))
        assert {await doors.arrival(), await doors.arrival()} == {"a", "b"}
        doors.open("b", "a")
        await solving
    assert [message["content"] for message in model.requests[1].messages[-2:]] == ["a", "b"]


async def test_a_server_without_tools_is_asked_in_json_from_then_on(staffed):
    refusal = HttpError(400, "small does not support tools")
    with ScriptedModel([refusal, echoes(1), {"reply": "ok"}]) as model:
        result, _ = await solve(await staffed(model, REACT))
    assert result.output == "ok"
    assert ["tools" in request.body for request in model.requests] == [True, False, False]
    assert model.requests[1].body["response_format"]["type"] == "json_schema"


async def test_a_model_that_takes_tools_only_without_reasoning_keeps_its_reasoning(staffed):
    refusal = HttpError(400, "Function tools with reasoning_effort are not supported for m")
    with ScriptedModel([refusal, echoes(1), {"reply": "ok"}]) as model:
        await solve(await staffed(model, REACT | {"reasoning": "high"}))
    assert ["tools" in request.body for request in model.requests] == [True, False, False]
    assert [request.body["reasoning_effort"] for request in model.requests] == ["high"] * 3


@pytest.mark.parametrize(("server", "lacking"), [("deepseek", ""), ("other", None)])
async def test_thoughts_go_back_and_deepseek_gets_the_field_with_every_reply(
    staffed, server, lacking
):
    thought = {"choices": [{"delta": {"reasoning_content": "hmm"}}]}
    replies = [Stream([thought, *echoes(1).stream(1).pieces]), echoes(2), "maybe", "yes"]
    with ScriptedModel(replies) as model:
        client = await staffed(model, REACT, options={"server": server})
        await solve(client, checks=["output == 'yes'"])
    said = [message for message in model.requests[-1].messages if message["role"] == "assistant"]
    assert [message.get("reasoning_content") for message in said] == ["hmm", lacking, lacking]


@pytest.mark.parametrize(
    "sent",
    [
        [
            {"index": 0, "id": "a", "function": {"name": "double", "arguments": '{"n"'}},
            {"index": 1, "id": "b", "function": {"name": "double", "arguments": '{"n": 2}'}},
            {"index": 0, "function": {"arguments": ": 1}"}},
        ],
        [{"function": {"name": "double", "arguments": f'{{"n": {n}}}'}} for n in (1, 2)],
        [
            {"index": 0, "id": f"c{n}", "function": {"name": "double", "arguments": {"n": n}}}
            for n in (1, 2)
        ],
    ],
    ids=["interleaved", "no index and no id", "one index and parsed arguments"],
)
async def test_native_calls_are_put_together_however_they_are_streamed(staffed, sent):
    with ScriptedModel([pieces(*sent), "ok"]) as model:
        await solve(await staffed(model, REACT, [double]))
    said, *results = model.requests[1].messages[-3:]
    assert [message["content"] for message in results] == ["2", "4"]
    assert [call["id"] for call in said["tool_calls"]] == [m["tool_call_id"] for m in results]


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (pieces({"function": {"name": "double", "arguments": '{"n": '}}), "not valid JSON"),
        (Calls(("double", {"n": "many"})), "input.n must be"),
        (Calls(("double", [1])), "must be an object"),
        (Calls(("duoble", {"n": 1})), 'did you mean "double"'),
        (Calls(("boom", {})), "it broke"),
        (Calls(("read_result", {"id": "a", "offset": "inf"})), "input.offset must be"),
        (Calls(("read_result", {"id": "a", "offset": -9})), "input.offset must be"),
    ],
)
async def test_a_broken_call_goes_back_and_the_corrected_one_succeeds(staffed, broken, fault):
    with ScriptedModel([broken, Calls(("double", {"n": 2})), "four"]) as model:
        result, _ = await solve(await staffed(model, REACT, [double]))
    assert (result.status, model.requests[2].last) == ("done", "4")
    assert fault in model.requests[1].last
    [sent_back] = model.requests[1].messages[-2]["tool_calls"]
    assert sent_back["function"]["arguments"].startswith("{")


async def test_a_reference_in_a_models_arguments_stays_text(staffed):
    with ScriptedModel([echoes("${{ inputs.key }}"), "ok"]) as model:
        await solve(await staffed(model, REACT), inputs={"key": "k"})
    assert model.requests[1].last == "${{ inputs.key }}"


async def test_a_call_of_react_waits_for_its_approval_and_a_rejection_is_told(staffed):
    with ScriptedModel([echoes(1), "Then I will not."]) as model:
        client = await staffed(model, REACT, toolbox={"approvals": {"echo": True}})
        job = await client.submit({"goal": "Echo", "judge": False})
        await first(job, "job.waiting")
        await job.reject((await job.status()).waiting[0].node, "not today")
        assert (await job.wait()).output == "Then I will not."
    assert "not today" in model.requests[1].last


async def test_a_rejected_reply_is_reworked(staffed):
    with ScriptedModel(["maybe", "yes"]) as model:
        result, _ = await solve(await staffed(model, REACT), checks=["output == 'yes'"])
    assert result.output == "yes"
    assert "output == 'yes'" in model.requests[1].last


async def test_direct_replies_in_one_call_with_no_tool_on_offer(staffed):
    with ScriptedModel(["Paris"]) as model:
        result, _ = await solve(await staffed(model, {"strategy": "direct"}), "Capital of France?")
    assert result.output == "Paris"
    assert model.requests[0].last == "Goal: Capital of France?"
    assert model.requests[0].body["temperature"] == 0.7


async def test_a_reply_takes_the_form_of_the_output_schema(staffed):
    with ScriptedModel(['{"n": 3}']) as model:
        client = await staffed(model, {"strategy": "direct"})
        result, _ = await solve(client, output_schema={"type": "object", "required": ["n"]})
    assert result.output == {"n": 3}


async def test_single_has_one_round_of_tools(staffed):
    with ScriptedModel([echoes("a", "b"), "a and b"]) as model:
        result, _ = await solve(await staffed(model, {"strategy": "single"}))
    assert result.output == "a and b"
    assert [request.body.get("tool_choice") for request in model.requests] == [None, "none"]
    assert [message["content"] for message in model.requests[1].messages[-3:-1]] == ["a", "b"]


async def test_single_refuses_a_second_round(staffed):
    with ScriptedModel([echoes("a"), echoes("b"), "a"]) as model:
        result, _ = await solve(await staffed(model, {"strategy": "single"}))
    assert (result.output, "echo_2" in result.nodes) == ("a", False)
    assert "no more calls can run" in model.requests[2].messages[-2]["content"]


async def test_a_question_that_needs_no_tool_gets_no_plan(staffed):
    with ScriptedModel([{"reply": "Paris"}]) as model:
        result, _ = await solve(await staffed(model))
    assert result.output == "Paris"


BOOM = [{"id": "b", "action": "boom"}]
CHAIN = [say("a", 1), say("b", "${{ a }}"), say("c", "${{ b }}")]


@pytest.mark.parametrize(
    ("switch", "plans", "reason", "ran"),
    [
        ({"failures": 2}, [BOOM, BOOM], "2 plans in a row failed", set()),
        ({"steps": 2}, [CHAIN], "2 planned nodes have run", {"a", "b"}),
        ({"when": "output == 1"}, [CHAIN], "output == 1", {"a"}),
    ],
)
async def test_hybrid_turns_to_react_once(staffed, switch, plans, reason, ran):
    with ScriptedModel([*plans, Calls(("boom", {"unless": False})), echoes(1), "ok"]) as model:
        client = await staffed(model, {"strategy": "hybrid", "switch": switch})
        result, events = await solve(client)
    assert result.output == "ok"
    [switched] = texts(events, "strategy.switched")
    assert reason in switched
    assert {id for id in "abc" if id in result.nodes and result.nodes[id].status == "done"} == ran


async def test_hybrid_keeps_to_a_plan_that_works(staffed):
    with ScriptedModel([CHAIN]) as model:
        client = await staffed(model, {"strategy": "hybrid", "switch": {"when": "output == 2"}})
        result, events = await solve(client)
    assert (result.output, texts(events, "strategy.switched")) == (1, [])


@pytest.mark.parametrize(
    ("agent", "turn", "cause", "calls"),
    [
        (STRICT, lambda n: echoes("x"), 'a loop: the call echo {"value":"x"} was repeated 3', 3),
        (REACT, lambda n: echoes("x"), "was repeated 10 times", 10),
        (REACT, lambda n: "", "no progress: 4 turns", 4),
        (STRICT, lambda n: echoes(n % 2), "a loop: the call echo", 6),
        (REACT, lambda n: Calls((f"nothing{n}", {})), "no progress: 4 turns", 4),
        (REACT | {"max_steps": 5}, echoes, "5 turns did not reach the goal (max_steps)", 5),
        ({"max_replans": 9}, lambda n: BOOM, "a loop: the call boom", 3),
    ],
    ids=["one call", "a poll", "silence", "two in turn", "errors", "steps", "one plan"],
)
async def test_a_model_that_goes_round_in_circles_is_stopped(staffed, agent, turn, cause, calls):
    numbers = itertools.count()
    with ScriptedModel(lambda request: turn(next(numbers))) as model:
        result, _ = await solve(await staffed(model, agent))
    assert (result.status, len(model.requests)) == ("escalated", calls)
    assert cause in result.error


async def test_an_agent_that_was_stopped_can_be_resumed(staffed):
    with ScriptedModel([*[echoes("x")] * 3, "ok"]) as model:
        client = await staffed(model, STRICT)
        result, _ = await solve(client)
        await client.job(result.id).resume()
        assert (await client.job(result.id).wait()).output == "ok"


async def test_a_resumed_agent_gets_the_same_number_of_turns_again(staffed):
    with ScriptedModel([echoes("x")] * 6) as model:
        client = await staffed(model, STRICT)
        result, _ = await solve(client)
        await client.job(result.id).resume()
        assert "was repeated 3 times" in (await client.job(result.id).wait()).error


async def test_a_goal_that_is_reached_after_a_resume_is_learnt_from(staffed):
    doors = Doors(idempotent=True)
    with ScriptedModel([[hold("a")]]) as model:
        client = await staffed(
            model,
            tools=[doors.tool],
            options={"distils": True},
            roles=["planner", "executor"],
            memory={"top_k": 0},
        )
        job = await client.submit({"goal": "Do it", "user": "ann"})
        await doors.arrival()
        await job.cancel()
        await job.wait()
        await job.resume()
        doors.open("a")
        assert "learn#1" in (await job.wait()).nodes


OWN = """
from pentabus.strategy import Call, Escalate, Reply

async def decide(context, tools):
    if context.goal == "give up":
        return Escalate("too hard")
    if context.goal == "rubbish":
        return 3
    if not context.calls:
        return [Call("echo", {"value": name}) for name in sorted(tools)]
    return Reply([[call.output for call in context.calls], await context.ask("Well?")])
"""


async def test_a_custom_strategy_calls_replies_and_escalates(staffed, tmp_path):
    (tmp_path / "own_strategy.py").write_text(OWN)
    with ScriptedModel(["fine"]) as model:
        client = await staffed(model, {"strategy": "own_strategy.decide", "tools": ["echo", "ls"]})
        done, escalated, failed = [
            (await solve(client, g))[0] for g in ("go", "give up", "rubbish")
        ]
    assert done.output == [["echo", "ls"], "fine"]
    assert (escalated.status, "too hard" in escalated.error) == ("escalated", True)
    assert (failed.status, "must return a Call" in failed.error) == ("failed", True)
