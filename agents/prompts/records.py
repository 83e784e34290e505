"""Show a long list of records as a table. Unlike JSON, it names each column only once.

If the goal picks the first or the latest of something, the records are put in that order.
"""

import re

from pentabus.agents.prompts.files import as_row
from pentabus.agents.text import intent
from pentabus.shared.values import Json

Record = dict[str, Json]

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FEWEST_RECORDS = 3
LONG_CELL = 120  # characters
_KEPT_OF_A_CELL = 60


def records_in(value: Json) -> list[Record]:
    """Return the value if it is a list of records, or else nothing."""
    return value if isinstance(value, list) and all(isinstance(r, dict) for r in value) else []


def is_date(cell: Json) -> bool:
    return isinstance(cell, str) and bool(_DATE.match(cell))


def date_column(records: list[Record]) -> str | None:
    """Name the column of dates, if the records have just one."""
    dated = [name for name in records[0] if all(is_date(r.get(name)) for r in records)]
    return dated[0] if len(dated) == 1 else None


def as_table(value: Json, goal: str) -> str | None:
    records = records_in(value)
    if len(records) < _FEWEST_RECORDS or any(r.keys() != records[0].keys() for r in records):
        return None
    columns, head = list(records[0]), f"{len(records)} records"
    if (dated := date_column(records)) and (end := intent.picked_end(goal)):
        records = sorted(records, key=lambda record: record[dated], reverse=end == "latest")
        head += f", the {end} first"
        if not intent.wants_an_answer(goal):
            records[1:] = map(_shortened, records[1:])
    rows = [as_row([record[column] for column in columns]) for record in records]
    return "\n".join([f"{head}:", as_row(list(columns)), *rows])


def _shortened(record: Record) -> Record:
    return {
        name: f"{cell[:_KEPT_OF_A_CELL]} [rest not shown]"
        if isinstance(cell, str) and len(cell) > LONG_CELL
        else cell
        for name, cell in record.items()
    }
