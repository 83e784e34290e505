"""A user's message for a running agent, from each front end."""

import asyncio
import io
import os
import pty
import signal
import subprocess
import threading
from contextlib import ExitStack, closing

import pytest

from pentabus import Client
from pentabus.shared.errors import InputError, UnknownJobError
from pentabus.shared.events import Event
from pentabus.terminal.keyboard import Keyboard
from pentabus.terminal.live import LiveView
from pentabus.terminal.log import Log, Troubles
from pentabus.terminal.transcript import Transcript
from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.front.cli.test_chat import Screen
from tests.front.commandline import node, until
from tests.front.dashboard.conftest import dashboard  # noqa: F401
from tests.front.servers.test_rpc import Rpc, request
from tests.support.processes import require

STORED = "job steered: "
PROMPT = "\n> "


def said(request):
    return [message["content"] for message in request.messages if message["role"] == "user"]


def two_replies(rest):
    return ScriptedModel([Stream(["Tea is", rest, " served"]), "Coffee is served"])


async def reach(job, type):
    async for event in job.events():
        if event.type == type:
            return event
    raise AssertionError(f"the job has ended with no {type}")


@pytest.fixture
def rest():
    return threading.Event()


@pytest.fixture
def chat(cli):
    """Start a chat on a terminal with these replies, and type its first line."""
    with ExitStack() as stack:

        def chat(replies, first="Bring tea\n", agent=(), **toolbox):
            model = stack.enter_context(ScriptedModel(replies))
            cli.settings(
                models={"default": model.settings},
                agents={"default": dict(agent)},
                toolbox={"modules": ["tools"], **toolbox},
            )
            screen = stack.enter_context(closing(Screen(cli, "chat", "--trust")))
            screen.until(PROMPT)
            screen.type(first)
            return screen, model

        yield chat


def goals(screen):
    """The goals of the conversation's jobs."""
    screen.type("/history\n/job\n/help\n")
    shown = screen.until("/history  show")
    return [line[2:] for line in shown.splitlines() if line.startswith("> ") and line[2] != "/"]


@pytest.mark.parametrize("way", ["async", "blocking", "redis-cli", "http"])
async def test_a_message_during_the_last_turn_gets_one_more(dashboard, redis_url, rest, way):  # noqa: F811
    with two_replies(rest) as model:
        client, api = await dashboard(models={"default": model.settings})
        job = await client.submit({"id": "j", "goal": "Bring tea"})
        await reach(job, "text.delta")
        if way == "async":
            await job.steer("改成咖啡")
        elif way == "blocking":
            with Client(settings=client.settings) as blocking:
                await asyncio.to_thread(blocking.job("j").steer, "改成咖啡")
        elif way == "redis-cli":
            inbox = f"pentabus:{{{client.settings.redis.namespace}}}:inbox"
            words = ["XADD", inbox, "*", "steer", "j", "text", "改成咖啡"]
            command = [require("redis-cli"), "-u", redis_url, *words]
            await asyncio.to_thread(subprocess.check_output, command)
        else:
            response = await api.post("jobs/j/steer", json={"text": "改成咖啡"})
            assert response.json() == {"id": "j", "queued": False}
        assert (await reach(job, "job.steered")).text == "改成咖啡"
        rest.set()
        assert (await job.wait()).output == "Coffee is served"
    assert "改成咖啡" in said(model.requests[1])[-1]


async def test_a_refusal_says_why(dashboard, rest):  # noqa: F811
    with ScriptedModel([Stream(["Tea", rest])]) as model:
        client, api = await dashboard(models={"default": model.settings})
        job = await client.submit({"id": "j", "goal": "Bring tea"})
        await reach(job, "text.delta")
        for text, why in [("", "needs a text"), ("x" * 20_001, "20,000"), ("\udc80", "UTF-8")]:
            with pytest.raises(InputError, match=why):
                await job.steer(text)
        rest.set()
        await job.wait()
    with pytest.raises(InputError, match="is done"):
        await job.steer("More")
    with pytest.raises(UnknownJobError):
        await client.job("none").steer("More")
    with pytest.raises(InputError, match="no goal"):
        await (await client.submit({"plan": [node("a", "ask_human", question="?")]})).steer("Hi")
    for body, why in [({}, "text is missing"), ({"text": "More"}, "is done")]:
        response = await api.post("jobs/j/steer", json=body)
        assert response.status_code == 400 and why in response.json()["error"]


