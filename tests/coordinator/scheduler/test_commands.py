"""Cancel, resume, and a person's approval."""

import asyncio
import threading

import pytest

from pentabus import InputError, ToolError, tool
from tests.support.tools import Doors, echo, first, hold, say, statuses


async def test_a_cancel_stops_what_runs_starts_nothing_and_frees_the_locks(fleet):
    doors = Doors()
    client = await fleet([doors.tool, echo])
    job = await client.submit({"plan": [hold("a", locks="x"), hold("b", depends_on="a")]})
    await doors.arrival()
    follower = await client.submit({"plan": [say("c", locks="x")]})
    await job.cancel(by="ops")
    result = await job.wait()
    assert (result.status, result.error, result.exit_code) == ("cancelled", "cancelled by ops", 1)
    assert statuses(result) == {"a": "cancelled", "b": "cancelled"}
    assert (await follower.wait()).status == "done"
    assert doors.entered == ["a"]


async def test_a_call_that_ends_after_the_cancel_is_recorded_and_not_run_again(fleet):
    release, calls = threading.Event(), []

    def pay() -> str:
        calls.append(release.wait())
        return "paid"

    client = await fleet([pay, echo])
    job = await client.submit({"plan": [{"id": "a", "action": "pay"}, say("b", "${{ a }}")]})
    await first(job, "node.started")
    await job.cancel()
    release.set()
    await job.archived()
    assert statuses(await job.status()) == {"a": "done", "b": "cancelled"}
    await job.resume()
    assert ((await job.wait()).output, len(calls)) == ("paid", 1)


async def test_resume_keeps_finished_nodes_and_runs_the_rest(fleet):
    calls = []

    async def step(n: int) -> int:
        calls.append(n)
        if calls.count(2) == 1 and n == 2:
            raise ToolError("not yet")
        return n

    client = await fleet([step, echo])
    each = {"id": "e", "action": "step", "for_each": [1, 2, 3], "input": {"n": "${{ item }}"}}
    job = await client.submit({"plan": [each, say("last", "${{ e }}")]})
    assert (await job.wait()).status == "failed"
    await job.archived()
    await job.resume()
    assert ((await job.wait()).output, sorted(calls)) == ([1, 2, 3], [1, 2, 2, 3])
    assert [e.type async for e in job.events()][-1] == "job.done"
    with pytest.raises(InputError, match="is done; only a failed"):
        await job.resume()


async def test_redoing_a_call_that_was_cut_short_takes_an_approval(fleet):
    doors = Doors()
    job = await (await fleet([doors.tool])).submit({"plan": [hold("a")]})
    await doors.arrival()
    await job.cancel()
    await job.resume()
    assert "unknown outcome" in (await first(job, "node.waiting")).text
    assert doors.entered == ["a"]
    doors.open("a")
    await job.approve("a")
    assert (await job.wait()).output == "a"


async def test_of_three_approvals_answered_in_reverse_only_the_approved_run(fleet):
    doors = Doors(approval=True)
    doors.open(*"abc")
    job = await (await fleet([doors.tool])).submit({"plan": [hold(id) for id in "abc"]})
    for id in "abc":
        await first(job, "node.waiting", id)
    waiting = await job.status()
    assert (waiting.status, [w.input["name"] for w in waiting.waiting]) == ("waiting", [*"abc"])
    await job.approve("c", by="first")
    await job.reject("b", "too dear", by="second")
    await job.approve("a")
    result = await job.wait()
    assert sorted(doors.entered) == ["a", "c"]
    assert result.nodes["b"].error == "rejected by second: too dear"
    assert result.nodes["c"].decided_by == "first"


async def test_the_call_that_was_approved_is_the_one_that_runs(fleet):
    client = await fleet([echo], toolbox={"approvals": {"echo": "value > 100"}})
    await client.set_variable("sum", 150)
    job = await client.submit({"plan": [say("small", 5), say("a", "${{ vars.fleet.sum }}")]})
    assert (await first(job, "node.waiting")).data == {"needs": "approval", "input": {"value": 150}}
    await client.set_variable("sum", 9000)
    with pytest.raises(InputError, match='"small" does not wait for a person: it is done'):
        await job.approve("small")
    await client.redis.call("XADD", client.redis.keys.inbox, "*", "approve", job.id, "node", "a")
    assert (await job.wait()).output == 150


