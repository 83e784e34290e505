import asyncio
import signal

import pytest

from pentabus.shared.plumbing import confined
from tests.support.bench import Bench

ORDERS = """Order ID,City,Unit Price (€),order,Day,Weight
1,Oslo,"1,200.50",a,2024-03-01,"1,000"
2,Rome,0.2,b,2024-04-15,unknown
3,oslo,0.1,a,2023-03-09,95
"""
ENDLESS = "SELECT count(*) FROM range(1000000000000) t(i) WHERE hash(i) = 9"


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/orders.csv").write_text(ORDERS)
    (tmp_path / "2024-q1.csv").write_text("city;2019;when\nOslo;1,5;x\nRome;2;y\n")
    (tmp_path / "broken.csv").write_text('a,b\n"1,2\n')  # only the tables in use are loaded
    return Bench(tmp_path)


async def test_a_result_has_the_real_names_and_plain_json(bench):
    assert await bench.output("query", sql="SELECT *, 7 / 2 AS Half FROM orders LIMIT 1") == {
        "columns": ["Order ID", "City", "Unit Price (€)", "order", "Day", "Weight", "Half"],
        "rows": [[1, "Oslo", 1200.5, "a", "2024-03-01", 1000, 3.5]],
        "notes": [
            'data/orders.csv: line 3, column Weight: "unknown" is not a number, '
            "so it counts as missing; in SQL, weight_text has the cells as written"
        ],
    }
    assert await bench.output("query", sql="SELECT count(*), max(order_id) FROM orders") == {
        "columns": ["count(*)", "max(order_id)"],
        "rows": [[3, 3]],
        "notes": ['translated for DuckDB: order_id as "Order ID"'],
    }


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT sum(unit_price) FROM orders WHERE order_id > 1", [[0.3]]),
        ("SELECT 1234567890123.45::DOUBLE, 1 / 0, 2.50", [[1234567890123.45, None, 2.5]]),
        ('SELECT `Order ID`, "order", [Order ID] FROM orders.csv LIMIT 1;', [[1, "a", 1]]),
        ("```sql\nSELECT orders.c_order FROM 'data/orders.csv' LIMIT 1, 1\n```", [["b"]]),
        ("SELECT order FROM data/orders.csv GROUP BY order ORDER BY 1", [["a"], ["b"]]),
        ('SELECT "when", "2019", c_2019 FROM 2024-q1.csv WHERE city = "Oslo"', [["x", 1.5, 1.5]]),
        ("SELECT TOP 1 city FROM orders ORDER BY unit_price", [["oslo"]]),
        ("SELECT city || '!', 7 / 2 FROM orders ORDER BY weight LIMIT 0, 1", [["oslo!", 3.5]]),
        ("SELECT order_id FROM orders WHERE weight = 'unknown'", [[2]]),
        ("SELECT weight_text FROM orders", [["1,000"], ["unknown"], ["95"]]),
        ("SELECT c_order, count(*) FROM orders WHERE c_order = 'a'", [["a", 2]]),
        ("SELECT city FROM orders GROUP BY order_id ORDER BY day LIMIT 1", [["oslo"]]),
        ("SELECT count(*) FROM orders WHERE day < date('now', '-1 day')", [[3]]),
        ("SELECT iif(julianday('now') > julianday(max(day)), 1, 0) FROM orders", [[1]]),
        ("SELECT timestampdiff(month, min(day), max(day)) FROM orders", [[13]]),
        (
            "SELECT strftime('%Y', day) - 2000, datediff(day, day, '2024-03-05')"
            " FROM orders LIMIT 1",
            [[24, 4]],
        ),
        ("SELECT rowid FROM orders WHERE city = 'Rome'", [[1]]),
        ("SELECT orders.city FROM 'data/orders.csv' LIMIT 1", [["Oslo"]]),
        ("SELECT sum(weight) FROM read_csv_auto('data/orders.csv')", [[1095]]),
        ("SELECT count(*) FROM read_csv('data/orders.csv', header = false)", [[4]]),
        ("SELECT count(*) FROM 'data/*.csv'", [[3]]),
        ("SELECT max(datediff('day', '2024-02-28')), sum('order_id') FROM orders", [[47, 6]]),
        ("SELECT count(DISTINCT city) FROM orders", [[3]]),
        ("SELECT order_id FROM orders JOIN t_2024_q1 USING (City) ORDER BY 1", [[1], [2]]),
        ("SELECT order_id FROM orders WHERE day LIKE '2024-03%'", [[1]]),
        (
            "SELECT strftime('%Y', day), substr(day, 1, 7), julianday(day), date(day, '+1 month'),"
            " date(day, 'start of year'), date_format(day, '%M'), datediff(day, '2024-02-28')"
            " FROM orders LIMIT 1",
            [["2024", "2024-03", 2460370.5, "2024-04-01", "2024-01-01", "March", 2]],
        ),
        ("SELECT city, order_id, min(unit_price) FROM orders", [["oslo", 3, 0.1]]),
        ("SELECT sum(weight), max(weight) FROM orders WHERE weight > 90", [[1095, 1000]]),
        ("SELECT order_id FROM orders ORDER BY weight", [[3], [1], [2]]),
        (
            "SELECT sum(weight) AS weight FROM orders GROUP BY c_order ORDER BY weight",
            [[1095], [None]],
        ),
        ("SELECT sum(weight) OVER () FROM orders LIMIT 1", [[1095]]),
        ('WITH orders AS (FROM orders LIMIT 1) SELECT "Order ID" FROM orders', [[1]]),
    ],
)
async def test_sql_means_what_its_author_meant(bench, sql, rows):
    assert (await bench.output("query", sql=sql))["rows"] == rows


