import asyncio
import json
import logging
import socket
import sys
from pathlib import Path

import psutil
import pytest

from pentabus import Agent
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import SettingsError
from pentabus.shared.plumbing.media import media_in
from tests.support.processes import Processes, alive, free_port, until

TIME = [sys.executable, "-m", "mcp_server_time", "--local-timezone", "UTC"]
OURS = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
NOON = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
JOB = {"plan": [{"id": "it", "action": "convert_time", "input": NOON}]}
SECRET = "k9Qz7vXw3LmTt5Rb"


def time_servers(pid=None):
    running = [p for p in psutil.Process(pid).children() if p.status() != "zombie"]
    return [process for process in running if "mcp_server_time" in process.cmdline()]


async def test_a_published_server_is_called_restarted_and_ended(redis_url, tmp_path):
    bus = {"url": redis_url, "namespace": "mcp-restart"}
    (tmp_path / "pentabus.yaml").write_text(json.dumps({"redis": bus, "tools": [{"mcp": TIME}]}))
    async with Agent(settings_path=tmp_path) as agent:
        assert not time_servers()
        results = await asyncio.gather(agent.arun(JOB), agent.arun(JOB))
        [server] = time_servers()
        server.kill()
        for result in (*results, await agent.arun(JOB)):
            assert result.output["target"]["datetime"].endswith("T21:00:00+09:00")
        wrong = JOB["plan"][0] | {"input": NOON | {"time": "noon"}}
        assert "Invalid time format" in (await agent.arun({"plan": [wrong]})).error
        assert len(time_servers()) == 1
    assert not time_servers()


async def test_a_killed_worker_leaves_no_server(fleet, tmp_path):
    client = await fleet(roles=["memory"])
    settings = {"redis": client.settings.redis.model_dump(), "tools": [{"mcp": TIME}]}
    (tmp_path / "pentabus.yaml").write_text(json.dumps(settings))
    with Processes(tmp_path) as processes:
        worker = processes.start("worker", "--role", "executor")
        assert (await (await client.submit(JOB)).wait()).status == "done"
        [server] = time_servers(worker.pid)
        worker.kill()
        until(lambda: not alive(server.pid))


def test_hints_count_only_if_the_operator_says_so(tmp_path):
    entries = [{"mcp": TIME}, {"mcp": TIME, "prefix": "t_", "trust_hints": True}]
    tools = Toolbox(settings_from({"tools": entries}, tmp_path)).tools
    assert not tools["get_current_time"].spec.idempotent
    assert tools["t_get_current_time"].spec.read_only


async def test_a_death_in_a_call_fails_only_that_call(fleet, call, caplog):
    caplog.set_level(logging.DEBUG, "pentabus")
    client = await fleet(declared=[{"mcp": OURS, "env": {"API_TOKEN": SECRET}}])
    assert "went away during the call" in (await call(client, "die")).error
    assert (await call(client, "echo")).output == {"sent": "[secret]", "length": "16"}
    until(lambda: "[secret]" in caplog.text)
    assert SECRET not in caplog.text


async def test_over_http_the_hosts_headers_go_and_a_restart_is_survived(fleet, call, tmp_path):
    port = free_port()
    with Processes(tmp_path) as processes:
        server = processes.spawn(*OURS, port)
        server.expect("running on")
        client = await fleet(
            declared=[{"mcp": f"http://127.0.0.1:{port}/mcp"}],
            toolbox={"hosts": {f"127.0.0.1:{port}": {"headers": {"Authorization": SECRET}}}},
        )
        assert (await call(client, "echo")).output == {"sent": "[secret]", "length": "16"}
        assert "went away during the call" in (await call(client, "die")).error
        assert "cannot connect" in (await call(client, "echo")).error
        processes.spawn(*OURS, port).expect("running on")
        assert (await call(client, "echo")).status == "done"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program --x", "No such file"),
        (["sh", "-c", "echo no key >&2; sleep 0.2"], "no key"),
    ],
)
def test_a_server_that_cannot_start_says_why(tmp_path, command, message):
    with pytest.raises(SettingsError, match=message):
        Toolbox(settings_from({"tools": [{"mcp": command}]}, tmp_path))


def test_the_password_in_a_servers_url_is_not_shown(tmp_path):
    with socket.socket() as deaf, pytest.raises(SettingsError, match="cannot connect") as caught:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:{SECRET}@127.0.0.1:{deaf.getsockname()[1]}/mcp"
        Toolbox(settings_from({"tools": [{"mcp": url}]}, tmp_path))
    assert SECRET not in str(caught.value)


async def test_a_link_is_named_an_image_attached_and_a_unicode_pattern_kept(fleet, call):
    client = await fleet(declared=[{"mcp": OURS}])
    job = await client.submit([{"id": "it", "action": "shoot", "input": {"name": "Größe"}}])
    assert (await job.wait()).output == "[Größe](file:///page.html)\n[attached: image 1]"
    assert media_in((await job.snapshot()).nodes["it"].details)[0].type == "image/png"
    assert "does not match" in (await call(client, "shoot", name="1")).error
