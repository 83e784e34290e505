import asyncio
import time

from pentabus.shared.redis.connection import Connection


async def test_a_loop_that_was_blocked_past_a_deadline_still_takes_the_answer(configure):
    redis = Connection(configure().redis)
    redis._patience = 1.1
    await redis.call("PING")
    reading = asyncio.create_task(redis.read({redis.keys.inbox: 0}, 1, 0.1))
    await asyncio.sleep(0)
    time.sleep(1.3)
    assert await reading == {}
    await redis.close()


async def test_a_stray_entry_among_a_workers_signals_does_not_deafen_it(fleet, tmp_path, caplog):
    client = await fleet(toolbox={"modules": ["tests.survival.tools"]})
    [worker] = await client.workers()
    await client.redis.call("XADD", client.redis.keys.signals(worker.name), "*", "hello", "there")
    (tmp_path / "go").touch()
    job = await client.submit({"plan": [{"id": "n", "action": "held_claim"}]})
    assert (await job.wait()).output == (await client.variables(job.id))["owner"]
    assert "is no signal" in caplog.text
