import asyncio
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from pentabus.agents.memory.archive.database import DatabaseError
from pentabus.agents.memory.archive.job_archive import Archive, Logs
from pentabus.agents.memory.archiver import Archiver
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import SettingsError
from pentabus.shared.messages import Done, Usage
from pentabus.shared.plan import JobSpec, Node
from pentabus.shared.records import JobRecord, NodeDef, NodeState
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import dump, load
from pentabus.testing import ScriptedModel

AWKWARD = {"big": 9223372036854775809, "nul": "a\0b", "zh": "就业报告", "empty": [], "none": None}


def job(id="j", entry="1000-0", *, output=1, nodes=("a", "b"), ended_at=9.5, error=None):
    def node(order, path):
        planned = Node(id=path or "root", action="echo", input={"x": "${{ inputs.x }}"})
        state = NodeState("done", 2, 1798200000.123456, 1798200000.5, "executor-1", error)
        resolved = dump({"x": output}) if path == "a" else None
        return StoredNode(NodeDef(path, planned, order), state, resolved, dump(output), '{"d":1}')

    record = JobRecord(id, entry, int(entry.split("-")[0]) / 1000, status="done", error=error)
    record.ended_at, record.usage = ended_at, Usage(3, 4, 0.1)
    stored = {path: node(order, path) for order, path in enumerate(nodes, 1)}
    return Snapshot(record, JobSpec(goal="总结"), '{"x":1}', None, node(0, ""), stored, {"n": "5"})


def query(folder, sql):
    with closing(sqlite3.connect(folder / ".pentabus/pentabus.db")) as db, db:
        return db.execute(sql).fetchall()


def attempt_at(snapshot):
    async def read():
        return snapshot

    async def no_logs(call, redis, jobs):
        return [Logs()] * len(jobs)

    stored = SimpleNamespace(remove_orphans=lambda: asyncio.sleep(0))
    link = SimpleNamespace(redis=SimpleNamespace(retry=no_logs), stored=stored)
    return SimpleNamespace(snapshot=read, link=link)


@pytest.fixture
def archive(tmp_path):
    with closing(Archive(settings_from({}, tmp_path))) as archive:
        yield archive


def test_a_job_comes_back_exactly(archive):
    saved = job(output=AWKWARD, nodes=("z", "a", "m"), error="no\0good")
    archive.save([saved])
    assert archive.snapshot("j") == saved
    assert archive.result("j").output == AWKWARD
    assert list(archive.result("j").nodes) == ["z", "a", "m"]
    assert archive.result("other") is None


def test_task_runs_has_a_plain_row_per_node(archive, tmp_path):
    archive.save([job(output=AWKWARD)])
    columns = "job_id, node_id, action, status, attempts, worker, started_at, input, output"
    first, second = query(tmp_path, f"select {columns} from task_runs order by position")
    assert first[:7] == ("j", "a", "echo", "done", 2, "executor-1", 1798200000.123456)
    assert (load(first[7]), load(first[8])) == ({"x": AWKWARD}, AWKWARD)
    assert load(second[7]) == {"x": "${{ inputs.x }}"}
    assert query(tmp_path, "pragma journal_mode") == [("wal",)]


def test_a_refused_job_has_no_nodes(archive):
    refused = job(nodes=())
    refused.root, refused.record.refused, refused.record.status = None, True, "failed"
    archive.save([refused])
    assert archive.result("j") == refused.result()


def test_archiving_again_replaces_the_job_unless_the_copy_is_older(archive, tmp_path):
    archive.save([job(nodes=("a", "b", "c"))])
    archive.save([job(output=2, ended_at=20), job(output=3, ended_at=15)])
    archive.save([job(output=4, ended_at=10)])
    assert archive.result("j").output == 2
    assert query(tmp_path, "select output from task_runs") == [("2",), ("2",)]


def test_a_reused_id_or_another_namespace_replaces_nothing(archive, tmp_path):
    with closing(Archive(settings_from({"redis": {"namespace": "other"}}, tmp_path))) as other:
        archive.save([job(entry="10000-0", output="later")])
        archive.save([job(entry="9000-0", output="earlier")])
        other.save([job(entry="10000-0", output="theirs")])
        assert (archive.result("j").output, other.result("j").output) == ("later", "theirs")
        assert len(other.recent(10)) == 1
    assert query(tmp_path, "select count(*) from task_runs") == [(6,)]


