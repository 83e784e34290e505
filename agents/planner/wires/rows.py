"""Write a query's result as CSV, which is shorter than JSON and is how a model copies it."""

import csv
import io

from pentabus.agents.models.text import as_text
from pentabus.shared.values import load


def as_rows(result: str) -> str | None:
    """Return None for any other result, such as an error, or what a filter has made of one."""
    if not result.startswith('{"columns":['):
        return None
    (text, _, mark), out = result.partition("\n"), io.StringIO()
    try:
        found = load(text)
        rows = [row if isinstance(row, list) else [row] for row in found["rows"]]
        notes = [*found.get("notes", ()), found.get("cut"), mark]
    except (ValueError, LookupError, TypeError):
        return None
    if found.keys() - {"columns", "rows", "notes", "cut"}:
        return None
    cells = ([*map(as_text, row)] for row in [found["columns"], *rows])
    csv.writer(out, lineterminator="\n").writerows(cells)
    # Beside a single figure, a count of rows would be taken for the answer.
    head = "" if len(rows) == 1 else " rows" if mark else f" {len(rows)} rows"
    return "\n".join([head, out.getvalue().removesuffix("\n"), *(f"Note: {n}" for n in notes if n)])
