"""`pentabus mcp`, through the official client. A handler stands in for the Planner's model."""

import asyncio
import json
import signal
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult

from tests.front.commandline import node, until

# The goal is the plan.
PLANNER = """
import json
from pentabus.shared.messages import Done, Expand
from pentabus.shared.plan import Node

print("a module that prints")

class Planner:
    def __init__(self, settings):
        pass

    async def handle(self, attempt):
        job = (snapshot := await attempt.snapshot()).spec
        facts = [job.agent, job.user, json.loads(snapshot.inputs)]
        who = {"id": "who", "action": "echo", "input": {"value": facts}}
        return Expand([Node(**node) for node in json.loads(job.goal) or [who]])

class Evaluator(Planner):
    async def handle(self, attempt):
        return Done()
"""


@pytest.fixture
def connect(cli):
    cli.write("roles.py", PLANNER)
    cli.settings(
        models={"default": {"name": "unused"}},
        memory={"learn": False},
        workers={role: {"handler": f"roles.{role.title()}"} for role in ("planner", "evaluator")},
        agents={"clerk": {"description": "Keeps the books", "max_replans": 0}, "night_shift": {}},
    )

    def connect(*arguments, **options):
        command = ["-Pm", "pentabus", "mcp", *arguments]
        server = StdioServerParameters(
            command=sys.executable, args=command, env=cli.environment, cwd=cli.folder
        )
        return Client(server, read_timeout_seconds=60, **options)

    return connect


def goal(*nodes):
    return {"goal": json.dumps(nodes)}


async def test_each_agent_is_a_tool_and_faults_come_back_as_errors(connect):
    async with connect("--user", "u1") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["clerk", "night_shift"]
        assert tools["clerk"].description == "Keeps the books"
        assert tools["clerk"].input_schema["required"] == ["goal"]

        result = await client.call_tool("night_shift", goal() | {"inputs": {"n": 1}})
        assert result.structured_content["output"] == ["night_shift", "u1", {"n": 1}]
        result = await client.call_tool("clerk", goal(node("a", "noisy")))
        assert (result.is_error, result.content[0].text) == (False, "quiet")

        result = await client.call_tool("clerk", goal(node("a", "fail", message="no ink")))
        assert result.is_error and "no ink" in result.content[0].text
        result = await client.call_tool("clerk", goal() | {"user": "u2"})
        assert result.is_error and 'unknown key "user"' in result.content[0].text
        with pytest.raises(MCPError, match='did you mean "clerk"'):
            await client.call_tool("clerc", goal())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_approvals_and_questions_go_to_the_person(connect, mode):
    asked = []
    replies = [{"answer": "blue"}, {"approve": True}, {"approve": False}, None]

    async def person(context, params):
        asked.append(params.message)
        content = replies.pop(0)
        return ElicitResult(action="accept" if content else "cancel", content=content)

    guarded = node("b", value="${{ a }}") | {"approval": True}
    async with connect(mode=mode, elicitation_callback=person) as client:
        question = node("a", "ask_human", question="Which colour?")
        assert (await client.call_tool("clerk", goal(question, guarded))).content[0].text == "blue"
        assert asked[0] == "Which colour?" and '"value": "blue"' in asked[1]
        while replies:
            result = await client.call_tool("clerk", goal(node("a"), guarded))
            assert result.is_error and "the user declined" in result.content[0].text


async def test_a_client_with_no_forms_is_told_the_command_and_can_cancel(cli, connect):
    notes = asyncio.Queue()

    async def progress(done, total, message):
        if "pentabus approve" in message:
            notes.put_nowait(message.split()[-2])

    guarded = goal(node("a", value="ran") | {"approval": True})
    async with connect("--agent", "clerk") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["clerk"]
        call = asyncio.create_task(client.call_tool("clerk", guarded, progress_callback=progress))
        await asyncio.to_thread(cli, "approve", await notes.get(), "a")
        assert (await call).content[0].text == "ran"

        call = asyncio.create_task(client.call_tool("clerk", guarded, progress_callback=progress))
        job = await notes.get()
        call.cancel()
        assert (await asyncio.to_thread(cli.json, "wait", job, code=1))["status"] == "cancelled"


def test_a_signal_ends_it_though_its_input_stays_open(cli):
    server = cli.start("mcp")
    print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=server.stdin, flush=True)
    assert json.loads(server.stdout.readline())["id"] == 1
    server.send_signal(signal.SIGTERM)
    assert (server.wait(60), server.stderr.read()) == (0, "")
    until(lambda: not (cli.folder / ".pentabus/redis.url").exists())
