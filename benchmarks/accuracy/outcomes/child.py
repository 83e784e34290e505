"""The process that runs one system on one case. The task comes on standard input."""

import pickle
import sys
import time
import traceback
from importlib import import_module
from urllib.parse import urlsplit

from benchmarks.accuracy.outcomes.fence import offline
from benchmarks.accuracy.outcomes.judge import Ending
from benchmarks.accuracy.outcomes.systems import MODULES
from benchmarks.accuracy.outcomes.task import Task


def main() -> None:
    task: Task = pickle.load(sys.stdin.buffer)
    # Pentabus' Redis may be on loopback too, where its web tools refuse to go.
    sys.addaudithook(offline(None if task.system.name == "pentabus" else urlsplit(task.url).port))
    system = import_module(f"benchmarks.accuracy.outcomes.systems.{MODULES[task.system.name]}")
    task.note("began", time.time())
    try:
        ending = system.run(task)
    except Exception as error:
        traceback.print_exc()
        ending = Ending("crashed", error=f"{type(error).__name__}: {error}")
    task.note("ended", time.time())
    try:
        task.note("ending", vars(ending))
    except (TypeError, ValueError):  # a model's code may answer with any object
        task.note("ending", vars(ending) | {"output": str(ending.output)})


if __name__ == "__main__":
    main()
