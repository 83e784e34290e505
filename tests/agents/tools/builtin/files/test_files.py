import asyncio
import os
import sys
from types import SimpleNamespace

import pytest

from pentabus.agents.tools.builtin.files.workspace import Workspace, replace
from tests.support.bench import Bench


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def bench(folder):
    return Bench(folder)


async def test_a_file_is_written_listed_and_read(bench):
    written = await bench.output("write_file", path="a/中文.txt", content="é\n")
    assert written == {"path": "a/中文.txt", "bytes": 3}
    assert await bench.output("ls") == {"files": [], "folders": ["a"]}
    assert (await bench.output("ls", path="a", pattern="*.TXT"))["files"] == ["a/中文.txt"]
    assert await bench.output("read_file", path="a/中文.txt") == "é\n"
    assert 'did you mean "a/中文.txt"' in await bench.error("read_file", path="a/中文.tx")


@pytest.mark.parametrize(
    "path",
    ["../out.txt", "link.txt", "up/out.txt", "loop/../up/out.txt", ".env", "alias", "a/../.ENV",
     ".pentabus/db", "pentabus.yaml", "a\0"],
)  # fmt: skip
async def test_nothing_outside_or_private_can_be_touched(bench, folder, path):
    (folder.parent / "out.txt").write_text("kept")
    (folder / ".env").write_text("kept")
    for name, target in {
        "link.txt": "../out.txt",
        "up": "..",
        "loop": "loop",
        "alias": ".env",
    }.items():
        (folder / name).symlink_to(target)
    refusals = ("outside the workspace", "may not touch", "loop of links", "not a valid path")
    for error in (
        await bench.error("read_file", path=path),
        await bench.error("write_file", path=path, content="lost"),
        await bench.error("csv_stats", path=path),
        await bench.error("ls", path=path),
    ):
        assert any(refusal in error for refusal in refusals), error
    assert (folder.parent / "out.txt").read_text() == (folder / ".env").read_text() == "kept"
    assert {".env", "alias", "link.txt"}.isdisjoint((await bench.output("ls"))["files"])


async def test_a_job_stays_in_its_own_folder(bench, folder):
    def write(path, workspace):
        node = {"action": "write_file", "input": {"path": path, "content": "x"}}
        return bench.handle(node, workspace=workspace)

    (folder / "up").symlink_to("..")
    await write("a.txt", "jobs/1")
    assert (folder / "jobs/1/a.txt").read_text() == "x"
    assert "outside the workspace" in (await write("../a.txt", "jobs/1")).error
    assert "leads out" in (await write("a.txt", "up")).error


@pytest.mark.parametrize(
    "path",
    ["kit.py", "kit/new.txt", "helper.py", "__pycache__/kit.pyc", "a.dist-info/entry_points.txt",
     ".git/hooks/pre-commit", "tools/new.yaml", "Tools/deep/a.txt", "api.json", "prompt.md"],
)  # fmt: skip
async def test_what_would_be_loaded_cannot_be_written(folder, path):
    bench = Bench(folder, agents={"default": {"prompt": "prompt.md"}})
    bench.settings.toolbox.modules, bench.settings.tools = ["kit"], [{"openapi": "api.json"}]
    assert "may not change" in await bench.error("write_file", path=path, content="x")
    assert "may not change" in await bench.error("edit_file", path=path, old="x", new="y")
    assert not any(folder.iterdir())


async def test_python_can_be_written_where_nothing_would_load_it(bench, folder, monkeypatch):
    await bench.output("write_file", path="app.py", content="x")
    monkeypatch.setitem(sys.modules, "app", SimpleNamespace(__file__=str(folder / "app.py")))
    assert "may not change" in await bench.error("write_file", path="app.py", content="y")
    apart = Bench(folder, toolbox={"workspace": "repo"})
    apart.settings.toolbox.modules = ["kit"]
    for path in ("kit.py", "tools/a.yaml"):
        await apart.output("write_file", path=path, content="x")


async def test_a_rewrite_keeps_line_endings_mark_and_mode(bench, folder):
    file = folder / "a.txt"
    file.write_bytes(b"\xef\xbb\xbfold\r\n")
    file.chmod(0o750)
    assert await bench.output("read_file", path="a.txt") == "old\n"
    await bench.output("write_file", path="a.txt", content="a\nb\r\n")
    assert file.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"
    assert file.stat().st_mode & 0o777 == 0o750


