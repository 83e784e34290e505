"""The scenarios with agents, each run by its README's command against a scripted model."""

import shutil

import pytest

from pentabus import Result
from pentabus.agents.models.text import prompt_file
from pentabus.testing import Calls, ScriptedModel
from tests.support.processes import ROOT, Processes


@pytest.fixture
def run(tmp_path):
    def run(name, model, *arguments):
        ignored = shutil.ignore_patterns(".*", "briefing.md")
        shutil.copytree(ROOT / "scenarios" / name, tmp_path, dirs_exist_ok=True, ignore=ignored)
        served = {"OPENAI_BASE_URL": model.base_url, "PENTABUS_MODEL": "scripted"} if model else {}
        with Processes(tmp_path, **served) as processes:
            ran = processes.run(*processes.pentabus, "run", "--json", *arguments or ["."])
        return Result.model_validate_json(ran.stdout)

    return run


def team(**scripts):
    """Answer with the next reply of the script whose name, with spaces for _, is in the request."""

    def reply(request):
        system = request.messages[0]["content"]
        if system.startswith("You judge") or system == prompt_file("memory/learn.md"):
            return {"reason": "It is right.", "verdict": "accept", "memories": []}
        opening = system + str(request.messages[1:2])
        script = next(s for name, s in scripts.items() if name.replace("_", " ") in opening)
        assert script, request.text
        own = script.pop(0)
        return own(request) if callable(own) else own

    return ScriptedModel(reply)


def test_a_supervisor_has_a_briefing_written(run, tmp_path):
    def analysis(column):
        asked = Calls(("csv_stats", {"path": "tickets.csv", "group_by": column}))
        return [asked, lambda request: request.last]

    def hand_over(request):
        facts = " ".join(message["content"] for message in request.messages[-2:])
        return Calls(("writer", {"goal": f"Write up {facts}"}))

    def write(request):
        return Calls(("write_file", {"path": "briefing.md", "content": request.last}))

    questions = Calls(("analyst", {"goal": "By team"}), ("analyst", {"goal": "By priority"}))
    with team(
        You_lead=[questions, hand_over, "Saved."],
        By_team=analysis("team"),
        By_priority=analysis("priority"),
        Write_up=[write, "Written."],
    ) as model:
        ran = run("supervisor", model)
    assert (ran.error, ran.output) == (None, "Saved.")
    briefing = (tmp_path / "briefing.md").read_text()
    assert all(f'"mean":{hours}' in briefing for hours in (6, 20, 3, 22))


def test_specialists_review_and_an_editor_merges(run):
    with team(
        for_security=["Injection."], for_speed=["A query a name."], You_merge=[lambda r: r.last]
    ) as model:
        ran = run("specialists", model)
    assert ran.output.endswith("Security: Injection.\nSpeed: A query a name.")
    assert ["SELECT" in request.text for request in model.requests[:3]] == [True, True, False]


def test_peers_agree_on_a_day(run):
    wait = ("receive_message", {})

    def tell(to, text):
        return ("send_message", {"to": to, "text": text})

    agree = ("set_variable", {"name": "day", "value": "Thursday"})
    sales = [Calls(tell("support", "Monday?"), wait), Calls(agree, tell("support", "Yes")), "Done"]
    support = [Calls(wait), Calls(tell("sales", "Thursday?"), wait), "Done"]
    with team(You_are_sales=sales, You_are_support=support) as model:
        ran = run("peers", model)
    assert (ran.error, ran.output, sales, support) == (None, "Thursday", [], [])


FIX = Calls(("edit_file", {"path": "prices.py", "old": "* percent", "new": "* (100 - percent)"}))


def test_with_four_tools_an_agent_names_the_stack_and_changes_nothing(run, tmp_path):
    looks = Calls(("ls", {}), ("grep", {"pattern": "requires-python"}))
    with team(in_a_repository=[FIX, looks, lambda request: request.last]) as model:
        ran = run("repository", model, "What is the stack?", "--tools", "read_file,grep,find,ls")
    assert "pyproject.toml" in ran.output and ">=3.11" in ran.output
    assert "unknown or not allowed" in model.requests[1].last
    original = ROOT / "scenarios/repository/project"
    for file in (tmp_path / "project").iterdir():
        assert file.is_dir() or file.read_bytes() == (original / file.name).read_bytes()


def test_an_agent_fixes_a_test_and_pytest_is_the_check(run, tmp_path):
    with team(in_a_repository=["It is fine as it is.", FIX, "Fixed."]) as model:
        ran = run("repository", model, "job.yaml")
    assert (ran.error, ran.output) == (None, "Fixed.")
    assert "assert 20 == 180" in model.requests[1].last
    assert "(100 - percent)" in (tmp_path / "project/prices.py").read_text()


def test_the_custom_strategy_answers_with_no_model_or_escalates(run):
    assert run("custom_strategy", None).output.startswith("Shipping takes three days")
    unknown = run("custom_strategy", None, '{"goal": "Whither zebras?", "judge": false}')
    assert (unknown.status, "no note has any word" in unknown.error) == ("escalated", True)
