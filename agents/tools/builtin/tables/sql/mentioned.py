"""Find the cells that a goal mentions, so that a model sees their column and their spelling."""

import re
from itertools import pairwise

from pentabus.agents.memory.text.words import spaced, words
from pentabus.agents.tools.builtin.tables.reading.table import Column, Database, Table

_MOST_SHOWN = 3  # of one column
_MOST_CANDIDATES = 50
_MOST_TERMS = 100
_LONGEST = 80  # characters


def mentioned(db: Database, path: str, table: Table, column: Column, goal: str) -> list[str]:
    """Return a text column's values that the goal has whole, or else by two words in a row."""
    titles = set(words(" ".join([path, *(other.title for other in table.columns)])))
    said = words(goal)
    unspaced = (word for word in said if len(word) == 2 and not word.isascii())
    terms = [*re.findall(r"\w{3,}", spaced(goal)), *unspaced]
    terms = [term for term in terms if not titles.issuperset(words(term))]
    if not terms:
        return []
    candidates = db.execute(
        f"""SELECT v FROM (SELECT DISTINCT {column.cell} AS v FROM {table.name})
        WHERE length(v) <= {_LONGEST} AND regexp_matches(v, $1)
        ORDER BY len(regexp_extract_all(v, $1)) DESC, length(v), v LIMIT {_MOST_CANDIDATES}""",
        ["(?i)" + "|".join(list(dict.fromkeys(terms))[:_MOST_TERMS])],
    ).fetchall()
    pairs = {pair for pair in pairwise(said) if not titles.issuperset(pair)}
    cells = {value: words(value) for (value,) in candidates}
    whole = [v for v, parts in cells.items() if set(parts) - titles and _has_run(said, parts)]
    partly = [v for v, parts in cells.items() if not pairs.isdisjoint(pairwise(parts))]
    return (whole or partly)[:_MOST_SHOWN]


def _has_run(said: list[str], parts: list[str]) -> bool:
    return any(said[at : at + len(parts)] == parts for at in range(len(said)))
