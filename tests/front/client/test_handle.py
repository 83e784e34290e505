import pytest

from pentabus import InputError, UnknownJobError

PLAN = [{"id": "sum", "action": "compute", "input": {"expression": "1 + 1"}}]


async def test_events_come_from_the_archive_once_the_job_has_left_redis(fleet):
    client = await fleet()
    job = await client.submit(PLAN)
    live = [event async for event in job.events()]
    assert live[-1].type == "job.done"
    await job.archived()
    await client.redis.call("DEL", *client.redis.keys.of_job(job.id))

    assert [event async for event in job.events()] == live
    for seen, last in enumerate(live, 1):
        assert [event async for event in job.events(last.id)] == live[seen:]


async def test_a_command_tells_an_unknown_job_from_a_refusal(fleet):
    client = await fleet()
    job = client.job("none")
    for command, *arguments in [
        (job.cancel,),
        (job.resume,),
        (job.approve, "sum"),
        (job.reject, "sum"),
        (job.answer, "sum", "two"),
    ]:
        with pytest.raises(UnknownJobError, match='there is no job "none"'):
            await command(*arguments)

    with pytest.raises(InputError, match="does not wait for a person") as refusal:
        await (await client.submit(PLAN)).approve("sum")
    assert refusal.type is InputError