def test_rpc_steers(cli, rest):
    with two_replies(rest) as model:
        cli.settings(models={"default": model.settings})
        rpc = Rpc(cli)
        rpc.send(request(1, "run", job={"id": "j", "goal": "Bring tea"}))
        rpc.await_event("text.delta")
        assert rpc.call("steer", id="j", text="No, coffee")["result"] == {"id": "j"}
        rest.set()
        assert rpc.reply(1)["result"]["output"] == "Coffee is served"
        assert rpc.call("steer", id="j", text="More")["error"]["code"] == -32602
        assert rpc.call("steer", id="none", text="More")["error"]["code"] == -32001


def test_run_in_a_pipe_prints_only_the_last_reply(cli, rest):
    with two_replies(rest) as model:
        cli.settings(models={"default": model.settings})
        run = cli.start("run", "Bring tea", "--id", "j", "--no-stdin")
        until(lambda: model.requests)
        assert "put quotes" in cli("steer", "j", "No,", "coffee", code=2).stderr
        assert "next turn" in cli("steer", "j", "No, coffee").stdout
        rest.set()
        assert run.communicate(timeout=60)[0] == "Coffee is served\n"
    assert "No, coffee" in said(model.requests[1])[-1]
    assert "is done" in cli("steer", "j", "More", code=2).stderr


def test_run_on_a_terminal_shows_both_replies(cli, rest):
    cli.environment["TERM"] = "xterm"
    with two_replies(rest) as model:
        cli.settings(models={"default": model.settings})
        with closing(Screen(cli, "run", "Bring tea", "--id", "j", "--trust")) as screen:
            screen.until("Tea is")
            cli("steer", "j", "No, coffee")
            screen.until("j: No, coffee")
            rest.set()
            screen.until("before it read the message:\r\n  Tea is served\r\n")
            screen.until("Coffee is served\r\n")
            assert screen.process.wait(60) == 0


def test_chat_steers_with_a_line_typed_while_the_agent_works(cli, chat, rest):
    screen, model = chat([Stream(["Tea is", rest, " served"]), "Coffee is served"])
    screen.until("Tea is")
    screen.type("\x04\nNo,\\\ncoffee\n")  # Ctrl-D and an empty line do nothing
    screen.until(STORED + r"No,\ncoffee")
    rest.set()
    assert screen.until(PROMPT).split("\r\n")[1:4] == [" served", "", "Coffee is served"]
    assert "No,\ncoffee" in said(model.requests[1])[-1]
    assert goals(screen) == ["Bring tea"]
    screen.until(PROMPT)
    screen.type("\x04")
    assert screen.process.wait(60) == 0
    assert "coffee" in (cli.folder / ".pentabus/chat-history").read_text()


def test_chat_gives_approvals_and_questions_their_answers(cli, chat):
    replies = [
        Calls(("gate", {"name": "open"})),
        Calls(("echo", {"value": "tea"})),
        Calls(("ask_human", {"question": "Milk?"})),
        Calls(("gate", {"name": "last"})),
        "Done",
    ]
    screen, model = chat(replies, approvals={"echo": True})
    screen.until("→ gate")
    screen.type("Green\n")
    screen.until(STORED + "Green")
    cli.write("open", "")
    screen.until("[y/n] ")
    screen.type("y\n")
    screen.until("asks: Milk?\r\n> ")
    screen.type("A little\n")
    assert STORED not in screen.until("→ gate")
    screen.type("And a biscuit\n")
    screen.until(STORED + "And a biscuit")
    cli.write("last", "")
    screen.until("Done")
    assert "A little" in model.requests[3].last
    green, biscuit = said(model.requests[-1])[-2:]
    assert "Green" in green and "And a biscuit" in biscuit


def test_chat_makes_a_turn_of_the_lines_that_a_failed_job_never_read(chat, rest):
    failure = lambda _: rest.wait(60) and HttpError(401)  # noqa: E731
    screen, model = chat([failure, "Coffee is served"])
    until(lambda: model.requests)
    screen.type("No, coffee\nBlack\n")
    screen.until(STORED + "Black")
    rest.set()
    screen.until("> No, coffee\r\nBlack")
    screen.until("Coffee is served\r\n" + "\r" + PROMPT)
    assert model.requests[1].last.endswith("No, coffee\nBlack")
    assert goals(screen) == ["Bring tea", "No, coffee"]


