"""No Docker engine is needed: these read `docker-compose config`, and run its services locally."""

import json
import os
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.shared.configuration import settings_from
from pentabus.shared.settings import Settings
from tests.support import main_job
from tests.support.processes import ROLES, ROOT, Processes, free_port, require, until

OURS = ("coordinator", "isolated", "dashboard", *ROLES)
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def services(processes, *options, **environment):
    compose = [require("docker-compose"), "-f", ROOT / "docker-compose.yml", *options]
    compose += ["--env-file", os.devnull, "config", "--format", "json"]
    done = processes.run(*compose, **environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def mounts(service):
    return {each["target"]: (each["type"], each["source"]) for each in service["volumes"]}


def test_eight_services_restart_and_a_profile_adds_ollama(processes):
    assert set(services(processes)) == {"redis", *OURS}
    everything = services(processes, "--profile", "ollama")
    assert set(everything) == {"redis", "ollama", *OURS}
    assert {service["restart"] for service in everything.values()} == {"unless-stopped"}
    assert mounts(everything["ollama"]) == {"/root/.ollama": ("volume", "ollama")}


def test_redis_is_durable_and_all_ports_are_on_loopback(processes):
    found = services(processes, "--profile", "*", PENTABUS_REDIS_PORT="")
    assert (
        " ".join(found["redis"]["command"])
        == "redis-server --appendonly yes --appendfsync always --dir /data"
    )
    assert mounts(found["redis"]) == {"/data": ("volume", "redis")}
    ports = [port for service in found.values() for port in service.get("ports", ())]
    assert sorted((p["host_ip"], p["published"], p["target"]) for p in ports) == [
        ("127.0.0.1", "6379", 6379),
        ("127.0.0.1", "8377", 8377),
        ("127.0.0.1", "8378", 8378),
    ]
    assert found["dashboard"]["command"] == ["dashboard", "--host", "0.0.0.0", "--port", "8377"]
    assert found["serve"]["command"] == ["serve", "--host", "0.0.0.0", "--port", "8378"]
    assert {"dashboard", "serve"} <= {*re.search(r"/src\[(.*)\]", DOCKERFILE)[1].split(",")}


def test_workers_scale_and_drain_before_the_coordinator_stops(processes):
    found = services(processes)
    assert found["coordinator"]["depends_on"]["redis"]["condition"] == "service_healthy"
    for role in (*ROLES, "isolated"):
        assert not {"container_name", "hostname", "ports"} & set(found[role])
        assert list(found[role]["depends_on"]) == [
            "isolated" if role == "executor" else "coordinator"
        ]
        minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", found[role]["stop_grace_period"]).groups()
        assert int(minutes) * 60 + int(seconds) > Settings().workers.drain_seconds


def test_services_share_the_hosts_folder_and_are_not_root(processes):
    default, own = services(processes), services(processes, PENTABUS_USER="501:20")
    for name in OURS:
        folder = ("bind", str(ROOT / "workspace"))
        assert mounts(default[name]) == {"/workspace": folder, "/data": ("volume", "database")}
        assert not any(each.get("read_only") for each in default[name]["volumes"])
        assert (default[name]["user"], own[name]["user"]) == ("1000:1000", "501:20")
        assert Path(*default[name]["build"].values()) == ROOT / "Dockerfile"
    assert (ROOT / "workspace").is_dir()
    assert re.findall(r"(?m)^(?:USER|WORKDIR) (.*)", DOCKERFILE) == ["1000:1000", "/workspace"]


def test_the_services_own_commands_take_a_goal_to_the_archive(processes, tmp_path):
    volumes = {name: tmp_path / name for name in ("redis", "database")}
    for folder in volumes.values():
        folder.mkdir()
    require("redis-server")
    with main_job.scripted_model(tmp_path) as model:
        variables = {"PENTABUS_MODEL": "m", "OPENAI_BASE_URL": model.base_url}
        variables |= {"OPENAI_API_KEY": "key", "PENTABUS_NAMESPACE": "team"}
        web_port = str(free_port())
        variables |= {"PENTABUS_DASHBOARD_TOKEN": "secret", "PENTABUS_DASHBOARD_PORT": web_port}
        found = services(processes, PENTABUS_FOLDER=str(tmp_path), **variables)
        port = found["redis"]["ports"][0]["published"]

        def local(service, text):
            """Do what Docker would: put the volume at /data, and resolve the name `redis`."""
            text = text.replace("/data", str(volumes[mounts(service)["/data"][1]]))
            return text.replace("//redis:6379", f"//127.0.0.1:{port}")

        server = found["redis"]
        command = [local(server, word) for word in server["command"]]
        processes.spawn(*command, "--bind", "127.0.0.1", "--port", port).ready()
        _, program, *check = server["healthcheck"]["test"]
        assert processes.run(program, "-p", port, *check).returncode == 0

        (entrypoint,) = json.loads(re.search(r"(?m)^ENTRYPOINT (.*)", DOCKERFILE)[1])
        entrypoint = shutil.which(entrypoint, path=Path(sys.executable).parent)
        fleet = []
        for service in (found[name] for name in (*OURS, "executor")):
            assert mounts(service)["/workspace"][1] == str(processes.folder)
            environment = {k: local(service, v) for k, v in service["environment"].items() if v}
            command = [word.replace("0.0.0.0", "127.0.0.1") for word in service["command"]]
            fleet.append(processes.spawn(entrypoint, *command, **environment))

        (job := tmp_path / "job.json").write_text(main_job.JOB)
        done = processes.submit("--wait", str(job), PENTABUS_NAMESPACE="team")
        assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "report.md").read_text().startswith(main_job.REPORT)
    assert model.requests[0].headers["authorization"] == "Bearer key"
    assert main_job.GOAL in model.requests[0].text

    url = f"sqlite:///{volumes['database']}/pentabus.db"
    settings = settings_from({"redis": {"namespace": "team"}, "memory": {"url": url}}, tmp_path)
    with closing(Archive(settings)) as archive:
        archived = until(lambda: archive.result(json.loads(done.stdout)["id"]))
    assert {"plan#1", "stats", "save", "evaluate#1"} <= set(archived.nodes)
    assert list(volumes["redis"].glob("appendonlydir/*.aof"))
    fleet[OURS.index("dashboard")].ready()
    web = f"http://127.0.0.1:{found['dashboard']['ports'][0]['published']}/api/jobs"
    listed = httpx2.get(
        web, headers={"Authorization": "Bearer secret"}, trust_env=False, timeout=60
    )
    assert [job["goal"] for job in listed.json()["jobs"]] == [main_job.GOAL]
    for process in fleet:
        process.ready().terminate()
    assert [process.exit_code() for process in fleet] == [0] * len(fleet)
