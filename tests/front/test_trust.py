import io
import os
import pty
from contextlib import closing

import pytest

from pentabus.shared.configuration import settings_from
from pentabus.trust import settle
from tests.front.commandline import CommandLine, node
from tests.support.processes import Processes

HARMLESS = [{"mcp": "https://example.com/mcp"}, {"openapi": "api.yaml"}]
SETTINGS = {
    "toolbox": {"modules": ["kit"], "allow": ["*", "bash"]},
    "workers": {"evaluator": {"handler": "judges.Own"}},
    "tools": [{"name": "a", "handler": "a.b", "lazy": True}, {"mcp": ["run", "\x1bx"]}, *HARMLESS],
}
EXTENSION = """
import os, pentabus
@pentabus.tool
def pid(): return os.getpid()
"""


@pytest.fixture
def cli(tmp_path):
    (tmp_path / "work").mkdir()
    with closing(CommandLine(tmp_path / "work")) as command_line:
        command_line.environment["XDG_STATE_HOME"] = str(tmp_path / "state")
        yield command_line


@pytest.fixture
def typed(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("PENTABUS_TRUST", raising=False)
    monkeypatch.setattr(os, "isatty", lambda _: True)
    return lambda text: monkeypatch.setattr("sys.stdin", io.StringIO(text))


def test_a_refusal_covers_all_code_and_is_remembered(typed, tmp_path, capsys):
    settings = settings_from(SETTINGS, tmp_path / "work")
    typed("\n")
    assert not settle(settings)
    asked = capsys.readouterr().err
    assert all(word in asked for word in ("kit", "judges.Own", "a.b", r"run \x1bx", "bash"))
    assert (settings.code(), settings.tools) == ([], HARMLESS)
    typed("y\n")
    assert not settle(settings_from(SETTINGS, tmp_path / "work"))
    assert settle(settings_from(SETTINGS, tmp_path / "work"), True)
    assert settle(settings_from(SETTINGS, tmp_path / "another"))


def test_settings_without_code_ask_nothing(typed, tmp_path, capsys):
    typed("n\n")
    assert settle(settings_from({"tools": HARMLESS}, tmp_path))
    assert not capsys.readouterr().err


def test_a_terminal_is_asked_once(cli):
    for asks in (True, False):
        ours, theirs = pty.openpty()
        os.write(ours, b"y\n")
        process = cli.start("tools", stdin=theirs, stderr=theirs)
        assert "echo(" in process.communicate(timeout=60)[0]
        assert (b"Trust this folder?" in os.read(ours, 4096)) == asks
        os.close(ours)
        os.close(theirs)


def test_the_children_of_up_keep_its_answer_and_an_extension_is_served_by_run(cli, redis_url):
    cli.settings(redis={"url": redis_url, "namespace": "distrusted"})
    cli.write("tools.py", "open('imported', 'w')")
    cli.write("../my-extension.py", EXTENSION)
    cli.write("job.json", {"plan": [node("files", "ls"), node("own", "pid")]})
    with Processes(cli.folder) as processes:
        up = processes.start("up", "--no-trust")
        try:
            up.expect(r"ready \(pid", 5)
            run = cli.start(
                "run", "job.json", "-v", "--no-trust", "--extension", "../my-extension.py"
            )
            out, err = run.communicate(timeout=60)
        finally:
            up.terminate()
            up.exit_code()
    assert out.splitlines()[-1] == str(run.pid), out + err
    assert "(ls) on executor-" in out
    assert "is not trusted" in err
    assert not (cli.folder / "imported").exists()


def test_a_missing_extension_is_refused(cli):
    assert "absent.py must be" in cli("run", "Say hello", "-e", "absent.py", code=2).stderr
