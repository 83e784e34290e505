"""What 0.2.0 stored for several users under one name goes to each of them."""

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

STORED = Path(__file__).parents[1] / "release/stored/0.2.0"


@pytest.fixture
def rig(tmp_path):
    """The recording of 0.2.0, with two more turns as it stored them: one of them is Bo's."""
    shutil.copy(STORED / "dump.rdb", tmp_path)
    (tmp_path / ".pentabus").mkdir()
    with closing(sqlite3.connect(tmp_path / ".pentabus/pentabus.db")) as database, database:
        database.executescript((STORED / "database.sql").read_text())
        database.executescript("""
            CREATE TEMP TABLE his AS SELECT * FROM jobs WHERE job_id = 'said';
            UPDATE his SET job_id = 'his', goal = 'I am called Bo',
                spec = json_set(spec, '$.user', 'bo', '$.goal', 'I am called Bo'),
                record = json_set(record, '$.id', 'his', '$.entry', '1-0'), entry = '1-0';
            INSERT INTO jobs SELECT * FROM his;
        """)
    with Rig(tmp_path) as rig:
        rig.url = rig.redis().url
        with Redis.from_url(rig.url) as redis:
            for job, goal in (("his", "I am called Bo"), ("unarchived", "I like figs")):
                turn = {"job": job, "goal": goal, "status": "done", "calls": [], "output": "Yes."}
                redis.rpush("pentabus:{default}:conversation:chat", json.dumps(turn))
        yield rig


def test_old_turns_go_to_their_users_and_can_be_forgotten(rig):
    def command(*words):
        done = rig.run(*rig.pentabus, *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def told(user):
        job = client.submit({"goal": "Who am I?", "conversation": "chat", "user": user})
        assert job.wait(PATIENCE).status == "done" and job.archived(PATIENCE)
        return {
            word for word in ("called Ada", "called Bo", "figs") if word in model.requests[-1].text
        }

    with ScriptedModel(lambda _: "Done.") as model:
        configure(rig, rig.url, model)
        spent = {one["user"]: one["tokens"] for one in json.loads(command("spend", "--json"))}
        assert spent["bo"] == spent["default"] > 0
        rig.launch("coordinator").ready(), rig.launch(*ROLES).ready()
        with Client(settings=rig.settings) as client:
            client.job("agent").cancel()  # it holds the conversation
            assert told("bo") == {"called Bo"}
            assert told("default") == {"called Ada", "figs"}
            assert "Ada prefers tea" in model.requests[-1].text
            assert told("eve") == set()
            assert rig.run(*rig.pentabus, "forget", "--user", "default").returncode == 2
            assert "1 conversation, 1 memory" in command("forget", "--user", "default", "--yes")
            assert (told("default"), told(None), told("bo")) == (set(), {"figs"}, {"called Bo"})
            assert command("delete", "his") == "Erased 1 job.\n"
            assert told("bo") == set()
