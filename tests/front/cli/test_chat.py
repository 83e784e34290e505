"""`pentabus chat` on a real terminal, with a scripted model."""

import json
import os
import pty
import select
import signal
import subprocess
import threading
import venv

from pentabus.testing import Calls, ScriptedModel, Stream
from tests.support.processes import require


class Screen:
    def __init__(self, cli, *arguments):
        self._ours, theirs = pty.openpty()
        self.process = cli.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self._unread = b""

    def type(self, text):
        os.write(self._ours, text.encode())

    def until(self, text):
        while text.encode() not in self._unread:
            assert select.select([self._ours], [], [], 60)[0], self._unread
            self._unread += os.read(self._ours, 4096)
        seen, _, self._unread = self._unread.partition(text.encode())
        return seen.decode()

    def close(self):
        os.close(self._ours)


def test_a_chat_streams_shows_calls_asks_stops_and_remembers(cli):
    rest = threading.Event()
    replies = [
        Calls(("echo", {"value": "tea"})),
        Stream(["Here \x1b[2J", rest, " it is"]),
        Stream(["Once upon"], end="stall"),
        "Again",
    ]
    with ScriptedModel(replies) as model:
        cli.settings(
            models={"default": model.settings},
            agents={"default": {"strategy": "react"}},
            toolbox={"modules": ["tools"], "approvals": {"echo": True}},
        )
        screen = Screen(cli, "chat", "--trust", "--conversation", "ada")
        screen.until("\n> ")
        screen.type("Bring tea\n")
        screen.until("[y/n] ")
        screen.type("y\n")
        shown = screen.until(r"Here \x1b[2J")  # before the model has ended
        assert '→ echo {"value":"tea"}' in shown and '← echo "tea"' in shown
        rest.set()
        assert screen.until("\n> ").split() == ["it", "is"]
        screen.type("A story\n")
        screen.until("Once upon")
        screen.process.send_signal(signal.SIGINT)
        assert "(stopped)" in screen.until("\n> ")
        screen.type("/exit\n")
        assert screen.process.wait(60) == 0
        screen.close()

        piped = cli.start("chat", "--conversation", "ada")
        out, err = piped.communicate("\ufeffMore\\\nplease\r\n/histroy\n/history\n", 60)
    assert out.startswith("Again\n> Bring tea\n") and "> A story\n(cancelled)" in out
    assert 'did you mean "/history"?' in err
    assert "Bring tea" in model.requests[-1].text and model.requests[-1].last.endswith(
        "More\nplease"
    )
    assert "A story" in (cli.folder / ".pentabus/chat-history").read_text()


def test_a_chat_in_a_repository_uses_its_python_shows_diffs_and_leaves_no_litter(cli, tmp_path):
    project, git = tmp_path / ".venv", [require("git"), "-C", tmp_path]
    venv.create(project, symlinks=True)
    cli.environment["VIRTUAL_ENV"] = str(project)
    cli.write("app.py", "a = 1\nb = 2\n")
    replies = [
        Calls(("bash", {"command": "python -c 'import sys; print(sys.prefix)'"})),
        "Seen",
        Calls(("edit_file", {"path": "app.py", "old": "b = 2", "new": "b = 3"})),
        "Changed",
        {"lasting": False, "memories": []},
    ]
    with ScriptedModel(replies) as model:
        cli.settings(
            models={"default": model.settings | {"distils": True}},
            agents={"default": {"strategy": "react"}},
            toolbox={"allow": ["*", "bash"]},
        )
        subprocess.run([*git, "init", "-q"], check=True)
        before = subprocess.check_output([*git, "status", "--short", "-unormal"])
        out, err = cli.start("chat").communicate("Which Python?\nChange b\n", 90)
    assert f'"stdout":"{project}\\n"' in model.requests[1].last, err
    assert "✎ app.py, +1 -1" in out and "\n    -b = 2\n    +b = 3\n" in out
    assert "Which Python?\nChange b" in model.requests[-1].last
    assert subprocess.check_output([*git, "status", "--short", "-unormal"]) == before
    assert not (tmp_path / "tools").exists()


def test_secrets_and_edits_on_the_command_line(cli):
    cli.environment["SHOP_TOKEN"] = "hush-hush"
    plan = [{"id": "a", "action": "echo", "input": {"value": "007"}, "approval": True}]
    cli.write("job.json", {"id": "j", "plan": plan})
    assert "is not set" in cli("run", "job.json", "--secret", "NONE", code=2).stderr
    run = cli.start("run", "job.json", "--no-stdin", "--json", "--secret", "token=SHOP_TOKEN")
    assert any("pentabus approve" in line for line in run.stderr)
    cli("approve", "j", "a", "--input", "value=1 hush-hush")
    assert json.loads(run.communicate(timeout=60)[0])["output"] == "1 [secret]"
