"""Redis data of a newer format is refused by every kind of process, and left as it is."""

import asyncio
import json

import pytest
from redis import Redis

from pentabus.agents.roles import build_worker
from pentabus.client import AsyncClient
from pentabus.coordinator.process import Coordinator
from pentabus.shared.errors import SettingsError
from pentabus.shared.keys import Keys
from pentabus.shared.messages import ROLES
from pentabus.shared.records import FORMAT
from tests.support.processes import Processes

REFUSAL = f"format {FORMAT + 1}, and this version reads up to {FORMAT}; upgrade Pentabus"


@pytest.fixture
def upgrade(configure):
    """Do as a newer version would. When the test ends, nothing must have changed since."""
    redis, written = Redis.from_url(configure().redis.url), {}
    keys = Keys(configure().redis.namespace)

    def contents():
        return {key: (redis.dump(key), redis.ttl(key)) for key in redis.keys(keys.prefix + "*")}

    def upgrade():
        with redis.pipeline() as newer:
            newer.set(keys.format, FORMAT + 1).sadd(keys.live, "j")
            newer.hset(keys.leader, mapping={"name": "newer", "epoch": 1, "until": 0})
            for key in (keys.job("j"), keys.schedules, keys.variables, keys.tools):
                newer.hset(key, "job", "a new encoding")
            newer.xadd(keys.inbox, {"novelty": 1}).execute()
        written.update(contents())

    with redis:
        yield upgrade
        assert written and contents() == written


async def test_coordinators_workers_and_clients_refuse_it(configure, upgrade):
    upgrade()
    settings = configure(schedules={"s": {"cron": "@daily", "goal": "Go"}})
    async with AsyncClient(settings=settings) as client:
        job = client.job("j")
        for call in (
            Coordinator(settings).run,
            build_worker(settings, ROLES).run,
            lambda: client.submit("Go"),
            lambda: client.add_schedule("s", "@daily", "Go"),
            lambda: client.set_variable("a", 1),
            *(client.jobs, client.tools, client.workers, client.variables, client.schedules),
            *(client.watch().__anext__, job.events().__anext__, job.status, job.wait, job.cancel),
        ):
            with pytest.raises(SettingsError, match=REFUSAL):
                await call()


async def test_a_standby_from_before_the_upgrade_does_not_take_over(configure, upgrade):
    settings, standing_by = configure(), asyncio.Event()
    with Redis.from_url(settings.redis.url) as redis:
        redis.hset(Keys(settings.redis.namespace).leader, mapping={"name": "a", "until": 2**50})
    running = asyncio.create_task(Coordinator(settings, lambda events: standing_by.set()).run())
    await standing_by.wait()
    upgrade()
    with pytest.raises(SettingsError, match=REFUSAL):
        await running


def test_the_commands_say_so_and_exit(configure, upgrade, tmp_path):
    upgrade()
    redis = configure().redis.model_dump(include={"url", "namespace"})
    document = {"redis": redis, "toolbox": {"allow": ["bash"]}}  # an isolated tool
    (tmp_path / "pentabus.yaml").write_text(json.dumps(document))
    with Processes(tmp_path) as processes:
        for started in [
            processes.start("coordinator"),
            processes.start("worker", "--role", "isolated"),
        ]:
            assert started.exit_code() == 2
            assert REFUSAL in started.output and "Traceback" not in started.output
