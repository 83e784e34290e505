import os

import pytest

from pentabus.agents.tools.builtin.files import search
from tests.support.bench import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc", b"x\n\\1\nc"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfx\r\n\\1\r\nc\r\n"),
        (b"z\r\na\r\nb\nc\r", b"z\r\nx\r\n\\1\nc\r"),
    ],
)
async def test_an_edit_leaves_every_other_byte_alone(bench, tmp_path, before, after):
    write(tmp_path, {"f": before})
    edited = await bench.output("edit_file", path="f", old="a\nb", new="x\n\\1")
    assert edited == {"path": "f", "replaced": 1}
    assert (tmp_path / "f").read_bytes() == after


async def test_an_edit_that_is_unclear_changes_nothing_and_says_why(bench, tmp_path):
    write(tmp_path, {"f": b"if a:\n\tb\nb\n"})
    for old, why in {"b": "2 times", "": "empty", "if a:\n  b": r"if a:\n\tb", "q": "copy"}.items():
        assert why in await bench.error("edit_file", path="f", old=old, new="c")
    assert "there is no" in await bench.error("edit_file", path="no/f", old="b", new="c")
    assert [path.name for path in tmp_path.iterdir()] == ["f"]
    assert (await bench.output("edit_file", path="f", old="b", new="", all=True))["replaced"] == 2
    assert (tmp_path / "f").read_text() == "if a:\n\t\n\n"


async def test_an_edit_cannot_put_a_formula_in_a_csv_file(bench, tmp_path):
    write(tmp_path, {"t.csv": b"name,n\nAda,1\nall,=SUM(B2)\n"})
    assert "formula" in await bench.error("edit_file", path="t.csv", old="Ada", new="=A1")
    await bench.output("edit_file", path="t.csv", old="1", new="-2")
    assert (tmp_path / "t.csv").read_text() == "name,n\nAda,-2\nall,=SUM(B2)\n"


async def test_twenty_parallel_edits_of_one_file_are_all_there(fleet, tmp_path):
    write(tmp_path, {"list.txt": b"END\r\n"})
    client = await fleet()
    edit = {"path": "list.txt", "old": "END", "new": "${{ item }}\nEND"}
    plan = [{"id": "edits", "action": "edit_file", "for_each": list(range(20)), "input": edit}]
    result = await (await client.submit({"plan": plan})).wait(60)
    assert result.status == "done", result.error
    *lines, end, rest = (tmp_path / "list.txt").read_bytes().split(b"\r\n")
    assert (sorted(map(int, lines)), end, rest) == (list(range(20)), b"END", b"")


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        ({"pattern": "*.py"}, ["a.PY", "src/b.py", "src/deep/c.py"]),
        ({"pattern": "**/*.py"}, ["a.PY", "src/b.py", "src/deep/c.py"]),
        ({"pattern": "src/**/b.py"}, ["src/b.py"]),
        ({"pattern": "deep/*", "path": "src"}, ["src/deep/c.py"]),
    ],
)
async def test_find_looks_in_every_subfolder(bench, tmp_path, arguments, files):
    names = ["a.PY", "src/b.py", "src/deep/c.py", "src/d.txt", ".git/e.py", "node_modules/f.py"]
    write(tmp_path, dict.fromkeys(names, b""))
    assert await bench.output("find", **arguments) == {"files": files}


async def test_a_search_sees_nothing_outside_or_private(tmp_path):
    inside = [".env", "pentabus.yaml", ".pentabus/db", "open"]
    write(tmp_path, dict.fromkeys(["out", *(f"in/{name}" for name in inside)], b"word"))
    (tmp_path / "in/link").symlink_to("../out")
    (tmp_path / "in/up").symlink_to("..")
    os.mkfifo(tmp_path / "in/pipe")
    bench = Bench(tmp_path / "in")
    assert await bench.output("find", pattern="*") == {"files": ["open"]}
    assert [m["path"] for m in (await bench.output("grep", pattern="w"))["matches"]] == ["open"]
    for name in ("find", "grep"):
        assert "outside" in await bench.error(name, pattern="w", path="up")
        assert "there is no" in await bench.error(name, pattern="w", path="absent")
    assert "outside" in await bench.error("edit_file", path="link", old="w", new="")


async def test_grep_reads_text_as_it_is_saved(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_BATCH_BYTES", 1)
    write(tmp_path, {"a.txt": b"\xef\xbb\xbfhit\r\nmiss\r\nHit\r\n", "b.txt": b"\xe9\nhit"})
    write(tmp_path, {"c.txt": b"hit\n\0", "d.md": b"hit"})
    found = await bench.output("grep", pattern="(?i)^hit$", glob="*.txt")
    assert [tuple(match.values()) for match in found["matches"]] == [
        ("a.txt", 1, "hit"), ("a.txt", 3, "Hit"), ("b.txt", 2, "hit"),
    ]  # fmt: skip
    assert "not a regular expression" in await bench.error("grep", pattern="f(")


async def test_a_search_says_when_it_was_cut(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MAX_FOUND", 1)
    write(tmp_path, {"a": (b"x" * 400 + b"\n") * 201, "b": b"x"})
    found = await bench.output("grep", pattern="x")
    assert len(found["matches"]) == 200 and "first 200" in found["cut"]
    assert found["matches"][0]["text"] == "x" * 300 + " [cut: the line goes on]"
    found = await bench.output("find", pattern="*")
    assert found["files"] == ["a"] and "first 1" in found["cut"]


async def test_a_runaway_pattern_is_stopped_and_the_next_one_works(tmp_path):
    bench = Bench(tmp_path, limits={"expression_seconds": 0.2})
    write(tmp_path, {"a": b"a" * 60 + b"!"})
    assert "the pattern takes too many seconds" in await bench.error("grep", pattern="(a+)+$")
    assert len((await bench.output("grep", pattern="a!"))["matches"]) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, b"x\ny\n"),
        (b"a", b"a\nx\ny\n"),
        (b"\xef\xbb\xbfa\r\n", b"\xef\xbb\xbfa\r\nx\r\ny\r\n"),
    ],
)
async def test_appended_lines_start_a_line_and_end_as_the_others(bench, tmp_path, before, after):
    write(tmp_path, {"f": before} if before else {})
    added = await bench.output("append_file", path="f", text="\nx\ny")
    assert (added["added_lines"], (tmp_path / "f").read_bytes()) == (2, after)


async def test_a_formula_is_not_appended_to_a_table(bench, tmp_path):
    write(tmp_path, {"f.csv": b"a\n1\n"})
    assert "formula" in await bench.error("append_file", path="f.csv", text="=SUM(A1)")
    assert (tmp_path / "f.csv").read_bytes() == b"a\n1\n"
