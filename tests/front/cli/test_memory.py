import json
import threading

import pytest

from pentabus.testing import ScriptedModel
from tests.front.commandline import node

WISH = {"goal": "发报告给张伟。以后不要发Excel附件。", "judge": False}
LESSON = {"memories": [{"text": "不要发Excel附件", "topic": "附件", "category": "preference"}]}


def test_add_search_list_export_and_forget(cli):
    [old] = cli.json("memory", "add", "Lives in Paris", "--topic", "home", "--date", "2025-01-02")
    [new] = cli.json("memory", "add", "Lives in Berlin \x1b[2J", "--topic", "home")
    [anns] = cli.json("memory", "add", "我不吃辣", "--user", "ann")
    assert (old["date"], anns["category"]) == ("2025-01-02", "preference")
    assert cli.json("memory", "search", "where do I live? 辣") == [new]
    listed = cli("memory", "list").stdout
    assert "我不吃辣  (user ann)" in listed and "Paris" not in listed and "\x1b" not in listed
    assert "no memory" in cli("memory", "forget", new["id"], "typo", code=2).stderr
    assert cli("memory", "forget", "--all", "--user", "ann").stdout == "Forgot 1 memory.\n"
    assert json.loads(cli("memory", "export").stdout) == [new, old | {"superseded_by": new["id"]}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["forget", "--all"], "--all with --user"), (["add", "x", "--agent", "defualt"], "default")],
)
def test_a_mistake_is_named_and_creates_nothing(cli, arguments, message):
    assert message in cli("memory", *arguments, code=2).stderr
    assert not (cli.folder / ".pentabus").exists()


def test_a_run_prints_its_result_and_then_learns_for_the_next_run(cli):
    printed, plan = threading.Event(), [node("a", value="sent")]
    with ScriptedModel([plan, lambda _: printed.wait(60) and LESSON, plan]) as model:
        settings = {"redis": {"url": "memory"}, "models": {"default": model.settings}}
        cli.settings(**settings | {"models": {"default": model.settings | {"distils": True}}})
        first = cli.start("run", cli.write("wish.json", WISH), "--json")
        assert json.loads(first.stdout.readline())["nodes"]["learn#1"]["ended_at"] is None
        printed.set()
        assert first.wait(60) == 0
        cli.settings(**settings)
        cli("run", cli.write("next.json", {"goal": "Plot sales", "judge": False}))
    assert "不要发Excel附件" in model.requests[2].last


def test_an_unarchived_run_in_memory_writes_nothing(cli):
    plan = [node("a", "recall", query="tea"), node("b", "remember", text="No tea")]
    with ScriptedModel([plan]) as model:
        models = {"default": model.settings | {"distils": True}}
        cli.settings(redis={"url": "memory"}, models=models, toolbox={})
        job = cli.write("job.json", WISH | {"archive": False})
        before = set(cli.folder.rglob("*"))
        assert cli.json("run", job)["nodes"]["a"]["output"] == []
    assert set(cli.folder.rglob("*")) == before
