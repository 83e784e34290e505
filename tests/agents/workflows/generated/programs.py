"""Random programs, and the workflow that runs one.

A program is JSON: a list of operations, most of which hold programs. All its durations differ, so
on a clock that only waiting moves, it has one outcome under plain asyncio.
"""

import asyncio
from datetime import date
from decimal import Decimal
from itertools import count
from random import Random

from pydantic import BaseModel, Field

from pentabus import CallFailed, Flow, ToolError, tool, workflow

LONGEST = 1_000_000
_LEAVES = ["call", "call", "fail", "typed", "once", "sleep", "event", "events"]
_BLOCKS = ["loop", "timeout", "wait_for", "undo", "undo", "catch", "catch", "nested", "lock"]
_FORKS = ["gather", "gather_all", "group", "race", "wait", "as_completed"]


class Invoice(BaseModel):
    cents: int = Field(0, serialization_alias="amountCents")
    rate: Decimal
    due: date
    tags: set[str]


@tool
def work(
    label: str, seconds: int, fails: bool = False, stops: bool = False, ticket: int = 0
) -> str:
    """In the comparison it takes `seconds`, and ends early on a cancel only if it `stops`."""
    if fails:
        raise ToolError(label)
    return label


@tool
def double(label: str, seconds: int, invoice: Invoice, tags: set[str]) -> Invoice:
    return invoice.model_copy(update={"cents": invoice.cents * 2, "tags": invoice.tags | tags})


def tenfold(number: int, tags: set[str]) -> tuple[int, Decimal]:
    return number * 10, Decimal(len(tags))


class Generator:
    def __init__(self, seed):
        self.random = Random(seed)
        self.events = []  # when each is sent, its name and its value
        self._labels = count()

    def seconds(self, scale=1):
        return self.random.randrange(1, LONGEST * scale)

    def program(self, depth=0):
        return [self.operation(depth) for _ in range(self.random.randint(1, 2 if depth else 4))]

    def operation(self, depth):
        deeper = self.random.random() < 0.85 - 0.25 * depth
        kind = self.random.choice(_BLOCKS + _FORKS if deeper else _LEAVES)
        label = f"{kind}{next(self._labels)}"
        op = {"kind": kind, "label": label, "seconds": self.seconds(1 + 2 * deeper)}
        op["odd"] = self.random.random() < 0.5
        if kind in _BLOCKS:
            op["body"] = self.program(depth + 1)
        elif kind in _FORKS:
            width = range(self.random.randint(2, 3))
            op["branches"] = [[self.seconds(), self.program(depth + 1)] for _ in width]
        elif kind.startswith("event"):
            for name in (label, f"{label}b"):
                times = sorted(self.seconds(4) for _ in range(4))
                self.events += [(at, name, number) for number, at in enumerate(times)]
        return op


class Run:
    def __init__(self, flow):
        self.flow, self.tickets, self.mutex = flow, count(), asyncio.Lock()
        self.seen = {}  # by label: all that its operation has given, even if later cancelled

    async def block(self, program):
        for op in program:
            self.note(op["label"], await getattr(self, op["kind"])(op))

    def note(self, label, value):
        self.seen.setdefault(label, []).append(repr(value))

    def work(self, op, suffix="", **more):
        label, ticket = op["label"] + suffix, next(self.tickets)
        return self.flow.call(work, label=label, seconds=op["seconds"], ticket=ticket, **more)

    async def call(self, op):
        return await self.work(op, stops=op["odd"])

    async def fail(self, op):
        return await self.work(op, fails=True)

    async def typed(self, op):
        invoice = Invoice(cents=500, rate=Decimal("1.10"), due=date(2027, 1, 31), tags={*"abcde"})
        given = {"label": op["label"], "seconds": op["seconds"], "tags": {*"vwxyz"}}
        got = await self.flow.call(double, invoice=invoice, **given)
        return got.cents, got.rate, got.due, type(got.tags), sorted(got.tags)

    async def once(self, op):
        async def one(number):
            return number, await self.flow.once(tenfold, number, {*"abcde"})

        return sorted([await done for done in asyncio.as_completed(map(one, range(4)))])

    async def sleep(self, op):
        await (self.flow.sleep if op["odd"] else asyncio.sleep)(op["seconds"])

    async def event(self, op):
        try:
            return await self.flow.event(op["label"], timeout=op["seconds"])
        except TimeoutError:
            return "none"

    async def events(self, op):
        """Race two events and cancel the loser, until no more come."""
        names = op["label"], op["label"] + "b"
        while True:
            racers = {asyncio.create_task(self.flow.event(name)): name for name in names}
            try:
                done, _ = await asyncio.wait(
                    racers, timeout=op["seconds"], return_when="FIRST_COMPLETED"
                )
            finally:
                for racer in racers:
                    racer.cancel()
            for winner in done:
                self.note(racers[winner], winner.result())
            if not done:
                return

    async def loop(self, op):
        for _ in range(2):
            await self.block(op["body"])

    async def lock(self, op):
        async with self.mutex:
            await self.work(op)
        await self.block(op["body"])

    async def timeout(self, op):
        try:
            async with asyncio.timeout(op["seconds"]):
                await self.block(op["body"])
        except TimeoutError:
            return "late"

    async def wait_for(self, op):
        try:
            await asyncio.wait_for(self.block(op["body"]), op["seconds"])
        except TimeoutError:
            return "late"

    async def undo(self, op):
        try:
            await self.work(op, "+")
            await self.block(op["body"])
        finally:
            await self.work(op, "-")

    async def catch(self, op):
        try:
            await self.block(op["body"])
        except* CallFailed:
            self.note(op["label"], "caught")

    async def nested(self, op):
        return await self.flow.call(interpret, program=op["body"])

    async def branch(self, number, seconds, program):
        ticket = next(self.tickets)  # it shows in which order the branches have started
        await self.flow.call(work, label=f"branch{seconds}", seconds=seconds, ticket=ticket)
        await self.block(program)
        return number

    def branches(self, op):
        return [self.branch(number, *branch) for number, branch in enumerate(op["branches"])]

    async def gather(self, op):
        return await asyncio.gather(*self.branches(op))

    async def gather_all(self, op):
        results = await asyncio.gather(*self.branches(op), return_exceptions=True)
        return [isinstance(result, int) for result in results]

    async def group(self, op):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(branch) for branch in self.branches(op)]
        return [task.result() for task in tasks]

    async def race(self, op):
        racers = map(asyncio.create_task, self.branches(op))
        done, losers = await asyncio.wait(list(racers), return_when="FIRST_COMPLETED")
        for loser in losers:
            loser.cancel()
        if op["odd"]:
            await asyncio.gather(*losers, return_exceptions=True)
        return done.pop().result()

    async def wait(self, op):
        tasks = list(map(asyncio.create_task, self.branches(op)))
        done, _ = await asyncio.wait(tasks, timeout=op["seconds"] if op["odd"] else None)
        # Later calls show which task the set has put first.
        self.tickets = count(next(self.tickets) + sum(map(tasks.index, list(done)[:1])))
        return sorted(tasks.index(task) for task in done if not task.exception())

    async def as_completed(self, op):
        return [await done for done in asyncio.as_completed(self.branches(op))]


@workflow
async def interpret(
    flow: Flow, program: list, then: list | None = None, seen: object = None
) -> list:
    """Run a program and, in a new run, the one in `then`."""
    await (run := Run(flow)).block(program)
    seen = [seen, sorted(run.seen.items())]
    if then:
        return await flow.continue_as_new(program=then, seen=repr(seen))
    return [repr(seen)]
