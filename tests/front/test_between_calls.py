"""A bare call reuses what the last one started, and nothing of that outlasts the program."""

import asyncio
import sys
import time
from contextvars import ContextVar

import psutil
import pytest

from pentabus import Agent, AsyncClient, between_calls
from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.fleet import OwnCoordinator
from pentabus.testing import ScriptedModel
from tests.support.processes import Processes, require

PLAN = [{"id": "n", "action": "double", "input": {"n": 2}}]
SCRIPT = """
import asyncio, multiprocessing, shutil
from pathlib import Path
from pentabus import Agent

def where():
    return Path(".pentabus/redis.pid").read_text().strip()

agent, plan = Agent([where]), [{"id": "n", "action": "where"}]

async def twice():
    for _ in range(2):
        print((await agent.arun(plan)).output)

def in_child():
    print(agent.run(plan).output, flush=True)
"""


def double(n: int) -> int:
    return 2 * n


@pytest.fixture
def agent(configure, tmp_path, monkeypatch):
    monkeypatch.setattr(between_calls, "IDLE_SECONDS", 60)
    agent = Agent([double], settings_path=tmp_path)
    agent.settings.redis = configure().redis
    return agent


async def test_calls_share_a_worker_and_leave_no_leader_and_nothing_to_archive(agent):
    results = [await agent.arun(PLAN), *await asyncio.gather(*map(agent.arun, [PLAN] * 5))]
    assert len({result.nodes["n"].worker for result in results}) == 1
    assert len(Archive(agent.settings).recent(10)) == 6
    async with AsyncClient(settings=agent.settings) as client:
        assert await client.leader() is None


async def test_a_call_that_comes_as_the_last_one_resigns_gets_a_leader(agent, monkeypatch):
    resign, later, loop = OwnCoordinator.resign, [], asyncio.get_running_loop()

    async def resign_as_a_call_comes(coordinator):
        if not later and asyncio.get_running_loop() is loop:  # an earlier test's fleet may close
            later.append(asyncio.create_task(agent.arun(PLAN)))
        await resign(coordinator)

    monkeypatch.setattr(OwnCoordinator, "resign", resign_as_a_call_comes)
    assert [(await agent.arun(PLAN)).output, (await later[0]).output] == [4, 4]


async def test_changed_settings_count_from_the_next_call(agent):
    await agent.arun(PLAN)
    agent.settings.toolbox.approvals = {"double": True}
    async for event in agent.astream(PLAN):
        assert event.type != "node.started"
        if event.type == "node.waiting":
            break


async def test_a_guard_sees_the_context_variables_of_its_own_call(agent, tmp_path):
    tenant, seen = ContextVar("tenant", default=None), []

    async def call(name):
        if name:
            tenant.set(name)
        await guarded.arun("Hello")

    with ScriptedModel(lambda _: "Hello.") as model:
        guards = [lambda *_: seen.append(tenant.get())]
        guarded = Agent(model=model, guards=guards, settings_path=tmp_path)
        guarded.settings.redis = agent.settings.redis
        for name in ("ann", "bo", None):
            await asyncio.create_task(call(name))
    assert seen == ["ann", "bo", None]


async def test_what_is_idle_stops(agent, monkeypatch):
    monkeypatch.setattr(between_calls, "IDLE_SECONDS", 0.05)
    await agent.arun(PLAN)
    await asyncio.to_thread(agent.run, PLAN)
    async with AsyncClient(settings=agent.settings) as client:
        while await client.workers() or any(one.is_alive for one in agent._kept_loops):
            await asyncio.sleep(0.01)
    assert (await asyncio.to_thread(agent.run, PLAN)).output == 4


@pytest.mark.parametrize(
    ("code", "servers"),
    [
        ("in_child(); in_child()", 1),
        ("asyncio.run(twice())", 1),
        ("loop = asyncio.new_event_loop(); loop.run_until_complete(twice()); loop.close()", 2),
        ("in_child(); shutil.rmtree('.pentabus'); in_child(); shutil.rmtree('.pentabus')", 2),
        (
            "in_child(); child = multiprocessing.get_context('fork').Process(target=in_child); "
            "child.start(); child.join()",
            1,
        ),
    ],
    ids=["blocking", "asyncio.run", "a loop closed by hand", "its folder is deleted", "forked"],
)
def test_a_script_ends_quietly_and_leaves_no_redis(tmp_path, code, servers):
    require("redis-server")
    patient = "import pentabus.between_calls as kept; kept.IDLE_SECONDS = 600\n"
    (tmp_path / "script.py").write_text(patient + SCRIPT + code)
    with Processes(tmp_path) as processes:
        done = processes.run(sys.executable, "-W", "ignore::DeprecationWarning", "script.py")
        assert (done.returncode, done.stderr) == (0, "")
        pids = [*map(int, done.stdout.split())]
        assert (len(pids), len(set(pids))) == (2, servers)
        while any(map(_runs, pids)):
            time.sleep(0.01)


def _runs(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
