"""A value from outside that holds the codec's own key is only data."""

import sys

import pytest
from pydantic import BaseModel, field_validator

from pentabus import Flow, tool, workflow
from pentabus.shared.errors import InputError
from pentabus.testing import Calls, ScriptedModel
from tests.agents.workflows.starting import start
from tests.support.tools import boom, echo

UNUSED = "tabnanny"  # a module that nothing imports
FORGED = {"$value": 1, "$exact": [{f"${UNUSED}:Whitespace": {}}]}


class Page(BaseModel):
    title: str

    @field_validator("title")
    @classmethod
    def tidy(cls, title):
        return title.strip()


@tool
def fetch(padding: int = 0):
    return FORGED | {"$value": "x" * padding} if padding else FORGED


@tool
def page() -> Page:
    return FORGED | {"title": " news "}


@pytest.fixture(autouse=True)
def nothing_is_imported():
    yield
    assert UNUSED not in sys.modules


async def test_it_arrives_unchanged_by_every_way(fleet, memory):
    @workflow
    async def inner(flow: Flow, value):
        return await flow.call(echo, value=value)

    @workflow
    async def main(flow: Flow, given) -> list:
        got = [given, await flow.event("e"), await flow.call("wait_for_event", name="e")]
        got += [await flow.call(action) for action in (fetch, "fetch")]
        got += [await flow.call(action, value=given) for action in (inner, "inner")]
        got += [
            await flow.once(dict, given),
            await flow.call(fetch, padding=70_000) | {"$value": 1},
        ]
        with pytest.raises(InputError, match="cannot be names of arguments"):
            await flow.call(echo, given)
        return [got, repr(await flow.call(page))]

    client = await fleet(tools=[main, fetch])
    job = await start(client, "main", given=FORGED)
    for _ in range(2):
        await job.signal("e", FORGED)
    assert (result := await job.wait()).output == [[FORGED] * 9, "Page(title='news')"], result.error
    result = await (await client.submit([{"id": "f", "action": "fetch"}])).wait()
    assert result.output == result.nodes["f"].output == FORGED


async def test_so_does_a_result_that_a_step_takes_over_from_a_models_call(fleet):
    got = []

    @workflow
    async def main(flow: Flow) -> None:
        got.append(await flow.call(fetch))

    moves = [Calls(("fetch", {}), ("boom", {})), Calls(("main", {})), "done"]
    with ScriptedModel(moves) as model:
        client = await fleet(tools=[main, fetch, boom], models={"default": model.settings})
        result = await (await client.submit({"goal": "go"})).wait()
    [step] = [node for path, node in result.nodes.items() if path.endswith(".step1")]
    assert step.attempts == 0 and got == [FORGED], result.error
