"""The import contracts fail when they should: each case is a tiny tree with one wrong import."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RIGHT = {
    "pentabus/client.py": "import pentabus.agents.worker, pentabus.coordinator.process",
    "agents/worker.py": "import asyncio, pentabus.shared.bus",
    "coordinator/process.py": "import asyncio, time\nfrom . import scheduler, store",
    "coordinator/store.py": "import redis, pentabus.shared.bus",
    "coordinator/scheduler.py": "from pentabus.shared import plan",
    "shared/bus.py": "import redis",
    "shared/plan.py": "",
}

pytest.importorskip("importlinter", reason="import-linter comes with the lint extra")


def lint(folder, files):
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copy(ROOT / "pyproject.toml", folder)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).with_name("__init__.py").touch()
        (folder / name).write_text(text)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    script = folder / "scripts/lint-imports"
    return subprocess.run([script], env=os.environ | {"PATH": path}, capture_output=True, text=True)


def test_imports_that_point_the_right_way_pass(tmp_path):
    done = lint(tmp_path, RIGHT)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("file", "imported"),
    [
        ("agents/worker.py", "pentabus.coordinator.scheduler"),
        ("agents/worker.py", "pentabus"),
        ("coordinator/process.py", "pentabus.agents.worker"),
        ("shared/bus.py", "pentabus.client"),
        ("coordinator/new.py", "time"),
        ("coordinator/scheduler.py", "pentabus.shared.bus"),
        ("coordinator/scheduler.py", "pentabus.coordinator.store"),
    ],
)
def test_a_wrong_import_fails(tmp_path, file, imported):
    done = lint(tmp_path, RIGHT | {file: f"def later():\n    import {imported}"})
    assert done.returncode == 1
    assert f"-> {imported} (l.2)" in " ".join(done.stdout.split())
