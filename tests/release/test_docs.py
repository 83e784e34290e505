"""The docs' examples: Python runs, YAML loads, commands parse, and links lead somewhere."""

import re
import shlex
import sys

import pytest
import typer

from pentabus.cli.app import app
from pentabus.evals.cases import read_cases
from pentabus.shared.configuration import load_settings
from pentabus.shared.documents import parse_document
from pentabus.shared.jobs import check_job, parse_job
from pentabus.shared.limits import Limits
from pentabus.testing import ScriptedModel
from tests.support.processes import ROOT, Processes

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("scenarios/*/README.md")]
STOCK = [{"id": "tea", "action": "stock", "input": {"item": "tea"}}]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text())


def pages_with(language=None):
    pages = sorted(page for page in PAGES if not language or blocks(page, language))
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python")
def test_the_python_runs(page, tmp_path):
    def reply(request):
        return STOCK if '"stock"' in request.text else {"reason": "Yes.", "verdict": "accept"}

    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    with (
        ScriptedModel(reply) as model,
        Processes(tmp_path, OPENAI_BASE_URL=model.base_url, PENTABUS_MODEL="scripted") as processes,
    ):
        ran = processes.run(sys.executable, "page.py")
    assert ran.returncode == 0, ran.stderr
    assert page.name != "README.md" or ran.stdout == "12\n"


@pages_with("yaml")
def test_the_yaml_is_a_job_a_node_cases_or_settings(page, tmp_path, monkeypatch):
    for text in blocks(page, "yaml"):
        (file := tmp_path / "example.yaml").write_text(text)
        document = parse_document(text.encode(), Limits())
        if "action" in document:
            document = {"plan": [{"id": "example", **document}]}
        if "plan" in document or "goal" in document:
            check_job(parse_job(document, Limits()), Limits())
        elif "cases" in document:
            assert read_cases(file, Limits())
        else:
            for name in re.findall(r"\$\{(\w+)\}", text):
                value = "whsec_" + "x" * 32 if "SECRET" in name else "example"
                monkeypatch.setenv(name, "redis://example" if "REDIS" in name else value)
            load_settings(file)


def test_the_job_in_the_docs_gives_the_result_in_the_docs(tmp_path):
    page = ROOT / "docs/jobs.md"
    (tmp_path / "job.yaml").write_text(blocks(page, "yaml")[0])
    with Processes(tmp_path) as processes:
        ran = processes.run(*processes.pentabus, "run", "job.yaml", "--json")
    real, shown = (
        parse_document(t.encode(), Limits()) for t in (ran.stdout, *blocks(page, "json"))
    )
    for key in shown.keys() - {"nodes"}:
        assert real[key] == shown[key]


@pages_with("sh")
def test_the_commands_and_their_flags_exist(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?m)(?:^|\| |&& |bin/)pentabus ([^|&\n]*)", script):
        command = typer.main.get_command(app)
        for word in shlex.split(line, comments=True):
            if word.startswith("--"):
                flags = [flag for p in command.params for flag in (*p.opts, *p.secondary_opts)]
                assert word.partition("=")[0] in [*flags, "--help"], line
            elif getattr(command, "commands", None):
                command = command.commands[word]


@pages_with()
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
