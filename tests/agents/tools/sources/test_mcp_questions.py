"""A server's questions and changes of its tools, in the newest protocol and an older one."""

import asyncio
import sys
from functools import partial

import pytest

from pentabus.agents.roles import build_worker
from pentabus.agents.tools.sources.mcp import connection
from pentabus.agents.tools.sources.mcp.forms import read_answer
from pentabus.fleet import open_fleet, working
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.plan import JobSpec
from pentabus.testing import Calls, ScriptedModel
from tests.agents.tools.sources.hosted import hosted
from tests.support.processes import ROOT, until

SERVE = "from tests.agents.tools.sources.hosted import build; build([]).run()"
STDIO = {"mcp": [sys.executable, "-c", SERVE], "env": {"PYTHONPATH": str(ROOT)}}
either_protocol = pytest.mark.parametrize("old", [False, True])


async def asked(client, action, **input):
    job = await client.submit([{"id": "it", "action": action, "input": input}])
    return job, questions(job)


async def questions(job):
    async for event in job.events():
        if event.type == "node.waiting" and event.data:
            yield event
    raise AssertionError(await job.wait())


@either_protocol
async def test_questions_go_to_a_person_whichever_worker_gets_the_answer(fleet, old):
    with hosted(old=old) as server:
        client, *_ = [await fleet(declared=[{"mcp": server.url}]) for _ in range(3)]
        job, asks = await asked(client, "book")
        for expected, answer in [
            ("Which seat? Answer with {name: value, ...} for row (a whole number)", "{row: x}"),
            ("That answer was not sent", "{row: 7, meal: yes}"),
            ("Who sits in row 7?", "李雷: 007"),
        ]:
            assert expected in (await anext(asks)).text
            await job.answer("it", answer)
        assert (await job.wait()).output == "李雷: 007 7 aisle True"
        assert server.log == ["booked"]


async def test_an_answer_outlives_the_worker_and_the_servers_process(fleet, configure):
    client, settings = await fleet(roles=["memory"]), configure(tools=[STDIO])
    async with working(build_worker(settings, ["executor"])):
        job, asks = await asked(client, "book")
        await anext(asks)
        await job.answer("it", "row: 2\nmeal: no\nside: window")
        await anext(asks)
    async with working(build_worker(settings, ["executor"])):
        await job.answer("it", "Ann")
        assert (await job.wait()).output == "Ann 2 window False"


async def test_a_held_call_is_never_sent_again_and_hears_of_a_rejection(fleet, configure):
    with hosted(old=True) as server:
        client, settings = await fleet(roles=["memory"]), configure(tools=[{"mcp": server.url}])
        async with working(build_worker(settings, ["executor"])):
            calls = [await asked(client, "rename", file=name) for name in "abc"]
            for name, (_, asks) in zip("abc", calls, strict=True):
                assert f"New name for {name}?" in (await anext(asks)).text
            (a, _), (b, _), (c, _) = calls
            await b.answer("it", "B")
            assert (await b.wait()).output == "b is B"
            await a.reject("it")
            await asyncio.to_thread(until, lambda: "decline" in server.log)
        async with working(build_worker(settings, ["executor"])):
            await c.answer("it", "C")
            assert "the answer was not delivered" in (await c.wait()).error
        assert server.log.count("began") == 3


async def test_over_stdio_a_question_reaches_its_own_call_or_none(fleet, monkeypatch):
    monkeypatch.setattr(connection, "Client", partial(connection.Client, mode="legacy"))
    client = await fleet(declared=[STDIO])
    job, asks = await asked(client, "rename", file="a")
    await anext(asks)
    others = await asyncio.gather(*(asked(client, "rename", file=name) for name in "bcd"))
    for name, (other, _) in zip("bcd", others, strict=True):
        async for event in other.events():
            if event.type == "node.waiting":
                assert f"New name for {name}?" in event.text
                break
        else:
            assert (await other.wait()).status == "failed"
    await job.answer("it", "A")
    assert (await job.wait()).output == "a is A"

    job = await client.submit([{"id": n, "action": "rename", "input": {"file": n}} for n in "xyz"])
    asks = questions(job)
    for _ in range(3):
        question = await anext(asks)
        assert f"New name for {question.node}?" in question.text


async def test_a_page_to_visit_is_shown_and_the_call_made_after_a_yes(fleet):
    with hosted(old=True) as server:
        client = await fleet(declared=[{"mcp": server.url}])
        for answer, outcome in [("no", "failed"), ("Yes", "done")]:
            job, asks = await asked(client, "connect")
            assert "Open https://example.test/link" in (await anext(asks)).text
            server.log += ["visited"] * (outcome == "done")
            await job.answer("it", answer)
            assert (await job.wait()).status == outcome


@pytest.mark.parametrize(
    ("fields", "text", "content"),
    [
        ({"ok": {"type": "boolean"}}, "no", {"ok": False}),
        ({"pin": {"type": "string"}}, "1.50", {"pin": "1.50"}),
        ({"pin": {"type": "string"}}, "{pin: 1.50}", {"pin": "1.50"}),
        ({"pin": {"type": "string"}}, '{"pin": "007"}', {"pin": "007"}),
        ({"tags": {"type": "array", "items": {"enum": ["a", "b"]}}}, "a, b", {"tags": ["a", "b"]}),
        ({}, "yes", {}),
        ({}, "rather not", None),
        ({"a": {"type": "string"}, "b": {"type": "string"}}, "{a: x, c: y}", None),
    ],
)
def test_an_answer_is_read_as_typed_or_refused(fields, text, content):
    question = {"message": "?", "requested_schema": {"properties": fields}}
    if content is None:
        with pytest.raises(InputError):
            read_answer(question, text, Limits())
    else:
        assert read_answer(question, text, Limits()) == {"action": "accept", "content": content}


@either_protocol
async def test_a_fleet_follows_a_changed_list_within_its_rules(fleet, call, old):
    with hosted(old=old) as server:
        allow = ["unlock", "connect", "extra", "ls"]
        client = await fleet(declared=[{"mcp": server.url}], toolbox={"allow": allow})
        await call(client, "unlock")
        while "extra" not in (tools := await client.tools()):
            await asyncio.sleep(0.02)
        assert set(tools) == {"unlock", "extra", "ls"} and tools["ls"].built_in
        assert (await call(client, "extra")).output == "from the server"


async def test_a_lone_run_can_call_a_tool_that_its_last_call_added(configure):
    script = [Calls(("unlock", {})), Calls(("extra", {})), "Done"]
    with hosted() as server, ScriptedModel(script) as model:
        settings = configure(tools=[{"mcp": server.url}], models={"default": model.settings})
        async with open_fleet(settings) as fleet:
            result = await fleet.finish(await fleet.submit(JobSpec(goal="Go")))
    assert result.output == "Done" and "from the server" in model.requests[2].last
