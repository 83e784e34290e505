"""`flow.once` knows its arguments by their state, or refuses them."""

import asyncio
import random
import threading
from functools import cached_property

import pytest

from pentabus import CallFailed, Flow, workflow
from pentabus.shared.errors import InputError
from tests.agents.workflows.starting import start
from tests.support.tools import first

pytestmark = pytest.mark.usefixtures("forgetful")


class Account:
    def __init__(self, currency):
        self.currency, self.asked = currency, 0

    @cached_property
    def rate(self):
        return {"JPY": 145, "USD": 1}[self.currency]

    def ask(self):
        self.asked += 1
        return self.rate


class Wallet:
    __slots__ = ("accounts",)

    def __init__(self, *accounts):
        self.accounts = accounts


@pytest.mark.parametrize("way", ["argument", "nested", "method", "captured"])
async def test_an_object_in_another_state_escalates(fleet, way):
    currency = ["JPY"]

    @workflow
    async def main(flow: Flow) -> int:
        account = Account(currency[0])
        call = {
            "argument": (getattr, account, "rate"),
            "nested": (lambda wallet: wallet.accounts[0].rate, Wallet(account)),
            "method": (account.ask,),
            "captured": (lambda: account.ask(),),
        }[way]
        rates = [await flow.once(*call), await flow.once(*call)]
        await flow.event("go")
        return sum(rates)

    job = await start(await fleet(tools=[main]), "main")
    await first(job, "node.waiting")
    currency[0] = "USD"
    await job.signal("go")
    assert "with other arguments" in (await job.wait()).error
    currency[0] = "JPY"
    await job.resume()
    assert (await job.wait()).output == 290


async def test_what_has_no_state_to_read_is_refused_and_can_be_a_global(run):
    shared, ring = Account("JPY"), []
    shared.lock = threading.Lock()
    ring.append(ring)

    @workflow
    async def main(flow: Flow) -> list:
        with pytest.raises(InputError, match=r"this Account: .* class lock\. Let the function"):
            await flow.once(Account.ask, shared)
        with pytest.raises(InputError, match="refers to itself"):
            await flow.once(len, ring)
        return [await flow.once(random.randint, 1, 1), await flow.once(sum, {"a": 2}.values())]

    assert (result := await run(main)).output == [1, 2], result.error


async def test_a_function_that_changes_its_argument_is_told_so(run):
    @workflow
    async def main(flow: Flow) -> list:
        items = [3, 1, 2]
        with pytest.raises(CallFailed, match="changed an argument"):
            await flow.once(list.sort, items)
        return [items, await flow.once(sorted, items)]

    assert (result := await run(main)).output == [[3, 1, 2], [1, 2, 3]], result.error


async def test_a_function_cannot_change_what_the_flow_does_next(fleet):
    drawn = set()

    @workflow
    async def main(flow: Flow) -> None:
        async def calling():
            await flow.call("echo")

        await flow.once(flow.random.randrange, 1000)
        await flow.once(lambda: flow.random.random())
        drawn.add(flow.random.random())
        with pytest.raises(CallFailed, match="cannot use the flow"):
            await flow.once(calling)

    result = await (await start(await fleet(tools=[main]), "main")).wait()
    assert (result.error, len(drawn)) == (None, 1)


async def test_an_inner_function_sees_the_variables_as_they_were_and_cannot_change_them(run):
    @workflow
    async def main(flow: Flow) -> list:
        rows, token, tasks = [], None, []

        def log_in():
            nonlocal token
            token = "t"

        for function, name in ((log_in, "token"), (lambda: rows.append(1), "rows")):
            with pytest.raises(CallFailed, match=f'changed "{name}"'):
                await flow.once(function)
        for number in range(3):
            rows.append(number)
            tasks.append(asyncio.create_task(flow.once(lambda: [number, len(rows)])))  # noqa: B023
            await asyncio.sleep(0)
        return [token, *await asyncio.gather(*tasks)]

    assert (result := await run(main)).output == [None, [0, 1], [1, 2], [2, 3]], result.error
