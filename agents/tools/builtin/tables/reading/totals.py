"""Find the rows amid a table's data that total other rows, and would be counted twice.

A label alone proves nothing, since Total is also a brand. The row's figures must add up.
"""

from collections import defaultdict
from math import isclose
from typing import Any, NamedTuple

from pentabus.agents.tools.builtin.quoting import sql_text
from pentabus.agents.tools.builtin.tables.reading.layout import TOTAL, is_total
from pentabus.agents.tools.builtin.tables.reading.table import Database

_LABEL = rf"(?i)(^|\s|\p{{Han}})({TOTAL})($|[\s:：])"  # as in "North Total" and "华北小计"
_MOST_GROUPS = 100  # that one total may span


class Total(NamedTuple):
    row: int
    label: str


def find_totals(db: Database, texts: list[str], numbers: list[str]) -> list[Total]:
    """`texts` are the cells of `raw` that may hold a label; `numbers` is SQL for its figures."""
    if not (texts and numbers):
        return []
    cases = (f"WHEN regexp_matches({c}, {sql_text(_LABEL)}) THEN {c}" for c in texts)
    label = f"CASE {' '.join(cases)} END"
    if not db.execute(f"SELECT 1 FROM raw WHERE {label} IS NOT NULL LIMIT 1").fetchall():
        return []
    # Each labelled row, and a last one for the table's end, with the sums of the data above it.
    sums = (f"sum(if(label IS NULL, n[{at}], 0)) OVER upto" for at, _ in enumerate(numbers, 1))
    rows = db.execute(
        f"""SELECT place, label, is_sparse, n, [{", ".join(sums)}] FROM (
            SELECT rowid AS place, {label} AS label, list_count([{", ".join(texts)}]) < {len(texts)}
                AS is_sparse, [{", ".join(numbers)}]::DOUBLE[] AS n FROM raw
            UNION ALL SELECT count(*), '', false, [] FROM raw
        ) WINDOW upto AS (ORDER BY place) QUALIFY label IS NOT NULL ORDER BY place"""
    ).fetchall()
    sums_above = [[0.0] * len(numbers), *(row[-1] for row in rows)]
    by_label: dict[str, list[tuple[int, bool]]] = defaultdict(list)
    for at, (place, text, is_sparse, figures, own) in enumerate(rows[:-1], 1):
        near = sums_above[max(0, at - _MOST_GROUPS) : at + 2]
        added = _added(figures, own, [sums_above[0], *near, sums_above[-1]])
        # Without other signs, a product such as "Fresh Total" must not pass by one chance sum.
        needed = 1 if is_total(text) or is_sparse else sum(map(bool, figures)) // 2 + 1
        by_label[text].append((place, added >= needed))
    return sorted(
        Total(place, text)
        for text, labelled in by_label.items()
        if 2 * sum(adds_up for _, adds_up in labelled) >= len(labelled)
        for place, _ in labelled
    )


def _added(figures: list[Any], own: list[Any], others: list[list[Any]]) -> int:
    """Count the figures that sum the data between their row and another, but for rounding."""

    def is_sum(figure: float | None, a: float | None, b: float | None) -> bool:
        return bool(figure) and isclose(abs(figure or 0), abs((a or 0) - (b or 0)), rel_tol=1e-3)

    return max(sum(map(is_sum, figures, own, other)) for other in others)
