"""The import contracts fail when they should: each case adds one wrong import to the source."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ("pentabus", "coordinator", "agents", "shared")

pytest.importorskip("importlinter", reason="import-linter comes with the lint extra")


def lint(folder, file, imported):
    for name in ("scripts", *SOURCE):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", folder)
    (folder / file).write_text(f"def later():\n    import {imported}")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    script = folder / "scripts/lint-imports"
    return subprocess.run([script], env=os.environ | {"PATH": path}, capture_output=True, text=True)


def test_imports_that_point_the_right_way_pass(tmp_path):
    done = lint(tmp_path, "agents/new.py", "pentabus.shared.plan")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("file", "imported"),
    [
        ("agents/new.py", "pentabus.coordinator.scheduler"),
        ("agents/new.py", "pentabus"),
        ("coordinator/new.py", "pentabus.agents.worker"),
        ("shared/new.py", "pentabus.client"),
        ("coordinator/scheduler/new.py", "time"),
        ("coordinator/scheduler/new.py", "pentabus.shared.redis.bus"),
        ("coordinator/scheduler/new.py", "pentabus.coordinator.storage.store"),
        ("coordinator/scheduler/new.py", "pentabus.coordinator.scheduler.agents.mail"),
        ("agents/tools/toolbox/new.py", "pentabus.agents.tools.builtin"),
        ("pentabus/evals/new.py", "pentabus.cli"),
        ("pentabus/dashboard/new.py", "pentabus.shared.redis.bus"),
    ],
)
def test_a_wrong_import_fails(tmp_path, file, imported):
    done = lint(tmp_path, file, imported)
    assert done.returncode == 1
    assert f"-> {imported} (l.2)" in " ".join(done.stdout.split())
