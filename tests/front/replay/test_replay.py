"""Replays of jobs that ran on a scripted model. It fails the test if a replay calls it."""

import asyncio
import threading

import pytest

from pentabus.shared.values import dump
from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.support.tools import Doors, first, hold, say

ACCEPT = {"reason": "fine", "verdict": "accept"}
REACT = {"default": {"strategy": "react"}}


async def test_a_written_plan_replays_with_items_conditions_variables_and_an_approval(bench):
    await bench.start()
    await bench.client.set_variable("rate", 3)
    inner = [say("x", "${{ item }}", when="item > 1"), say("y", "${{ job.id }} ${{ job.date }}")]
    plan = [
        say("a", "${{ inputs.list }}", save_as="fleet.seen", locks=["repo"]),
        {"id": "each", "for_each": "${{ a }}", "plan": inner},
        say("rate", "${{ vars.fleet.rate }}"),
        say("sure", ["${{ each }}", "${{ rate }}"], approval=True),
    ]
    job = await bench.client.submit(
        {"plan": plan, "inputs": {"list": [1, 2**62]}, "checks": ["vars.fleet.rate == 3"]}
    )
    await first(job, "job.waiting")
    await job.approve("sure")
    result = await job.wait()
    await bench.client.unset_variable("seen")
    assert result.status == "done"
    await bench.matches(result)
    assert await bench.client.variables() == {"rate": 3}


async def test_a_failure_comes_no_sooner_than_it_did_and_drops_the_same_nodes(bench):
    chain = [say("a", 1), say("b", "${{ a }}"), say("c", "${{ b }}", save_as="ready")]
    late = {"id": "late", "action": "boom", "input": {"after": "ready"}}
    plan = [late, *chain, say("never", approval=True)]
    with ScriptedModel([[say("end", "${{ c }}")], ACCEPT]) as model:
        await bench.start(model)
        result = await bench.run(goal="Count", plan=plan, judge=True)
        assert (result.output, result.nodes["never"].status) == (1, "skipped")
        await bench.matches(result)
        await bench.matches(result, models={})  # no model need be configured


async def test_a_changed_prompt_is_named_and_the_replay_goes_on(bench):
    with ScriptedModel([Calls(("ehco", {})), [say("a", "hi")]]) as model:
        await bench.start(model, agents={"default": {"pinned": "Be brief."}})
        result = await bench.run(goal="Greet")
        await bench.matches(result)
        replayed = await bench.replay(result, agents={"default": {"pinned": "Be wordy."}})
    found = replayed.divergences[0]
    assert (found.node, found.what) == ("plan#1", "message 1 (system) of its model request differs")
    assert "Be brief." in found.recorded and "Be wordy." in found.replayed
    assert replayed.output == "hi"


async def test_a_goal_about_tomorrow_replays_with_the_same_dates(bench):
    with ScriptedModel([[say("a", "hi")]]) as model:
        await bench.start(model)
        result = await bench.run(goal="Greet me for tomorrow", start_at="2020-01-01T00:00:00Z")
        assert "today is" in model.requests[0].text
        assert "2020" not in model.requests[0].text
        await bench.matches(result)


async def test_a_replay_stops_where_the_record_has_no_answer(bench):
    with ScriptedModel(
        [Calls(("echo", {"value": 1})), Calls(("echo", {"value": 2})), "3"]
    ) as model:
        await bench.start(model, agents=REACT)
        result = await bench.run(goal="Count")
        replayed = await bench.replay(
            result, agents={"default": {"strategy": "react", "max_steps": 2}}
        )
        assert (replayed.status, replayed.divergences[0].node) == ("escalated", "plan#2")
        result = await bench.run(
            plan=[say("a", 1), say("b", 2, when="a > 1"), say("c", "${{ b }}")]
        )
    recording = await bench.recording(result)
    recording.node("a").output = "5"

    async def edited(_):
        return recording

    bench.recording = edited
    replayed = await bench.replay(result)
    assert (replayed.status, replayed.error) == (
        "failed",
        "the record has no answer past a divergence",
    )
    assert [(d.node, d.what) for d in replayed.divergences] == [
        ("b", "echo was not called in the record")
    ]


async def test_turns_routes_sub_agents_and_a_conversation_replay(bench):
    def reply(request):
        since = max(at for at, m in enumerate(request.messages) if m["role"] == "user")
        heard = [m["content"] for m in request.messages[since:] if m["role"] == "tool"]
        if "Be brief." in request.text:
            return (
                heard[0].upper()
                if heard
                else Calls(("echo", {"value": request.last.splitlines()[0]}), ("boom", {}))
            )
        return " + ".join(heard) or Calls(
            ("worker", {"goal": "north"}), ("worker", {"goal": "south"})
        )

    agents = {
        "default": {"routes": {"up": {"when": "true", "agent": "boss", "approval": True}}},
        "boss": {"strategy": "react", "tools": ["worker", "echo", "boom"]},
        "worker": {"description": "Works", "strategy": "react", "pinned": "Be brief."},
    }
    with ScriptedModel(reply) as model:
        await bench.start(model, agents=agents)
        results = []
        for goal in ("Survey", "Again", "Once more"):
            job = await bench.client.submit({"goal": goal, "judge": False, "conversation": "c"})
            await first(job, "job.waiting")
            await job.approve("plan#1")
            results.append(await job.wait())
    assert results[1].output == "GOAL: NORTH + GOAL: SOUTH"
    await bench.matches(results[1])


