"""An Agent that is configured in Python, with a scripted model."""

import asyncio
import json
from contextvars import ContextVar
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, field_validator
from redis import Redis

from pentabus import Agent, Context, InputError, tool
from pentabus.testing import Calls, ScriptedModel
from tests.front.commandline import node
from tests.support.tools import echo, first

SECRET = "t0k/en 9"
tenant = ContextVar("tenant", default="nobody")


@pytest.fixture
def agent(configure):
    def build(*tools, **options):
        settings = configure()
        path = settings.folder / "pentabus.yaml"
        path.write_text(settings.model_dump_json(include={"redis"}))
        return Agent(tools, settings_path=path, **options)

    return build


class Even(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def _even(cls, n):
        assert n % 2 == 0, "it is odd"
        return n


@dataclass
class Pair:
    left: Even
    right: tuple[int, int]


def test_the_output_is_an_instance_and_its_own_validators_send_it_back(agent):
    replies = [json.dumps({"left": {"n": n}, "right": [1, 2]}) for n in (3, 4)]
    with ScriptedModel(replies) as model:
        own = agent(model=model, strategy="direct", instructions="Be brief.", output_type=Pair)
        result = own.run("Pick", judge=False)
    assert result.output == Pair(Even(n=4), (1, 2))
    assert "Be brief." in model.requests[0].text and "left.n: " in model.requests[1].text


def test_a_model_may_be_named(agent, monkeypatch):
    with ScriptedModel(["Hello"]) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        result = agent(model="mine", strategy="direct").run("Greet", judge=False, learn=False)
    assert (result.output, model.requests[0].body["model"]) == ("Hello", "mine")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "raect"}, "react"),
        ({"max_step": 1}, "max_steps"),
        ({"output_type": Redis}, "output_type must be"),
    ],
)
def test_a_wrong_option_is_refused_at_once(agent, options, message):
    with pytest.raises(InputError, match=message):
        agent(**options)


async def test_its_limits_hold_under_another_leader(agent, fleet):
    await fleet()
    with ScriptedModel(lambda _: Calls(("echo", {"value": len(model.requests)}))) as model:
        result = await agent(echo, model=model, strategy="react", max_steps=2).arun("Go on")
    assert "2 turns did not reach the goal" in result.error


def test_an_agent_is_a_tool_with_its_own_model_and_tools(agent):
    def dig(topic: str) -> str:
        """Dig."""
        return "gold"

    with (
        ScriptedModel([Calls(("digger", {"goal": "Dig"})), "Rich"]) as lead,
        ScriptedModel([Calls(("dig", {"topic": "x"})), "Gold"]) as helper,
    ):
        digger = agent(dig, "ls", name="digger", description="Digs", model=helper, strategy="react")
        result = agent(digger, echo, model=lead, strategy="react").run("Get rich", judge=False)
    offered = [{t["function"]["name"] for t in m.requests[0].body["tools"]} for m in (lead, helper)]
    assert {"digger", "echo"} <= offered[0] - {"dig"} and "dig" not in offered[0]
    assert (result.output, offered[1], lead.requests[1].last) == (
        "Rich",
        {"dig", "ls", "read_result"},
        "Gold",
    )


async def test_each_job_has_its_own_context_and_context_variables(agent):
    def plain(ctx: Context) -> list:
        return [ctx.context["n"], tenant.get()]

    async def awaited(ctx: Context) -> list:
        return plain(ctx)

    async def request(own, n):
        tenant.set(f"t{n}")
        plan = [node("a", "plain"), node("b", "awaited")]
        result = await own.arun(plan, context={"n": n, "not JSON": object()})
        return [each.output for each in result.nodes.values()]

    async with agent(plain, awaited) as own:
        seen = await asyncio.gather(*(request(own, n) for n in range(20)))
    assert seen == [[[n, f"t{n}"]] * 2 for n in range(20)]
    tenant.set("blocking")
    assert agent(plain).run([node("a", "plain")], context={"n": 0}).output == [0, "blocking"]


