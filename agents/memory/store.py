"""The built-in store: memories in SQL, searched through an index in RAM that follows it."""

from __future__ import annotations

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from pentabus.agents.archive.database import Database, plain
from pentabus.agents.memory.embeddings import Embedder
from pentabus.agents.memory.facts import Fact, Scope
from pentabus.shared.errors import ModelError, PentabusError
from pentabus.shared.settings import Settings

if TYPE_CHECKING:
    from pentabus.agents.memory.index import Index, Vectors
    from pentabus.agents.memory.rows import FactRows

_FORMAT = 2  # the first with memories
_SCOPES_IN_RAM = 256
_LONGEST_QUERY = 20_000  # characters; the rest is ignored
_EMBEDDED_AT_ONCE = 32
_REST_SECONDS = 30  # after the embedding model fails, so that not every goal waits for it
_log = logging.getLogger("pentabus")


@dataclass(eq=False)
class _Copy:
    """A scope's index, and how far it has followed the database."""

    index: Index | None = None
    origin: tuple[str, str | None] | None = None  # the epoch, and the embedder of its vectors
    revision: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    embedding: threading.Thread | None = None


class SqlStore:
    """A `Store`. Adding needs no embedding model: a search embeds whatever lacks a vector."""

    def __init__(self, settings: Settings, embedder: Embedder | None = None) -> None:
        memory = self._settings = settings.memory
        self._namespace = settings.redis.namespace
        self._database = Database(settings)
        self._embedder = embedder or (Embedder(memory) if memory.embedding_model else None)
        self._dimensions = 0  # known once the model has answered
        self._resting_until = 0.0
        self._closed = False
        self._copy_of = lru_cache(_SCOPES_IN_RAM)(lambda scope: _Copy())

    def add(self, facts: Sequence[Fact]) -> None:
        for scope, own in _by_scope(facts).items():
            with self._writing(scope) as rows:
                rows.add(own)

    def search(self, scope: Scope, query: str, limit: int, preferences: int = 0) -> list[Fact]:
        with self._reading(scope) as rows:
            if rows is None or rows.state() is None:
                return []
        query = plain(query[:_LONGEST_QUERY])
        vector = self._meaning(scope, query) if limit and query.strip() else None
        with self._index(scope) as index:
            found = index.search(query, vector, limit, time.time())
            return found + [fact for fact in index.preferences(preferences) if fact not in found]

    def facts(self, user: str | None = None, agent: str | None = None) -> list[Fact]:
        with self._database.reading(_FORMAT) as db:
            if db is None:
                return []
            from pentabus.agents.memory.rows import read_facts

            given = {"namespace": self._namespace, "user_name": user, "agent": agent}
            return read_facts(db, **{k: plain(v) for k, v in given.items() if v is not None})

    def forget(self, facts: Sequence[Fact]) -> None:
        for scope, own in _by_scope(facts).items():
            with self._writing(scope) as rows:
                rows.delete([fact.id for fact in own])

    def catch_up(self, scope: Scope) -> None:
        """Embed all that the configured model has not. If it fails, words alone find the rest."""
        with self._tolerant():
            while self._embedder and not self._closed and self._embed_some(self._embedder, scope):
                pass

    def close(self) -> None:
        self._closed = True
        self._database.close()
        if self._embedder:
            self._embedder.close()

    def _meaning(self, scope: Scope, query: str) -> Vectors | None:
        """Embed the query, and the latest memories. A long backlog is left to a thread."""
        vector, copy = None, self._copy_of(scope)
        if self._embedder and time.monotonic() >= self._resting_until:
            with self._tolerant():
                (vector,) = self._embedder.embed([query], query=True)
                self._dimensions = len(vector)
                if not (copy.embedding and copy.embedding.is_alive()) and self._embed_some(
                    self._embedder, scope
                ):
                    copy.embedding = threading.Thread(target=self.catch_up, args=[scope])
                    copy.embedding.start()
        return vector

    def _embed_some(self, embedder: Embedder, scope: Scope) -> bool:
        """Embed one batch, and say whether there may be more."""
        self._dimensions = self._dimensions or embedder.embed(["size"]).shape[1]
        with self._index(scope) as index:
            texts = dict(islice(reversed(index.unembedded.items()), _EMBEDDED_AT_ONCE))
        if texts:
            vectors = embedder.embed(list(texts.values()))
            if vectors.shape[1] != self._dimensions:
                raise ModelError(f'the embedding model "{embedder.name}" changed its size')
            with self._writing(scope) as rows:
                rows.embed(self._label or "", dict(zip(texts, map(bytes, vectors), strict=True)))
        return len(texts) == _EMBEDDED_AT_ONCE

    @property
    def _label(self) -> str | None:
        """Vectors with another label cannot be compared with ours."""
        return f"{self._embedder.name}:{self._dimensions}" if self._embedder else None

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except PentabusError as error:
            self._resting_until = time.monotonic() + _REST_SECONDS
            _log.warning("%s; recalling by words alone for now", error)

    @contextmanager
    def _index(self, scope: Scope) -> Iterator[Index]:
        """Give the scope's index, up to date and to this thread alone."""
        from pentabus.agents.memory.index import Index

        copy = self._copy_of(scope)
        with copy.lock:
            with self._reading(scope) as rows:
                epoch, revision = (rows and rows.state()) or ("", 0)
                origin = epoch, self._label
                # A revision that fell means a database restored from a backup.
                if copy.index is None or copy.origin != origin or revision < copy.revision:
                    copy.index = Index(self._settings.fade_days, self._dimensions)
                    copy.origin, copy.revision = origin, 0
                if rows and revision > copy.revision:
                    for fact, vector in rows.since(copy.revision, origin[1]):
                        copy.index.put(fact, vector)
                    copy.revision = revision
            yield copy.index

    @contextmanager
    def _reading(self, scope: Scope) -> Iterator[FactRows | None]:
        with self._database.reading(_FORMAT) as db:
            if db is None:
                yield None
            else:
                from pentabus.agents.memory.rows import FactRows

                yield FactRows(db, self._namespace, Scope(*map(plain, scope)))

    @contextmanager
    def _writing(self, scope: Scope) -> Iterator[FactRows]:
        from pentabus.agents.memory.rows import FactRows

        with self._database.writing() as db:
            yield FactRows(db, self._namespace, Scope(*map(plain, scope)))


def _by_scope(facts: Sequence[Fact]) -> dict[Scope, list[Fact]]:
    grouped = defaultdict(list)
    for fact in facts:
        grouped[fact.scope].append(fact)
    return grouped