async def test_what_a_server_refused_shapes_the_replay_as_it_did_the_run(bench):
    refusals = [HttpError(400, "does not support tools"), HttpError(400, "maximum context length")]
    with ScriptedModel([*refusals, Calls(("echo", {"value": 1})), "one", HttpError(401)]) as model:
        await bench.start(model, agents=REACT)
        done, failed = await bench.run(goal="Count"), await bench.run(goal="Count")
    assert (done.output, failed.status) == ("one", "failed")
    await bench.matches(done)
    await bench.matches(failed)


async def test_a_plan_that_failed_while_it_streamed_replays(bench):
    broken = dump([say("a", 1), {"id": "b", "action": "boom", "depends_on": "a"}])[:-1] + ","
    with ScriptedModel([Stream([broken, threading.Event()]), [say("c", "${{ a }}")]]) as model:
        await bench.start(model)
        result = await bench.run(goal="Count")
    assert (result.output, result.nodes["plan#1"].status) == (1, "skipped")
    await bench.matches(result)


async def test_a_cancelled_job_replays_up_to_its_cancel_even_without_its_tools(bench):
    doors = Doors()
    await bench.start(tools=[doors.tool])
    job = await bench.client.submit([hold("a"), hold("b", depends_on="a")])
    doors.open(await doors.arrival())
    await doors.arrival()
    await job.cancel("Ada")
    await bench.matches(await job.wait())


async def test_a_rejection_an_answer_and_an_agents_timeout_replay(bench):
    goes_on = {"on_failure": "continue"}
    plan = [
        say("no", approval=True, **goes_on),
        {"id": "slow", "action": "worker", "input": {"goal": "Wait"}, "timeout": 0.2, **goes_on},
        {"id": "who", "action": "ask_human", "input": {"question": "Who?"}},
    ]
    with ScriptedModel(lambda request: Stream(end="stall")) as model:
        await bench.start(model, agents={"worker": {}})
        job = await bench.client.submit(plan)
        await first(job, "node.waiting", "no")
        await first(job, "node.waiting", "who")
        await job.reject("no", "too dear")
        await job.answer("who", "Ada")
        result = await job.wait()
    replayed = await bench.replay(result)
    assert (replayed.output, replayed.divergences) == ("Ada", [])
    assert "too dear" in replayed.nodes["no"].error and "timed out" in replayed.nodes["slow"].error


async def test_a_replay_runs_a_workflows_code_of_today(bench, tmp_path):
    await bench.start()
    result = await bench.run(plan=[{"id": "w", "action": "twice", "input": {"value": 1}}])
    same = await bench.replay(result)
    assert (same.output, same.divergences) == ([1, 1], [])
    (tmp_path / "changed").touch()
    [found] = (await bench.replay(result)).divergences
    assert 'step2 was echo {"value":1}, and is now echo {"value":2}' in found.what


async def test_a_failed_workflow_replays_to_the_same_error(bench):
    await bench.start()
    result = await bench.run(plan=[{"id": "w", "action": "doomed"}])
    replayed = await bench.replay(result)
    assert (replayed.error, replayed.divergences) == (result.error, [])


RULES = """
import pathlib
from pentabus.strategy import Call, Escalate, Retry

def note():
    with (pathlib.Path(__file__).parent / "calls").open("a") as calls:
        print("rule", file=calls)

def guard(context, move):
    note()
    said = move.arguments["value"] if isinstance(move, Call) else move.output
    return {"no": Retry("Not that."), "stop": Escalate("Enough.")}.get(said)

def shout(context, text):
    note()
    return text.upper()
"""


@pytest.mark.parametrize("last", ["yes", "stop", [say("a", "yes")], [say("a", "stop")]])
async def test_guards_and_filters_are_not_run_again(bench, tmp_path, last):
    (tmp_path / "replayed_rules.py").write_text(RULES)
    agent = {"guards": "replayed_rules.guard", "filters": "replayed_rules.shout"}
    with ScriptedModel(
        [Calls(("echo", {"value": "no"}), ("echo", {"value": "a"})), "no", last]
    ) as m:
        await bench.start(m, agents={"default": agent})
        result = await bench.run(goal="Try")
    await bench.matches(result)


async def test_a_steered_job_replays(bench):
    asked, sent = threading.Event(), threading.Event()

    def slow(request):
        asked.set()
        return Stream([sent, "Hello"])

    with ScriptedModel([slow, "Bonjour"]) as model:
        await bench.start(model)
        job = await bench.client.submit("Greet")
        await asyncio.to_thread(asked.wait)
        await job.steer("In French")
        sent.set()
        result = await job.wait()
    replayed = await bench.replay(result)
    assert (replayed.output, replayed.divergences) == ("Bonjour", [])
