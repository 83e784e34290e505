"""What each released version stored opens whole, and its jobs end. `record.py` wrote it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from redis import Redis

from pentabus import Client
from pentabus.testing import ScriptedModel
from tests.chaos.rig import Rig
from tests.release.record import configure
from tests.support.processes import PATIENCE, ROLES


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name
)
def test_stored_jobs_open_and_end(tmp_path, stored):
    shutil.copy(stored / "dump.rdb", tmp_path)
    (tmp_path / ".pentabus").mkdir()
    with closing(sqlite3.connect(tmp_path / ".pentabus/pentabus.db")) as database:
        database.executescript((stored / "database.sql").read_text())
    (tmp_path / "go").touch()
    (tmp_path / "late.txt").write_text("here now")

    with Rig(tmp_path) as rig, ScriptedModel(lambda _: "Done.") as model:

        def command(*words):
            return rig.run(*rig.pentabus, *words).stdout

        url = rig.redis().url
        configure(rig, url, model)
        rig.launch("coordinator").ready(), rig.launch(*ROLES).ready()
        with Client(settings=rig.settings) as client:
            client.job("waiting").approve("say")
            client.job("failed").resume()
            for id in ("finished", "running", "waiting", "queued"):
                result = client.job(id).wait(PATIENCE)
                assert (id, result.output, result.nodes["count"].attempts) == (id, "答案 42", 1)
            assert client.job("failed").wait(PATIENCE).output == "here now"
            if stored.name != "0.1.0":
                client.job("large").approve("size")
                assert client.job("large").wait(PATIENCE).nodes["bulky"].output == "x" * 70_000
                client.job("workflow").signal("first", 1)
                assert client.job("workflow").wait(PATIENCE).output == [42, 1, 2]
            assert client.job("agent").wait(PATIENCE).output == "Done."
            assert "I am called Ada" in model.requests[0].text
            if stored.name not in ("0.1.0", "0.2.0"):
                again = {"goal": "答案?", "conversation": "chat", "user": "bo"}
                assert client.submit(again).wait(PATIENCE).output == "Done."
                told = model.requests[1].text
                assert (
                    "called Bo" in told and "Ada" not in told and '"答案 42" (from a tool' in told
                )
            assert client.variables()["n"] == 42
            assert [(each.name, each.paused) for each in client.schedules()] == [("yearly", True)]

            with Redis.from_url(url) as redis:
                redis.delete(*rig.keys.of_job("said"))
            assert client.job("said").status().output == "Noted."  # from the archive

        assert json.loads(command("spend", "--by", "model", "--json"))[0]["model"] == "scripted"
        assert "Ada prefers tea" in command("memory", "search", "tea")
        assert json.loads(command("run", stored / "plan.yaml", "--json"))["output"] == "答案 42"
