"""The built-in memory store: rows in SQL, searched through an in-memory index kept in sync."""

from __future__ import annotations

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from pentabus.agents.memory.archive.database import Database
from pentabus.agents.memory.archive.escaping import plain
from pentabus.agents.memory.embeddings import Embedder
from pentabus.agents.memory.facts import Fact, Scope, Store
from pentabus.shared.errors import ModelError, PentabusError, SettingsError
from pentabus.shared.plumbing.codec import in_bulk
from pentabus.shared.settings import Settings

if TYPE_CHECKING:
    from pentabus.agents.memory.index import Index, Vectors
    from pentabus.agents.memory.rows import FactRows

_METHODS = ("add", "search", "facts", "forget", "close")
_FORMAT = 2  # the first database format that has memories
_SCOPES_IN_RAM = 256
_LONGEST_QUERY = 20_000  # characters; the rest is ignored
_EMBEDDED_AT_ONCE = 32
_FORGOTTEN_AT_ONCE = 500
_COOLDOWN_SECONDS = 30  # after the embedding model fails, so that not every goal waits for it
_log = logging.getLogger("pentabus")


@dataclass(eq=False)
class _CachedIndex:
    """A scope's index, and the database revision that it has caught up to."""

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
        self._cooldown_until = 0.0
        self._closed = False
        self._cached_index = lru_cache(_SCOPES_IN_RAM)(lambda scope: _CachedIndex())

    def add(self, facts: Sequence[Fact]) -> None:
        for scope, own in _by_scope(facts).items():
            with self._writing(scope) as rows:
                rows.add(own)

    def search(self, scope: Scope, query: str, limit: int, preferences: int = 0) -> list[Fact]:
        with self._reading(scope) as rows:
            if rows is None or rows.state() is None:
                return []
        query = plain(query[:_LONGEST_QUERY])
        vector = self._embed_query(scope, query) if limit and query.strip() else None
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
            for start in range(0, len(own), _FORGOTTEN_AT_ONCE):
                with self._writing(scope) as rows:
                    rows.delete([fact.id for fact in own[start : start + _FORGOTTEN_AT_ONCE]])

    def catch_up(self, scope: Scope) -> None:
        """Embed the facts that lack a vector. If the model fails, BM25 still finds them."""
        with self._cool_down_on_error():
            while self._embedder and not self._closed and self._embed_batch(self._embedder, scope):
                pass

    def close(self) -> None:
        self._closed = True
        self._database.close()
        if self._embedder:
            self._embedder.close()

    def _embed_query(self, scope: Scope, query: str) -> Vectors | None:
        """Embed the query, and the latest memories. A long backlog is left to a thread."""
        vector, cached = None, self._cached_index(scope)
        if self._embedder and time.monotonic() >= self._cooldown_until:
            with self._cool_down_on_error():
                (vector,) = self._embedder.embed([query], query=True)
                self._dimensions = len(vector)
                busy = cached.embedding is not None and cached.embedding.is_alive()
                if not busy and self._embed_batch(self._embedder, scope):
                    cached.embedding = threading.Thread(target=self.catch_up, args=[scope])
                    cached.embedding.start()
        return vector

    def _embed_batch(self, embedder: Embedder, scope: Scope) -> bool:
        """Embed one batch, and say whether there may be more."""
        self._dimensions = self._dimensions or embedder.embed(["size"]).shape[1]
        with self._index(scope) as index:
            texts = index.unembedded(_EMBEDDED_AT_ONCE)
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
    def _cool_down_on_error(self) -> Iterator[None]:
        try:
            yield
        except PentabusError as error:
            self._cooldown_until = time.monotonic() + _COOLDOWN_SECONDS
            _log.warning("%s; recalling by words alone for now", error)

    @contextmanager
    def _index(self, scope: Scope) -> Iterator[Index]:
        """Yield the scope's index, up to date and locked."""
        from pentabus.agents.memory.index import Index

        cached = self._cached_index(scope)
        with cached.lock:
            with self._reading(scope) as rows:
                epoch, revision = (rows and rows.state()) or ("", 0)
                origin = epoch, self._label
                # A lower revision means that the database was restored from a backup.
                if cached.index is None or cached.origin != origin or revision < cached.revision:
                    cached.index = Index(scope, self._settings.fade_days, self._dimensions)
                    cached.origin, cached.revision = origin, 0
                if rows and revision > cached.revision:
                    with in_bulk():
                        for page in rows.since(cached.revision, origin[1]):
                            cached.index.put(page)
                    cached.revision = revision
            yield cached.index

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


def open_store(settings: Settings) -> Store:
    if not (path := settings.memory.store):
        return SqlStore(settings)
    from pentabus.agents.tools.toolbox import import_object

    build = import_object(path, settings)
    if not isinstance(build, type) or not all(hasattr(build, name) for name in _METHODS):
        raise SettingsError(f'memory.store: "{path}" must be a class with {", ".join(_METHODS)}')
    store: Store = build(settings)
    return store


def _by_scope(facts: Sequence[Fact]) -> dict[Scope, list[Fact]]:
    grouped = defaultdict(list)
    for fact in facts:
        grouped[fact.scope].append(fact)
    return grouped
