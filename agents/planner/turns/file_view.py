"""Describe a goal's files for a prompt: a table's columns and rows, or a file's text."""

from dataclasses import dataclass, field

from pentabus.agents.models.text import clip, count_tokens
from pentabus.agents.planner.turns.findings import Findings, SeenFile
from pentabus.agents.planner.turns.links import links
from pentabus.shared.values import Json, dump

_SAMPLE_ROWS = 3
_WHOLE_TABLE_TOKENS = 500
_QUERIED_TABLE_SHARE = 12  # more rows than this part of the room only slow a query down
_LEAST_TOKENS = 64


@dataclass(slots=True)
class FileView:
    text: str = ""
    unread: list[str] = field(default_factory=list)  # named by the goal, and not shown whole
    seen: list[str] = field(default_factory=list)  # shown whole


def view(findings: Findings, tokens: int, sql: bool) -> FileView:
    """Show the files in about `tokens`. With `sql`, tables go by the names that `query` takes."""
    shown, parts = FileView(), {}
    files = sorted(findings.files, key=lambda file: file.characters)
    for done, file in enumerate(files):  # short files leave their spare tokens to longer ones
        text, whole = _file(file, max(tokens // (len(files) - done), _LEAST_TOKENS), sql)
        parts[file.path], tokens = text, tokens - count_tokens(text)
        if whole or file.named:
            (shown.seen if whole else shown.unread).append(file.path)
    blocks = [parts[file.path] for file in findings.files]
    if sql and (found := links(findings.tables)):
        blocks.append(
            "\n".join(
                f"-- {k.table}.{k.column} can be joined with {k.parent}.{k.key}" for k in found
            )
        )
    if findings.listed:
        names = clip(", ".join(findings.listed), max(tokens, 4 * _LEAST_TOKENS))
        title = "Other files" if blocks else "Files"
        blocks.append(f"{title} in the workspace: {names}{', and more' * findings.more}")
    blocks += [f"The file {path} does not exist." for path in findings.missing]
    shown.text = "\n\n".join(blocks)
    return shown


def _file(file: SeenFile, tokens: int, sql: bool) -> tuple[str, bool]:
    """Return a file's description, and whether that holds all of the file."""
    if file.tables:
        each = max(tokens // len(file.tables), _LEAST_TOKENS)
        tables = [_table(file, table, each, sql) for table in file.tables]
        text = "\n\n".join(text for text, _ in tables)
        return (fitted := clip(text, tokens)), fitted == text and all(whole for _, whole in tables)
    if file.is_image:
        return f"The file {file.path} is an image.", True
    if file.text is None:
        return f"The file {file.path} exists. {file.error or ''}".strip(), False
    if len(file.text) == file.characters and count_tokens(file.text) <= tokens:
        return f"The file {file.path} holds:\n<file>\n{file.text.rstrip()}\n</file>", True
    parts = clip("\n...\n".join(file.passages or [file.text[:400].rstrip()]), tokens)
    which = "passages closest to the goal are" if file.passages else "start is"
    head = f"The file {file.path} is long. Its {which}:"
    return f"{head}\n<file>\n{parts}\n</file>", False


def _table(file: SeenFile, table: dict[str, Json], tokens: int, sql: bool) -> tuple[str, bool]:
    key, count = "name" if sql else "title", table["count"]
    lines = [f"The file {file.path} is a table, with {count} rows."]
    if sql:  # models write much better SQL from this form than from a list of the columns
        lines = [f"CREATE TABLE {table['table']} ( -- {file.path}, {count} rows"]
        lines += [*map(_column, table["columns"]), ");"]
    rows = [_row(row) for row in table["rows"]]
    most = tokens // _QUERIED_TABLE_SHARE if sql else _WHOLE_TABLE_TOKENS
    room = min(tokens - count_tokens("\n".join(lines)), most)
    fits = len(rows) <= _SAMPLE_ROWS or count_tokens("\n".join(rows)) <= room
    whole = file.named and len(rows) == count and fits
    if not whole:
        rows = rows[:_SAMPLE_ROWS]
    header = " | ".join(column[key] for column in table["columns"])
    lines += ["/* All rows:" if whole else f"/* The first {len(rows)} rows:", header, *rows, "*/"]
    return "\n".join(lines), whole


def _column(column: dict[str, Json]) -> str:
    line = f"  {column['name']} {column['type'].upper()},"
    notes = [", ".join(map(_quoted, column.get("values") or ()))]
    if mentioned := column.get("mentioned"):
        notes.append(f"such as {', '.join(map(_quoted, mentioned))}")
    if ends := column.get("range"):
        notes.append(f"from {' to '.join(map(_quoted, ends))}")
    if missing := column.get("missing"):
        notes.append(f"NULL in {missing} rows")
    return " -- ".join(filter(None, (line, "; ".join(filter(None, notes)))))


def _quoted(value: str) -> str:
    return "'" + value.replace("'", "''").replace("\n", " ") + "'"


def _row(cells: list[Json]) -> str:
    return " | ".join(map(_cell, cells))


def _cell(value: Json) -> str:
    if value is None:
        return "NULL"
    return " ".join(value.split()) if isinstance(value, str) else dump(value)
