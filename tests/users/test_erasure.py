"""Deleting one job, old jobs, and jobs that are in the middle of something."""

import asyncio
import threading
from contextlib import closing

import pytest

from pentabus import Agent, AsyncClient, InputError, PentabusError, UnknownJobError, tool
from pentabus.agents.memory.archive import eraser
from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.shared.values import dump
from pentabus.testing import ScriptedModel
from tests.support.tools import Doors, echo, say
from tests.users.traces import call, eventually, memories, places_of, run


async def test_delete_takes_one_job_with_its_turn_and_its_memories(fleet):
    with ScriptedModel(lambda _: "Noted.") as model:
        client = await fleet([echo], models={"default": model.settings})
        for id, word in (("a", "apple"), ("b", "canary"), ("c", "cherry")):
            await run(client, word, id=id, user="ann", conversation="main")
            await run(client, id=f"m{id}", user="ann", plan=[call("remember", text=f"{word}pie")])
        assert (await client.delete("mb")).memories == 1
        assert await places_of("canarypie", client) == set()
        assert len(memories(client.settings)) == 2
        await client.delete("b")
        await run(client, "And?", user="ann", conversation="main")
    told = model.requests[-1].text
    assert "canary" not in told and told.index("apple") < told.index("cherry")
    for use in (client.job("b").status(), client.delete("b"), client.delete("b*")):
        with pytest.raises(UnknownJobError):
            await use
    assert (await run(client, id="b", plan=[say("x", 1)])).output == 1  # its id is free


async def test_a_running_job_is_stopped_and_never_archived(fleet):
    doors = Doors()
    client = await fleet([doors.tool, echo])
    await run(client, plan=[say("x")])
    job = await client.submit({"plan": [call("hold", name="canary") | {"locks": "door"}]})
    await doors.arrival()
    waiter = asyncio.create_task(job.wait())
    await client.delete(job.id)
    assert await places_of("canary", client) == set()
    assert await client.records.holds() == []
    await asyncio.gather(waiter, return_exceptions=True)


async def test_a_job_that_no_worker_has_taken_or_archived_goes_too(fleet):
    client = await fleet([echo], roles=["executor"])
    ended = await client.submit({"plan": [say("x", "canary")], "user": "ann"})
    await ended.wait(60)
    await client.submit({"goal": "canary", "user": "ann"})
    assert (await client.forget("ann")).jobs == 2
    client.settings.state_folder.mkdir(exist_ok=True)
    assert await places_of("canary", client) == set()


async def test_a_call_that_cannot_be_stopped_is_reported_and_its_job_goes_after_it(fleet):
    entered, leave = threading.Event(), threading.Event()

    @tool
    def stubborn(text: str) -> None:
        entered.set()
        leave.wait(60)

    client = await fleet([stubborn], redis={"lease_seconds": 0.6})
    job = await client.submit({"plan": [call("stubborn", text="canary")]})
    await asyncio.to_thread(entered.wait, 60)
    with pytest.raises(PentabusError, match="has not stopped, so Redis keeps that job"):
        await client.delete(job.id)
    with pytest.raises(InputError, match="is being deleted"):
        await job.resume()
    leave.set()

    async def is_gone():
        return not await job.record()

    await eventually(is_gone)


async def test_nothing_is_erased_by_half(fleet, configure):
    quick = configure(redis={"lease_seconds": 0.2})
    async with AsyncClient(settings=quick) as alone:
        with pytest.raises(PentabusError, match="no Coordinator is running, so nothing was erased"):
            await alone.forget("ann")
    client = await fleet([echo])
    await run(client, id="j", plan=[say("x")], user="ann")
    async with AsyncClient(settings=configure(memory={"url": "sqlite:///other.db"})) as elsewhere:
        with pytest.raises(PentabusError, match="in another database, so nothing was erased"):
            await elsewhere.forget("ann")
    for nobody in ("", None):
        with pytest.raises(InputError):
            await client.forget(nobody)
    assert await client.job("j").record()


async def test_keep_days_deletes_the_old_jobs_in_batches(fleet, database_url, monkeypatch):
    monkeypatch.setattr(eraser, "_AT_ONCE", 2)
    client = await fleet([echo], memory={"url": database_url})
    with closing(Archive(client.settings)) as archive:
        for number in range(6):
            await run(client, id=f"j{number}", plan=[say("x", f"word{number}")])
        old = [archive.snapshot(f"j{number}") for number in range(5)]
        for job in old:
            job.record.entry, job.record.ended_at = "1-0", job.record.ended_at - 91 * 86_400
        archive.save(old)
        assert len(archive.recent(99)) == 11
        await fleet(memory={"url": database_url}, archive={"keep_days": 90}, roles=["memory"])

        async def are_gone():
            return len(archive.recent(99)) == 6

        await eventually(are_gone)
        assert archive.result("j0").nodes["x"].output == "word0"


async def test_an_agent_lets_go_of_a_job_that_is_erased_under_it(configure):
    settings, doors = configure(), Doors()
    redis = settings.redis.model_dump(include={"url", "namespace"})
    (file := settings.folder / "pentabus.yaml").write_text(dump({"redis": redis}))
    async with Agent([doors.tool], settings_path=file) as agent:
        await agent.start([call("hold", name="a")], user="ann")
        await doors.arrival()
        following = set(agent._fleet.following)
        assert (await agent.client.forget("ann")).jobs == 1
        await asyncio.gather(*following)
        assert not agent._fleet.unfinished
