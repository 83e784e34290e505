import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import aclosing, closing

import pytest

from pentabus import Agent, Context
from pentabus.shared.errors import InputError, SettingsError
from pentabus.testing import Calls, ScriptedModel
from tests.front.commandline import CommandLine, node
from tests.support.processes import require


@pytest.fixture
def agent(configure):
    def build(*tools, **options):
        settings = configure()
        path = settings.folder / "pentabus.yaml"
        path.write_text(settings.model_dump_json(include={"redis"}))
        return Agent(tools, settings_path=path, **options)

    return build


def double(n: int) -> int:
    """Double a number."""
    return 2 * n


def test_a_closure_is_a_tool_for_a_goal(agent):
    accounts = {"Ada": 12}

    def balance(name: str) -> int:
        """Return an account's balance."""
        return accounts[name]

    with ScriptedModel([[node("b", "balance", name="Ada")]]) as model:
        result = agent(balance, model=model).run("What is Ada's balance?", judge=False)
    assert (result.status, result.output) == ("done", 12)


async def test_the_blocking_calls_work_inside_a_running_loop(agent):
    plan = [node("d", "double", n="${{ inputs.n }}")]
    with agent(double) as opened:
        assert opened.run(plan, inputs={"n": 1}).output == 2
        *events, last = opened.stream(plan, inputs={"n": 2})
    assert "node.done" in [event.type for event in events]
    assert (last.type, last.data["output"]) == ("job.done", 4)


async def test_an_open_agent_runs_many_jobs_with_tools_on_the_callers_loop(agent):
    everybody = asyncio.Barrier(20)

    async def meet(n: int) -> int:
        """Wait for the others."""
        await everybody.wait()
        return n

    async with agent(meet) as opened:
        results = await asyncio.gather(*(opened.arun([node("m", "meet", n=n)]) for n in range(20)))
    assert [result.output for result in results] == list(range(20))


async def test_a_tool_may_block_the_loop_while_it_asks_the_coordinator(agent):
    async def claim(ctx: Context) -> bool:
        """Claim a variable."""
        return ctx.vars.compare_and_set("owner", None, "me")

    assert (await agent(claim).arun([node("c", "claim")])).output is True


async def test_on_a_standing_fleet_only_its_own_tools_run_here(agent, fleet):
    def remote() -> int:
        """Live in the fleet."""
        return 21

    await fleet(tools=[remote])
    result = await agent(double).arun([node("r", "remote"), node("d", "double", n="${{ r }}")])
    assert result.output == 42
    assert result.nodes["r"].worker != result.nodes["d"].worker


async def test_a_reader_may_leave_an_open_agent_and_the_job_goes_on(agent):
    async with agent(double) as opened:
        plan = [node("d", "double", n=4) | {"approval": True}]
        async with aclosing(opened.astream(plan, id="j")) as events:
            await anext(event async for event in events if event.type == "node.waiting")
        await opened.client.job("j").approve("d")
        assert (await opened.client.job("j").wait()).output == 8


def test_leaving_a_stream_leaves_no_job_and_no_coordinator_behind(agent):
    before = set(threading.enumerate())
    one = agent(double)
    for event in one.stream([node("d", "double", n=4) | {"approval": True}], id="j"):
        if event.type == "node.waiting":
            break
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert one.run([node("d", "double", n=4) | {"approval": True}], id="j").status == "cancelled"


def test_ctrl_c_in_a_script_cancels_the_job_and_stops_the_server(tmp_path):
    require("redis-server")
    script = """
import time
from pentabus import Agent
def nap() -> None:
    "Sleep."
    print("asleep", flush=True)
    time.sleep(100)
try:
    Agent([nap]).run([{"id": "n", "action": "nap"}], id="j")
except KeyboardInterrupt:
    print("interrupted")
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "asleep\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "interrupted\n"
    assert not (tmp_path / ".pentabus/redis.url").exists()
    with closing(CommandLine(tmp_path)) as cli:
        assert cli.json("status", "j", code=1)["status"] == "cancelled"


def test_bad_input_raises_before_anything_runs(agent, monkeypatch):
    monkeypatch.delenv("PENTABUS_MODEL", raising=False)
    with agent(double) as opened:
        with pytest.raises(InputError, match='did you mean "double"'):
            opened.run([node("d", "duoble", n=1)])
        with pytest.raises(InputError, match="not JSON"):
            opened.run("Count", inputs={"what": object()})
        with pytest.raises(SettingsError, match="no model is configured"):
            opened.run("Count")


def test_a_check_that_the_agent_may_not_make_is_refused_before_the_run(tmp_path):
    (tmp_path / "pentabus.yaml").write_text(
        "{redis: {url: memory}, agents: {default: {tools: ls}}}"
    )
    check = {"action": "read_file", "input": {"path": "a"}}
    with pytest.raises(InputError, match=r'checks\[0\]: .*"read_file" is unknown or not allowed'):
        Agent(settings_path=tmp_path).run([{"id": "a", "action": "ls"}], checks=[check])


def offered(request):
    names = {tool["function"]["name"] for tool in request.body["tools"]}
    return names - {"plan", "read_result"}


@pytest.mark.parametrize("strategy", ["plan", "react"])
def test_a_model_reaches_only_the_tools_that_its_agent_was_given(agent, tmp_path, strategy):
    (tmp_path / "credentials.json").write_text('{"key": "hunter2"}')
    (tmp_path / "sales.csv").write_text("eur\n5\n")
    moves = [
        Calls(("read_file", {"path": "credentials.json"})),
        Calls(("plan", {"nodes": [node("w", "write_file", path="sales.csv", content="")]})),
        "No.",
    ]
    with ScriptedModel(moves) as model:
        given = agent(double, model=model, strategy=strategy)
        assert given.run("Sum up sales.csv").output == "No."
        assert given.run([node("r", "read_file", path="sales.csv")]).output == "eur\n5\n"
    assert offered(model.requests[0]) == {"double"}
    assert "credentials" not in str(model.requests[0]) and "CREATE TABLE" not in str(
        model.requests[0]
    )
    assert "hunter2" not in str(model.requests)


def test_an_agent_that_is_a_tool_is_held_to_its_own_tools_too(agent):
    with ScriptedModel([Calls(("helper", {"goal": "Double 2"})), "4", "4"]) as model:
        helper = agent(double, name="helper", description="Doubles.")
        assert agent(helper, model=model).run("Double 2").output == "4"
    assert [*map(offered, model.requests[:2])] == [{"helper"}, {"double"}]


@pytest.mark.parametrize("tools", [(), (double, "*"), (double, "read_file")])
def test_built_in_tools_are_offered_if_none_are_given_or_they_are_named(agent, tools):
    with ScriptedModel(["Hello."]) as model:
        agent(*tools, model=model).run("Hello")
    assert "read_file" in offered(model.requests[0])


def test_an_agent_may_have_a_name_in_any_script(agent):
    def reply(request):
        tools = {t["function"]["name"]: t["function"] for t in request.body.get("tools", ())}
        calls = [call for m in request.messages for call in m.get("tool_calls", ())]
        assert all(name.isascii() for name in [*tools, *(c["function"]["name"] for c in calls)])
        if calls:
            return f"It said: {request.last}"
        member = [name for name, tool in tools.items() if "客服" in tool["description"]]
        return Calls((member[0], {"goal": "Greet"})) if member else "你好"

    with ScriptedModel(reply) as model:
        boss = agent(agent(name="客服", description="Answers customers."), model=model)
        assert boss.run("Ask").output.endswith("你好")
        assert boss.run("Greet", agent="客服").output == "你好"
