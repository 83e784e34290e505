import sys

from tests.support.processes import ROOT, Processes, require


def test_the_benchmark_of_agents_runs_pentabus_and_prints_its_rows(tmp_path):
    require("redis-server")
    options = ["--systems", "pentabus", "--tiny", "--repeats", 1]
    with Processes(tmp_path, PYTHONPATH=str(ROOT)) as processes:
        done = processes.run(sys.executable, "-m", "benchmarks.agents", *options)
    assert done.returncode == 0, done.stderr
    rows = done.stdout.partition("\n\n")[0].splitlines()[2:]
    assert len(rows) == 5 and "–" not in done.stdout
