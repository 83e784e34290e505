import pytest

from pentabus import Context, InputError, ToolError, tool
from tests.support.tools import echo, say


def each(action, count):
    return {"id": "each", "action": action, "for_each": [*range(count)]}


async def test_a_retried_attempt_counts_once(fleet):
    tries = []

    @tool(idempotent=True, retry=2)
    def count(ctx: Context) -> None:
        ctx.vars.incr("n")
        tries.append(1)
        if len(tries) < 3:
            raise ToolError("again")

    client = await fleet([count])
    job = await client.submit({"plan": [{"id": "a", "action": "count"}]})
    await job.wait()
    assert (len(tries), await client.variables(job.id)) == (3, {"n": 1})


async def test_compare_and_set_has_one_winner(fleet):
    def claim(ctx: Context) -> bool:
        return ctx.vars.compare_and_set("owner", None, ctx.idempotency_key, scope="fleet")

    client = await fleet([claim])
    result = await (await client.submit({"plan": [each("claim", 20)]})).wait()
    assert result.output.count(True) == 1
    assert (await client.variables())["owner"].endswith(f"each[{result.output.index(True)}]")


async def test_a_write_that_cannot_be_made_fails_the_node_and_none_of_its_writes_hold(fleet):
    def spoil(ctx: Context) -> None:
        ctx.vars.set("other", 1, scope="fleet")
        ctx.vars.incr("name", scope="fleet")

    client = await fleet([spoil])
    await client.set_variable("name", "text")
    result = await (await client.submit({"plan": [{"id": "a", "action": "spoil"}]})).wait()
    assert 'the variable "name", which holds text' in result.error
    assert await client.variables() == {"name": "text"}


async def test_only_the_fleets_variables_outlive_their_job(fleet):
    client = await fleet([echo])
    saving = [say("a", [], save_as="own"), say("b", 2**63, save_as="fleet.big")]
    await (await client.submit({"plan": saving})).wait()
    reading = await client.submit({"plan": [say("a", "${{ vars }}")]})
    assert (await reading.wait()).output == {"fleet": {"big": 2**63}}
    await client.unset_variable("big")
    assert await client.variables() == {}
    with pytest.raises(InputError, match="no variable name"):
        await client.set_variable("a b", 1)