async def test_a_call_that_waits_for_approval_holds_no_lock_and_no_slot(fleet):
    client = await fleet([echo], workers={"executor": {"concurrency": 1}})
    waiting = await client.submit({"plan": [say("a", locks="x", approval=True)]})
    await first(waiting, "node.waiting")
    assert (await (await client.submit({"plan": [say("b", locks="x")]})).wait()).status == "done"


async def test_an_approval_can_expire(fleet):
    @tool(approval=True)
    def pay() -> None:
        pytest.fail("it ran")

    client = await fleet([pay], toolbox={"approval_seconds": 0.1})
    result = await (await client.submit({"plan": [{"id": "a", "action": "pay"}]})).wait()
    assert "nobody approved the call in time" in result.error


async def test_resume_runs_the_checks_afresh(fleet):
    client = await fleet([echo])
    await client.set_variable("fixed", False)
    check = {"action": "echo", "input": {"value": "${{ vars.fleet.fixed }}"}, "expect": "output"}
    job = await client.submit({"plan": [say("a", 1)], "output": ["${{ a }}"], "checks": [check]})
    assert (await job.wait()).status == "failed"
    await client.set_variable("fixed", True)
    await job.resume()
    assert (await job.wait()).output == [1]


async def test_an_approval_rule_takes_a_pattern_and_names_the_defaults_that_apply(fleet):
    def refund(amount: int = 500) -> None:
        pytest.fail("it ran")

    client = await fleet([refund], toolbox={"approvals": {"ref*": "amount > 100"}})
    job = await client.submit([{"id": "a", "action": "refund"}])
    assert (await first(job, "node.waiting")).text.endswith('(with the defaults {"amount":500})')


@pytest.mark.parametrize(
    ("rules", "cause"),
    [({"write_files": True}, 'did you mean "write_file"'), ({"ls": "a >"}, "not valid CEL")],
)
async def test_an_approval_rule_that_would_guard_nothing_is_refused(fleet, rules, cause):
    with pytest.raises(InputError, match=cause):
        await fleet(toolbox={"approvals": rules})


async def test_a_command_counts_only_for_the_run_and_the_request_that_it_names(fleet):
    client = await fleet([echo])
    job = await client.submit({"plan": [say("a", approval=True)]})

    async def request():
        while not (await job.status()).waiting:
            await asyncio.sleep(0.01)
        return (await job.snapshot()).nodes["a"].state.waited[-1].since

    old, run = await request(), (await job.record()).submitted_at
    other = job.of_run(run - 1)
    for command in (other.cancel(), other.approve("a"), other.signal("x"), other.steer("x")):
        with pytest.raises(InputError, match="belongs to another job"):
            await command
    await job.of_run(run).reject("a", by="alice", since=old)
    await job.wait()
    for _ in range(2):  # the second would be refused, were it not known by its key
        await job.resume(key="once")
    new = await request()
    assert (await job.status()).nodes["a"].decided_by is None
    with pytest.raises(InputError, match="a new request since: it was already rejected by alice"):
        await job.approve("a", since=old)
    await job.cancel()
    with pytest.raises(InputError, match="it is cancelled; your approval had no effect"):
        await job.approve("a", since=new)


@pytest.mark.parametrize(("before", "after"), [(0, False), ([True], [1]), (48, 48.0)])
async def test_an_edit_counts_even_if_python_finds_the_values_equal(fleet, before, after):
    client = await fleet([echo])
    job = await client.submit({"plan": [say("a", before, approval=True)]})
    await first(job, "job.waiting")
    await job.approve("a", input={"value": after})
    assert repr((await job.wait()).output) == repr(after)


async def test_a_long_sleep_or_timeout_says_when_it_ends(fleet):
    client = await fleet([echo])
    for action, given, reason in [
        ("sleep", {"seconds": 86_400}, "86400.0 s"),
        ("wait_for_event", {"name": "n", "timeout": 86_400}, 'the event "n" for 86400.0 s'),
    ]:
        job = await client.submit({"plan": [{"id": "a", "action": action, "input": given}]})
        assert (await first(job, "node.waiting")).text.startswith(f"waits for {reason}, until 2")
