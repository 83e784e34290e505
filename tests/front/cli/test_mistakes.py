"""A newcomer's likeliest mistakes. Each is told what to do; `cli` refuses any traceback."""

import shlex

import pytest

READ = "plan:\n- id: a\n  action: read_file\n  input:\n    path: %s\n"
RUN = "run job.yaml"
MISTAKES = {
    "goal without quotes": ("run Summarise sales.csv", {}, "put quotes around a goal"),
    "no model": ("run 'Say hello'", {}, "export OPENAI_BASE_URL="),
    "mistyped file": ("run jbo.yaml", {}, 'did you mean "job.yaml"?'),
    "settings as the job": ("run pentabus.yaml", {}, "holds settings; name a job's file"),
    "mistyped setting": (RUN, {"pentabus.yaml": "model: qwen"}, 'did you mean "models"?'),
    "Jinja for a reference": (RUN, {"job.yaml": READ % "{{ a }}"}, 'reference is "${{ ... }}"'),
    "input not given": (RUN, {"job.yaml": READ % "${{ inputs.file }}"}, "--input NAME=VALUE"),
    "tool that the agent lacks": (
        RUN,
        {"pentabus.yaml": "{redis: {url: memory}, agents: {default: {tools: [read_feed]}}}"},
        '"read_file" is unknown or not allowed; add it to agents.default.tools',
    ),
    "package not installed": (RUN, {"tools.py": "import no_such_package"}, "install its package"),
    "words for cron": (
        "up",
        {"pentabus.yaml": "schedules: {news: {cron: every day, job: job.yaml}}"},
        "give five fields",
    ),
}


@pytest.mark.parametrize(("command", "files", "advice"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_told_what_to_do(cli, command, files, advice):
    for name, text in ({"job.yaml": READ % "a.txt"} | files).items():
        cli.write(name, text)
    assert advice in cli(*shlex.split(command), code=2).stderr
