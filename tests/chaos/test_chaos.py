import re
import sys

from tests.chaos.driver import FAULTS
from tests.support.processes import ROOT, Processes, require


def test_a_short_chaos_run_breaks_no_guarantee():
    require("redis-server")
    size = ["--jobs", 80, "--faults", len(FAULTS), "--failover-jobs", 40, "--seed", 1]
    with Processes(ROOT) as processes:
        chaos = processes.spawn(sys.executable, "-m", "tests.chaos", *size)
        try:
            assert chaos.wait() == 0
        finally:
            chaos.terminate()  # it ends its own processes
            chaos.wait()
        for fault, target in FAULTS:
            assert re.search(rf"{fault}( {target})? +1 ", chaos.output)
        assert int(re.search(r"committed +(\d+)", chaos.output)[1]) > 80
        assert re.search(r"Sentinel failover +- +1 +1\n", chaos.output)
