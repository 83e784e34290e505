"""Turn a value into the text of a file: JSON, JSON lines, CSV or readable Markdown."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from pentabus.agents.tools.builtin.files.separators import find_separator
from pentabus.shared.errors import ToolError
from pentabus.shared.plans.references import Filled
from pentabus.shared.values import Json, dump, kind_of, load

_BY_SUFFIX = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".txt": "markdown",
}
_FORMULA = re.compile(r"[\s\ufeff]*(?![-+][\d.,]*(?:[eE][-+]?\d+)?%?\s*\Z)[-+=@＝＋－＠]")
_MARKUP = re.compile(r"[\\`*<\[\]|~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_MAX_CELLS = 10_000_000


def render(content: Json, format: str | None, path: Path) -> str:
    """Text is written as it is. Data takes the given format, or that of the file's extension."""
    by_suffix = _BY_SUFFIX.get(path.suffix.lower())
    if (format or by_suffix or "json") != "json" and (format, by_suffix) != ("text", "json"):
        content = _without_gaps(content)
    result = _query_rows(content)
    if result and content.get("cut") and {format, by_suffix} & {"csv", "jsonl"}:
        raise ToolError(f"content is only {content['cut']}; narrow the query or raise the limit")
    # A spreadsheet goes by the extension, so formulas in a .csv file are escaped in any format.
    if format == "csv" or by_suffix == "csv":
        if isinstance(content, str):
            return _escape_csv(content)
        return _csv(_csv_rows(content), "\t" if path.suffix.lower() == ".tsv" else ",")
    if isinstance(content, str) and (format != "json" or _is_json(content)):
        return content
    plain = format in (None, "text") and path.suffix.lower() == ".txt"
    if plain and result and len(result[0]) == 1 and not content.get("cut"):
        return "".join(f"{_cell_text(cell)}\n" for [cell] in result[1:])
    format = by_suffix if format in (None, "text") else format
    if format == "jsonl":
        if result:
            content = [dict(zip(result[0], row, strict=True)) for row in result[1:]]
        return "".join(
            f"{dump(item)}\n" for item in (content if type(content) is list else [content])
        )
    if format == "markdown" and isinstance(content, dict | list):
        title = re.sub(r"[-_\s]+", " ", path.stem).strip()
        blocks = [f"# {_inline(title[:1].upper() + title[1:])}", *_markdown(content, 2)]
        return "\n\n".join(blocks) + "\n"
    return json.dumps(content, ensure_ascii=False, indent=2) + "\n"


def with_tables(pieces: list[Filled]) -> str:
    """Join a text with references in it. A query's result goes in as a Markdown table."""
    is_json = pieces[0][0].lstrip().startswith(("{", "[")) and not pieces[0][1]
    parts = []
    for text, is_value in pieces:
        tabular = is_value and not is_json and text.startswith('{"columns":[') and _is_json(text)
        if tabular and _query_rows(value := load(text)):
            text = "\n" + "\n\n".join(_markdown(value, 1)) + "\n"
        parts.append(text)
    return "".join(parts)


def _without_gaps(value: Json) -> Json:
    """Leave out the nulls that a `for_each` has among its rows for failed and skipped items."""
    rows = [row for row in value if row is not None] if isinstance(value, list) else []
    return rows if rows and all(isinstance(row, dict | list) for row in rows) else value


def _cell_text(cell: Json) -> str:
    return "" if cell is None else cell if type(cell) is str else dump(cell)


def _is_json(text: str) -> bool:
    try:
        load(text)
    except ValueError:
        return False
    return True


def _query_rows(value: Json) -> list[list[Json]] | None:
    """If `value` is the output of `query`, return its header and rows."""
    if not isinstance(value, dict) or value.keys() - {"columns", "rows", "notes", "cut"}:
        return None
    columns, rows = value.get("columns"), value.get("rows")
    if not (
        type(columns) is type(rows) is list and columns and all(type(c) is str for c in columns)
    ):
        return None
    regular = all(type(row) is list and len(row) == len(columns) for row in rows)
    return [columns, *rows] if regular else None


