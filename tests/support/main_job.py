"""The main job in small: a goal that a scripted model plans and judges.

As a script, it runs that job in the current folder with the Pentabus that is installed.
"""

import subprocess
import sys
from pathlib import Path

from pentabus.testing import ScriptedModel

GOAL = 'Write the mean of "人数" in jobs.csv\ninto report.md'
REPORT = "Mean: 20"
PLAN = [
    {"id": "stats", "action": "csv_stats", "input": {"path": "jobs.csv"}},
    {
        "id": "save",
        "action": "write_file",
        "input": {"path": "report.md", "content": 'Mean: ${{ stats.columns["人数"].mean }}'},
    },
]


def scripted_model(workspace):
    (workspace / "jobs.csv").write_text("month,人数\nMay,10\nJune,30\n", encoding="utf-8")
    return ScriptedModel([PLAN, {"reason": "the report has the mean", "verdict": "accept"}])


if __name__ == "__main__":
    with scripted_model(Path()) as model:
        Path("pentabus.yaml").write_text(f"models: {{default: {model.settings}}}")
        command = [Path(sys.executable).with_name("pentabus"), "run", "--json", GOAL]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    assert Path("report.md").read_text().startswith(REPORT)
