"""What promises to outlast its process gets a Redis that keeps it, or is refused."""

import pytest
from redis import Redis

from pentabus import Agent, Client
from pentabus.local import embedded
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import SettingsError
from tests.support.processes import Processes, require

SUM = [{"id": "a", "action": "compute", "input": {"expression": "1 + 2"}}]


def test_the_embedded_redis_syncs_every_write(tmp_path):
    require("redis-server")
    with embedded.serve(settings_from({}, tmp_path)) as url, Redis.from_url(url) as redis:
        assert redis.config_get("appendfsync") == {"appendfsync": "always"}
        embedded.require_redis(settings_from({}, tmp_path), "a test")


def test_a_server_that_may_evict_is_refused(tmp_path):
    with Processes(tmp_path) as processes:
        url = processes.redis().url
        for policy in ("allkeys-lru", "volatile-ttl"):
            with Redis.from_url(url) as redis, Client(url) as client:
                redis.config_set("maxmemory-policy", policy)
                with pytest.raises(SettingsError, match=rf"\({policy}\): set maxmemory-policy"):
                    client.submit(SUM)
                assert redis.dbsize() == 0


def test_with_no_redis_installed_only_a_one_off_run_starts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "pentabus.yaml").write_text("{}")
    with Processes(tmp_path) as processes:
        for command in ("up", "coordinator"):
            ran = processes.run(*processes.pentabus, command)
            assert ran.returncode == 2 and "apt install redis-server" in ran.stderr
    with pytest.raises(SettingsError, match=r"a service needs Redis.*apt install"):
        Agent(settings_path=tmp_path, service="desk").run(SUM)
    with Agent(settings_path=tmp_path) as agent, Client(settings=agent.settings) as client:
        assert agent.run(SUM).output == 3
        with pytest.raises(SettingsError, match="a schedule needs Redis"):
            client.add_schedule("daily", "0 8 * * *", SUM)