def test_recent_lists_the_last_submitted_first_and_filters(archive):
    jobs = [job(f"j{n}", f"{n}000-0", output=n, ended_at=9 - n) for n in (2, 3, 1)]
    jobs[0].spec.goal, jobs[2].record.status = "Cut costs by 5%", "failed"
    archive.save(jobs)

    def ids(**filters):
        return [result.id for result in archive.recent(10, **filters)]

    assert [(r.id, r.output, r.goal, r.nodes) for r in archive.recent(2)] == [
        ("j3", 3, "总结", {}),
        ("j2", 2, "Cut costs by 5%", {}),
    ]
    assert ids(search="cut COSTS") == ids(search="%") == ids(search="j2") == ["j2"]
    assert ids(search="_") == ids(search="\0") == ids(search="' or 1=1 --") == []
    assert (ids(status="failed"), ids(before=3)) == (["j1"], ["j2", "j1"])
    assert ids(search="总", before=3) == ["j1"]


def test_reading_creates_nothing(archive, tmp_path):
    assert (archive.result("j"), archive.recent(5)) == (None, [])
    assert list(tmp_path.iterdir()) == []


def test_a_newer_format_is_refused(archive, tmp_path):
    archive.save([job()])
    query(tmp_path, "update pentabus_format set version = 99")
    for use in (lambda: archive.result("j"), lambda: archive.save([job("k")])):
        with pytest.raises(DatabaseError, match=r"has format 99.*upgrade Pentabus"):
            use()
    assert query(tmp_path, "select job_id from jobs") == [("j",)]


def test_another_programs_table_is_left_alone(archive, tmp_path):
    (tmp_path / ".pentabus").mkdir()
    query(tmp_path, "create table task_runs (theirs)")
    with pytest.raises(DatabaseError, match="task_runs already exists"):
        archive.save([job()])
    assert query(tmp_path, "select name from sqlite_master") == [("task_runs",)]


def test_a_relative_url_starts_beside_the_settings(tmp_path):
    settings = settings_from({"memory": {"url": "sqlite:///data/runs.db"}}, tmp_path)
    with closing(Archive(settings)) as archive:
        archive.save([job()])
    assert (tmp_path / "data/runs.db").is_file()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("runs.db", "must be a database URL"),
        ("postgres://me:secret@localhost/db", "must be a database URL"),
        ("mssql+pymssql://me:secret@localhost/db", "needs the driver pymssql"),
        ("sqlite://", "must name a file"),
    ],
)
def test_a_wrong_url_is_refused_at_the_start(tmp_path, url, message):
    with pytest.raises(SettingsError, match=message) as raised:
        Archiver(settings_from({"memory": {"url": url}}, tmp_path))
    assert "secret" not in str(raised.value)


