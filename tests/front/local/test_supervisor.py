import json
import os
import signal
from contextlib import closing

import pytest

from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.local.supervisor import Child, _keep_alive
from pentabus.shared.configuration import settings_from
from tests.support.processes import Processes, alive, require, until

TOOLS = '''
import pathlib, subprocess, time
from pentabus import tool

@tool(queue="special")
def hold() -> str:
    """Run, with a child process, until the file `go` exists."""
    child = subprocess.Popen(["sleep", "100"])
    pathlib.Path("child").write_text(str(child.pid))
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return "finished"
'''
HOLD = b"id: held\nplan: [{id: a, action: hold}]"
SUM = b"id: sum\nplan: [{id: a, action: compute, input: {expression: 1 + 2}}]"
READY = r"(\w+) ready \(pid (\d+)"


@pytest.fixture
def processes(tmp_path):
    require("redis-server")
    (tmp_path / "pentabus.yaml").write_text("toolbox: {modules: tools}")
    (tmp_path / "tools.py").write_text(TOOLS)
    with Processes(tmp_path) as processes:
        yield processes
        (tmp_path / "go").touch()


def pids(up, count=6):
    return [int(pid) for _, pid in up.expect(READY, count)]


def redis_pid(folder):
    return int((folder / ".pentabus/redis.pid").read_text())


def start_holding(processes):
    """Return `up`, and the ids of all processes under it, while a tool is running."""
    up, child = processes.start("up"), processes.folder / "child"
    children = pids(up)
    assert processes.submit("-", input=HOLD).stdout == "held\n"
    tools_child = until(lambda: child.exists() and child.read_text())
    return up, [*children, redis_pid(processes.folder), int(tools_child)]


def test_what_dies_is_started_again(processes, tmp_path):
    up = processes.start("up", "--executors", "2")
    for pid in [*pids(up, 7), redis_pid(tmp_path)]:
        os.kill(pid, signal.SIGKILL)
    up.expect("executor 2 was killed by signal 9")
    everything = [*pids(up, 14), redis_pid(tmp_path)]
    assert json.loads(processes.submit("--wait", "-", input=SUM).stdout)["output"] == 3
    with closing(Archive(settings_from({}, tmp_path))) as archive:
        assert until(lambda: archive.result("sum")).nodes["a"].output == 3
    up.terminate()
    assert up.exit_code() == 0
    assert not any(map(alive, everything))


def test_ctrl_c_lets_a_running_tool_finish(processes, tmp_path):
    up, everything = start_holding(processes)
    os.killpg(up.pid, signal.SIGINT)
    up.expect("draining")
    needed = ("executor", "isolated", "coordinator")
    idle = [int(pid) for name, pid in up.expect(READY) if name not in needed]
    until(lambda: not any(map(alive, idle)))
    (tmp_path / "go").touch()
    assert up.exit_code() == 0
    assert not any(map(alive, everything))
    assert not (tmp_path / ".pentabus/redis.url").exists()
    processes.start("coordinator").ready()
    assert json.loads(processes.submit("--wait", "-", input=HOLD).stdout)["output"] == "finished"


def test_a_second_signal_stops_everything_at_once(processes):
    up, everything = start_holding(processes)
    up.terminate()
    up.expect("draining")
    up.terminate()
    assert up.exit_code() == 128 + signal.SIGTERM
    assert not any(map(alive, everything))


def test_a_killed_supervisor_leaves_no_orphan(processes, tmp_path):
    up = processes.start("up")
    everything = [*pids(up), redis_pid(tmp_path)]
    up.kill()
    until(lambda: not any(map(alive, everything)))


def test_a_child_that_refuses_the_settings_stops_the_fleet(processes, tmp_path):
    (tmp_path / "tools.py").write_text("import no_such_library")
    up = processes.start("up")
    assert up.exit_code() == 2
    assert "no_such_library" in up.output
    assert "starting it again" not in up.output


def test_a_child_that_keeps_dying_waits_longer_each_time(monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    child, delays = Child("coordinator", []), []
    for _ in range(9):
        child.start(dict(os.environ))
        child.process.wait()
        assert _keep_alive(child, {}, None)
        assert child.process is None
        delays.append(child.delay)
    assert delays == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]
