"""Real use fits within the limits, and past one the refusal names its setting."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pentabus import AsyncClient, PentabusError, tool
from pentabus.coordinator.inbox import parse_entry
from pentabus.coordinator.scheduler.core import Scheduler
from pentabus.coordinator.storage.writes import commands_for
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.keys import Keys
from pentabus.shared.plan import JobSpec, Node
from pentabus.shared.settings import Settings
from tests.support.tools import Doors, echo, hold, say


@tool(read_only=True)
async def text(size: int) -> str:
    return "x" * size


@tool(read_only=True)
async def length(value: str) -> int:
    return len(value)


async def run_raw(client, document):
    """Submit as redis-cli would, past the client's own checks."""
    body = document if isinstance(document, str) else json.dumps(document)
    entry = await client.redis.call("XADD", client.redis.keys.inbox, "*", "job", body)
    return await client.job(entry.decode()).wait()


async def test_a_plan_of_20_000_nodes_runs_and_a_small_job_passes_it(fleet):
    client = await fleet([echo])
    plan = [say(f"n{i}", i) for i in range(20_000)]
    large = await client.submit({"plan": plan, "archive": False})
    while not await large.record():
        await asyncio.sleep(0.01)
    chain = [say("a"), say("b", depends_on="a"), say("c", depends_on="b")]
    small = await (await client.submit({"plan": chain})).wait()
    result = await large.wait()
    assert [node.output for node in result.nodes.values()] == [*range(20_000)]
    assert sum(node.ended_at < small.ended_at for node in result.nodes.values()) < 5000


async def test_a_failure_at_the_head_of_a_long_chain_needs_no_recursion(fleet):
    chain = [say(f"n{i}", depends_on=f"n{i - 1}") for i in range(1, 3000)]
    plan = [*reversed(chain), say("n0", when="1 / 0 > 1")]
    result = await (await (await fleet([echo])).submit({"plan": plan})).wait()
    assert [node.status for node in result.nodes.values()].count("skipped") == 2999


async def test_an_output_of_10_mb_reaches_the_next_node(fleet):
    plan = [
        {"id": "a", "action": "text", "input": {"size": 10_000_000}},
        {"id": "b", "action": "length", "input": {"value": "${{ a }}"}},
    ]
    assert (await run_raw(await fleet([text, length]), {"plan": plan})).output == 10_000_000


BOMB = "inputs:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60)
)
RUNAWAY = "l.map(a, l.map(b, l.map(c, l.map(d, a)))).size() > 0"
NESTED = {"id": "a", "plan": [{"id": "b", "plan": [{"id": "c", "plan": [say("d")]}]}]}
LONG = {"id": "a", "action": "text", "input": {"size": 900}}
LIMITS = {"job_bytes": 99_999, "nodes": 5, "expansion_depth": 3, "output_bytes": 1000}


@pytest.mark.parametrize(
    ("document", "setting"),
    [
        pytest.param({"goal": "x" * 100_000}, "job_bytes", id="size"),
        pytest.param("goal: x\n" + BOMB, "job_bytes", id="alias bomb"),
        pytest.param("goal: x\ninputs: &a {b: *a}", "job_bytes", id="alias loop"),
        pytest.param("[" * 40_000 + "]" * 40_000, "nesting", id="deep JSON"),
        pytest.param("a: " + "[" * 40_000 + "]" * 40_000, "nesting", id="deep YAML"),
        pytest.param([say(f"n{i}") for i in range(6)], "nodes", id="nodes"),
        pytest.param([say("a", for_each=[*range(5)])], "nodes", id="children"),
        pytest.param([NESTED], "expansion_depth", id="nested plans"),
        pytest.param([LONG | {"input": {"size": 1001}}], "output_bytes", id="output"),
        pytest.param([LONG | {"for_each": [1, 2]}], "output_bytes", id="outputs of children"),
        pytest.param([LONG, say("b", "${{ a }}" * 2)], "output_bytes", id="references"),
        pytest.param(
            [say("l", [*range(250)]), say("b", when=RUNAWAY)], "expression_", id="runaway CEL"
        ),
    ],
)
async def test_past_a_limit_the_refusal_names_the_setting(fleet, document, setting):
    client = await fleet([echo, text], limits=LIMITS | {"expression_seconds": 0.3})
    assert f"setting limits.{setting}" in (await run_raw(client, document)).error
    assert (await run_raw(client, [say("a", 1)])).output == 1


async def test_a_full_inbox_refuses_the_sender(configure):
    async with AsyncClient(settings=configure(limits={"inbox_backlog": 2})) as client:
        waiting = [await client.submit("a goal") for _ in range(2)]
        with pytest.raises(PentabusError, match=r"limits\.inbox_backlog"):
            await client.submit("one too many")
        status = await waiting[1].status()
        assert (status.status, "no Coordinator" in status.note) == ("running", True)


async def test_the_backlog_also_bounds_jobs_that_were_taken_in(fleet):
    client = await fleet([Doors().tool], limits={"inbox_backlog": 1})
    await client.submit({"plan": [hold("a")]})
    assert "limits.inbox_backlog" in (await run_raw(client, [hold("b")])).error


WORDS = ["a", "b", "echo", "${{ a }}", "${{ inputs.a[0] }}", "${{", "item", "shared", "a > 1", ""]
KEYS = st.sampled_from([*JobSpec.model_fields, *Node.model_fields, "name", "mode", "expect", "usd"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
NODES = st.builds(lambda extra: say("a") | extra, st.dictionaries(KEYS, VALUES, max_size=2))
JOBS = st.builds(
    lambda n, extra: {"plan": [n]} | extra, NODES, st.dictionaries(KEYS, VALUES, max_size=2)
)
FIELDS = b"job goal id cancel resume budget approve node set value private".split()
BODIES = st.binary(max_size=30) | st.one_of(JOBS, VALUES).map(lambda v: json.dumps(v).encode())


@given(
    st.dictionaries(st.sampled_from(FIELDS), BODIES, max_size=3)
    | JOBS.map(lambda j: {b"job": json.dumps(j).encode()})
)
def test_no_inbox_entry_breaks_the_scheduler(fields):
    settings = Settings()
    scheduler = Scheduler(settings, 1)
    scheduler.set_catalog({"echo": ToolSpec("echo")})
    scheduler.command("1-0", parse_entry("1-0", fields, settings.limits), 1.0, receipt=True)
    written = list(commands_for(scheduler.flush(1.0), Keys("fuzz"), settings, 1.0))
    assert any(str(command[1]).endswith("receipt:1-0") for command in written)
