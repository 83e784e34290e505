"""What users of plain asyncio, or of other durable runtimes, write by habit."""

import asyncio
from datetime import timedelta

import pytest

from pentabus import Flow, tool, workflow
from tests.support.tools import echo

pytestmark = pytest.mark.usefixtures("memory")


async def test_a_tool_with_an_effect_cannot_be_called_directly(run):
    charges = []

    @tool
    def charge() -> None:
        charges.append(1)

    @tool(read_only=True)
    def price() -> int:
        return 5

    @workflow
    async def main(flow: Flow) -> None:
        await flow.once(lambda: charge())
        await flow.call(echo, value=price())
        charge()

    assert "Write `await flow.call(charge, ...)`" in (await run(main)).error
    assert charges == [1]


async def test_each_replay_has_its_own_default_list(run):
    @workflow
    async def main(flow: Flow, seen: list = []) -> list:  # noqa: B006
        for number in range(3):
            seen.append(await flow.call(echo, value=number))
        return seen

    assert (await run(main)).output == [0, 1, 2]


async def test_any_task_can_continue_as_new(run):
    @workflow
    async def main(flow: Flow, runs: int = 0) -> int:
        async def renew():
            await flow.sleep(timedelta(milliseconds=1))
            await flow.continue_as_new(runs=runs + 1)

        if runs < 2:
            renewal = asyncio.create_task(renew())
            await flow.event("never", timeout=timedelta(days=1))
            renewal.cancel()
        return runs

    assert (await run(main)).output == 2


async def test_a_generator_that_is_left_makes_its_clean_up(run):
    closed = []

    @tool
    def close() -> None:
        closed.append(1)

    async def pages(flow):
        try:
            while True:
                yield await flow.call(echo, value="page")
        finally:
            await flow.call(close)

    @workflow
    async def main(flow: Flow) -> str:
        async for page in pages(flow):
            return page
        return ""

    assert ((await run(main)).output, closed) == ("page", [1])
