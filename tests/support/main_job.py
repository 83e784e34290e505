"""The main job in small: a goal that a scripted model plans and judges.

As a script, it runs that job in the current folder with the Pentabus that is installed.
"""

import json
import subprocess
import sys
from pathlib import Path

from pentabus.testing import ScriptedModel

GOAL = 'Write the mean of "人数" in jobs.csv\ninto report.md'
JOB = json.dumps({"goal": GOAL, "judge": True})
REPORT = "Mean: 20"
PLAN = [
    {"id": "stats", "action": "csv_stats", "input": {"path": "jobs.csv"}},
    {
        "id": "save",
        "action": "write_file",
        "input": {"path": "report.md", "content": 'Mean: ${{ stats.columns["人数"].mean }}'},
    },
]


def accepting(plan):
    """Give the plan, accept its result, and find nothing in it to remember."""
    replies = [plan, {"reason": "it is all there", "verdict": "accept"}]
    return lambda request: replies.pop(0) if replies else {"lasting": False, "memories": []}


def scripted_model(workspace):
    (workspace / "jobs.csv").write_text("month,人数\nMay,10\nJune,30\n", encoding="utf-8")
    return ScriptedModel(accepting(PLAN))


if __name__ == "__main__":
    with scripted_model(Path()) as model:
        Path("pentabus.yaml").write_text(f"models: {{default: {model.settings}}}")
        command = [Path(sys.executable).with_name("pentabus"), "run", "--json", JOB]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    assert Path("report.md").read_text().startswith(REPORT)
