"""Forks on a standing fleet, with a scripted model."""

from pentabus import Flow, tool, workflow
from pentabus.testing import Calls, ScriptedModel
from tests.support.tools import first, say

ACCEPT = {"reason": "fine", "verdict": "accept"}


async def test_a_fork_runs_a_node_and_its_dependants_and_keeps_the_rest(bench):
    await bench.start()
    plan = [
        say("a", "a${{ inputs.n }}", save_as="last"),
        say("aside", "aside"),
        say("b", "${{ vars.last }} b${{ inputs.n }}", depends_on="a"),
        say("c", "${{ b }} c", save_as="last"),
    ]
    old = await bench.run(plan=plan, inputs={"n": 1}, output="${{ c }}!", checks=["output != ''"])
    new = await (await bench.fork(old, "b", n=2)).wait()
    assert (new.status, new.output, bench.calls()) == ("done", "a1 b2 c!", ["a1 b2", "a1 b2 c"])
    assert bench.notes == ['a is kept as it ran, with the old "n"']
    assert new.id != old.id and await bench.client.job(old.id).status() == old

    assert (await (await bench.fork(new, "b", n=3)).wait()).output == "a1 b3 c!"
    newer = await (await bench.fork(new, "c", value="${{ mine }}")).wait()
    assert (newer.output, bench.calls()) == ("${{ mine }}!", ["${{ mine }}"])


async def test_a_fork_from_inside_one_item_keeps_the_other_items(bench):
    await bench.start()
    inner = [say("x", "x${{ item }}"), say("y", "y${{ x }}")]
    plan = [
        {"id": "each", "for_each": "${{ inputs.list }}", "plan": inner},
        say("z", "${{ each }}"),
    ]
    old = await bench.run(plan=plan, inputs={"list": [1, 2]})
    new = await (await bench.fork(old, "each[1].y", value="new")).wait()
    assert (new.output, bench.calls()) == (["yx1", "new"], ["['yx1', 'new']", "new"])
    [edit] = (await bench.replay(new)).divergences
    assert (edit.node, edit.what, edit.replayed) == (
        "each[1].y",
        "its input differs",
        '{"value":"yx2"}',
    )
    assert (await (await bench.fork(old, "each", list=[7])).wait()).output == ["yx7"]


async def test_what_failed_runs_again_and_an_approval_is_asked_again(bench):
    await bench.start()
    plan = [
        say("a", 1, approval=True),
        {"id": "b", "action": "boom", "when": "inputs.risky"},
        say("c", "${{ a }}", depends_on="b"),
    ]
    job = await bench.client.submit({"plan": plan, "inputs": {"risky": True}})
    await first(job, "job.waiting")
    await job.approve("a")
    old = await job.wait()
    assert old.status == "failed"
    fork = await bench.fork(old, "a", risky=False, value=5)
    await first(fork, "job.waiting")
    assert (await fork.status()).waiting[0].input == {"value": 5}
    await fork.approve("a")
    assert (await fork.wait()).output == 5


async def test_a_goal_is_planned_again_only_from_its_planner(bench):
    plans = [[say("a", 1), say("b", "${{ a }}")], [say("c", 2)], [say("d", 3)]]
    reject = {"reason": "no", "verdict": "reject"}
    with ScriptedModel([plans[0], reject, plans[1], ACCEPT, ACCEPT, plans[2], ACCEPT]) as model:
        await bench.start(model)
        old = await bench.run(goal="Count", judge=True, user="ann")
        new = await (await bench.fork(old, "b")).wait()
        assert (old.output, new.output, bench.calls()) == (2, 1, ["1"])
        assert list(new.nodes) == ["recall#1", "look#1", "plan#1", "a", "b", "evaluate#1"]
        await bench.matches(new)
        newest = await (await bench.fork(old, "plan#1")).wait()
    assert (newest.output, "a" in newest.nodes) == (3, False)


