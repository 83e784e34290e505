"""What users have spent, and the cap on a user's day."""

import asyncio
from contextlib import closing
from datetime import UTC, date, datetime

import pytest

from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.coordinator.inbox import Submit
from pentabus.coordinator.scheduler.core import Scheduler
from pentabus.shared.configuration import settings_from
from pentabus.shared.messages import Ask, Reserve, Settle, Started, Usage, WorkerInfo
from pentabus.shared.plan import JobSpec
from pentabus.testing import ScriptedModel
from tests.support.tools import boom
from tests.users.traces import call, run

PRICE = {"price": {"input": 1000, "output": 1000}, "max_output_tokens": 100}
ASK = call("ask", prompt="Hello")


def spent(client, by, since=None):
    with closing(Archive(client.settings)) as archive:
        found = archive.spending(by, since)
    return {one.name: (one.usage.tokens, pytest.approx(one.usage.usd)) for one in found}


def total(*results):
    return sum(r.usage.tokens for r in results), sum(r.usage.usd for r in results)


async def test_spending_adds_up_by_each_key_and_outlasts_its_jobs(fleet, database_url):
    with ScriptedModel(lambda _: "Hi") as model:
        models = {"default": model.settings | PRICE | {"name": "large"}}
        models["cheap"] = model.settings | PRICE | {"name": "small"}
        agents = {"clerk": {"model": "cheap", "description": "Files things"}}
        client = await fleet([boom], models=models, agents=agents, memory={"url": database_url})
        hers = await run(client, plan=[call("clerk", goal="File it")], user="ann")
        nobodys = await run(client, plan=[ASK])
        his = await run(client, plan=[ASK, call("boom") | {"depends_on": "ask"}], user="bo")
        await (job := client.job(his.id)).resume()  # it is archived twice, and counts once
        await job.wait(60)
        assert await job.archived(60)
    assert hers.usage.usd > 0
    assert spent(client, "user") == {"ann": total(hers), "bo": total(his), None: total(nobodys)}
    assert spent(client, "agent") == {"clerk": total(hers), "default": total(his, nobodys)}
    assert spent(client, "model") == {"small": total(hers), "large": total(his, nobodys)}
    day = datetime.fromtimestamp(his.ended_at, UTC).date()
    assert spent(client, "day", date(2020, 1, 1))[str(day)] and not spent(client, "day", date.max)
    await client.delete(his.id)
    await client.forget("ann")
    assert spent(client, "user") == {"bo": total(his), None: total(hers, nobodys)}


async def test_parallel_jobs_stay_within_their_users_day(fleet):
    with ScriptedModel(lambda _: "Hi " * 40) as model:
        budget = {"per_user": {"usd": 0.5}}
        client = await fleet(models={"default": model.settings | PRICE}, budget=budget)
        hers = await asyncio.gather(*(run(client, plan=[ASK], user="ann") for _ in range(20)))
        others = [await run(client, plan=[ASK], user=user) for user in ("bo", None)]
    assert 0.3 < total(*hers)[1] <= 0.5
    assert {result.status for result in hers} == {"done", "escalated"}
    assert "the user's daily budget of $0.5 has no room" in max(r.error or "" for r in hers)
    assert [result.status for result in others] == ["done", "done"]


async def test_a_cap_in_money_needs_a_price(fleet):
    with ScriptedModel([]) as model:
        client = await fleet(models={"default": model.settings}, budget={"per_user": {"usd": 5}})
        assert "has no price" in (await run(client, plan=[ASK], user="ann")).error


def test_a_day_outlasts_its_leader_and_ends_at_midnight(tmp_path):
    settings = settings_from({"budget": {"per_user": {"tokens": 100}}}, tmp_path)
    stored = {}

    def is_granted(now):
        scheduler = Scheduler(settings, 1)
        scheduler.restore_fleet([], {}, {name: text for name, text in stored.items() if text})
        scheduler.set_catalog({})
        scheduler.set_workers([WorkerInfo("w", ["planner"], {"planner": 1})])
        scheduler.command("1-0", Submit("j", JobSpec(goal="Go", user="ann", archive=False)), now)
        [(_, assignment)] = scheduler.flush(now).published
        token = assignment.token
        scheduler.receive("w", Started(token), now)
        scheduler.receive("w", Ask(token, 1, Reserve("default", Usage(60))), now)
        scheduler.receive("w", Ask(token, 2, Settle(Usage(60))), now)
        stored.update(scheduler.flush(now).fleet)
        return not scheduler.state.jobs["j"].ended

    assert [is_granted(now) for now in (0, 86_399, 86_400, 86_401)] == [True, False, True, False]
