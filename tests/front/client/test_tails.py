"""Many readers of events share their calls to Redis."""

import asyncio


async def test_many_readers_get_each_event_once_over_few_connections(fleet):
    client = await fleet()
    plan = [{"id": "a", "action": "template", "input": {"text": "x"}, "approval": True}]
    jobs = [await client.submit(plan) for _ in range(10)]
    reading, redis, most = 0, client.redis, []

    async def counted(*arguments, read=redis.read):
        nonlocal reading
        most.append(reading := reading + 1)
        try:
            return await read(*arguments)
        finally:
            reading -= 1

    redis.read, paused = counted, asyncio.Barrier(41)

    async def follow(job, lag):
        ids = []
        async for event in job.events():
            ids.append(event.id)
            await (paused.wait() if event.type == "job.waiting" else asyncio.sleep(lag))
        return ids

    readers = asyncio.gather(*(follow(job, lag / 100) for job in jobs for lag in range(4)))
    await paused.wait()
    for job in jobs:
        await job.approve("a")
    heard = await readers
    assert max(most) <= 12
    for number, job in enumerate(jobs):
        assert heard[4 * number : 4 * number + 4] == [[e.id async for e in job.events()]] * 4
