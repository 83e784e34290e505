"""Formats and migrations, on SQLite and on a real PostgreSQL."""

import socket
from contextlib import closing

import pytest
import sqlalchemy as sa

from pentabus.agents.memory.archive import schema
from pentabus.agents.memory.archive.database import DatabaseError
from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.agents.memory.facts import Scope, new_fact
from pentabus.agents.roles import build_worker
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import SettingsError
from pentabus.shared.plan import JobSpec
from pentabus.shared.records import JOB_RECORD, SPEC, JobRecord
from pentabus.shared.snapshot import Snapshot
from tests.support.tools import echo, say

TEA = new_fact(Scope(), "tea")
JOB = Snapshot(JobRecord("j", "1-0", 1), JobSpec(goal="总结"), "{}", None, None, {}, {})


@pytest.fixture
def engine(database_url):
    return sa.create_engine(database_url, poolclass=sa.NullPool)


@pytest.fixture
def archive(database_url, tmp_path):
    with closing(Archive(settings_from({"memory": {"url": database_url}}, tmp_path))) as archive:
        yield archive


@pytest.fixture
def first_format(engine):
    row = {"job_id": "j", "namespace": "default", "entry": "1-0", "inputs": "{}", "variables": "{}"}
    row |= {
        "record": JOB_RECORD.encode(JOB.record).decode(),
        "spec": SPEC.encode(JOB.spec).decode(),
    }
    with engine.begin() as db:
        schema.MIGRATIONS[0](db)
        db.execute(schema.version.update().values(version=1))
        db.execute(schema.jobs.insert().values(row))


def contents(engine):
    schema = sa.MetaData()
    schema.reflect(engine)
    with engine.connect() as db:
        return {name: db.execute(table.select()).all() for name, table in schema.tables.items()}


def test_an_older_format_is_read_as_it_is_and_migrated_at_the_first_write(
    first_format, archive, engine, open_store, database_url
):
    store, before = open_store(url=database_url), contents(engine)
    assert (store.search(Scope(), "tea", 5), archive.events("j")) == ([], [])
    assert contents(engine) == before and "memories" not in before
    store.add([TEA])
    assert (store.search(Scope(), "tea", 5), archive.snapshot("j")) == ([TEA], JOB)
    assert contents(engine)["pentabus_format"] == [(len(schema.MIGRATIONS),)]


def test_memories_from_before_terms_were_stored_are_found_and_get_them(
    engine, open_store, database_url
):
    store, facts = open_store(url=database_url), [TEA, new_fact(Scope("安"), "张伟负责财务")]
    store.add(facts)
    stored = contents(engine)["memories"]
    with engine.begin() as db:
        db.exec_driver_sql("ALTER TABLE memories DROP COLUMN terms")
        db.execute(schema.version.update().values(version=3))
    assert open_store(url=database_url).search(Scope("安"), "财务", 5) == facts[1:]
    open_store(url=database_url).add([TEA])
    assert sorted(contents(engine)["memories"]) == sorted(stored)
    assert open_store(url=database_url).search(Scope(), "tea", 5) == [TEA]


def test_a_migration_that_fails_changes_nothing(first_format, engine, open_store, database_url):
    with engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE memory_scopes (theirs INTEGER)")
    before = contents(engine)
    with pytest.raises(DatabaseError, match=r"memory_scopes.* already exists"):
        open_store(url=database_url).add([TEA])
    assert contents(engine) == before


def test_a_newer_format_is_refused_untouched(archive, engine, open_store, database_url):
    running = open_store(url=database_url)
    running.add([TEA])
    with engine.begin() as db:
        db.execute(schema.version.update().values(version=99))
    before, refusal = contents(engine), r"has format 99.*up to \d+; upgrade Pentabus"
    for store in (running, open_store(url=database_url)):
        for use, *arguments in (
            (store.add, [new_fact(Scope(), "milk")]),
            (store.forget, [TEA]),
            (store.search, Scope(), "tea", 5),
            (archive.save, [JOB]),
        ):
            with pytest.raises(DatabaseError, match=refusal):
                use(*arguments)
    assert contents(engine) == before


async def test_a_memory_worker_with_a_database_of_its_own_does_not_join(fleet, configure):
    await fleet()
    await fleet(roles=["memory"])
    with pytest.raises(SettingsError, match="uses another database"):
        await build_worker(configure(memory={"url": "sqlite:///mine.db"}), ["memory"]).run()


def test_a_server_that_is_down_is_named_without_its_password(open_store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        store = open_store(url=f"postgresql://me:s3cret@127.0.0.1:{closed.getsockname()[1]}/db")
        with pytest.raises(DatabaseError, match="cannot use the database postgresql") as raised:
            store.add([TEA])
    assert "s3cret" not in str(raised.value)


async def test_a_fleet_remembers_and_archives_in_postgresql(fleet, postgres_url, tmp_path):
    client = await fleet(memory={"url": postgres_url})
    inputs = {"big": 9223372036854775809, "nul": "a\0b"}
    keep = {"id": "keep", "action": "remember", "input": {"text": "张伟负责财务"}}
    find = {"id": "find", "action": "recall", "input": {"query": "财务"}, "depends_on": "keep"}
    output = ["${{ inputs }}", "${{ find[0].text }}"]
    job = await client.submit(
        {"inputs": inputs, "plan": [keep, find], "output": output, "user": "ann"}
    )
    result = await job.wait()
    assert result.output == [inputs, "张伟负责财务"]
    assert await job.archived()
    with closing(Archive(client.settings)) as archive:
        assert archive.result(job.id) == result
        assert archive.events(job.id)[-1].type == "job.done"
        assert [each.id for each in archive.recent(5, job.id.upper())] == [job.id]
    assert not (tmp_path / ".pentabus").exists()


async def test_a_search_of_the_archive_takes_words_in_any_order_and_case(fleet, database_url):
    client = await fleet(tools=[echo], memory={"url": database_url})
    for id, goal in enumerate(
        ["Überweisung an Acme Berlin, Hauptstraße", "ΣΟΦΙΑ pays 100% 订单ＡＢ７", "Uberweisung"]
    ):
        job = await client.submit(
            {"id": f"j{id}", "goal": goal, "plan": [say("a")], "judge": False}
        )
        assert await job.wait() and await job.archived()
    with closing(Archive(client.settings)) as archive:
        for search, found in [
            ("überweisung", ["j0"]),
            ("berlin U\u0308BER", ["j0"]),
            ("HAUPTSTRASSE", ["j0"]),
            ("hauptstraße", ["j0"]),
            ("σοφια %", ["j1"]),
            ("单ab7 ｐａｙｓ", ["j1"]),
            ("weisung", ["j2", "j0"]),
            ("acme σοφια", []),
        ]:
            assert [job.id for job in archive.recent(5, search)] == found
