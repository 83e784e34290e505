"""The child process's one database, which keeps its tables from call to call."""

import math
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cache, wraps
from pathlib import Path
from threading import Lock, Timer
from typing import Any

import duckdb

from pentabus.agents.tools.builtin.numbers import int_if_whole
from pentabus.agents.tools.builtin.quoting import sql_text
from pentabus.agents.tools.builtin.tables.reading.layout import TOTAL
from pentabus.agents.tools.builtin.tables.reading.loading import Loader, Options
from pentabus.agents.tools.builtin.tables.reading.table import Column, Database, Table
from pentabus.agents.tools.builtin.tables.reading.table_names import Catalog, Source
from pentabus.shared.limits import MIB
from pentabus.shared.values import Json

IDLE_SECONDS = 600  # after which the tables are let go

_TYPES = {
    "integer": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?",
    "number": r"DOUBLE|FLOAT|DECIMAL\(.*\)",
    "date": "DATE",
    "timestamp": r"TIMESTAMP[\w ]*",
    "boolean": "BOOLEAN",
}


@dataclass(slots=True)
class Session:
    """One call's use of the database."""

    loader: Loader
    catalog: Catalog
    scratch: Path
    options: Options

    @property
    def db(self) -> Database:
        return self.loader.db

    def fetch(self, sql: str) -> list[Any]:
        return self.db.execute(sql).fetchall()

    def load(self, source: Source, limit: int | None = None, filters: Iterable[str] = ()) -> Table:
        """Rows that total others are left out, unless a text of the `filters` asks for them."""
        options = replace(self.options, limit=limit)
        table = self.loader.load(source, options, self.scratch)
        texts = [text.strip("%= ").lower() for text in filters if re.search(f"(?i){TOTAL}", text)]
        exact = frozenset(label for label in table.totals if label.lower() in texts)
        if asked := exact or frozenset(t for t in table.totals for x in texts if x in t.lower()):
            return self.loader.load(source, replace(options, totals=asked), self.scratch)
        return table


def in_session(work: Callable[[Session, str, Json], Json]) -> Callable[[str, Json], Json]:
    """Make a function one that a worker can call in the child."""

    @wraps(work)
    def call(text: str, request: Json) -> Json:
        scratch, keeper = Path(request["scratch"]), _keeper()
        options = Options(request.get("encoding"), request.get("decimal"))
        with keeper.lock:
            while True:
                loader = keeper.open(scratch.parent, request["bytes"])
                was_empty = loader.is_empty
                try:
                    return work(
                        Session(loader, Catalog(request["files"]), scratch, options), text, request
                    )
                except (duckdb.OutOfMemoryException, MemoryError):
                    keeper.close()
                    if was_empty:  # else the kept tables may have been in the way
                        raise MemoryError from None
                finally:
                    keeper.rest(request["bytes"] // 4)

    return call


class _Keeper:
    def __init__(self) -> None:
        self.lock = Lock()
        self._loader: Loader | None = None
        self._opened_for: tuple[Path, int] | None = None
        self._timer: Timer | None = None

    def open(self, folder: Path, most_bytes: int) -> Loader:
        if self._timer:
            self._timer.cancel()
        if self._opened_for != (folder, most_bytes):
            self.close()
        self._opened_for = folder, most_bytes
        self._loader = self._loader or Loader(_connect(folder, most_bytes))
        return self._loader

    def rest(self, most_bytes: int) -> None:
        try:
            if self._loader:
                self._loader.trim(most_bytes)
        except duckdb.Error:  # an internal error leaves a database unusable
            self.close()
        self._timer = Timer(IDLE_SECONDS, self._expire)
        self._timer.daemon = True
        self._timer.start()

    def close(self) -> None:
        if self._loader:
            self._loader.db.close()
        self._loader = None

    def _expire(self) -> None:
        with self.lock:
            self.close()


@cache
def _keeper() -> _Keeper:
    return _Keeper()


def _connect(folder: Path, most_bytes: int) -> Database:
    """Open a database with no network, and no files but the copies that are being loaded."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": f"{most_bytes // 2}B",  # the rest is for Python and the libraries
        "temp_directory": "",
    }
    db = duckdb.connect(config=config)
    threads = max(1, min(os.cpu_count() or 1, most_bytes // (512 * MIB)))
    db.execute(
        f"""SET GLOBAL TimeZone = 'UTC'; SET threads = {threads};
        SET allowed_directories = [{sql_text(str(folder))}]; SET enable_external_access = false;
        SET lock_configuration = true"""
    ).fetchall()
    return db


def kind_of(column: Column) -> str:
    return next((kind for kind, form in _TYPES.items() if re.fullmatch(form, column.type)), "text")


def truncate_notes(notes: list[str], limit: int) -> list[str]:
    notes = list(dict.fromkeys(notes))
    more = len(notes) - limit
    return notes[:limit] + [f"cut: there are {more:,} more notes"] * (more > 0)


def to_json(value: Any) -> Json:
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        # Twelve digits drop the noise of binary fractions, but a large sum keeps its cents.
        return int_if_whole(round(value, 2) if abs(value) >= 1e10 else float(f"{value:.12g}"))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value).removesuffix(", 0:00:00")
    return value.hex() if isinstance(value, bytes) else str(value)