async def test_parallel_changes_under_the_lock_all_last_and_leave_no_litter(bench, folder):
    workspace = Workspace(SimpleNamespace(settings=bench.settings, workspace=folder))
    (folder / "log").touch()

    def append(number):
        with workspace.locked("log") as real:
            replace(real, f"{real.read_text()}{number}\n")

    await asyncio.gather(*(asyncio.to_thread(append, number) for number in range(40)))
    assert sorted(map(int, (folder / "log").read_text().split())) == list(range(40))
    assert [path.name for path in folder.iterdir()] == ["log"]


async def test_a_cut_read_says_where_to_go_on(bench, folder):
    (folder / "a").write_text("1\n2\n3\n")
    (folder / "long").write_text("x" * 1_000_001)
    cut = await bench.output("read_file", path="a", offset=2, limit=1)
    assert cut == "2\n[cut: the file has 3 lines; read on with offset 3]"
    assert await bench.output("read_file", path="a", offset=2, limit=2) == "2\n3\n"
    assert (await bench.output("read_file", path="long")).endswith("over 1,000,000 characters]")


async def test_what_is_not_a_text_file_is_refused(bench, folder):
    (folder / "program").write_bytes(b"\x7fELF" + bytes(range(256)))
    os.mkfifo(folder / "pipe")
    assert "not UTF-8" in await bench.error("read_file", path="program")
    assert "not a file" in await bench.error("read_file", path="pipe")
    assert "not a file" in await bench.error("write_file", path=".", content="x")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
async def test_a_file_from_windows_is_read_but_not_edited(bench, folder, encoding):
    data = "city;price\r\nKöln;3 €\r\n".encode(encoding)
    (folder / "a.csv").write_bytes(data)
    text = await bench.output("read_file", path="a.csv")
    assert text.startswith("city;price\nKöln;3 €\n")
    assert ("[the encoding was taken to be Windows-125" in text) == (encoding == "cp1252")
    assert (
        await bench.output("read_file", path="a.csv", encoding=encoding) == "city;price\nKöln;3 €\n"
    )
    assert (await bench.output("csv_stats", path="a.csv", where={"city": "Köln"}))["rows"] == 1
    assert "not UTF-8" in await bench.error("edit_file", path="a.csv", old="3", new="4")
    assert (folder / "a.csv").read_bytes() == data


RESULT = {"columns": ["city", "n"], "rows": [["Oslo", 2], ["a|b", None]], "notes": ["a note"]}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("r.md", "# R\n\n| city | n |\n| --- | --- |\n| Oslo | 2 |\n| a\\|b |  |\n"),
        ("r.csv", "city,n\nOslo,2\na|b,\n"),
        ("r.jsonl", '{"city":"Oslo","n":2}\n{"city":"a|b","n":null}\n'),
    ],
)
async def test_the_result_of_a_query_is_written_as_a_table(bench, folder, path, text):
    await bench.output("write_file", path=path, content=RESULT)
    assert (folder / path).read_text() == text


async def test_a_result_that_was_cut_is_never_written_as_if_whole(bench, folder):
    cut = {**RESULT, "cut": "the first 2 rows"}
    assert "only the first 2 rows" in await bench.error("write_file", path="r.csv", content=cut)
    await bench.output("write_file", path="r.md", content=cut)
    assert (folder / "r.md").read_text().endswith("Cut: the first 2 rows\n")


STATS = {"rows": 2, "columns": {"a_b": {"count": 2, "mean": 1000 / 3}, "c|d": {"distinct": 1}}}
REPORT = """# My report

- rows: 2

## columns

| column | count | mean | distinct |
| --- | --- | --- | --- |
| a_b | 2 | 333.33 |  |
| c\\|d |  |  | 1 |
"""


@pytest.mark.parametrize(
    ("path", "content", "text"),
    [
        ("my-report.md", STATS, REPORT),
        ("a.txt", ["<b>", "[x](y)"], "# A\n\n- \\<b>\n- \\[x\\](y)\n"),
        ("a.md", 120, "120\n"),
        ("a.json", {"é": []}, '{\n  "é": []\n}\n'),
        ("a.jsonl", [1, {"a": None}], '1\n{"a":null}\n'),
        ("a.csv", [{"a": 1}, {"b": "x,y", "a": None}], 'a,b\n1,\n,"x,y"\n'),
        ("a.csv", [["=1+1", " @A1", "-2+3", "-5", -5]], "'=1+1,' @A1,'-2+3,-5,-5\n"),
        ("a.csv", [{"=A1": "x;=A2"}], "'=A1\nx;'=A2\n"),
        ("a.CSV", 'a;b\n"=A1";-1,5\n', "a;b\n'=A1;-1,5\n"),
        ("a.csv", '"a", b\n', '"a", b\n'),
    ],
)
async def test_content_takes_the_form_of_its_file(bench, folder, path, content, text):
    await bench.output("write_file", path=path, content=content)
    assert (folder / path).read_text() == text
