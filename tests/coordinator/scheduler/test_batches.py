"""Failures that a job goes past, waits in written plans, and start times."""

from datetime import UTC, datetime, timedelta

import pytest

from pentabus import InputError, ToolError, tool
from tests.support.tools import echo, first, say


async def test_a_batch_counts_its_failures_and_runs_only_those_again(fleet, tmp_path):
    broken, calls, mails = set(range(0, 500, 50)), [], []

    @tool
    async def enrich(id: int) -> dict:
        calls.append(id)
        if id in broken:
            raise ToolError("no such customer")
        return {"id": id, "double": 2 * id}

    @tool
    async def mail(row: dict | None) -> None:
        mails.append(row)

    each = {"for_each": list(range(500)), "input": {"id": "${{ item }}"}, "on_failure": "continue"}
    plan = [
        {"id": "rows", "action": "enrich", **each},
        {"id": "aside", "action": "enrich", "input": {"id": -1}},
        {
            "id": "tell",
            "action": "mail",
            "for_each": "${{ rows }}",
            "input": {"row": "${{ item }}"},
        },
        {
            "id": "save",
            "action": "write_file",
            "input": {"path": "a.csv", "content": "${{ rows }}"},
        },
    ]

    def saved():
        return (tmp_path / "a.csv").read_text().splitlines()

    job = await (await fleet(tools=[enrich, mail])).submit(plan)
    result = await job.wait()
    assert (result.status, result.failures) == ("done", 10)
    assert (saved()[:2], len(saved())) == (["id,double", "1,2"], 491)

    for still_broken, ran in [({50}, sorted(broken)), (set(), [50])]:
        calls.clear()
        broken = still_broken
        await job.resume(failed=True)
        result = await job.wait()
        assert (result.status, result.failures, sorted(calls)) == ("done", len(broken), ran)
        assert len(saved()) == 501 - len(broken)
    assert sorted(row["id"] for row in mails if row) == list(range(500))
    with pytest.raises(InputError, match="has no failures"):
        await job.resume(failed=True)


async def test_a_plan_sleeps_and_waits_for_events(fleet):
    wait = {"action": "wait_for_event", "depends_on": "nap"}
    plan = [
        {"id": "nap", "action": "sleep", "input": {"seconds": 0.05}},
        {"id": "never", "input": {"name": "no", "timeout": 0}, "on_failure": "continue", **wait},
        {"id": "paid", "input": {"name": "paid"}, **wait},
        say("thanks", "${{ paid.eur }}"),
    ]
    job = await (await fleet(tools=[echo])).submit(plan)
    await first(job, "node.waiting", "paid")
    await job.signal("paid", {"eur": 5})
    result = await job.wait()
    assert (result.output, result.nodes["never"].error) == (5, 'no event "no" came within 0 s')


async def test_a_job_starts_at_its_time_which_is_not_part_of_its_budget(fleet):
    client = await fleet(tools=[echo])
    start = datetime.now(UTC) + timedelta(seconds=2)
    job = {"plan": [say("a")], "start_at": start.isoformat(), "budget": {"seconds": 1.5}}
    result = await (await client.submit(job)).wait()
    assert result.status == "done" and result.nodes["a"].started_at >= start.timestamp()
    with pytest.raises(InputError, match="start_at"):
        await client.submit(job | {"start_at": "soon"})


async def test_limits_hold_for_each_tenant(fleet):
    @tool(rpm=2, limit_by="tenant")
    async def call(tenant: str) -> str:
        return tenant

    each = {"id": "n", "action": "call", "input": {"tenant": "${{ item }}"}}
    client = await fleet(tools=[call])
    busy = await client.submit([each | {"for_each": list("aaa")}])
    assert (await first(busy, "node.waiting")).text == "waits for the rate limit of call:a"
    other = await client.submit([each | {"for_each": list("bb")}])
    assert (await other.wait()).output == ["b", "b"]
    statuses = sorted(node.status for node in (await busy.status()).nodes.values())
    assert statuses == ["done", "done", "running", "waiting"]