async def test_one_title_is_found_in_each_table_that_has_it(bench, tmp_path):
    (tmp_path / "a.csv").write_text("Price ($),Price (€)\n1,2\n")
    (tmp_path / "b.csv").write_text("Price (€)\n3\n")
    sql = 'SELECT "Price (€)" FROM a UNION ALL SELECT "Price (€)" FROM b ORDER BY 1'
    assert (await bench.output("query", sql=sql))["rows"] == [[2], [3]]


async def test_a_column_that_two_tables_are_joined_on_needs_no_table_name(bench):
    join = "FROM orders o LEFT JOIN t_2024_q1 q ON q.City = o.city"
    sql = f"SELECT city, count(*) {join} GROUP BY city ORDER BY city"
    assert (await bench.output("query", sql=sql))["rows"] == [["Oslo", 1], ["Rome", 1], ["oslo", 1]]
    other = "SELECT city FROM orders o JOIN t_2024_q1 q ON o.order_id = q.c_2019"
    assert "Ambiguous" in await bench.error("query", sql=other)


async def test_a_total_over_a_join_that_repeats_rows_gets_a_warning(bench, tmp_path):
    for name, rows in (("a", "x,1\nx,2"), ("b", "x,3\nx,4"), ("c", "x,5\ny,6")):
        (tmp_path / f"{name}.csv").write_text(f"k,n\n{rows}\n")
    result = await bench.output("query", sql="SELECT sum(a.n) FROM a JOIN b USING (k)")
    assert result["notes"][0].startswith("both tables repeat k, so the join counts rows several")
    for sql in ("SELECT sum(a.n) FROM a JOIN c USING (k)", "SELECT a.n FROM a JOIN b USING (k)"):
        assert "notes" not in await bench.output("query", sql=sql)


async def test_a_text_in_another_letter_case_is_pointed_out(bench):
    result = await bench.output("query", sql="SELECT count(*) FROM orders WHERE city <> 'ROME'")
    assert result["rows"] == [[3]]
    assert result["notes"] == ["no city is 'ROME'; letter case counts, and the file has 'Rome'"]


async def test_a_result_says_what_was_translated(bench):
    sql = 'SELECT date_format(day, "%Y") FROM orders WHERE city = "Rome"'
    result = await bench.output("query", sql=sql)
    assert result["rows"] == [["2024"]]
    assert all(
        part in result["notes"][0] for part in ("translated", "date_format", '"Rome" as text')
    )


async def test_a_text_in_another_column_is_pointed_out(bench):
    result = await bench.output("query", sql="FROM orders WHERE c_order = 'rome'")
    assert result["notes"][0] == "no c_order is 'rome'; it is in the column city"