async def test_a_sub_agents_turn_is_forked_and_those_above_it_see_the_new_result(bench):
    def reply(request):
        since = max(at for at, m in enumerate(request.messages) if m["role"] == "user")
        heard = [m["content"] for m in request.messages[since:] if m["role"] == "tool"]
        if "Be brief." in request.text:
            return (
                heard[0].upper() if heard else Calls(("echo", {"value": request.last.split()[1]}))
            )
        return " + ".join(heard) or Calls(
            ("worker", {"goal": "north"}), ("worker", {"goal": "south"})
        )

    agents = {
        "default": {"routes": {"up": {"when": "true", "agent": "boss"}}},
        "boss": {"strategy": "react", "tools": ["worker", "echo"]},
        "worker": {"description": "Works", "strategy": "react", "pinned": "Be brief."},
    }
    with ScriptedModel(reply) as model:
        await bench.start(model, agents=agents)
        await bench.run(goal="Hello", conversation="c")
        old = await bench.run(goal="Survey", conversation="c")
        model.requests.clear()
        new = await (await bench.fork(old, "worker_2.echo", value="west")).wait()
        assert (new.output, bench.calls(), len(model.requests)) == ("NORTH + WEST", ["west"], 2)
        assert model.requests[1].text.count("Hello") == model.requests[1].text.count("Survey") == 1
        assert (await (await bench.fork(old, "plan#1")).wait()).output == "NORTH + SOUTH"
    redis = bench.client.redis
    assert await redis.call("LLEN", redis.keys.conversation("c")) == 2


async def test_a_hybrid_agent_still_turns_to_react_in_a_fork_of_its_plan(bench):
    plan = [say("a", 1), say("b", 2, depends_on="a"), say("c", 3, depends_on="b")]
    agents = {"default": {"strategy": "hybrid", "switch": {"when": "output == 2"}}}
    with ScriptedModel([plan, "once", "twice"]) as model:
        await bench.start(model, agents=agents)
        old = await bench.run(goal="Count")
        await bench.matches(old)
        new = await (await bench.fork(old, "a")).wait()
    assert (new.output, bench.calls()) == ("twice", ["1", "2"])


async def test_a_fork_from_any_node_reaches_the_same_end(bench):
    def reply(request):
        if "verdict" in request.text:
            return ACCEPT
        return [say("c", "${{ a }}")] if "it broke" in request.text else plan

    plan = [say("a", "${{ item }}", for_each=[1]), {"id": "b", "action": "boom", "depends_on": "a"}]
    with ScriptedModel(reply) as model:
        await bench.start(model)
        checks = [{"action": "echo", "expect": "output == null"}]
        old = await bench.run(goal="Count", judge=True, checks=checks, user="ann")
        assert {"recall#1", "a[0]", "plan#2", "check#2.1"} < old.nodes.keys()
        for path in old.nodes:
            new = await (await bench.fork(old, path)).wait()
            assert (new.output, new.nodes.keys()) == ([1], old.nodes.keys())
            assert new.nodes[path].ended_at > old.ended_at


async def test_a_fork_runs_again_every_failure_that_the_job_went_past(bench):
    mended = []

    @tool
    def fetch(id: int) -> int:
        assert mended or id % 2
        mended[:] = [*mended, id] * bool(mended)
        return id

    await bench.start(tools=[fetch])
    each = {"id": "each", "action": "fetch", "for_each": [0, 1, 2], "on_failure": "continue"}
    old = await bench.run(plan=[each | {"input": {"id": "${{ item }}"}}, say("z", "${{ each }}")])
    mended.append(-1)
    new = await (await bench.fork(old, "each[0]")).wait()
    assert (old.output, new.output, sorted(mended)) == ([None, 1, None], [0, 1, 2], [-1, 0, 2])


async def test_a_workflow_is_replayed_and_forked(bench):
    @workflow
    async def count(flow: Flow) -> list:
        return [await flow.call("echo", value=n) for n in (1, 2, 3)]

    await bench.start(tools=[count])
    old = await bench.run(plan=[{"id": "w", "action": "count"}])
    assert (await bench.replay(old)).output == [1, 2, 3]
    new = await (await bench.fork(old, "w.step2")).wait()
    assert (new.output, bench.calls()) == ([1, 2, 3], ["2", "3"])
