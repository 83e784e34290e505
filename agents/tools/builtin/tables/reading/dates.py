"""Find a loaded file's text columns that hold dates, and write the SQL that converts them."""

import re

from pentabus.agents.tools.builtin.numbers import NO_VALUE
from pentabus.agents.tools.builtin.quoting import sql_text
from pentabus.agents.tools.builtin.tables.reading.table import Column, Database
from pentabus.shared.values import shorten

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_TIME = rf"(?:T|,? +)({_CLOCK}(?: ?[AaPp][Mm])?)$"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_ISO = rf"\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK}(?:{_ZONE})?)?"
_DAY, _MONTH, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"[A-Za-z]{3,9}\.?", r"(?:\d{4}|\d\d)"
# Each spelling, and the formats that read it once its punctuation is spaces. {0} and {1}
# are the day and the month, in the order that the column turns out to have.
_SPELLINGS = {
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?": ["%Y %m %d"],
    r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d": ["%d %m %y", "%d %m %Y"],
    rf"\d\d?[-/]\d\d?[-/]{_YEAR}": ["{0} {1} %y", "{0} {1} %Y"],
    rf"{_DAY}\.?[- /]{_MONTH},?[- /]{_YEAR}": ["%d %b %y", "%d %b %Y", "%d %B %y", "%d %B %Y"],
    rf"{_MONTH} {_DAY},? \d{{4}}": ["%b %d %Y", "%B %d %Y"],
}
_CLOCKS = [f"{h}:%M{s}{p}" for h, p in (("%H", ""), ("%I", "%p")) for s in ("", ":%S", ":%S.%f")]
_ORDERS = (("%d", "%m"), ("%m", "%d"))
_ANY_DATE = re.compile("|".join([_ISO, *_SPELLINGS]))


def looks_like_date(text: str) -> bool:
    return bool(re.search(r"\d\D+\d\d|\d{4}\D", text) and _ANY_DATE.fullmatch(_day_of(text)))


def as_dates(db: Database, texts: list[tuple[Column, set[str]]]) -> dict[str, str]:
    """Return the SQL for each column of dates, by its cell. Each comes with some of its text."""
    readings = [(column, _parse_orders(db, column, cells)) for column, cells in texts]
    # A column that parses in only one order of day and month settles it for the ambiguous columns.
    proven = {next(iter(orders)) for _, orders in readings if len(orders) == 1}
    dates = {}
    for column, orders in readings:
        if len(orders) == 2 and len(proven) == 1:
            dates[column.cell] = orders[order := next(iter(proven))]
            if orders[0] != orders[1]:
                first = ("day", "month")[order]
                column.notes.append(
                    f"column {column.title}: the {first} is taken first, as in another column"
                )
        elif len(orders) == 2 and (both := _first(db, column.cell, " != ".join(orders.values()))):
            mark, year = "/" if "/" in both else "-", "%Y" if re.search(r"\d{4}", both) else "%y"
            formats = " or ".join(sql_text(mark.join([*order, year])) for order in _ORDERS)
            column.notes.append(
                f'column {column.title}: "{both}" could have the day or the month first, so the '
                f"column was read as text; use strptime with {formats}"
            )
        elif orders:
            dates[column.cell] = next(iter(orders.values()))
    return dates


def _day_of(text: str) -> str:
    return re.sub(f"{_WEEKDAY}|{_TIME}", "", text)


def _parse_orders(db: Database, column: Column, cells: set[str]) -> dict[int, str]:
    """Return the expression for each order of day and month under which all cells are dates."""
    title, cell = column.title, column.cell
    present = {text for text in cells if text and not NO_VALUE.fullmatch(text)}
    days = list(map(_day_of, present))
    iso = sum(bool(re.fullmatch(_ISO, text)) for text in present)
    missing = ", ".join(map(sql_text, {"NA", *cells - present}))
    used = [s for s in _SPELLINGS if iso < len(days) and any(re.fullmatch(s, d) for d in days)]
    timed = _first(db, cell, f"contains({cell}, ':')") is not None
    zoned = timed and _first(db, cell, f"regexp_matches({cell}, '{_CLOCK}{_ZONE}$')") is not None
    orders = dict.fromkeys(_expression(cell, used, order, timed, zoned) for order in _ORDERS)
    odd = [_first(db, cell, f"{cell} NOT IN ({missing}) AND {sql} IS NULL") for sql in orders]
    if None not in odd:
        why = (
            "is not a date" if len(set(odd)) == 1 else f'and "{odd[1]}" are not dates in one order'
        )
        column.notes.append(
            f'column {title}: "{shorten(odd[0] or "", 40)}" {why}, so the column was read as text'
        )
        return {}
    if zoned:
        column.notes.append(f"column {title}: times with a zone were changed to UTC")
    if len(orders) == 1:
        return dict.fromkeys((0, 1), next(iter(orders)))
    return {order: sql for order, sql in enumerate(orders) if odd[order] is None}


def _expression(
    cell: str, used: list[str], order: tuple[str, str], timed: bool, zoned: bool
) -> str:
    moment = f"TRY_CAST({cell} AS {'TIMESTAMPTZ' if zoned else 'TIMESTAMP'})::TIMESTAMP"
    cases = f"WHEN regexp_full_match({cell}, '{_ISO}') THEN {moment}"
    day = f"regexp_replace({cell}, '{_WEEKDAY}|{_TIME}', '', 'g')"
    words = rf"regexp_replace({day}, '(\d)(?:st|nd|rd|th)?[-/., 年月日]+|[-/., ]+', '\1 ', 'g')"
    words = f"replace(trim({words}), 'Sept ', 'Sep ')"
    clock = f"replace(regexp_extract({cell}, '{_TIME}', 1), ' ', '')"
    clock = f"try_strptime(coalesce(nullif({clock}, ''), '0:00'), {_CLOCKS})::TIME"
    for spelling in used:
        date = f"try_strptime({words}, {[form.format(*order) for form in _SPELLINGS[spelling]]})"
        cases += f" WHEN regexp_full_match({day}, '{spelling}') THEN {date}"
        cases += f"::DATE + {clock}" * timed
    return f"(CASE {cases} END)::{'TIMESTAMP' if timed else 'DATE'}"


def _first(db: Database, cell: str, condition: str) -> str | None:
    """Dates repeat, so each is tested once."""
    once = f"SELECT {cell}, min(rowid) AS place FROM raw GROUP BY {cell}"
    first = f"WITH once AS MATERIALIZED ({once}) SELECT arg_min({cell}, place) FILTER ({condition})"
    rows = db.execute(f"{first} FROM once").fetchall()
    return rows[0][0] if rows else None
