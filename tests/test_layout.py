"""Rules of the source's structure that import-linter cannot state."""

import ast
import re

import networkx
import pytest

from pentabus.agents.planner.strategies import POLICIES
from pentabus.shared.settings.agents import STRATEGIES
from tests.support.processes import ROOT

FOLDERS = ("pentabus", "coordinator", "agents", "shared")
SOURCE = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*.py")
    if "starter" not in path.parts
}


def module(file):
    name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return name if name.startswith("pentabus") else f"pentabus.{name}"


def test_no_modules_import_each_other_in_a_circle():
    known, graph = set(map(module, SOURCE)), networkx.DiGraph()
    for file, text in SOURCE.items():
        for node in ast.walk(ast.parse(text)):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                inner = f"{node.module}.{alias.name}"
                graph.add_edge(module(file), inner if inner in known else node.module)
    assert [part for part in networkx.strongly_connected_components(graph) if len(part) > 1] == []


def test_every_file_says_what_it_is_for():
    assert [file for file, text in SOURCE.items() if not text.startswith('"""')] == []


@pytest.mark.parametrize(
    ("pattern", "owner"),
    [
        (r"(state|own|record)\.status\b[\w., ]* = ", "coordinator/scheduler/transitions.py"),
        (r"\bgroup\.\w+[\w., ]* [+|]?= ", "shared/group.py"),
        (r'"#" (not )?in ', "shared/messages.py"),
    ],
)
def test_only_one_file_sets_a_status_or_a_group_or_reads_a_kind_from_a_path(pattern, owner):
    assert {file for file, text in SOURCE.items() if re.search(pattern, text)} <= {owner}


def test_front_ends_send_no_redis_commands():
    front = {f: t for f, t in SOURCE.items() if re.match("pentabus/(?!client)", f)}
    assert [f for f, text in front.items() if re.search(r"redis\.(call|script|read)", text)] == []


def test_the_settings_know_every_strategy():
    assert set(STRATEGIES) == POLICIES.keys()
