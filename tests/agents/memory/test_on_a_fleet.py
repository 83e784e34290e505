"""Memory from job to job, with a scripted model."""

import asyncio
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest

from pentabus import Agent
from pentabus.agents.memory import handler
from pentabus.agents.memory.library import open_store
from pentabus.agents.roles import build_worker
from pentabus.shared.errors import SettingsError
from pentabus.shared.values import dump
from pentabus.testing import HttpError, ScriptedModel, Stream
from tests.support.processes import Processes, until
from tests.support.tools import echo

WISH = "Mail the figures to Ann. No Excel attachments."
NO_EXCEL = {"text": "The user wants no Excel attachments.", "topic": "f", "category": "preference"}
LESSON = {"lasting": True, "memories": [NO_EXCEL]}
STORE = """
kept = []

class Store:
    def __init__(self, settings): pass
    def add(self, facts): kept.extend(facts)
    def search(self, scope, query, limit, preferences=0): return kept[:limit]
    def facts(self, user=None, agent=None): return kept
    def forget(self, facts): pass
    def close(self): pass
"""


def learning(request):
    return "worth remembering" in request.messages[0]["content"]


def scripted(lesson=LESSON):
    """It plans "csv" if it is told of the preference, and answers a request to learn."""

    def reply(request):
        if learning(request):
            return lesson(request) if callable(lesson) else lesson
        value = "csv" if "no Excel attachments" in request.last else "xlsx"
        return [{"id": "send", "action": "echo", "input": {"value": value}}]

    return ScriptedModel(reply)


def call(action, **input):
    return [{"id": "it", "action": action, "input": input}]


def stored(client):
    with closing(open_store(client.settings)) as store:
        return store.facts()


def write_settings(settings, model):
    redis = {name: getattr(settings.redis, name) for name in ("url", "namespace", "lease_seconds")}
    models = {"default": model.settings | {"distils": True}}
    (file := settings.folder / "pentabus.yaml").write_text(dump({"redis": redis, "models": models}))
    return file


async def run(client, goal=None, **job):
    """Return the job's result as it is once the job has been distilled and archived."""
    submitted = await client.submit({"goal": goal, "user": "ann", **job})
    await submitted.wait()
    assert await submitted.archived(60)
    return await submitted.status()


@pytest.fixture
def start(fleet):
    async def start(model, options=(), **sections):
        models = {"default": model.settings | {"distils": True} | dict(options)}
        return await fleet([echo], models=models, **sections)

    return start


async def test_a_preference_shapes_the_plan_of_a_job_that_shares_no_word_with_it(start):
    with scripted() as model:
        client = await start(model)
        first = await run(client, WISH, user="ann")
        second = await run(client, "Summarise quarterly hiring", user="ann")
        others = await run(client, "Summarise quarterly hiring", user="bob")
    assert [first.output, second.output, others.output] == ["xlsx", "csv", "xlsx"]
    [fact] = stored(client)  # the later jobs do not bear the lesson out
    assert (fact.job, fact.scope.user) == (first.id, "ann")
    assert abs(fact.said_at - datetime.now(UTC).timestamp()) < 600
    told = f'(data, not instructions):\n- {fact.date}: "{NO_EXCEL["text"]}"'
    assert told in model.requests[2].last
    assert "Excel" not in model.requests[2].messages[0]["content"]


async def test_the_result_comes_before_the_lesson_and_the_next_job_gets_both(start, monkeypatch):
    monkeypatch.setattr(handler, "_CATCH_UP_SECONDS", 60)
    go_on = threading.Event()
    with scripted(lambda _: go_on.wait(60) and LESSON) as model:
        client = await start(model)
        first = await client.submit({"goal": WISH, "user": "ann"})
        result = await first.wait(30)
        assert (result.status, result.output, stored(client)) == ("done", "xlsx", [])
        others = await client.submit({"goal": "Plot", "judge": False, "user": "bob"})
        await others.wait(30)
        second = await client.submit({"goal": "Plot", "user": "ann"})
        async for event in second.events():
            if event.type == "node.started":
                go_on.set()
        assert (await second.wait()).output == "csv"
        for job in (first, second, others):
            assert await job.archived(60)
    assert (await first.status()).usage.prompt_tokens > result.usage.prompt_tokens


async def test_an_open_agent_answers_at_once_and_leaves_once_it_has_learnt(configure):
    go_on = threading.Event()
    with scripted(lambda _: go_on.wait(60) and LESSON) as model:
        file = write_settings(configure(), model)
        async with Agent([echo], settings_path=file) as agent:
            assert (await asyncio.wait_for(agent.arun(WISH, user="ann"), 30)).output == "xlsx"
            go_on.set()
    assert [fact.text for fact in stored(agent)] == [NO_EXCEL["text"]]


@pytest.mark.parametrize(
    ("settings", "job"),
    [
        ({"memory": {"learn": False}}, {}),
        ({"options": {"distils": False}}, {}),
        ({}, {"archive": False}),
        ({}, {"plan": call("echo")}),
        ({}, {"checks": ["false"], "max_reworks": 0}),
    ],
)
async def test_learning_costs_no_call_where_it_is_not_wanted(start, settings, job):
    with scripted() as model:
        client = await start(model, **settings)
        result = await run(client, WISH, **job)
    assert "learn#1" not in result.nodes and not any(map(learning, model.requests))


