import os
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path

import pytest
import redis

from pentabus import Agent
from pentabus.local import embedded
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import BusError, SettingsError
from tests.front.commandline import until
from tests.support.processes import require

USER = """
import sys
from pathlib import Path
from pentabus.local import embedded
from pentabus.shared.configuration import settings_from
with embedded.serve(settings_from({}, Path.cwd())) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["redis", "fallback"])
def either_server(request, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setenv("PATH", "")


def serve(folder, **redis_settings):
    return embedded.serve(settings_from({"redis": redis_settings}, folder))


def connect(url):
    return redis.Redis.from_url(url, protocol=2)


def running(folder):
    return embedded.running_url(settings_from({}, folder))


def start_user(folder):
    return subprocess.Popen(
        [sys.executable, "-c", USER],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def test_a_configured_url_is_used_as_it_is(tmp_path, redis_url):
    with serve(tmp_path, url=redis_url) as url:
        assert url == redis_url
        assert not url.ensure()
    assert list(tmp_path.iterdir()) == []


def test_data_outlives_the_server(tmp_path):
    require("redis-server")
    settings = settings_from({}, tmp_path)
    with embedded.serve(settings) as url:
        assert settings.redis.url == url
        assert (tmp_path / ".pentabus/redis.url").read_text() == url + "\n"
        assert stat.S_IMODE(Path(url.removeprefix("unix://")).stat().st_mode) == 0o600
        connect(url).set("kept", "yes")
    assert not (tmp_path / ".pentabus/redis.url").exists()
    assert running(tmp_path) is None
    with embedded.serve(settings) as url:
        assert connect(url).get("kept") == b"yes"


def on_disk(folder, text):
    logs = (folder / ".pentabus/redis").rglob("*.aof"), (folder / ".pentabus/redis").rglob("*.rdb")
    with suppress(FileNotFoundError):  # Redis has just replaced it
        return any(text.encode() in file.read_bytes() for file in chain(*logs))
    return True


@pytest.mark.parametrize("keeps_running", [False, True])
def test_a_jobs_secrets_do_not_stay_on_disk(tmp_path, monkeypatch, keeps_running):
    require("redis-server")
    monkeypatch.setattr(embedded, "_SECRETS_SECONDS", 0 if keeps_running else 600)
    plan = [{"id": "n", "action": "compute", "input": {"expression": "1"}}]
    with Agent(settings_path=tmp_path) as agent:
        result = agent.run(plan, secrets={"token": "sesame-98765"})
        if keeps_running:
            until(lambda: not on_disk(tmp_path, "sesame-98765"))
        else:
            assert on_disk(tmp_path, "sesame-98765")
    assert not on_disk(tmp_path, "sesame-98765")
    with Agent(settings_path=tmp_path) as agent:
        assert agent.job(result.id).wait().output == 1


def test_users_that_start_together_share_a_server_that_the_last_stops(tmp_path, either_server):
    users = [start_user(tmp_path) for _ in range(3)]
    (url,) = {user.stdout.readline().strip() for user in users}
    for user in users:
        assert connect(url).ping()
        user.communicate()
    assert running(tmp_path) is None


def test_the_server_stops_when_its_last_user_is_killed(tmp_path, either_server):
    with start_user(tmp_path) as user:
        assert user.stdout.readline()
        user.kill()
    until(lambda: not (tmp_path / ".pentabus/redis.url").exists() and not running(tmp_path))


def test_ctrl_c_does_not_reach_the_server(tmp_path):
    with start_user(tmp_path) as user:
        user.stdout.readline()
        with serve(tmp_path) as url:
            os.killpg(user.pid, signal.SIGINT)
            user.wait()
            assert connect(url).ping()


def test_a_dead_server_comes_back_at_the_same_url(tmp_path, either_server):
    with serve(tmp_path) as url:
        assert not url.ensure()
        os.kill(int((tmp_path / ".pentabus/redis.pid").read_text()), signal.SIGKILL)
        until(url.ensure)
        assert connect(url).ping()


@pytest.mark.parametrize("name", ["long" * 40, "a b?#%41 数据"])
def test_any_folder_name_will_do(tmp_path, name):
    with serve(tmp_path / name) as url:
        assert connect(url).ping()
    assert not Path(url.removeprefix("unix://")).parent.exists()


def test_a_server_that_cannot_start_gives_its_own_reason(tmp_path):
    require("redis-server")
    with serve(tmp_path) as url:
        connect(url).set("a", "b")
    next((tmp_path / ".pentabus").rglob("*.incr.aof")).write_text("*rubbish\n")
    with pytest.raises(BusError, match=r"did not start.*append only file"), serve(tmp_path):
        pass


def test_without_redis_one_line_says_what_is_lost(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    with serve(tmp_path) as url:
        assert "@127.0.0.1:" in url
    assert caplog.messages == [embedded.NOT_DURABLE]


def test_memory_writes_nothing_and_carries_large_values(tmp_path):
    large = bytes(range(256)) * 40_000
    with serve(tmp_path, url="memory") as url:
        connect(url).set("large", large)
        assert connect(url).get("large") == large
    assert list(tmp_path.iterdir()) == []


def test_the_loopback_port_needs_its_password(tmp_path):
    with serve(tmp_path, url="memory") as url, pytest.raises(redis.AuthenticationError):
        connect("redis://" + url.partition("@")[2]).ping()


def test_locate_prefers_the_settings_then_the_folder_then_compose(tmp_path, monkeypatch):
    monkeypatch.setenv("PENTABUS_REDIS_PORT", "7001")
    assert embedded.locate(settings_from({}, tmp_path)) == "redis://127.0.0.1:7001"
    with serve(tmp_path) as url:
        assert embedded.locate(settings_from({}, tmp_path)) == url
        configured = settings_from({"redis": {"url": "redis://bus"}}, tmp_path)
        assert embedded.locate(configured) == "redis://bus"
    monkeypatch.setenv("PENTABUS_REDIS_PORT", "many")
    with pytest.raises(SettingsError, match="must be a port number"):
        embedded.locate(settings_from({}, tmp_path))
