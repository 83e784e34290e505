import io
import json

from rich.console import Console

from pentabus.shared.events import Event
from pentabus.shared.values import dump
from pentabus.terminal.io import paragraphs, safe_json
from pentabus.terminal.live import Board, LiveView
from pentabus.terminal.log import Log, line
from pentabus.terminal.report import table

HOSTILE = "\x1b[2J\x9b31m\r\n\x07\u202e[bold]中文"
SPELT_OUT = r"\x1b[2J\x9b31m\r\n\x07\u202e[bold]中文"


def drawn(board, height):
    console = Console(file=io.StringIO(), width=120)
    console.print(board.draw(height))
    return console.file.getvalue()


def board_of(count):
    board = Board("j")
    nodes = [{"node": f"n{i}", "action": "echo", "after": [], "parent": ""} for i in range(count)]
    board.apply(Event("plan.added", 0, "j", data=nodes))
    return board


def test_a_line_gives_job_node_worker_duration_and_size():
    event = Event("node.done", 0.25, "j", "n", "echo", 2, "w", 1.5, 2048, preview="[1]")
    assert line(event).split(".", 1)[1] == (
        "250 node.done        j n (echo) attempt 2 on w in 1.5 s, 2.0 kB"
    )
    assert line(event, verbose=True).endswith("2.0 kB -> [1]")


def test_the_periodic_line_sums_up_the_fleet():
    data = {"workers": {"executor": 4}, "queues": {"executor": 1200, "planner": 0}, "running": 3}
    data |= {"jobs": 2, "locks": ["repo"], "tokens": 5000, "usd": 0.25}
    assert line(Event("fleet.status", 0, data=data)).endswith(
        "workers: 4 executor | jobs: 2 | running: 3 | queued: executor 1,200 | locks: repo"
        " | tokens: 5,000 ($0.2500)"
    )


def test_a_batch_is_one_write_without_a_models_every_word():
    writes = []
    stream = io.StringIO()
    stream.write = writes.append
    Log(stream).show([Event(kind, 0, "j") for kind in ("node.done", "text.delta", "job.done")])
    assert [text.count("\n") for text in writes] == [2]


def test_text_cannot_steer_the_terminal():
    failed = Event("node.failed", 0, "j", "n0", text=HOSTILE)
    board = board_of(1)
    board.apply(failed)
    assert line(failed).endswith(SPELT_OUT)
    assert SPELT_OUT in drawn(board, 5)
    assert paragraphs("a\tb\r\n\x1bc") == "a\tb\n\\x1bc"
    assert safe_json(dump(HOSTILE)).isprintable()
    assert json.loads(safe_json(dump(HOSTILE))) == HOSTILE


def test_a_huge_graph_shows_its_progress_and_the_nodes_that_matter():
    board = board_of(5000)
    for i in range(4000):
        board.apply(Event("node.failed" if i == 7 else "node.done", 0, "j", f"n{i}"))
    board.apply(Event("node.waiting", 0, "j", "n4500", text="waits for the lock repo"))
    head, *rows = drawn(board, 10).splitlines()
    assert "4,000/5,000" in head
    assert len(rows) == 9
    assert rows[0].startswith("✗ n7 ")
    assert rows[-1].endswith("waits for the lock repo")


async def test_what_changes_a_jobs_course_is_printed_above_the_live_graph():
    events = [
        Event("route.chosen", 0, "j", "plan#1", text="billing: its rule holds"),
        Event("context.compressed", 0, "j", "plan#2", text="to about 900 tokens"),
        Event("message.sent", 0, "j", "a.send_1", text="to b", preview='"hello"'),
        Event("fleet.notice", 0, text='the schedule "digest" is paused'),
    ]
    async with LiveView(screen := io.StringIO(), verbose=False) as view:
        view.show(events)
    assert all(line(event) in screen.getvalue() for event in events)
    assert line(events[2]).endswith('j a.send_1: to b -> "hello"')


def test_a_table_lines_up_with_wide_characters():
    rows = [["NAME", "CRON"], ["每日摘要", "0 9 * * *"], ["cafe\u0301", ""]]
    assert table(rows).splitlines() == ["NAME      CRON", "每日摘要  0 9 * * *", "cafe\u0301"]
