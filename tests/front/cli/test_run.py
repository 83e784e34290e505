import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from pentabus.local.embedded import NOT_DURABLE
from pentabus.shared.settings import NO_MODEL
from pentabus.testing import ScriptedModel
from tests.front.commandline import node, until
from tests.support.processes import require

VALUES = [[], {}, None, 1234567890123456789, "中文 \x1b[0m\x9b"]
ASKING_EXECUTOR = """
from pentabus.shared.messages import Done, Wait

class Executor:
    starts_itself = True

    def __init__(self, *arguments):
        pass

    async def handle(self, attempt):
        if attempt.assignment.answer is None:
            return Wait(message="Which colour?")
        await attempt.start()
        return Done.of(attempt.assignment.answer)
"""


def reach(cli, name):
    until((cli.folder / f"{name}.reached").exists)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-Pm", "pentabus", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"pydantic", "redis", "rich", "asyncio", "openai"}


@pytest.mark.parametrize("redis_installed", [True, False])
def test_json_is_the_result_alone_with_values_untouched(cli, redis_installed):
    require("redis-server")
    if not redis_installed:
        cli.environment["PATH"] = ""
    job = {"id": "j", "plan": [node("loud", "noisy"), node("last", value=VALUES)]}
    ran = cli("run", cli.write("job.json", job), "--json")
    assert json.loads(ran.stdout)["output"] == VALUES
    assert "from Python" in ran.stderr and "from below" in ran.stderr
    assert ran.stderr.count(NOT_DURABLE) == (not redis_installed)
    assert not (cli.folder / ".pentabus/redis.url").exists()
    assert cli.json("status", "j")["nodes"]["last"]["output"] == VALUES


def test_a_pipe_gets_the_answer_alone_unless_the_log_is_asked_for(cli):
    job = {"id": "j", "inputs": {"n": 1}, "plan": [node("a", value="${{ inputs.n }}\x1b[2J")]}
    cli.write("job.json", job)
    ran = cli("run", ".", "--input", "n=5", "--id", "quiet")
    assert (ran.stdout, ran.stderr) == ("5\\x1b[2J\n", "")
    out = cli("run", ".", "--input", "n=5", "--verbose").stdout
    assert "node.done        j a (echo) on " in out
    assert out.endswith("\n5\\x1b[2J\n")


def test_events_are_json_lines_and_a_failure_exits_with_1(cli):
    ran = cli("run", cli.write("job.json", [node("a", "fail", message="no")]), "--events", code=1)
    types = [json.loads(line)["type"] for line in ran.stdout.splitlines()]
    assert (types[0], types[-1]) == ("job.submitted", "job.failed")
    assert "ValueError: no" in ran.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([node("a", value="${{ b }}"), node("b", value="${{ a }}")], "a cycle: a -> b -> a"),
        ([node("a"), node("a")], 'two nodes have the id "a"'),
        ([node("stats"), node("b", value="${{ stat }}")], 'no node "stat"; did you mean "stats"'),
        ([node("first", "gate", name="g"), node("a", "ecko")], 'did you mean "echo"'),
        ([node("a", valeu=1)], 'no argument "valeu"; did you mean "value"'),
        ([node("a", "fail", message=[])], "input.message must be text, got a list"),
        ('{"plan": [}', "job: broken JSON at line 1"),
        ("plan:\n\t- id: a", "job: broken YAML at line 2"),
        ({"goal": "Say hello"}, NO_MODEL),
    ],
)
def test_a_bad_job_gets_one_message_before_anything_runs(cli, content, message):
    require("redis-server")
    ran = cli("run", cli.write("job", content), code=2)
    assert message in ran.stderr
    assert ran.stderr.count("pentabus:") == 1
    assert ran.stdout == ""


@pytest.mark.parametrize("command", ["-c bad.yaml run job", "run job --config bad.yaml"])
def test_an_unknown_setting_is_named_with_its_file(cli, command):
    cli.write("bad.yaml", "redis: {namspace: x}")
    error = cli(*command.split(), code=2).stderr
    assert 'bad.yaml: unknown key "redis.namspace"; did you mean "namespace"?' in error


@pytest.mark.parametrize("redis_installed", [True, False])
def test_a_run_carries_on_when_the_one_that_led_leaves(cli, redis_installed):
    if not redis_installed:
        cli.environment["PATH"] = ""
    runs = {}
    for name in ("first", "second"):
        plan = [node("n", "count"), node("g", "gate", name=name) | {"depends_on": "n"}]
        plan.append(node("calls", value="${{ vars.fleet.calls }}") | {"depends_on": "g"})
        runs[name] = cli.start("run", cli.write(f"{name}.json", plan), "--json")
        reach(cli, name)
    for name, run in runs.items():
        cli.write(name, "")
        assert json.loads(run.communicate()[0])["output"] == 2
    assert not (cli.folder / ".pentabus/redis.url").exists()


