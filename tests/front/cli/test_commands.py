import signal

import redis

from pentabus.shared.keys import Keys
from tests.front.commandline import node, until
from tests.support.processes import require


def read_until(process, text):
    found = next((line for line in process.stdout if text in line), None)
    assert found, process.stderr.read()
    return found


def start(cli, *arguments):
    process = cli.start(*arguments)
    read_until(process, " ready ")
    return process


def test_a_standing_fleet_is_driven_from_outside(cli):
    coordinator = start(cli, "coordinator")
    cli.write("job.json", {"id": "j", "plan": [node("pay", value=5) | {"approval": True}]})
    bus = redis.Redis.from_url((cli.folder / ".pentabus/redis.url").read_text().strip())
    bus.xadd(Keys("default").inbox, {"job": b"\xff rubbish"})
    read_until(coordinator, "job.failed")

    assert cli("submit", "job.json").stdout == "j\n"
    assert "executor" in read_until(coordinator, "job.stalled")
    assert "executor" in cli.json("status", "j")["note"]

    worker = start(cli, "worker", "--role", "executor")
    read_until(coordinator, "node.waiting")
    assert "pentabus approve j 'pay'" in cli("status", "j").stdout
    cli("wait", "j", "--timeout", "0", code=124)
    cli("approve", "j", "other", code=2)
    cli("approve", "j", "pay", "--by", "operator")
    assert cli("wait", "j").stdout == "5\n"
    assert "operator" in cli("watch", "j").stdout
    assert cli.json("run", cli.write("two.json", [node("a", value=2)]))["output"] == 2

    for process in (worker, coordinator):
        process.terminate()
        process.communicate()
        assert process.returncode == 0
    assert not (cli.folder / ".pentabus/redis.url").exists()


def test_a_worker_drains_at_one_signal_and_stops_at_the_second(cli):
    coordinator = start(cli, "coordinator")
    coordinator.stdout.close()  # as `| head` does
    for name in ("drained", "cut"):
        worker = start(cli, "worker", "--role", "executor")
        cli("submit", cli.write("job.json", {"id": name, "plan": [node("g", "gate", name=name)]}))
        until((cli.folder / f"{name}.reached").exists)
        worker.terminate()
        read_until(worker, "draining")
        if name == "drained":
            cli.write(name, "")
            assert worker.wait() == 0
            assert cli.json("wait", name)["nodes"]["g"]["attempts"] == 1
        else:
            worker.send_signal(signal.SIGINT)
            assert worker.wait() == 130
    cli("cancel", "cut")
    assert coordinator.poll() is None


def test_supervised_processes_leave_when_their_input_closes(cli):
    cli.environment["PENTABUS_SUPERVISED"] = "1"
    for process in (start(cli, "coordinator"), start(cli, "worker", "--role", "memory")):
        process.communicate()
        assert process.returncode == 0


def test_a_stopped_folder_still_takes_commands(cli):
    require("redis-server")
    assert "pentabus up" in cli("status", code=1).stderr
    assert "echo(value?)  [read-only]" in cli("tools").stdout
    assert not (cli.folder / ".pentabus").exists()

    cli("run", cli.write("job.json", {"id": "ran", "plan": [node("a")]}))
    cli("vars", "set", "offset", "-1")
    assert cli.json("vars", "get", "offset") == -1
    queued = cli("submit", cli.write("job.json", {"id": "queued", "plan": [node("a")]}))
    assert "no fleet is running" in queued.stderr
    assert cli.json("status", "queued")["status"] == "running"
    cli("cancel", "queued")
    jobs = {job["id"]: job["status"] for job in cli.json("status")["jobs"]}
    assert jobs == {"ran": "done", "queued": "cancelled"}
    assert "nobody" in cli("status", "nobody", code=2).stderr


def test_a_wrong_role_is_named(cli):
    assert 'did you mean "executor"' in cli("worker", "--role", "executer", code=2).stderr
