import csv
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from pentabus.testing import ScriptedModel
from tests.front.commandline import CommandLine, node
from tests.support.main_job import accepting

SCENARIO = Path(__file__).parents[2] / "scenarios/csv_report"


@pytest.fixture
def cli(tmp_path):
    written = shutil.ignore_patterns(".pentabus", "report.md", "revenue.png")
    shutil.copytree(SCENARIO, tmp_path / "scenario", ignore=written)
    with closing(CommandLine(tmp_path)) as command_line:
        (tmp_path / "pentabus.yaml").unlink()
        yield command_line


@pytest.mark.parametrize("all_installed", [True, False])
def test_the_report_has_the_files_figures(cli, all_installed):
    if not all_installed:
        cli.environment["PATH"] = ""
    result = cli.json("run", "scenario", *(["--input", "chart=true"] if all_installed else []))
    report = (cli.folder / "scenario/report.md").read_text()
    orders = list(csv.DictReader((SCENARIO / "sales.csv").read_text().splitlines()))
    assert result["output"] == report
    if all_installed:
        assert (cli.folder / "scenario/revenue.png").read_bytes().startswith(b"\x89PNG")
    else:
        assert result["nodes"]["picture"]["status"] == "skipped"
    for column in ("region", "product"):
        for name in {order[column] for order in orders}:
            own = [order for order in orders if order[column] == name]
            units = sum(int(order["units"]) for order in own)
            revenue = sum(float(order["revenue_eur"]) for order in own)
            assert f"| {name} | {len(own)} | {units} | {revenue:.2f} |\n" in report


def test_an_order_without_a_price_fails_the_checks(cli):
    with (cli.folder / "scenario/sales.csv").open("a") as sales:
        sales.write("2025-07-01,north,tea,5,\n")
    ran = cli.start("run", "scenario")
    assert "revenue_eur.missing == 0" in ran.communicate()[1]
    assert ran.returncode != 0


def test_the_goal_runs_with_a_scripted_model(cli):
    plan = [
        node("regions", "csv_stats", path="sales.csv", group_by="region"),
        node("products", "csv_stats", path="sales.csv", group_by="product"),
        node("save", "write_file", path="report.md", content=["${{ regions }}", "${{ products }}"]),
    ]
    with ScriptedModel(accepting(plan)) as model:
        cli.environment |= {"OPENAI_BASE_URL": model.base_url, "PENTABUS_MODEL": "scripted"}
        assert cli.json("run", "scenario/goal.yaml")["status"] == "done"
    assert "cocoa" in (cli.folder / "scenario/report.md").read_text()
