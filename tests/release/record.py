"""Write what this version stores into a new folder, for every later version to open.

python -m tests.release.record tests/release/stored/NAME
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from pentabus import Client
from pentabus.testing import Calls, ScriptedModel
from tests.chaos.rig import Rig
from tests.support.processes import ROLES, until

CENTURY = 36_500  # days: nothing in the recording may expire
HELD = {"id": "held", "action": "held_step", "locks": ["door"]}
COUNT = {"id": "count", "action": "compute", "input": {"expression": "6 * 7"}, "save_as": "fleet.n"}
SAY = {"id": "say", "action": "template", "input": {"text": "答案 ${{ count }}"}}
BULKY = {"id": "bulky", "action": "bulky", "input": {"size": 70_000}}
SIZE = {"id": "size", "action": "template", "approval": True, "depends_on": ["bulky"]}
SIZE["input"] = {"text": "done"}


def configure(rig, url, model):
    rig.configure(
        url,
        toolbox={"modules": ["tests.survival.tools", "tests.release.flows"]},
        models={"default": model.settings},
        agents={"default": {"strategy": "react"}},
        context={"conversation_days": CENTURY},
    )
    file = rig.folder / "pentabus.yaml"
    document = json.loads(file.read_text())
    document["redis"] |= {"retention_seconds": CENTURY * 86_400, "lease_seconds": 3}
    file.write_text(json.dumps(document))


def see_out(job):
    assert job.wait() and job.archived()


def record(rig, target):
    server = rig.server()
    with ScriptedModel(["Noted.", "Noted.", Calls(("held_step", {}))]) as model:
        configure(rig, server.url, model)
        fleet = [rig.launch("coordinator").ready(), rig.launch(*ROLES).ready()]
        with Client(settings=rig.settings) as client:

            def submit(id, **job):
                return client.submit({"id": id, **job})

            chat = {"conversation": "chat", "judge": False}
            see_out(submit("finished", plan=[COUNT, SAY]))
            see_out(submit("said", goal="I am called Ada", **chat))
            see_out(submit("his", goal="I am called Bo", user="bo", **chat))
            kept = {"id": "kept", "action": "remember", "input": {"text": "${{ say }}"}}
            see_out(submit("read", plan=[COUNT, SAY, kept], user="bo"))
            waiting = submit("waiting", plan=[COUNT, SAY | {"approval": True}])
            until(lambda: waiting.status().waiting)
            large = submit("large", plan=[BULKY, SIZE])
            until(lambda: large.status().waiting)
            flow = submit("workflow", plan=[{"id": "w", "action": "collect"}])
            flow.signal("second", 2)
            until(lambda: "first" in str(flow.status().nodes.get("w.step3")))
            failed = submit(
                "failed",
                plan=[COUNT, {"id": "late", "action": "read_file", "input": {"path": "late.txt"}}],
            )
            see_out(failed)
            submit(
                "running",
                plan=[COUNT, HELD | {"depends_on": ["count"]}, SAY | {"depends_on": ["held"]}],
            )
            submit("agent", goal="Go on", **chat)
            until(lambda: len(rig.ledger.calls()) == 2)
            client.add_schedule("yearly", "0 0 1 1 *", [COUNT])
            client.pause_schedule("yearly")
            plan = json.dumps([COUNT, SAY])
            for command in (
                ["memory", "add", "Ada prefers tea"],
                ["run", plan, "--dry-run", "--save-plan", target / "plan.yaml"],
            ):
                done = rig.run(*rig.pentabus, *command)
                assert done.returncode == 0, done.stderr
            for process in fleet:
                rig.kill(process)
            submit("queued", plan=[COUNT, SAY])
    server.admin.save()
    shutil.copy(rig.folder / f"redis-{server.port}/dump.rdb", target)
    with closing(sqlite3.connect(rig.folder / ".pentabus/pentabus.db")) as database:
        (target / "database.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        record(rig, target)
