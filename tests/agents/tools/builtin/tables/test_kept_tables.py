import os
import time

import duckdb
import pytest

from pentabus.agents.tools.builtin.tables.reading import loading
from pentabus.agents.tools.builtin.tables.reading.table_names import Source, Stamp
from tests.support.bench import Bench


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(Stamp, "is_settled", lambda self, now: True)
    loader = loading.Loader(duckdb.connect())

    def run(name, most_bytes=2**30):
        table = loader.load(Source(name, tmp_path / name), loading.Options(), tmp_path)
        loader.trim(most_bytes)
        return table.name

    run.kept = lambda: {name for (name,) in loader.db.execute("SHOW TABLES").fetchall()}
    for name in "abc":
        (tmp_path / name).write_text("n\n1\n")
    return run


def test_tables_are_kept_within_bounds_and_go_with_their_files(load, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_KEPT", 2)
    a, _ = load("a"), load("b")
    assert load("a") == a
    c = load("c")
    assert load.kept() == {a, c}
    (tmp_path / "a").unlink()
    assert {load("c")} == load.kept() == {c}
    load("b", most_bytes=0)
    assert not load.kept()


def test_a_file_that_has_only_just_changed_is_not_trusted():
    now = time.time_ns() | 1
    assert not Stamp(changed=now).is_settled(now + 10**6)
    assert Stamp(changed=now).is_settled(now + 10**8)
    assert not Stamp(changed=10**9).is_settled(2 * 10**9)  # a clock that counts whole seconds


async def test_a_change_that_keeps_the_size_and_the_date_is_seen(tmp_path):
    bench, file = Bench(tmp_path), tmp_path / "a.csv"
    for n in range(3):
        file.write_text(f"n\n{n}\n")
        os.utime(file, (1, 1))
        for _ in range(5):
            assert (await bench.output("query", sql="FROM a"))["rows"] == [[n]]


async def test_a_kept_table_is_not_there_for_another_workspace(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
    (tmp_path / "one/pay.csv").write_text("n\n1\n")
    for _ in range(5):
        await Bench(tmp_path / "one").output("query", sql="FROM pay")
    (tmp_path / "two/pay.csv").symlink_to(tmp_path / "one/pay.csv")
    assert "has no tables" in await Bench(tmp_path / "two").error("query", sql="FROM pay")
