"""Turn column headings and file names into SQL identifiers that need no quotes."""

import re
import unicodedata
from functools import cache

import duckdb

_RESERVED = """SELECT keyword_name FROM duckdb_keywords()
    WHERE keyword_category IN ('reserved', 'type_function')"""


@cache
def listed_by_duckdb(sql: str) -> frozenset[str]:
    with duckdb.connect() as db:
        return frozenset(name for (name,) in db.execute(sql).fetchall())


def fold(text: str) -> str:
    """Normalise text for comparison, ignoring letter case and trailing full stops."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def slug(name: str) -> str:
    """Reduce a name to its words: `Unit Price (€)` gives unit_price."""
    latin = re.sub(
        r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", name).casefold()
    )
    composed = unicodedata.normalize("NFC", latin)
    return "_".join(
        "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in composed).split()
    )


def name_key(name: str) -> str:
    return slug(name).replace("_", "")


def safe_name(name: str, prefix: str = "t") -> str:
    """Return a name's slug, after "t" (table) or "c" (column) if SQL would need it quoted."""
    words = slug(name)
    is_plain = words and not words[0].isdigit() and words not in listed_by_duckdb(_RESERVED)
    return words if is_plain else f"{prefix}_{words}"


def column_names(titles: list[str]) -> list[str]:
    """Give each column a unique name. Titles that are already slugs choose first."""
    names: dict[str, int] = {}
    for at, title in sorted(enumerate(titles), key=lambda c: slug(c[1]) != c[1].lower()):
        spelt = title.replace("%", " percent ").replace("#", " number ")
        choices = [safe_name(form, "c") for form in (title, spelt) if slug(form)] or [
            f"column_{at + 1}"
        ]
        name, count = next((c for c in choices if c not in names), choices[0]), 1
        while name in names:
            name = f"{choices[0]}_{(count := count + 1)}"
        names[name] = at
    return sorted(names, key=names.__getitem__)
