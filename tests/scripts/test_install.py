"""Pentabus installed outside the checkout. Its dependencies are borrowed, so no network is used."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support import main_job
from tests.support.processes import ROOT, Processes, require

DEPENDENCIES = sysconfig.get_path("purelib")
PACKAGES = ("pentabus", "coordinator", "agents", "shared")


def pip(python, *arguments):
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    environment = os.environ | {"PYTHONPATH": DEPENDENCIES, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run([python, "-m", "pip", *arguments, *offline], env=environment, check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel built from what .dockerignore lets through, as in the image."""
    folder = tmp_path_factory.mktemp("build")
    for name in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    pip(sys.executable, "wheel", "--wheel-dir", folder / "dist", folder)
    return next((folder / "dist").glob("*.whl"))


def test_the_wheel_holds_every_source_file_and_one_top_level_package(wheel):
    expected = {
        str(Path("" if package == "pentabus" else "pentabus", path.relative_to(ROOT)))
        for package in PACKAGES
        for path in (ROOT / package).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(tmp_path, source, request):
    if source == "git" and not (require("git") and (ROOT / ".git").exists()):
        pytest.skip("this copy of the source is not a git repository")
    target = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "venv", symlinks=True)
    pip(tmp_path / "venv/bin/python", "install", "--ignore-installed", "--no-compile", target)
    # A folder named in a .pth file does not have its own read, so the checkout stays out of reach.
    site = next(tmp_path.glob("venv/lib/python*/site-packages"))
    (site / "dependencies.pth").write_text(DEPENDENCIES)

    with main_job.scripted_model(tmp_path) as model, Processes(tmp_path) as processes:
        where = "import pentabus.shared as s; print(s.__file__)"
        assert processes.run("venv/bin/python", "-c", where).stdout.startswith(str(site))
        variables = {"PENTABUS_MODEL": "scripted", "OPENAI_BASE_URL": model.base_url}
        done = processes.run("venv/bin/pentabus", "run", "--json", main_job.JOB, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["nodes"]["evaluate#1"]["status"] == "done"
    assert (tmp_path / "report.md").read_text().startswith(main_job.REPORT)