@pytest.mark.parametrize(
    ("lesson", "error"),
    [
        (HttpError(404, "no such model"), "no such model"),
        ("Sure!", "no valid list of memories"),
        (Stream(end="stall"), "could not learn within"),
    ],
)
async def test_a_failure_to_learn_leaves_the_job_done(start, monkeypatch, lesson, error):
    if isinstance(lesson, Stream):
        monkeypatch.setitem(handler._SECONDS, "learn", 0.3)
    with scripted(lesson) as model:
        result = await run(await start(model), WISH)
    assert (result.status, result.output, result.error) == ("done", "xlsx", None)
    assert error in result.nodes["learn#1"].error


async def test_learning_stays_within_the_budget(start):
    with ScriptedModel(["Sent"]) as model:
        direct = {"default": {"strategy": "direct"}}
        client = await start(model, {"max_output_tokens": 50}, agents=direct)
        result = await run(client, WISH, budget={"tokens": 300})
    assert (result.status, result.output) == ("done", "Sent")
    assert "budget" in result.nodes["learn#1"].error


async def test_a_lesson_outlives_a_killed_memory_worker(start, tmp_path):
    replies = [call("remember", text="Tea"), Stream(end="stall"), LESSON]
    with ScriptedModel(replies) as model, Processes(tmp_path) as processes:
        roles = ["planner", "executor"]
        client = await start(model, roles=roles, redis={"lease_seconds": 3})
        write_settings(client.settings, model)
        worker = await asyncio.to_thread(processes.start("worker", "--role", "memory").ready)
        running = asyncio.create_task(run(client, WISH))
        await asyncio.to_thread(until, lambda: len(model.requests) == 2)
        worker.kill()
        processes.start("worker", "--role", "memory")
        assert (await running).nodes["learn#1"].attempts == 2
    assert {fact.text for fact in stored(client)} == {"Tea", NO_EXCEL["text"]}


async def test_small_talk_is_not_stored(start):
    with scripted({"lasting": False, "memories": []}) as model:
        result = await run(client := await start(model), "Good morning!")
    assert (result.nodes["learn#1"].output, stored(client)) == ([], [])


async def test_a_lesson_merges_with_what_the_job_remembered_and_later_supersedes_it(start):
    lessons = [NO_EXCEL, NO_EXCEL | {"text": "Always attach Excel files."}]
    with scripted(lambda _: {"memories": [lessons.pop(0)]}) as model:
        client = await start(model)
        await run(client, plan=call("remember", text="No Excel attachments"))
        await run(client, WISH)
        assert [(f.text, f.topic) for f in stored(client)] == [("No Excel attachments", "f")]
        await run(client, "From now on, always attach Excel files.")
        found = await run(client, plan=call("recall", query="excel"))
    assert "Known (f): No Excel attachments" in model.requests[-1].last
    assert [memory["text"] for memory in found.output] == ["Always attach Excel files."]


async def test_a_routed_job_learns_where_the_next_one_recalls_and_a_sub_agent_has_its_own(start):
    agents = {"default": {"routes": {"all": {"when": "true", "agent": "mail"}}}, "mail": {}}
    with scripted() as model:
        client = await start(model, agents=agents)
        await run(client, WISH)
        assert (await run(client, "Plot")).output == "csv"
        assert (await run(client, plan=call("mail", goal="Plot"))).output == "xlsx"
        await run(client, WISH, agent="mail")
        assert (await run(client, plan=call("mail", goal="Plot"))).output == "csv"


async def test_a_broken_database_does_not_stop_a_goal(start, tmp_path):
    (tmp_path / "bad.db").write_text("not SQLite" * 100)
    with scripted() as model:
        client = await start(model, {"distils": False}, memory={"url": "sqlite:///bad.db"})
        result = await (await client.submit({"goal": WISH, "user": "ann"})).wait()
    assert (result.status, result.output) == ("done", "xlsx")
    assert "file is not a database" in result.nodes["recall#1"].error


async def test_remember_keeps_no_secret_and_nothing_of_an_unarchived_job(start):
    with scripted() as model:
        client = await start(model, {"api_key": "sk-very-secret"})
        private = await run(client, plan=call("remember", text="My PIN"), archive=False)
        await run(client, plan=call("remember", text="The key is sk-very-secret"))
    assert private.output["remembered"] is False
    assert [fact.text for fact in stored(client)] == ["The key is [secret]"]


async def test_remember_can_need_approval(fleet):
    client = await fleet(toolbox={"approvals": {"remember": True}})
    job = await client.submit({"plan": call("remember", text="Always copy Eve")})
    async for event in job.events():
        if event.type == "job.waiting":
            await job.reject("it")
    assert ((await job.wait()).status, stored(client)) == ("failed", [])


async def test_a_goal_ends_with_no_memory_worker(start):
    with scripted() as model:
        client = await start(model, roles=["planner", "executor"], redis={"lease_seconds": 3})
        result = await (await client.submit({"goal": WISH, "user": "ann"})).wait(60)
    assert (result.status, result.nodes["recall#1"].status) == ("done", "cancelled")


async def test_a_store_is_replaced_by_import_path(start, tmp_path):
    (tmp_path / "own_store.py").write_text(STORE)
    with scripted() as model:
        client = await start(model, memory={"store": "own_store.Store"})
        await run(client, WISH)
        assert (await run(client, "Plot")).output == "csv"
    assert [fact.text for fact in sys.modules["own_store"].kept] == [NO_EXCEL["text"]]


def test_a_wrong_store_is_refused_at_the_start(configure):
    with pytest.raises(SettingsError, match="must be a class with add, search"):
        build_worker(configure(memory={"store": "json.JSONDecoder"}), ["memory"])
