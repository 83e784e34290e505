"""What the client saves on many jobs changes no result and no refusal."""

import copy
import pickle

import pytest

from pentabus.shared.errors import InputError
from pentabus.shared.result import Result
from tests.support.tools import echo, say


@pytest.mark.parametrize("text", ["short", "long" * 100_000], ids=len)
async def test_the_result_of_a_wait_is_that_of_a_status(fleet, text):
    client = await fleet([echo])
    job = await client.submit({"plan": [say("a", text), say("b", "${{ a }}")], "user": "ann"})
    await job.wait(60)
    await job.archived(60)
    whole = await job.status()
    for use in (
        lambda result: result,
        lambda result: (repr(result), result.model_dump_json(), dict(result.nodes)),
        lambda result: result.model_dump(exclude={"nodes": {"a"}}),
        lambda result: pickle.loads(pickle.dumps(result)),
        lambda result: (copy.copy(result.nodes), result.model_copy(deep=True), result.nodes | {}),
        lambda result: Result(**dict(result)),
    ):
        assert use(await job.wait()) == use(whole)


async def test_a_plan_that_was_checked_before_is_checked_against_each_job(fleet):
    client, plan = await fleet([echo]), [say("a", "${{ inputs.name }}")]
    for name in ("ann", "bo"):
        job = await client.submit({"plan": plan, "inputs": {"name": name}})
        assert (await job.wait(60)).output == name
    with pytest.raises(InputError, match='no key "name"'):
        await client.submit({"plan": plan, "inputs": {"other": 1}})
    plan[0]["depends_on"] = ["nobody"]
    with pytest.raises(InputError, match="nobody"):
        await client.submit({"plan": plan, "inputs": {"name": "cy"}})
