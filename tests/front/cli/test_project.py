import json
import re
from functools import cache

import pytest
from jsonschema import Draft202012Validator

from pentabus.schemas import SCHEMAS, write_schemas
from pentabus.shared.configuration import settings_from
from pentabus.shared.documents import parse_document
from pentabus.shared.errors import InputError
from pentabus.shared.jobs import parse_job
from pentabus.shared.limits import Limits
from tests.support.processes import ROOT, Processes, require


@cache
def validator(kind):
    schema = SCHEMAS[f"{kind}.schema.json"]()
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def faults(kind, text):
    document = parse_document(text.encode(), Limits())
    return [fault.message for fault in validator(kind).iter_errors(document)]


def test_the_published_schemas_are_current(tmp_path):
    write_schemas(tmp_path)
    for name in SCHEMAS:
        published = (ROOT / "schemas" / name).read_text()
        assert published == (tmp_path / name).read_text(), "regenerate them: pentabus schema"


@pytest.mark.parametrize(("kind", "name"), [("job", "job.yaml"), ("settings", "pentabus.yaml")])
def test_the_examples_fit_the_schemas(kind, name):
    files = [ROOT / "pentabus/starter" / name, *ROOT.glob(f"scenarios/*/{name}")]
    assert [faults(kind, file.read_text()) for file in files] == [[]] * len(files)


@pytest.mark.parametrize(
    ("kind", "text", "valid"),
    [
        ("job", "[{id: a, action: x, input: null, when: false, depends_on: b, locks: l}]", True),
        ("job", "{id: 7, goal: g, locks: [l, {name: m, mode: shared}], checks: [a > 1]}", True),
        ("job", "nodes: [{id: a, plan: [{id: b, action: x}]}]", True),
        ("job", "{gaol: g}", False),
        ("job", "[{id: a, action: x, retry: -1}]", False),
        ("job", "plan: [{id: a, action: x, on_failure: ignore}]", False),
        ("job", "{goal: g, locks: [{name: m, mode: mine}]}", False),
        ("settings", "{toolbox: {modules: tools}, agents: null, redis: {namespace: 7}}", True),
        ("settings", "models: {default: {nmae: m}}", False),
        ("settings", "redis: {lease_seconds: soon}", False),
    ],
)
def test_a_schema_takes_what_the_product_takes(tmp_path, kind, text, valid):
    document = parse_document(text.encode(), Limits())
    try:
        parse_job(document, Limits()) if kind == "job" else settings_from(document, tmp_path)
    except InputError:
        assert not valid and faults(kind, text)
    else:
        assert valid and not faults(kind, text)


def test_a_placeholder_stands_for_any_setting():
    text = 'redis: {lease_seconds: "${LEASE:-5}", namespace: "${TEAM}"}\nmemory: {learn: "${L}"}'
    assert faults("settings", text) == []


def test_a_new_project_runs_at_once_and_is_never_overwritten(cli):
    assert "cd 'my shop'" in cli("init", "my shop").stdout
    project = cli.folder / "my shop"
    assert cli.json("run", "my shop")["status"] == "done"
    assert "- pencil: 120\n- notebook: 4 (low)" in (project / "files/stock.md").read_text()
    assert ".env" in (project / ".gitignore").read_text().split()
    for name in ("job.yaml", "pentabus.yaml"):
        schema = re.search(r"\$schema=(.*)", (project / name).read_text())[1]
        assert "properties" in json.loads((project / schema).read_text())

    (project / "job.yaml").write_text("mine")
    (project / "evals.yaml").unlink()
    assert "my shop/job.yaml" in cli("init", "my shop", code=2).stderr
    assert (project / "job.yaml").read_text() == "mine" and not (project / "evals.yaml").exists()
    assert "cannot be written" in cli("init", "tools.py", code=2).stderr


def test_a_repositorys_own_files_are_kept_and_the_compose_file_is_valid(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with Processes(tmp_path) as processes:
        assert "kept  README.md" in processes.run(*processes.pentabus, "init", ".").stdout
        assert (tmp_path / "README.md").read_text() == "mine"
        done = processes.run(require("docker-compose"), "config", "--format", "json")
    fleet = json.loads(done.stdout)["services"]["fleet"]
    assert (fleet["command"], fleet["volumes"][0]["source"]) == (["up"], str(tmp_path))
