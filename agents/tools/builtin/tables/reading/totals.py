"""Find the rows amid a table's data that total other rows, and would be counted twice.

A label alone proves nothing, since Total is also a brand. The row's figures must add up.
"""

from collections import defaultdict
from math import isclose
from typing import NamedTuple

from pentabus.agents.tools.builtin.quoting import sql_text
from pentabus.agents.tools.builtin.tables.reading.layout import TOTAL, is_total
from pentabus.agents.tools.builtin.tables.reading.table import Database

_LABEL = sql_text(rf"(?i)(^|\s|\p{{Han}})({TOTAL})($|[\s:：])")  # as "North Total" or "华北小计"
_MOST_JUDGED = 200
_MOST_GROUPS = 30  # that one total may span


class Total(NamedTuple):
    row: int
    label: str


def find_totals(db: Database, texts: dict[str, bool], numbers: list[str]) -> list[Total]:
    """`numbers` is SQL for the figures of `raw`. `texts` says of its other cells if they repeat."""

    def has_label(cell: str) -> bool:
        cells = f"SELECT {'DISTINCT' * texts[cell]} {cell} FROM raw"
        sql = f"SELECT bool_or(regexp_matches({cell}, {_LABEL})) FROM ({cells})"
        return bool(db.execute(sql).fetchall()[0][0])

    if not (numbers and (labelled_cells := list(filter(has_label, texts)))):
        return []
    cases = (f"WHEN regexp_matches({cell}, {_LABEL}) THEN {cell}" for cell in labelled_cells)
    label = f"CASE {' '.join(cases)} END"
    # Each labelled row, and a last one for the table's end, with the sums of the data above it.
    running = (f"sum(if(label IS NULL, n[{at}], 0)) OVER upto" for at, _ in enumerate(numbers, 1))
    rows = db.execute(
        f"""SELECT place, label, is_sparse, n, [{", ".join(running)}] FROM (
            SELECT rowid AS place, {label} AS label, list_count([{", ".join(texts)}]) < {len(texts)}
                AS is_sparse, [{", ".join(numbers)}]::DOUBLE[] AS n FROM raw
            UNION ALL SELECT count(*), '', false, [] FROM raw
        ) WINDOW upto AS (ORDER BY place) QUALIFY label IS NOT NULL ORDER BY place"""
    ).fetchall()
    # Before each of them and at the start: how many rows of data there are, and their sums.
    above = [(0, [0.0] * len(numbers)), *((row[0] - at, row[-1]) for at, row in enumerate(rows))]
    # Rows are judged together: those of one plain label, and all whose label only has such a word.
    verdicts: dict[str, list[bool]] = defaultdict(list)
    is_proven = False
    for at, (_, text, is_sparse, figures, own) in enumerate(rows[:-1], 1):
        if len(judged := verdicts[_kind(text)]) == _MOST_JUDGED:
            continue
        # Without other signs, a product such as "Fresh Total" must not pass by one chance sum.
        is_likely = is_total(text) or is_sparse
        needed = 1 if is_likely else sum(map(bool, figures)) // 2 + 1
        ends = [above[0], *above[max(0, at - _MOST_GROUPS) : at + 2], above[-1]]
        fitting = [n for n, sums in ends if sum(map(_adds, figures, own, sums)) >= needed]
        is_proven |= any(is_likely or abs(n - above[at][0]) > 1 for n in fitting)
        judged.append(bool(fitting))
    kinds = {kind for kind, judged in verdicts.items() if 3 * sum(judged) >= 2 * len(judged)}
    return [Total(*row[:2]) for row in rows[:-1] if is_proven and _kind(row[1]) in kinds]


def _kind(label: str) -> str:
    return label if is_total(label) else ""


def _adds(figure: float | None, a: float | None, b: float | None) -> bool:
    """Say whether a figure is the difference of two running sums, but for rounding."""
    return bool(figure) and isclose(abs(figure or 0), abs((a or 0) - (b or 0)), rel_tol=1e-3)
