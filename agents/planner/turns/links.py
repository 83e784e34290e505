"""Find the columns that link two tables: `client_id` in both, or in one and `clients.id`."""

from itertools import permutations
from typing import NamedTuple

from pentabus.agents.memory.text.words import words
from pentabus.shared.values import Json


class Link(NamedTuple):
    table: str
    column: str
    parent: str  # the table that has one row for each id
    key: str


def links(tables: list[dict[str, Json]]) -> list[Link]:
    """If both tables have the column, the parent is the one named for it, or else the shorter."""
    longest_first = sorted(tables, key=lambda table: -table["count"])
    names = {table["table"]: [c["name"] for c in table["columns"]] for table in longest_first}
    found: dict[frozenset[tuple[str, str]], Link] = {}
    for one, other in permutations(names, 2):
        for name in (n for n in names[one] if n.endswith("_id") and names[one] != names[other]):
            is_its_id = words(name[:-3]) == words(other)
            key = name if name in names[other] else "id" if is_its_id else None
            ends = frozenset([(one, name), (other, key or "")])
            if key and key in names[other] and (is_its_id or ends not in found):
                found[ends] = Link(one, name, other, key)
    return list(found.values())