def _grid(value: Json, label: str = "name") -> list[list[Json]] | None:
    """Lay out a list of objects, a list of lists or an object of objects as a header and rows."""
    if result := _query_rows(value):
        return result
    items = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(items, list) or not items:
        return None
    if isinstance(value, list) and all(isinstance(item, list) for item in items):
        return value
    if not all(isinstance(item, dict) for item in items):
        return None
    keys = list({key: None for item in items for key in item})
    if len(keys) * len(items) > _MAX_CELLS:
        raise ToolError(f"the table would have more than {_MAX_CELLS:,} cells")
    rows = [keys, *([item.get(key) for key in keys] for item in items)]
    if isinstance(value, dict):
        return [[name, *row] for name, row in zip([label, *value], rows, strict=True)]
    return rows


def _csv_rows(content: Json) -> list[list[Json]]:
    if isinstance(content, dict):
        if "rows" in content and (columns := _grid(content.get("columns"), "column")):
            return _group_rows(content.get("groups")) or columns  # csv_stats' output
        return _grid(content) or [list(content), list(content.values())]
    if isinstance(content, list):
        return _grid(content) or [[item] for item in content]
    raise ToolError(f"CSV needs text or a list of rows, but content is {kind_of(content)}")


def _group_rows(groups: Json) -> list[list[Json]] | None:
    """Flatten the groups of csv_stats into one table."""
    try:
        return _grid(
            [
                {"group": name, "rows": group["rows"], "column": column, **figures}
                for name, group in groups.items()
                for column, figures in group["columns"].items()
            ]
        )
    except (AttributeError, KeyError, TypeError):
        return None


def _csv(rows: list[list[Json]], separator: str) -> str:
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    for row in rows:
        cells = map(_cell_text, row)
        writer.writerow(_escape(cell.replace("\r\n", "\n").replace("\r", "\n")) for cell in cells)
    return out.getvalue()


def _escape(cell: str) -> str:
    # Where the separator is ";", a spreadsheet starts a cell after each one, quoted or not.
    cell = re.sub(r'(?<=[;\t])(?="?[=@]|"?[-+][^;\t]*[(|])', "'", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _escape_csv(text: str) -> str:
    """Escape the cells of CSV text that a spreadsheet would run. Safe text stays as it is."""
    separator = find_separator(text)
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    except csv.Error as error:
        raise ToolError(f"content is not valid CSV: {error}") from None
    safe = all(_escape(cell) == cell for row in rows for cell in row)
    return text if safe else _csv(rows, separator)


def _markdown(value: Json, level: int, name: str = "") -> Iterator[str]:
    """Yield Markdown for a list or an object: tables where it is regular, sections where not."""
    grid = _grid(value, "column" if name == "columns" else "name")
    from_query = bool(_query_rows(value))
    if name == "groups":
        grid = _group_rows(value) or grid
    if not value:
        yield "(none)"
    elif grid and grid[0] and (from_query or not any(_is_section(c) for r in grid for c in r)):
        width = max(map(len, grid))
        header, *rows = ([*map(_inline, row), *[""] * (width - len(row))] for row in grid)
        yield "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * width, *rows))
        if from_query and value.get("cut"):
            yield f"Cut: {_inline(value['cut'])}"
    else:
        named = isinstance(value, dict)
        entries = list(value.items() if named else enumerate(value, 1))
        # To keep a list in order, all its items become sections if any one does.
        nested = not named and any(map(_is_section, value))
        sections = {k: v for k, v in entries if nested or _is_section(v) or (k == "notes" and v)}
        if short := [(key, child) for key, child in entries if key not in sections]:
            yield "\n".join(f"- {f'{_inline(k)}: ' if named else ''}{_inline(v)}" for k, v in short)
        for key, child in sections.items():
            yield f"{'#' * min(level, 6)} {_inline(key)}"
            if isinstance(child, dict | list):
                yield from _markdown(child, level + 1, str(key))
            else:  # prose keeps its Markdown, but can neither run a script nor fetch an image
                text = child.strip() if type(child) is str else _inline(child)
                yield re.sub(r"<(?=[\w/!?])", "&lt;", text).replace("![", "!\\[")


def _is_section(value: Json) -> bool:
    if isinstance(value, list):
        return len(value) > 10 or any(isinstance(v, dict | list) or _is_section(v) for v in value)
    return isinstance(value, dict) or (isinstance(value, str) and "\n" in value.strip())


def _inline(value: Json) -> str:
    if isinstance(value, list):
        return ", ".join(map(_inline, value))
    if isinstance(value, float) and float(f"{value:.12g}") != value:  # round a long fraction
        value = round(value, 2) if abs(value) >= 100 else float(f"{value:.6g}")
    text = "" if value is None else value if isinstance(value, str) else dump(value)
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
