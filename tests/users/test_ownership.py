"""What belongs to a user: an id, a conversation, a cached result and memories."""

import asyncio

import pytest

from pentabus import AsyncClient, Context, tool
from pentabus.shared.errors import IdTakenError, InputError
from pentabus.shared.records import JOB_RECORD
from pentabus.shared.values import dump
from pentabus.testing import ScriptedModel
from tests.support.tools import echo, say

FIRST = {"id": "j", "user": "ann", "inputs": {"a": "salary", "b": 2}, "plan": [say("x", "secret")]}
OTHERS = [
    {"user": "bo"},
    {"user": None},
    {"inputs": {"a": "other", "b": 2}},
    {"plan": [say("x", "other")]},
    {"goal": "Do it"},
    {"workspace": "bo"},
]


async def run(client, **job):
    return await (await client.submit(job)).wait(60)


async def test_the_same_job_is_one_job_and_a_different_one_is_refused(fleet):
    client = await fleet([echo])
    first = await run(client, **FIRST)
    retry = {"inputs": {"b": 2, "a": "salary"}, "secrets": {"token": "a new one"}}
    assert (await run(client, **FIRST | retry)).nodes == first.nodes
    for change in OTHERS:
        with pytest.raises(IdTakenError, match=r'^the id "j" belongs to a different job; give'):
            await client.submit(FIRST | change)
        with pytest.raises(InputError, match="belongs to a different job"):  # as submit.sh sends it
            await client._inbox.command(job=dump(FIRST | change))
    await client._inbox.command(job=dump(FIRST))


async def test_of_rivals_for_an_id_one_wins_even_with_no_coordinator(configure):
    async with AsyncClient(settings=configure()) as client:
        rivals = (client.submit(FIRST | {"user": user}) for user in ("ann", "bo", "ann"))
        sent = await asyncio.gather(*rivals, return_exceptions=True)
        assert [isinstance(one, IdTakenError) for one in sent] == [False, True, False]
        assert (await sent[0].status()).status == "running"


async def test_a_job_without_a_digest_keeps_its_id_too(fleet):
    client = await fleet([echo])
    await (job := await client.submit(FIRST)).wait(60)
    await job.archived()
    record = await job.record()
    record.digest = None
    await client.redis.call("HSET", client.redis.keys.job("j"), "job", JOB_RECORD.encode(record))
    assert (await run(client, **FIRST)).output == "secret"
    unnamed = await run(client, plan=[say("x")])
    for change in (*OTHERS[:3], {"id": unnamed.id}):
        with pytest.raises(IdTakenError):
            await client.submit(FIRST | change)


async def test_a_cached_result_is_its_users_alone(fleet):
    calls = []

    @tool(read_only=True, cache=60)
    def invoices(ctx: Context) -> str:
        calls.append(ctx.user)
        return f"of {ctx.user}"

    client, plan = await fleet([invoices]), [{"id": "i", "action": "invoices"}]
    for user in ("ann", "bo", None, "default") * 2:
        assert (await run(client, plan=plan, user=user)).output == f"of {user}"
    assert calls == ["ann", "bo", None, "default"]


async def test_a_conversation_is_its_users_alone(fleet):
    users = ("ann", "Ann", "ann:conversation", "小李", "default", None)
    with ScriptedModel(lambda _: "Noted.") as model:
        client = await fleet(models={"default": model.settings})
        for number, user in (*enumerate(users), *enumerate(users)):
            await run(client, goal=f"word{number}", conversation="main", user=user)
    for number, request in enumerate(model.requests[len(users) :]):
        assert [request.text.count(f"word{n}") for n in range(len(users))] == [
            2 * (n == number) for n in range(len(users))
        ]


async def test_a_job_with_no_user_neither_learns_nor_recalls(fleet):
    def call(action, **input):
        return [{"id": "it", "action": action, "input": input}]

    with ScriptedModel(["Noted."]) as model:
        client = await fleet(models={"default": model.settings | {"distils": True}})
        await run(client, plan=call("remember", text="Payouts go to DE89"), user="default")
        result = await run(client, goal="Where do payouts go? Always use DE12")
        assert (await run(client, plan=call("recall", query="payouts"))).output == []
        refused = await run(client, plan=call("remember", text="Payouts go to DE12"))
    assert not {"recall#1", "learn#1"} & result.nodes.keys()
    assert "DE89" not in model.requests[0].text
    assert refused.output == {"remembered": False, "reason": "the job has no user"}


@pytest.mark.parametrize("holder", ["ann", "bo", None])
async def test_a_wait_for_a_lock_names_only_the_users_own_jobs(fleet, holder):
    client = await fleet([echo])
    plan = [say("x", "hi") | {"approval": True}]

    async def waiting(id, user):
        job = await client.submit({"id": id, "user": user, "locks": "till", "plan": plan})
        async for event in job.events():
            if "waits for" in (event.text or "") or event.type == "job.waiting":
                break
        return f"{event} {await job.status()}"

    await waiting("a-secret", holder)
    seen = await waiting("second", "ann")
    assert "lock till" in seen and ("a-secret" in seen) == (holder == "ann")
