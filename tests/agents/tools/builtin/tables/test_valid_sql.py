"""SQL that DuckDB accepts gives what plain DuckDB gives on the same typed tables."""

import json
import random

import duckdb
import pytest

from pentabus.agents.tools.builtin.tables.sql.session import to_json
from tests.support.bench import Bench

FILES = {
    "orders": "id,cust_id,total,unit,Price ($),Price (€)\n"
    "1,1,10,MW,10,9\n2,1,20,mW,3,4\n3,2,5,MW,,1\n",
    "customers": "id,name,total,2019,2020,Cust ID\n1,Ann,1000,1,2,2\n2,ann,2000,3,4,7\n",
}
NUMBERS = {
    "orders": ["id", "cust_id", "total", '"Price ($)"', '"Price (€)"'],
    "customers": ["id", "total", '"2019"', '"2020"', '"Cust ID"'],
}
TYPES = ["BIGINT", "DOUBLE", "DATE", "TIMESTAMP"]  # so that T and F stay text
TEXTS = {"orders": "unit", "customers": "name"}


@pytest.fixture
def same(tmp_path):
    bench, plain = Bench(tmp_path), duckdb.connect()
    for name, text in FILES.items():
        (tmp_path / f"{name}.csv").write_text(text)
        plain.read_csv(str(tmp_path / f"{name}.csv"), header=True).create(name)

    async def check(sql):
        cursor = plain.execute(sql)
        titles = [title.replace("count_star()", "count(*)") for title, *_ in cursor.description]
        result = await bench.output("query", sql=sql)
        assert (result["columns"], result["rows"]) == (titles, to_json(cursor.fetchall())), sql
        assert "translated" not in str(result.get("notes")), sql

    return check


@pytest.mark.parametrize(
    "sql",
    [
        "WITH spent AS (SELECT cust_id, sum(total) AS total FROM orders GROUP BY 1) "
        "SELECT o.total FROM spent o JOIN customers c ON c.id = o.cust_id ORDER BY 1",
        "WITH o AS (SELECT * FROM orders) SELECT o.cust_id FROM o",
        'WITH p AS (FROM orders) SELECT "Price (€)" FROM p',
        "SELECT sum(total) FROM orders WHERE unit = 'MW'",
        'UNPIVOT customers ON "2019", "2020" INTO NAME year VALUE n ORDER BY ALL',
        "PIVOT orders ON cust_id USING sum(total) GROUP BY unit ORDER BY ALL",
        "SELECT * FROM (PIVOT (SELECT name, id FROM customers) ON id) ORDER BY ALL",
        "WITH j AS (FROM orders JOIN customers USING (id)) PIVOT j ON name, unit "
        "USING sum(total) AS s, count(*) AS n GROUP BY id ORDER BY id LIMIT 1",
        "FROM orders PIVOT (sum(total) FOR unit IN ('MW') GROUP BY cust_id) ORDER BY ALL",
        "SELECT COLUMNS('Price.*') FROM main.orders",
        "SELECT * EXCLUDE (unit) REPLACE (total * 2 AS total) FROM orders NATURAL JOIN orders b",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) FROM n",
        "SELECT list_transform([total], lambda x: x + id), {'a': unit}.a, total // 3 FROM orders",
        "SELECT id, id, rowid FROM orders QUALIFY row_number() OVER (ORDER BY total) = 1",
        "SELECT column_name, column_type FROM (DESCRIBE orders)",
        "SELECT a FROM orders o(a), LATERAL (SELECT o.total) ORDER BY 1 -- the end",
    ],
)
async def test_it_runs_as_written(same, sql):
    await same(sql)


async def test_generated_queries_run_as_written(same):
    rng = random.Random(25)

    def source(depth):
        """Return a FROM item, its columns of numbers and its column of text."""
        name = rng.choice(list(FILES))
        if not depth or rng.random() < 0.4:
            return name, NUMBERS[name], TEXTS[name]
        sql, numbers, text = select(depth - 1)
        inner = rng.choice([f"({sql})", f"(WITH {name}_2 AS ({sql}) FROM {name}_2)"])
        return inner, numbers, text

    def select(depth):
        (left, numbers, text), (right, others, _) = source(depth), source(depth)
        a, b = rng.sample(["o", "c", "orders", "customers", "t"], 2)
        values = [f"{a}.{rng.choice(numbers)}", f"{b}.{rng.choice(others)}"]
        names = rng.sample(["total", "id", "price", "cust_id", '"Price (€)"', "c_2019"], 2)
        grouped = rng.random() < 0.4
        values = [f"{rng.choice(['sum', 'max', 'count'])}({v})" if grouped else v for v in values]
        test = rng.choice(["= 'MW'", "<> 'ann'", "LIKE 'm%'", "IN ('Ann', 'mW')", "IS NOT NULL"])
        sql = (
            f"SELECT {values[0]} AS {names[0]}, {values[1]} AS {names[1]}, {a}.{text} AS unit "
            f"FROM {left} {a} {rng.choice(['JOIN', 'LEFT JOIN', 'FULL JOIN'])} {right} {b} "
            f"ON {a}.{rng.choice(numbers)} {rng.choice(['=', '<='])} {b}.{rng.choice(others)} "
            f"WHERE {a}.{text} {test} {'GROUP BY ALL' * grouped}"
        )
        return sql, names, "unit"

    for _ in range(100):
        await same(f"{select(2)[0]} ORDER BY ALL")


async def test_gold_queries_give_what_plain_duckdb_gives(shared_data):
    folder, checked = shared_data / "recorded/spider", 0
    benches = {}
    for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        if case["db"] not in benches:
            bench, plain = benches[case["db"]] = Bench(folder / "db" / case["db"]), duckdb.connect()
            for file in (folder / name for name in case["files"]):
                plain.read_csv(str(file), header=True, auto_type_candidates=TYPES).create(file.stem)
        bench, plain = benches[case["db"]]
        if case["has_limit"] or any(
            word in case["sql"].lower() for word in ("birth_date", "share")
        ):
            continue  # ties, and two columns that plain DuckDB leaves as text
        try:
            wanted = to_json(plain.execute(case["sql"]).fetchall())
        except duckdb.Error:
            continue
        rows = (await bench.output("query", sql=case["sql"]))["rows"]
        assert sorted(map(str, rows)) == sorted(map(str, wanted)), case["sql"]
        checked += 1
    assert checked > 90
