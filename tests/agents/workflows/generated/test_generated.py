"""Random workflows do what their code does under plain asyncio. Set PENTABUS_WORKFLOW_SEEDS."""

import asyncio
import os
from contextlib import closing

import pytest

from pentabus.testing import skipping_time
from tests.agents.workflows.generated import plain
from tests.agents.workflows.generated.durable import TOOLS, Durable, Replayers
from tests.agents.workflows.generated.programs import LONGEST, Generator

SEEDS = range(int(os.environ.get("PENTABUS_WORKFLOW_SEEDS", "40")))


@pytest.fixture(scope="module")
def replay():
    with closing(Replayers(3)) as replayers:
        yield replayers


def case(seed):
    generator = Generator(seed)
    given = {
        "program": generator.program(),
        "then": generator.program(1) if seed % 4 == 0 else None,
    }
    return given, generator.events, generator.seconds(5) if seed % 3 == 0 else None


@pytest.mark.parametrize("seed", SEEDS)
def test_the_outcome_and_every_calls_times_are_those_of_plain_asyncio(seed, replay):
    assert Durable(seed, replay).run(*case(seed)) == plain.run(*case(seed))


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_with_late_turns_no_undo_overtakes_its_effect_and_every_replay_matches(seed, replay):
    status, _, ledger = Durable(seed, replay, outage=LONGEST).run(*case(seed + 1000))
    assert status in ("done", "failed", "cancelled")
    for start, end, label in ledger:
        undos = [at for at, _, other in ledger if label.endswith("+") and other == f"{label[:-1]}-"]
        loops = sum(other == label for *_, other in ledger)
        assert loops > 1 or not any(start <= at < end for at in undos)


async def test_two_real_workers_share_the_turns_of_random_workflows(fleet):
    client = await fleet(tools=TOOLS.values())
    await fleet(tools=TOOLS.values())

    async def run(seed):
        given, events, _ = case(seed)
        job = await client.submit({"plan": [{"id": "w", "action": "interpret", "input": given}]})
        for _, name, value in events[::3]:
            await asyncio.gather(job.signal(name, value), return_exceptions=True)
        return await job.wait()

    with skipping_time():
        results = await asyncio.gather(*map(run, SEEDS[:20]))
    errors = [result.error for result in results if result.status != "done"]
    assert len(errors) < len(results) and all("work failed: fail" in error for error in errors)