def test_ctrl_c_cancels_and_resume_keeps_what_had_finished(cli):
    require("redis-server")
    plan = [node("n", "count"), node("g", "gate", name="g") | {"depends_on": "n"}]
    run = cli.start("run", cli.write("job.json", {"id": "j", "plan": plan}), process_group=0)
    reach(cli, "g")
    os.killpg(run.pid, signal.SIGINT)
    assert "job j cancelled" in run.communicate()[1]
    assert run.returncode == 1
    cli.write("g", "")
    assert cli.json("resume", "j")["output"] == "g"
    assert cli.json("vars") == {"calls": 1}


def test_a_killed_run_is_finished_by_the_same_command(cli):
    cli.settings(redis={"lease_seconds": 1})
    plan = [node("n", "count"), node("g", "gate", name="g") | {"depends_on": "n"}]
    run = cli.start("run", cli.write("job.json", {"id": "j", "plan": plan}))
    reach(cli, "g")
    run.kill()
    cli.write("g", "")
    result = cli.json("run", "job.json")
    assert (result["output"], result["nodes"]["n"]["attempts"]) == ("g", 1)


def test_a_dry_run_shows_the_critical_path_and_calls_nothing(cli):
    plan = [node("a", "noisy"), node("b"), node("c", value="${{ a }}")]
    ran = cli("run", cli.write("job.json", plan), "--dry-run")
    assert ran.stdout.endswith("critical path: a -> c\n")
    assert "from Python" not in ran.stdout + ran.stderr


def test_a_goals_plan_is_saved_and_runs_again_with_no_model(cli):
    with ScriptedModel([[node("a", "noisy"), node("b", value="${{ a }}")]]) as model:
        cli.settings(models={"default": model.settings})
        ran = cli("run", "Make some noise", "--dry-run", "--save-plan", "saved.yaml", "-v")
    assert "critical path: a -> b" in ran.stdout
    assert f"{model.prompt_tokens:,} tokens in, {model.completion_tokens} out" in ran.stdout
    assert "from Python" not in ran.stdout + ran.stderr
    cli.settings()
    assert cli.json("run", "saved.yaml")["output"] == "quiet"


def test_memory_and_no_archive_leave_the_disk_alone(cli):
    cli.settings(redis={"url": "memory"})
    cli.write("job.json", {"plan": [node("a", value=1)], "archive": False})
    assert cli.json("run", "job.json")["output"] == 1
    assert not (cli.folder / ".pentabus").exists()


class Terminal:
    """`pentabus run` on a pseudo-terminal."""

    def __init__(self, cli, job):
        self.screen = ""
        self._ours, theirs = pty.openpty()
        cli.environment["TERM"] = "xterm"
        self._run = cli.start("run", job, "--trust", stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def reply(self, prompt, text):
        asked = self.screen.count(prompt)
        while self.screen.count(prompt) == asked:
            self.screen += os.read(self._ours, 65536).decode(errors="replace")
        os.write(self._ours, text.encode() + b"\n")

    def exit_code(self):
        with suppress(OSError):
            while os.read(self._ours, 65536):
                pass
        os.close(self._ours)
        return self._run.wait()


def payment(cli):
    plan = [node("sum", value=120), node("pay", value="EUR ${{ sum }}") | {"approval": True}]
    return Terminal(cli, cli.write("job.json", {"id": "j", "plan": plan}))


def test_a_terminal_shows_the_exact_call_and_asks(cli):
    terminal = payment(cli)
    terminal.reply("[y/n] ", "maybe")
    assert '"value": "EUR 120"' in terminal.screen
    terminal.reply("[y/n] ", "y")
    assert terminal.exit_code() == 0


def test_a_rejection_at_the_terminal_keeps_its_reason(cli):
    terminal = payment(cli)
    terminal.reply("[y/n] ", "n")
    terminal.reply("(optional) ", "too dear")
    assert terminal.exit_code() == 1
    assert "too dear" in cli.json("status", "j", code=1)["nodes"]["pay"]["error"]


def test_a_prompt_goes_away_when_it_is_answered_from_elsewhere(cli):
    terminal = payment(cli)
    terminal.reply("[y/n] ", "")
    cli("approve", "j", "pay")
    assert terminal.exit_code() == 0


def test_a_question_is_asked_at_the_terminal(cli):
    cli.write("asking.py", ASKING_EXECUTOR)
    cli.settings(workers={"executor": {"handler": "asking.Executor"}})
    terminal = Terminal(cli, cli.write("job.json", {"id": "j", "plan": [node("colour")]}))
    terminal.reply("> ", "蓝色")
    assert "colour asks: Which colour?" in terminal.screen
    assert terminal.exit_code() == 0
    assert cli.json("status", "j")["output"] == "蓝色"


def test_a_listed_module_may_hold_only_handlers_of_declared_tools(cli):
    cli.write("weather.py", "def forecast(city):\n    return f'rain in {city}'\n")
    parameters = {"city": {"type": "string", "required": True}}
    declared = {"name": "forecast", "parameters": parameters, "handler": "weather.forecast"}
    cli.settings(toolbox={"modules": ["weather"]}, tools=[declared])
    plan = [{"id": "a", "action": "forecast", "input": {"city": "Oslo"}}]
    assert cli.json("run", cli.write("job.json", plan))["output"] == "rain in Oslo"