async def test_a_text_that_matches_no_cell_gets_the_nearest_values(bench):
    result = await bench.output("query", sql="SELECT count(*) FROM orders WHERE city = 'Roma'")
    assert result["notes"][0].startswith("no city is 'Roma'; the nearest values are 'Rome'")
    sql = "SELECT city FROM orders WHERE city = 'Rome' AND day < '2000-01-01'"
    assert await bench.output("query", sql=sql) == {"columns": ["City"], "rows": []}


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELECT cost FROM orders", "orders has order_id, city, unit_price, c_order, day, weight"),
        ("SELECT sum(city) FROM orders", "orders has city VARCHAR"),
        ("SELECT sum(orders) FROM orders", "where a column is needed; orders has order_id, city"),
        ("SELECT * FROM sales", 'no table "sales"; the tables are t_2024_q1, broken, orders'),
        ("SELECT * FROM broken", "broken.csv: line 2 is not valid CSV"),
        ("SELECT city FROM orders WHERE", "syntax error"),
        ("SELECT city, sum(weight) FROM orders", '"city" must appear in the GROUP BY'),
        ('SELECT "Unit Price (£)" FROM orders', "not found"),
        ("SHOW TABLES", "the tables are t_2024_q1"),
        ("FROM duckdb_tables", 'no table "duckdb_tables"'),
        ("FROM information_schema.tables", "no table"),
        ("PIVOT duckdb_tables() ON table_name", "not allowed"),
        ("CREATE TABLE x AS PIVOT orders ON city", "only reads"),
        ("FROM read_csv('../*.csv', header = true)", "outside the workspace"),
        ("SELECT 1; DROP TABLE t; SELECT 2", "query only reads"),
        ("DELETE FROM orders", "only reads"),
        ("COPY (SELECT 1) TO 'out.csv'", "only reads"),
        ("INSTALL httpfs", "only reads"),
        ("SET enable_external_access = true", "only reads"),
        ("SELECT * FROM read_text('.env')", "read_text() is not allowed"),
        ("SELECT * FROM read_csv('.env')", "holds settings or state"),
        ("SELECT * FROM '../other.csv'", "outside the workspace"),
    ],
)
async def test_a_refusal_names_its_cause(bench, sql, error):
    assert error in await bench.error("query", sql=sql)


async def test_sql_runs_with_no_way_out(bench):
    settings = ("enable_external_access", "autoload_known_extensions", "lock_configuration")
    sql = "SELECT " + ", ".join(f"current_setting('{name}')" for name in settings)
    assert (await bench.output("query", sql=sql))["rows"] == [[False, False, True]]


async def test_no_link_or_name_leads_to_a_private_or_outside_file(tmp_path):
    (folder := tmp_path / "work").mkdir()
    for name, target in (("outside", tmp_path / "outside.csv"), ("private", folder / ".env")):
        target.write_text("key\nvalue\n")
        (folder / f"{name}.csv").symlink_to(target)
        assert "has no tables" in await Bench(folder).error("query", sql=f"FROM {name}")
        error = await Bench(folder).error("query", sql="FROM t", tables={"t": str(target)})
        assert "outside the workspace" in error or "holds settings" in error


async def test_two_files_with_one_stem_must_be_told_apart(bench, tmp_path):
    (tmp_path / "orders.csv").write_text("n\n7\n")
    error = await bench.error("query", sql="FROM orders")
    assert "write orders_csv for orders.csv or data_orders for data/orders.csv" in error
    assert (await bench.output("query", sql="FROM orders.csv"))["rows"] == [[7]]
    named = await bench.output("query", sql="FROM orders", tables={"orders": "orders.csv"})
    assert named["rows"] == [[7]]


async def test_each_limit_is_named_when_it_is_reached(tmp_path):
    bench = Bench(tmp_path, limits={"query_rows": 2})
    result = await bench.output("query", sql="FROM range(5)")
    assert (result["rows"], "limits.query_rows" in result["cut"]) == ([[0], [1]], True)
    bench = Bench(tmp_path, limits={"query_seconds": 0.3})
    assert "limits.query_seconds" in await bench.error("query", sql=ENDLESS)
    bench = Bench(tmp_path, limits={"query_bytes": 2**30})
    hungry = "SELECT list(i) FROM range(1000000000) t(i)"
    assert "limits.query_bytes" in await bench.error("query", sql=hungry)


async def test_a_cancel_kills_the_process(bench, monkeypatch):
    loop, take = asyncio.get_running_loop(), confined._Pool.take
    taken = loop.create_future()

    def watched(pool):
        child = take(pool)
        loop.call_soon_threadsafe(taken.set_result, child)
        return child

    monkeypatch.setattr(confined._Pool, "take", watched)
    _, task = bench.begin({"action": "query", "input": {"sql": ENDLESS}})
    child = await taken
    task.cancel()
    assert await asyncio.to_thread(child.wait) == -signal.SIGKILL


async def test_of_several_selects_the_last_gives_the_result(bench):
    output = await bench.output("query", sql="SELECT * FROM broken; SELECT count(*) FROM orders;")
    assert output["rows"] == [[3]]


async def test_a_column_is_taken_from_the_only_table_that_has_it(bench, tmp_path):
    (tmp_path / "pets.csv").write_text("k,pet\n1,cat\n")
    (tmp_path / "homes.csv").write_text("k,town\n1,Ely\n")
    result = await bench.output("query", sql="SELECT p.town FROM pets p JOIN homes h ON p.k = h.k")
    assert result["rows"] == [["Ely"]]
    for tables in ("pets JOIN homes USING (k)", "pets a JOIN homes b USING (k)"):
        result = await bench.output("query", sql=f"SELECT p.pet, homes.town FROM {tables}")
        assert result["rows"] == [["cat", "Ely"]]