def test_chat_does_not_repeat_a_line_that_a_failed_job_has_read(chat, rest):
    screen, _ = chat([Stream(["Tea is", rest]), HttpError(401)])
    screen.until("Tea is")
    screen.type("No, coffee\n")
    screen.until(STORED)
    rest.set()
    screen.until(PROMPT)
    assert goals(screen) == ["Bring tea"]


def test_chat_drops_unread_lines_at_ctrl_c(chat):
    screen, _ = chat([Stream(["Tea is"], end="stall")])
    screen.until("Tea is")
    screen.type("No, coffee\n/exit\n")
    screen.until(STORED)
    screen.process.send_signal(signal.SIGINT)
    assert "(stopped)" in screen.until(PROMPT)
    assert goals(screen) == ["Bring tea"]


def test_chat_keeps_its_commands_for_the_end_of_the_job(chat, rest):
    screen, model = chat([Stream(["Tea is", rest]), "Green tea", "Hello"])
    screen.until("Tea is")
    screen.type("/help\nGreen\n/new\nHi\n/exit\n")
    assert "/history  show" not in screen.until(STORED + "Green")
    rest.set()
    for text in ("Green tea", "/history  show", "Hello"):
        screen.until(text)
    assert screen.process.wait(60) == 0
    assert "Hi" not in said(model.requests[1]) and "Bring tea" not in model.requests[2].text


def test_chat_keeps_all_of_a_paste(chat):
    def reply(request):
        heard = [word for word in ("Bring tea", "and cake", "and a fork") if word in request.text]
        return f"{len(heard)} things" if len(heard) > 1 else Calls(("echo", {"value": 1}))

    screen, model = chat(reply, first="Bring tea\rand cake\rand a")
    screen.until("2 things")
    screen.until(PROMPT + "and a")
    screen.type(" fork\r")
    screen.until("3 things")
    assert model.requests[-1].last.endswith("and a fork")


async def test_a_line_that_comes_just_after_the_jobs_end_is_kept(fleet, capsys):
    client = await fleet()
    job = await client.submit({"plan": [node("a", "compute", expression="1")]})
    await job.wait()
    (ours, theirs), before = pty.openpty(), os.dup(0)
    os.dup2(theirs, 0)
    try:
        os.write(ours, b"Late\n\xff\n")
        refused, steer = asyncio.Event(), job.steer

        async def watched(text):
            try:
                await steer(text)
            finally:
                refused.set()

        job.steer = watched
        async with Keyboard(job, "", []) as keyboard:
            await refused.wait()
    finally:
        os.dup2(before, 0)
        for descriptor in (ours, theirs, before):
            os.close(descriptor)
    assert keyboard.left == ["Late"]
    assert capsys.readouterr().err == "pentabus: that line is not UTF-8 text\n"


async def test_a_guards_refusal_is_always_shown_and_a_filter_only_when_verbose(capsys):
    events = [
        Event("guard.refused", 0, "j", "refund_1", text="A manager must do that."),
        Event("filter.applied", 0, "j", "plan#2", text="mask_cards"),
    ]
    for verbose in (False, True):
        Log(log := io.StringIO(), verbose).show(events)
        async with LiveView(live := io.StringIO(), verbose) as view:
            view.show(events)
        for shown in (log.getvalue(), live.getvalue()):
            assert "guard.refused    j refund_1: A manager must do that." in shown
            assert ("filter.applied   j plan#2: mask_cards" in shown) == verbose
    Troubles(log := io.StringIO()).show(events)
    assert log.getvalue().endswith("A manager must do that.\n")
    Transcript().show([*events, Event("node.failed", 0, "j", "refund_1", text=events[0].text)])
    assert capsys.readouterr().out == "  ✗ refused by a guard: A manager must do that.\n"


def test_an_earlier_reply_is_shown_though_it_did_not_stream(capsys):
    def turn(number, preview):
        yield Event("plan.added", 0, "j", data=[{"node": f"plan#{number}"}])
        yield Event("job.steered", 0, "j", text="More")
        yield Event("node.done", 0, "j", f"plan#{number}", preview=preview)

    Transcript().show([*turn(1, "[]"), *turn(2, '{"cups":1}'), *turn(3, '{"cups":2}')])
    shown = capsys.readouterr().out.replace("  · job steered: More\n", "")
    assert shown == '{"cups":1}\n\n'
