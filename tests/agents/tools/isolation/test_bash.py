import asyncio
import os
import shutil
import socket
import sys

import psutil
import pytest

from pentabus.agents.tools.builtin.shell import sandbox
from pentabus.agents.tools.builtin.shell.sandbox import bubblewrap
from pentabus.agents.tools.sources.registry import Toolbox
from tests.support.processes import alive, until

sandboxed = pytest.mark.skipif(
    not os.environ.get("CI") and not bubblewrap(), reason="bubblewrap is not usable here"
)


@pytest.fixture
def shell(fleet, start, processes, tmp_path):
    """Start a fleet that allows bash, and return a function that runs a command on it."""

    async def shell(*, sandbox=True, **toolbox):
        processes.environment["FLEET_SECRET"] = "hush-hush"
        if not sandbox:
            (tmp_path / "bin").mkdir()
            for program in ("bash", "sleep", "env", "seq", "touch"):
                (tmp_path / "bin" / program).symlink_to(shutil.which(program))
            processes.environment["PATH"] = str(tmp_path / "bin")
        sections = {"toolbox": {"allow": ["*", "bash"], **toolbox}}

        async def run(command, **job):
            plan = [{"id": "a", "action": "bash", "input": {"command": command}}]
            node = (await (await run.client.submit({"plan": plan, **job})).wait(60)).nodes["a"]
            return node.output or node.error

        run.pool, run.client = start("isolated", **sections), await fleet(**sections)
        return run

    return shell


def test_bash_is_off_until_it_is_named(configure):
    for allow, offered in [(["*"], False), (["b*"], False), (["bash"], True)]:
        assert ("bash" in Toolbox(configure(toolbox={"allow": allow})).tools) == offered


@pytest.mark.parametrize("sandbox", [pytest.param(True, marks=sandboxed), False])
async def test_a_command_gives_bounded_output_and_sees_no_secret(shell, tmp_path, sandbox):
    run = await shell(sandbox=sandbox, bash={"allow_unsandboxed": True})
    ran = await run("echo $PWD; printf 'bad \\xff' >&2; sleep 100 & exit 3", workspace="new/job")
    assert ("not sandboxed" in ran.pop("warning", "")) == (not sandbox)
    assert ran == {"exit_code": 3, "stdout": f"{tmp_path}/new/job\n", "stderr": "bad \ufffd"}
    assert "hush-hush" not in (await run("env"))["stdout"]
    long = (await run("seq 200000"))["stdout"]
    assert long.startswith("1\n2\n") and long.endswith("\n200000\n") and len(long) < 31_000
    assert "[cut: 1,258,895 bytes" in long


async def test_with_no_sandbox_each_command_needs_approval(shell, tmp_path, monkeypatch):
    run = await shell(sandbox=False)
    monkeypatch.setattr(sandbox, "bubblewrap", lambda: "/bin/bwrap")  # only the Executor has one
    assert "nobody approved" in await run("touch made")
    monkeypatch.setattr(sandbox, "bubblewrap", lambda: None)
    job = await run.client.submit(
        [{"id": "a", "action": "bash", "input": {"command": "touch made"}}]
    )
    async for event in job.events():
        if event.type == "node.waiting":
            assert "no sandbox" in event.text and not (tmp_path / "made").exists()
            await job.approve("a")
    assert (await job.status()).nodes["a"].decided_by and (tmp_path / "made").exists()


async def test_a_setting_can_require_the_sandbox(shell, tmp_path):
    run = await shell(sandbox=False, bash={"require_sandbox": True})
    assert "require_sandbox" in await run("touch made")
    assert not (tmp_path / "made").exists()
    assert "bash has no sandbox" in run.pool.output


@sandboxed
async def test_the_sandbox_shows_and_changes_only_what_it_should(shell, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    hidden = [".env", ".pentabus/data", "deep/er/.env", outside / "file"]
    frozen = [".git/config", "deep/.git/config", "lib/mine.py"]
    for name in hidden + frozen:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("A=1 # hush-hush" if name in hidden else "# open\n")
    (tmp_path / "lib/mine.py").write_text(
        "from tests.agents.tools.isolation.tools import whose # open"
    )
    (tmp_path / "link").symlink_to(outside)
    before = {name: (tmp_path / name).read_text() for name in hidden + frozen}
    run = await shell(modules=["lib.mine"])

    names = " ".join(map(str, [*hidden, *frozen, "link/file", "pentabus.yaml"]))
    seen = (await run(f"cat {names} /proc/[0-9]*/environ"))["stdout"]
    assert ("hush-hush" in seen, "namespace" in seen, seen.count("# open")) == (False, False, 3)
    await run(f"for f in {names} tools/new.yaml ok; do echo x > $f; done; mv lib lib2; rm .env")
    assert {name: (tmp_path / name).read_text() for name in before} == before
    assert "namespace" in (tmp_path / "pentabus.yaml").read_text()
    assert not (tmp_path / "tools/new.yaml").exists()
    assert (tmp_path / "ok").read_text() == "x\n"
    ran = await run(f"test -w {sys.prefix} || test -w /usr || test -w / || ls /proc/self/fd")
    assert ran["stdout"].split() == ["0", "1", "2", "3"]


@sandboxed
@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_there_only_if_allowed(shell, network):
    run = await shell(bash={"network": network})
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = await run(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert (ran["exit_code"] == 0) == network


@pytest.mark.parametrize("sandbox", [pytest.param(True, marks=sandboxed), False])
async def test_a_cancel_ends_the_children_and_frees_the_locks(shell, tmp_path, sandbox):
    run = await shell(sandbox=sandbox, bash={"allow_unsandboxed": True})
    command = "trap '' TERM; sleep 100 & (sleep 100 & touch started; wait) & wait"
    node = {"id": "a", "action": "bash", "input": {"command": command}, "locks": ["repo"]}
    job, redis = await run.client.submit({"plan": [node]}), run.client.redis

    def sleepers():
        found = [p.pid for p in psutil.Process(run.pool.pid).children(True) if p.name() == "sleep"]
        return len(found) == 2 and found

    await asyncio.to_thread(until, (tmp_path / "started").exists)
    children = await asyncio.to_thread(until, sleepers)
    assert await redis.call("HLEN", redis.keys.locks) == 1
    await job.cancel()
    while await redis.call("HLEN", redis.keys.locks):
        await asyncio.sleep(0.005)
    assert not any(map(alive, children))
    assert await redis.call("KEYS", redis.keys.rq_job("*")) == []


async def test_pytest_works_as_a_check(shell, tmp_path):
    client = (await shell()).client
    check = {"action": "bash", "input": {"command": "pytest"}, "expect": "output.exit_code == 0"}
    for total, status in [(2, "done"), (3, "failed")]:
        content = f"def test_sum():\n    assert 1 + 1 == {total}\n"
        node = {
            "id": "a",
            "action": "write_file",
            "input": {"path": "test_a.py", "content": content},
        }
        job = {"plan": [node], "checks": [check], "workspace": f"sum{total}"}
        result = await (await client.submit(job)).wait(90)
        assert (result.status == "done") == (status == "done"), result.error
    assert "exit_code == 0" in result.error
