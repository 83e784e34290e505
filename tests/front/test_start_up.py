"""A process imports the heavy libraries that its job needs, and no others."""

import gc
import json
import sys

import pytest

from pentabus.shared.plumbing.loading import load_module
from pentabus.testing import Calls, ScriptedModel
from tests.support.processes import Processes, require

HEAVY = {
    *("anthropic", "cel", "chardet", "croniter", "duckdb", "fakeredis", "feedparser", "fsspec"),
    *("genai_prices", "httpx2", "jinja2", "jsonschema", "matplotlib", "mcp", "networkx", "numpy"),
    *("openai", "pydantic", "pypdf", "redis", "regex", "rich", "rq", "sqlalchemy", "sqlglot"),
    *("starlette", "trafilatura", "typer", "yaml"),
}
ANY_JOB = {"pydantic", "redis", "sqlalchemy"}
OPENING = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))

def double(n: int) -> int:
    return 2 * n
"""
AGENT = "from pentabus import Agent; assert Agent([double]).run({}).output == {}"
COMMAND = "from pentabus.cli import main; sys.argv[1:] = {}; main()"
PLAN = [{"id": "n", "action": "double", "input": {"n": 2}}]


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        (AGENT.format(PLAN, 4), ANY_JOB),
        (AGENT.format("'Double 2'", "'Four.'"), {*ANY_JOB, "httpx2", "openai"}),
        (COMMAND.format(["--help"]), {"typer"}),
        (COMMAND.format(["run", "job.json"]), {*ANY_JOB, "typer"}),
    ],
    ids=["a plan", "a goal", "--help", "run"],
)
def test_only_what_is_needed_is_imported(tmp_path, code, needed):
    require("redis-server")
    node = {"id": "n", "action": "read_file", "input": {"path": "note.txt"}}
    (tmp_path / "job.json").write_text(json.dumps({"plan": [node]}))
    (tmp_path / "note.txt").write_text("A note.")

    def reply(request):
        return "Four." if request.messages[-1]["role"] == "tool" else Calls(("double", {"n": 2}))

    with (
        ScriptedModel(reply) as model,
        Processes(tmp_path, OPENAI_BASE_URL=model.base_url, PENTABUS_MODEL="local") as processes,
    ):
        done = processes.run(sys.executable, "-c", OPENING + code)
    assert done.returncode == 0, done.stderr
    assert HEAVY & set(done.stdout.splitlines()[-1].split()) == needed


def test_a_file_that_a_script_leaves_open_is_still_written(tmp_path):
    """It is lost if the collector is frozen or disabled at exit, which would save time."""
    code = "from pentabus import Agent; f = lambda: 0; file = open('out', 'w'); file.write('kept')"
    with Processes(tmp_path) as processes:
        processes.run(sys.executable, "-c", code)
    assert (tmp_path / "out").read_text() == "kept"


def test_loading_leaves_the_collector_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "newly_written.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    gc.freeze()
    try:
        load_module("newly_written")
        assert gc.isenabled() and gc.get_freeze_count()
    finally:
        gc.unfreeze()
