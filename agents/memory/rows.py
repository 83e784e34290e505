"""Read and write memories in SQL. Importing this imports SQLAlchemy.

Each change increments its scope's revision and stamps the changed rows with it, so an index in any
process catches up by reading only those. The increment also serializes a scope's writers.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import sqlalchemy as sa

from pentabus.agents.memory.archive.schema import SCOPE, memories, memory_scopes, readable
from pentabus.agents.memory.facts import Fact, Scope

Row: TypeAlias = sa.Row[*tuple[Any, ...]]

_PER_QUERY = 500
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

    def since(self, revision: int, embedder: str | None) -> Iterator[tuple[Fact, bytes | None]]:
        """Yield the facts that changed, each with its vector if this embedder made it."""
        vector = sa.case((memories.c.embedder == (embedder or ""), memories.c.vector))
        query = _select(self._db).add_columns(vector).filter_by(**self._key)
        query = query.where(memories.c.revision > revision).execution_options(yield_per=1000)
        for row in self._db.execute(query):
            yield _fact(row, self._scope), row[-1]

    def add(self, facts: Sequence[Fact]) -> None:
        revision = self._next_revision()
        for start in range(0, len(facts), _PER_QUERY):
            added = facts[start : start + _PER_QUERY]
            query = _select(self._db).filter_by(**self._key)
            same = query.where(memories.c.id.in_([fact.id for fact in added]))
            known = {row.id: _fact(row, self._scope) for row in self._db.execute(same)}
            if topics := {fact.topic for fact in (*added, *known.values()) if fact.topic}:
                rivals = query.where(memories.c.topic.in_(topics)).filter_by(superseded_by=None)
                known |= {row.id: _fact(row, self._scope) for row in self._db.execute(rivals)}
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

    def _update(self, changes: Mapping[str, dict[str, Any]]) -> None:
        if changes:
            update = memories.update().filter_by(**self._key, id=sa.bindparam("old"))
            self._db.execute(update, [row | {"old": id} for id, row in changes.items()])

    def _next_revision(self) -> int:
        self._db.execute(_NEXT_REVISION, self._key | {"epoch": secrets.token_hex(8)})
        query = sa.select(memory_scopes.c.revision).filter_by(**self._key)
        return int(self._db.execute(query).scalar_one())


def read_facts(db: sa.Connection, **equal: str) -> list[Fact]:
    query = _select(db).filter_by(**equal).order_by(memories.c.said_at.desc(), "id")
    return [_fact(row, Scope(row.user_name, row.agent)) for row in db.execute(query)]


def _select(db: sa.Connection) -> sa.Select[*tuple[Any, ...]]:
    columns = (c for c in readable(db, memories) if c.name not in ("embedder", "vector"))
    return sa.select(*columns).select_from(memories)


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


def _fact(row: Row, scope: Scope) -> Fact:
    id, text, category, topic, job, superseded_by, said_at = row[3:10]
    return Fact(
        id, scope, text, category, topic, job, said_at, superseded_by, row.source or "person"
    )


def _row(fact: Fact, revision: int) -> dict[str, Any]:
    names = ("id", "text", "category", "topic", "said_at", "superseded_by", "source")
    return {name: getattr(fact, name) for name in names} | {
        "job_id": fact.job,
        "revision": revision,
    }