async def test_a_secret_reaches_only_tools_and_is_given_again_for_a_resume(
    agent, redis_url, tmp_path
):
    seen = []

    @tool(read_only=True)
    def use(ctx: Context) -> str:
        seen.append(token := ctx.secrets["token"])
        ctx.progress(f"with {token}")
        if len(seen) == 1:
            raise ValueError(f"{token!r} has expired")
        return f"Bearer {token}"

    async with agent(use) as own:
        result = await own.arun([node("a", "use")], secrets={"token": SECRET})
        assert "'[secret]' has expired" in result.error
        job = own.client.job(result.id)
        with pytest.raises(InputError, match="give them again: token"):
            await job.resume()
        await job.resume(secrets={"token": f"new {SECRET}"})
        assert (await job.wait()).output == "Bearer [secret]" and await job.archived()
        assert 'no secret "token"' in (await own.arun([node("a", "use")])).error
        keys = own.client.redis.keys
    assert seen == [SECRET, f"new {SECRET}"]
    with Redis.from_url(redis_url) as redis:
        read = {b"string": redis.get, b"hash": redis.hgetall, b"stream": redis.xrange}
        names = redis.keys(f"{keys.prefix}*")
        stored = [read[kind](key) for key in names if (kind := redis.type(key)) in read]
    assert "[secret]" in repr(stored) and SECRET not in repr(stored)
    assert all(SECRET.encode() not in f.read_bytes() for f in tmp_path.glob(".pentabus/pentabus.*"))


async def test_a_cached_result_is_not_shared_between_tenants(agent):
    @tool(read_only=True, cache=60)
    def size(ctx: Context) -> int:
        return len(ctx.secrets["token"])

    async with agent(size) as own:
        runs = [await own.arun([node("a", "size")], secrets={"token": "x" * n}) for n in (5, 6)]
    assert [result.output for result in runs] == [5, 6]


async def test_an_edited_call_is_checked_recorded_and_takes_its_own_lock(agent):
    @tool(approval=True, locks="account:{to}")
    def pay(to: str, eur: int) -> str:
        return f"{eur} to {to}"

    async with agent(pay) as own:
        job = await own.start([node("p", "pay", to="a", eur=90)])
        await first(job, "node.waiting")
        for edit, message in [({"eur": "much"}, "eur"), ({"euro": 1}, 'did you mean "eur"')]:
            with pytest.raises(InputError, match=message):
                await job.approve("p", input=edit)
        await job.approve("p", "desk", input={"to": "b"})
        paid = (await own.wait(job.id)).nodes["p"]
        assert (await first(job, "lock.granted")).text == "account:b"
    assert (paid.output, paid.decided_by) == ("90 to b", "desk")
    assert (paid.input["to"], paid.edited_from["to"]) == ("b", "a")


async def test_a_service_leaves_its_jobs_to_its_next_process_and_not_to_the_fleet(agent, fleet):
    client = await fleet()
    async with agent(echo, service="desk") as own:
        job = await own.start([node("a", value=1) | {"approval": True}])
        await first(job, "node.waiting")
    await client.job(job.id).approve("a")
    stalled = await first(client.job(job.id), "job.stalled")
    assert stalled.text == 'no process of the service "desk" is running'
    async with agent(echo, service="other"), agent(echo, service="desk") as own:
        assert (await own.wait(job.id, 30)).output == 1


@pytest.mark.parametrize("strategy", ["react", "plan"])
def test_a_conversation_remembers_its_calls(agent, strategy):
    call = {"next": {"calls": [{"name": "echo", "arguments": {"value": "make test"}}]}}
    replies = [call, {"next": {"reply": "Done."}}, {"next": {"reply": "I ran make test"}}]
    with ScriptedModel(replies) as model:
        settings = model.settings | {"native_tools": False}
        with agent(echo, model=settings, strategy=strategy) as own:
            for goal in ("Run the tests", "What did you echo?"):
                assert own.run(goal, conversation="c", judge=False).status == "done"
    assert "echo returned: make test" in model.requests[2].text
