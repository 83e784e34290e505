"""`pentabus chat` on a real terminal, with a scripted model."""

import os
import pty
import select
import signal
import threading

from pentabus.testing import Calls, ScriptedModel, Stream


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
