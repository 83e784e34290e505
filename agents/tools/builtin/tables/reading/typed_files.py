"""Read JSON and Parquet, which state their own columns and types."""

import re
import shutil
from pathlib import Path
from typing import BinaryIO

from pentabus.agents.tools.builtin.files.decoding import as_text, encoding_of
from pentabus.agents.tools.builtin.quoting import identifier, sql_text
from pentabus.agents.tools.builtin.tables.reading.layout import EmptyError, titles_of
from pentabus.agents.tools.builtin.tables.reading.table import Database, Raw, Stated

_JSON_OPTIONS = "map_inference_threshold = -1, field_appearance_threshold = 0"
# The types that DuckDB guesses for strings, outside the quoted names of fields.
_GUESSED = re.compile(r'("[^"]*")|\b(?:UUID|DATE|TIME(?:STAMP\w*)?(?: WITH TIME ZONE)?)(?=[,)[]|$)')


def read_parquet(db: Database, file: BinaryIO, copy: Path, limit: int | None) -> Raw:
    with copy.open("wb") as out:
        shutil.copyfileobj(file, out)
    return _read(db, f"read_parquet({sql_text(str(copy))})", limit, is_json=False)


def read_json(
    db: Database, file: BinaryIO, copy: Path, encoding: str | None, limit: int | None
) -> Raw:
    name, note = encoding_of(file, encoding)
    with as_text(file, name) as text, copy.open("w", encoding="utf-8") as out:
        out.write(start := text.read(2**16))
        shutil.copyfileobj(text, out)
    if start.strip() in ("", "[]"):
        raise EmptyError("the file is empty")
    path = sql_text(str(copy))
    found = f"read_json({path}, sample_size = {limit or -1}, {_JSON_OPTIONS})"
    types = {title: kind for title, kind, *_ in db.execute(f"DESCRIBE FROM {found}").fetchall()}
    columns = ", ".join(
        f"{sql_text(title)}: {sql_text(_GUESSED.sub(lambda m: m[1] or 'VARCHAR', kind))}"
        for title, kind in types.items()
    )
    call = f"read_json({path}, columns = {{{columns}}})"
    raw = _read(db, call, limit, is_json=True)
    raw.notes += [note] if note else []
    return raw


def _read(db: Database, call: str, limit: int | None, *, is_json: bool) -> Raw:
    values: list[str] = []
    stated: list[Stated] = []
    described = db.execute(f"DESCRIBE FROM {call}").fetchall()
    titles = titles_of([title for title, *_ in described])
    for at, (title, kind, *_) in enumerate(described):
        value = identifier(title)
        if is_json and kind == "JSON":
            is_number = f"json_type({value}) IN ('BIGINT', 'UBIGINT', 'DOUBLE')"
            values.append(f"{value} ->> '$' AS c{at}, {is_number} AS n{at}")
            stated.append("mixed")
        else:
            values.append(f"{value} AS c{at}")
            stated.append("text" if is_json and kind == "VARCHAR" else "type")
    select = f"SELECT {', '.join(values)} FROM {call} LIMIT {limit or 'ALL'}"
    db.execute(f"CREATE OR REPLACE TABLE raw AS {select}").fetchall()
    [(total,)] = db.execute(f"SELECT count(*) FROM {call}").fetchall() if limit else [(0,)]
    return Raw(titles, stated, [], total=total)
