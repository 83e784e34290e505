"""Time `query` and the look beside plain DuckDB: `python -m benchmarks.tables [ROWS ...]`.

Each figure is the best of several runs. Plain DuckDB opens a new connection in this process and
reads the file. Pentabus's figures include the call to its child process, which is already running.
"""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import duckdb
import openpyxl
import psutil

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.tables.preview import preview
from pentabus.agents.tools.builtin.tables.query import query
from pentabus.shared.configuration import settings_from

RUNS = 5
ORDERS = """SELECT i AS id, ['north', 'south', 'east', 'west'][1 + i % 4] AS region,
    'product ' || hash(i) % 500 AS product, (hash(i) % 20)::INT AS units,
    round(hash(i + 1) % 100000 / 100, 2) AS price, DATE '2023-01-01' + (i % 700)::INT AS day
    FROM range({}) t(i)"""
FIRST = "SELECT region, round(sum(units * price)) FROM {} GROUP BY region ORDER BY region"
LATER = "SELECT product, count(*) FROM {} WHERE day >= '2024-01-01' GROUP BY 1 ORDER BY 1 LIMIT 5"


def best(work: Callable[[], object], changed: Path | None = None) -> tuple[float, float]:
    """Return the least seconds on the clock, and of processor time with the child's."""
    times = []
    for _ in range(RUNS):
        if changed:
            os.utime(changed)
            time.sleep(0.05)
        processes = [psutil.Process(), *psutil.Process().children()]
        used, start = sum(sum(p.cpu_times()[:2]) for p in processes), time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        times.append((seconds, sum(sum(p.cpu_times()[:2]) for p in processes) - used))
    return min(wall for wall, _ in times), min(processor for _, processor in times)


def measure(ctx: Any, file: Path, same: Path) -> None:
    """`same` is a CSV file with the same rows, for plain DuckDB."""

    def plain(sql: str) -> list[list[Any]]:
        with duckdb.connect() as db:
            return [list(row) for row in db.execute(sql.format(f"'{same}'")).fetchall()]

    def ours(sql: str) -> Any:
        return asyncio.run(query.function(sql.format(f"'{file.name}'"), ctx=ctx))["rows"]

    for sql in (FIRST, LATER):
        if ours(sql) != plain(sql):
            raise SystemExit(f"{file.name} gives other rows than plain DuckDB for: {sql}")
    base, later_base = best(lambda: plain(FIRST)), best(lambda: plain(LATER))
    figures = {
        "plain DuckDB on CSV": (base, base),
        "first query": (best(lambda: ours(FIRST), file), base),
        "later query": (best(lambda: ours(LATER)), later_base),
        "look": (best(lambda: preview(Workspace(ctx), file.name, 40, "product 7"), file), base),
    }
    for name, ((wall, processor), beside) in figures.items():
        ratios = f"{wall / beside[0]:.2f} | {processor / beside[1]:.2f}"
        print(f"| {file.name} | {name} | {wall:.3f} | {ratios} |", flush=True)


def main(sizes: list[int]) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        ctx: Any = SimpleNamespace(settings=settings_from({}, folder), workspace=folder)
        start = time.perf_counter()
        asyncio.run(query.function("SELECT 1", ctx=ctx))
        print(f"The child process starts in {time.perf_counter() - start:.2f} s.\n")
        print("| File | Measure | Seconds | Times plain | In processor time |")
        print("| --- | --- | ---: | ---: | ---: |")
        for rows in sizes:
            duckdb.sql(ORDERS.format(rows)).write_csv(str(file := folder / f"{rows}.csv"))
            measure(ctx, file, file)
        orders, book = duckdb.sql(ORDERS.format(100_000)), openpyxl.Workbook(write_only=True)
        orders.write_csv(str(folder / "sheet.csv"))
        sheet = book.create_sheet()
        for row in (orders.columns, *orders.fetchall()):
            sheet.append(row)
        book.save(folder / "100000.xlsx")
        measure(ctx, folder / "100000.xlsx", folder / "sheet.csv")
        largest = max(child.memory_info().rss for child in psutil.Process().children())
        print(
            f"\nThe child process ends with {largest // 2**20} MiB. Load: {os.getloadavg()[0]:.1f}"
        )


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [1_000_000, 10_000_000])
