"""Read and write memories in SQL. Importing this imports SQLAlchemy.

Each change increments its scope's revision and stamps the changed rows with it, so an index in any
process catches up by reading only those. The increment also serializes a scope's writers.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from pentabus.agents.memory.archive.schema import SCOPE, memories, memory_scopes, readable
from pentabus.agents.memory.facts import Fact, Scope
from pentabus.agents.memory.text.words import terms, words

_FIELDS = ("id", "text", "category", "topic", "job_id", "said_at", "superseded_by", "source")
_PER_QUERY = 500
_PER_PAGE = 2000
_NEXT_REVISION = sa.text(
    "INSERT INTO memory_scopes (namespace, user_name, agent, epoch, revision) "
    "VALUES (:namespace, :user_name, :agent, :epoch, 1) ON CONFLICT (namespace, user_name, agent) "
    "DO UPDATE SET revision = memory_scopes.revision + 1"
)


class FactRows:
    """One scope's rows, in one transaction."""

    def __init__(self, db: sa.Connection, namespace: str, scope: Scope) -> None:
        self._db = db
        self._scope = scope
        self._key = dict(zip(SCOPE, (namespace, *scope), strict=True))

    def state(self) -> tuple[str, int] | None:
        """The epoch and the revision, if the scope ever had a memory."""
        row = self._db.execute(memory_scopes.select().filter_by(**self._key)).first()
        return (row.epoch, row.revision) if row else None

    def since(self, revision: int, embedder: str | None) -> Iterator[Sequence[Sequence[Any]]]:
        """Yield pages of changed facts, each with its terms, and a vector by this embedder."""
        vector = sa.case((memories.c.embedder == (embedder or ""), memories.c.vector))
        query = _select(self._db, "terms").add_columns(vector).filter_by(**self._key)
        query = query.where(memories.c.revision > revision).execution_options(yield_per=_PER_PAGE)
        yield from self._db.execute(query).partitions()

    def add(self, facts: Sequence[Fact]) -> None:
        revision = self._next_revision()
        for start in range(0, len(facts), _PER_QUERY):
            added = facts[start : start + _PER_QUERY]
            known = self._find(memories.c.id.in_([fact.id for fact in added]))
            if topics := {fact.topic for fact in (*added, *known.values()) if fact.topic}:
                known |= self._find(
                    memories.c.topic.in_(topics), memories.c.superseded_by.is_(None)
                )
            changed = [fact for fact in _merge(known, added) if fact != known.get(fact.id)]
            if new := [_row(f, revision) | self._key for f in changed if f.id not in known]:
                self._db.execute(memories.insert(), new)
            self._update({f.id: _row(f, revision) for f in changed if f.id in known})

    def embed(self, embedder: str, vectors: Mapping[str, bytes]) -> None:
        stamp = {"embedder": embedder, "revision": self._next_revision()}
        self._update({id: stamp | {"vector": vector} for id, vector in vectors.items()})

    def delete(self, ids: Sequence[str]) -> None:
        self._next_revision()
        epoch = secrets.token_hex(8)
        self._db.execute(memory_scopes.update().filter_by(**self._key).values(epoch=epoch))
        self._db.execute(memories.delete().filter_by(**self._key).where(memories.c.id.in_(ids)))
        if not self._db.execute(memories.select().filter_by(**self._key).limit(1)).first():
            self._db.execute(memory_scopes.delete().filter_by(**self._key))  # it names the user

    def _find(self, *conditions: sa.ColumnElement[bool]) -> dict[str, Fact]:
        rows = self._db.execute(_select(self._db).filter_by(**self._key).where(*conditions))
        return {row.id: Fact.of_row(self._scope, row) for row in rows}

    def _update(self, changes: Mapping[str, dict[str, Any]]) -> None:
        if changes:
            update = memories.update().filter_by(**self._key, id=sa.bindparam("old"))
            self._db.execute(update, [row | {"old": id} for id, row in changes.items()])

    def _next_revision(self) -> int:
        self._db.execute(_NEXT_REVISION, self._key | {"epoch": secrets.token_hex(8)})
        query = sa.select(memory_scopes.c.revision).filter_by(**self._key)
        return int(self._db.execute(query).scalar_one())


def read_facts(db: sa.Connection, **equal: str) -> list[Fact]:
    query = _select(db, "user_name", "agent").filter_by(**equal)
    rows = db.execute(query.order_by(memories.c.said_at.desc(), "id"))
    return [Fact.of_row(Scope(*row[-2:]), row) for row in rows]


def _select(db: sa.Connection, *more: str) -> sa.Select[*tuple[Any, ...]]:
    columns = readable(db, memories)
    return sa.select(*(columns[name] for name in (*_FIELDS, *more))).select_from(memories)


def _merge(known: Mapping[str, Fact], added: Sequence[Fact]) -> list[Fact]:
    """Merge equal facts, then let the newest on each topic supersede the older ones.

    Only a preference supersedes a preference, and only a person what a person said.
    """
    facts = dict(known)
    for fact in added:
        if (old := facts.get(fact.id)) is None:
            facts[fact.id] = fact
        elif _rank(fact) >= _rank(old):
            category = "preference" if old.category == "preference" else fact.category
            facts[fact.id] = replace(fact, category=category, topic=fact.topic or old.topic)
    topics: defaultdict[tuple[str, bool], list[Fact]] = defaultdict(list)
    for fact in facts.values():
        if fact.topic and not fact.superseded_by:
            topics[fact.topic, fact.category == "preference"].append(fact)
    for rivals in topics.values():
        spoken = [fact for fact in rivals if fact.source == "person"]
        for group in filter(None, (rivals, spoken)):
            newest = max(group, key=lambda fact: fact.said_at)
            older = (f for f in group if f.said_at < newest.said_at and _rank(f) < _rank(newest))
            facts |= {fact.id: replace(fact, superseded_by=newest.id) for fact in older}
    return list(facts.values())


def _rank(fact: Fact) -> tuple[bool, float]:
    return fact.source == "person", fact.said_at


def _row(fact: Fact, revision: int) -> dict[str, Any]:
    fields = {name: getattr(fact, name.removesuffix("_id")) for name in _FIELDS}
    return fields | {"terms": terms(words(fact.text)), "revision": revision}
