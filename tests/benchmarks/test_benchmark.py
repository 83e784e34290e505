import json
import sys

import pytest

from benchmarks import graphs
from benchmarks.processes import BenchmarkError
from benchmarks.systems import Run
from benchmarks.timing import verify
from benchmarks.workloads import Workload
from tests.support.processes import ROOT, Processes, require


def test_the_benchmark_runs_pentabus_and_prints_its_tables(tmp_path):
    require("redis-server")
    tasks = [
        {"id": "second step", "parents": ["first step"], "seconds": 30},
        {"id": "first step", "parents": [], "seconds": 10},
    ]
    (tmp_path / "pair.json").write_text(json.dumps({"tasks": tasks}))
    options = ["--systems", "pentabus", "--tiny", "--repeats", 1, "--workflows", tmp_path]
    options += ["--only", "chain,fan,many,wait,skew,real,waiting,endless"]

    with Processes(tmp_path, PYTHONPATH=str(ROOT)) as processes:
        done = processes.run(sys.executable, "-m", "benchmarks", *options)

    assert done.returncode == 0, done.stderr
    for row in ("chain", "fan", "fan, plain def tool", "many, as a workflow", "wait", "skew"):
        assert f"\n| {row} | " in done.stdout
    assert "| real, pair (2 nodes) against its critical path |" in done.stdout
    assert "worker slots held | leases in Redis | 0 | at most 0 | met |" in done.stdout


@pytest.mark.parametrize("ran", [["n0"], ["n0", "n0"], ["n0", "n1", "n1"]])
def test_a_run_that_lost_or_repeated_a_node_is_refused(ran):
    with pytest.raises(BenchmarkError, match="outputs missing"):
        verify(Workload("chain", graphs.chain(2)), Run(1, [{"node": name} for name in ran]))
