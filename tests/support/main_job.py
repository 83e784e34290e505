"""The main job in small: a goal that a scripted model plans and judges."""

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
