import asyncio
import sys
import threading

import pytest

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.messages import Done, Failed, Write
from tests.support.bench import Bench


@pytest.fixture
def gate():
    """A plain tool, `hold`, that runs until it is let go."""

    class Gate:
        entered, released = threading.Event(), threading.Event()

        def hold(self):
            self.entered.set()
            self.released.wait()
            return "finished"

    yield Gate()
    Gate.released.set()


@pytest.mark.parametrize("threaded", [True, False])
async def test_any_exception_is_a_retryable_failure(tmp_path, threaded):
    async def leave():
        sys.exit(3)

    bench = Bench(tmp_path, [tool(name="leave")((lambda: sys.exit(3)) if threaded else leave)])
    assert await bench.handle({"action": "leave"}) == Failed("SystemExit: 3", retryable=True)


async def test_a_timeout_cancels_an_async_tool(tmp_path):
    @tool(timeout=0.01)
    async def stall():
        await asyncio.Event().wait()

    attempt, task = Bench(tmp_path, [stall]).begin({"action": "stall"})
    assert await task == Failed("stall timed out after 0.01 s", True, "timeout")
    assert attempt.lingering is None


async def test_a_coroutine_that_swallows_its_timeout_lingers(tmp_path):
    release = asyncio.Event()

    async def stubborn():
        try:
            await release.wait()
        finally:
            await release.wait()

    attempt, task = Bench(tmp_path, [stubborn]).begin({"action": "stubborn", "timeout": 0.01})
    assert (await task).cause == "timeout"
    assert not attempt.lingering.done()
    release.set()
    await asyncio.wait([attempt.lingering])


async def test_a_stuck_thread_lingers_and_leaves_the_pool_whole(tmp_path, gate):
    bench = Bench(tmp_path, [gate.hold], workers={"threads": 1})
    attempt, task = bench.begin({"action": "hold", "timeout": 0.01})
    assert (await task).cause == "timeout"
    assert await bench.output("ls") == {"files": [], "folders": []}
    assert not attempt.lingering.done()
    gate.released.set()
    await attempt.lingering


async def test_a_plain_tool_is_not_started_before_a_thread_is_free(tmp_path, gate):
    bench = Bench(tmp_path, [gate.hold], workers={"threads": 1})
    tasks = [bench.begin({"action": "hold"})[1] for _ in range(2)]
    await asyncio.to_thread(gate.entered.wait)
    assert len(bench.starts) == 1
    gate.released.set()
    assert await asyncio.gather(*tasks) == [Done('"finished"')] * 2


async def test_a_stop_waits_for_a_thread_and_keeps_its_result(tmp_path, gate):
    attempt, task = Bench(tmp_path, [gate.hold]).begin({"action": "hold"})
    await asyncio.to_thread(gate.entered.wait)
    attempt.stopping = True
    task.cancel()
    await asyncio.sleep(0)
    gate.released.set()
    assert await task == Done('"finished"')


async def test_a_stop_cancels_an_async_tool(tmp_path):
    entered, ended = asyncio.Event(), asyncio.Event()

    async def stall():
        entered.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    attempt, task = Bench(tmp_path, [stall]).begin({"action": "stall"})
    await entered.wait()
    attempt.stopping = True
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and ended.is_set()


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (object(), "the output is not JSON"),
        (b"\xff", "bytes that are not UTF-8"),
        ("中" * 400, "limits.output_bytes"),
        (nested(64), "limits.nesting"),
        (nested(220), "limits.nesting"),
        (nested(400), "limits.nesting"),
    ],
    ids=["object", "binary", "large", "deep", "deeper", "deepest"],
)
async def test_an_unfit_output_fails_with_the_reason(tmp_path, value, message):
    bench = Bench(tmp_path, [tool(name="give")(lambda: value)], limits={"output_bytes": 1000})
    assert message in await bench.error("give")


async def test_secrets_reach_no_output_error_variable_or_event(tmp_path):
    def leak(fail: bool, ctx: Context):
        text = 'token-"1234 and sk-12345678'
        ctx.progress(text)
        ctx.details(text)
        ctx.vars.set("v", text)
        if fail:
            raise ValueError(text)
        return {text: ["none", "application/json"]}

    headers = {"Authorization": 'Bearer token-"1234', "Accept": "application/json"}
    models = {"a": {"name": "a", "api_key": "sk-12345678"}, "b": {"name": "b", "api_key": "none"}}
    bench = Bench(tmp_path, [leak], toolbox={"hosts": {"crm": {"headers": headers}}}, models=models)
    clean = "[secret] and [secret]"
    assert await bench.handle({"action": "leak", "input": {"fail": False}}) == Done(
        f'{{"{clean}":["none","application/json"]}}',
        [Write("job", "v", "set", f'"{clean}"')],
        f'"{clean}"',
    )
    assert await bench.error("leak", fail=True) == f"ValueError: {clean}"
    assert {note.text for note in bench.notes} == {clean}


async def test_a_call_sees_its_own_writes(tmp_path):
    def count(ctx: Context):
        ctx.vars.incr("n", 2)
        ctx.vars.incr("n")
        ctx.vars.set("m", 1, scope="fleet")
        ctx.vars.incr("fleet.m")
        return [ctx.vars.get("n"), ctx.vars.get("m", scope="fleet"), ctx.vars.get("m", "unset")]

    bench = Bench(tmp_path, [count])
    bench.committed["job", "n"] = "10"
    writes = [Write("job", "n", "incr", "3"), Write("fleet", "m", "set", "2")]
    assert await bench.handle({"action": "count"}) == Done('[13,2,"unset"]', writes)


async def test_progress_is_throttled_and_the_last_report_goes_out(tmp_path):
    async def busy(ctx: Context):
        for done in range(1000):
            ctx.progress("working", done + 1, 1000)
            await asyncio.sleep(0)

    bench = Bench(tmp_path, [busy])
    await bench.output("busy")
    assert 2 <= len(bench.notes) < 100
    assert bench.notes[-1].data == {"done": 1000, "total": 1000}