def test_processes_may_create_the_database_at_once(tmp_path):
    code = """
import pathlib, sys, sqlalchemy
from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.shared.plan import JobSpec
from pentabus.shared.records import JobRecord
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.configuration import settings_from
for _ in range(10):
    print(flush=True)
    archive = Archive(settings_from({}, pathlib.Path(input())))
    archive.save([Snapshot(JobRecord(sys.argv[1], "1-0", 1), JobSpec(), "{}", None, None, {}, {})])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, "cwd": tmp_path}
    writers = [subprocess.Popen([sys.executable, "-c", code, id], **pipes) for id in "abc"]
    folders = [tmp_path / str(n) for n in range(10)]
    for folder in folders:
        assert all(writer.stdout.readline() for writer in writers)
        for writer in writers:
            writer.stdin.write(f"{folder}\n".encode())
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0
    assert [query(folder, "select count(*) from jobs") for folder in folders] == [[(3,)]] * 10


async def test_jobs_that_arrive_together_share_a_transaction(tmp_path, monkeypatch):
    sizes, save = [], Archive.save
    monkeypatch.setattr(Archive, "save", lambda *call: (sizes.append(len(call[1])), save(*call)))
    memory = Archiver(settings_from({}, tmp_path))
    outcomes = await asyncio.gather(*(memory.handle(attempt_at(job(f"j{n}"))) for n in range(600)))
    await memory.close()
    assert outcomes == [Done()] * 600
    assert sum(sizes) == 600 and len(sizes) <= 3 and max(sizes) <= 500
    assert query(tmp_path, "select count(*) from task_runs") == [(1200,)]


async def test_one_jobs_fault_or_cancel_does_not_keep_the_others_out(tmp_path):
    memory, broken = Archiver(settings_from({}, tmp_path)), job("broken")
    broken.nodes["a"].state.attempts = 2**70
    snapshots = (job("cancelled"), broken, job("good"))
    tasks = [asyncio.create_task(memory.handle(attempt_at(each))) for each in snapshots]
    await asyncio.sleep(0)
    tasks[0].cancel()
    assert ((await tasks[1]).retryable, await tasks[2]) == (True, Done())
    await memory.close()
    assert ("good",) in query(tmp_path, "select job_id from jobs")


async def test_a_broken_database_is_named_and_tried_again(tmp_path):
    file = tmp_path / ".pentabus/pentabus.db"
    file.parent.mkdir()
    file.write_text("not SQLite" * 100)
    memory = Archiver(settings_from({}, tmp_path))
    failed = await memory.handle(attempt_at(job()))
    assert failed.retryable
    assert failed.error == f"cannot use the database {file}: file is not a database"
    file.unlink()
    assert await memory.handle(attempt_at(job())) == Done()
    await memory.close()


def test_a_deleted_database_is_made_again(archive, tmp_path):
    archive.save([job("before")])
    shutil.rmtree(tmp_path / ".pentabus")
    archive.save([job("after")])
    assert query(tmp_path, "select job_id from jobs") == [("after",)]


async def test_the_archive_gives_what_redis_gave_also_after_a_resume(fleet):
    calls = []

    def flaky(value: dict) -> dict:
        """Fail the first time."""
        calls.append(value)
        if len(calls) == 1:
            raise ValueError("not\0yet")
        return value

    client = await fleet(tools=[flaky])
    double = {"action": "compute", "input": {"expression": "n * 2", "values": {"n": "${{ item }}"}}}
    plan = [
        {"id": "each", "for_each": [1, 2], **double},
        {"id": "never", "action": "flaky", "input": {"value": {}}, "when": "false"},
        {
            "id": "last",
            "action": "flaky",
            "input": {"value": "${{ inputs }}"},
            "depends_on": "each",
        },
    ]
    submitted = await client.submit({"inputs": AWKWARD, "plan": plan})
    with closing(Archive(client.settings)) as archive:
        failed = await submitted.wait()
        assert await submitted.archived()
        assert (failed.status, archive.result(submitted.id)) == ("failed", failed)
        await submitted.resume()
        done = await submitted.wait()
        assert await submitted.archived()
        assert (done.output, archive.result(submitted.id)) == (AWKWARD, done)
        assert [result.status for result in archive.recent(5)] == ["done"]


async def test_events_and_exchanges_outlive_redis(fleet):
    """Both logs are longer than a page."""
    sums = {"id": "sums", "for_each": list(range(520)), "action": "compute"}
    talk = {"id": "talk", "for_each": list(range(25)), "action": "ask"}
    plan = [sums | {"input": {"expression": "1"}}, talk | {"input": {"prompt": "说 ${{ item }}"}}]
    with ScriptedModel(lambda request: request.last) as model:
        client = await fleet(models={"default": model.settings})
        submitted = await client.submit({"plan": plan})
        events = [event async for event in submitted.events()]
    assert await submitted.archived()
    exchanges = await submitted.exchanges()
    assert len(events) > 1000 and len(exchanges) == 25
    await client.redis.call("DEL", *client.redis.keys.of_job(submitted.id))
    assert await submitted.exchanges() == exchanges
    with closing(Archive(client.settings)) as archive:
        assert archive.events(submitted.id) == events
        assert archive.exchanges("other") == archive.events("other") == []
