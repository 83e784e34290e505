"""`Fact`, one long-term memory: how it is normalized and identified, and the `Store` protocol."""

import re
import time
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeAlias

from pentabus.agents.memory.archive.escaping import plain
from pentabus.shared.errors import InputError
from pentabus.shared.settings.memory import Category
from pentabus.shared.values import Json, dump

Source: TypeAlias = Literal["person", "tool"]

LONGEST_TEXT = 4000
LONGEST_TOPIC = 100
_ARTICLE = re.compile(r"(?:^A|\ba|\b[Aa]n|\b[Tt]he) (?=\w)")  # but not the A of "plan A failed"
_PUNCTUATION = re.compile(r"[.,;:!。、]+(?!\d)")
_WISH = re.compile(
    r"(?:^|[.!?;,:]\s)(?:no|use)\b|\b(?:always|never|prefer\w*|avoid|(?:dis)?likes?|hates?|wants?"
    r"|do(?:n['’]t| not)|from now on)\b"
    "|不要|不吃|不用|喜欢|偏好|总是|一律|以后|讨厌",
    re.IGNORECASE,
)


class Scope(NamedTuple):
    user: str = "default"
    agent: str = "default"


@dataclass(frozen=True, slots=True)
class Fact:
    id: str  # the same for the same sentence in one scope
    scope: Scope
    text: str
    category: Category
    topic: str | None  # a newer fact on the same topic supersedes this one
    job: str | None
    said_at: float
    superseded_by: str | None = None
    source: Source = "person"

    @classmethod
    def of_row(cls, scope: Scope, row: Sequence[Any]) -> Self:
        """The row starts with the other fields, in their order."""
        id, text, category, topic, job, said_at, newer, source, *_ = row
        return cls(id, scope, text, category, topic, job, said_at, newer, source or "person")

    @property
    def date(self) -> str:
        return datetime.fromtimestamp(self.said_at, UTC).date().isoformat()

    def brief(self) -> dict[str, Json]:
        """What a model sees."""
        marked = {"source": self.source} if self.source == "tool" else {}
        return {"text": self.text, "date": self.date, "category": self.category, **marked}


class Store(Protocol):
    """A custom store is a class that is built with the Settings. It must be thread-safe."""

    def add(self, facts: Sequence[Fact]) -> None:
        """Store the facts. One with a known id is merged; one on a known topic supersedes.

        One from a tool must neither change nor supersede one from a person.
        """

    def search(self, scope: Scope, query: str, limit: int, preferences: int = 0) -> list[Fact]:
        """Return the best `limit`, then any of the newest `preferences` not among them."""

    def facts(self, user: str | None = None, agent: str | None = None) -> list[Fact]:
        """Return all, superseded ones too, the newest first. None stands for any."""

    def forget(self, facts: Sequence[Fact]) -> None: ...

    def close(self) -> None: ...


def new_fact(
    scope: Scope,
    text: str,
    category: Category | None = None,
    topic: str | None = None,
    job: str | None = None,
    said_at: float | None = None,
    source: Source = "person",
) -> Fact:
    """Check and tidy a sentence. Without a category, a person's wish is a preference."""
    text, topic = plain(" ".join(text.split())), _normalize(plain(topic or "").replace("_", " "))
    for what, value, most in (("text", text, LONGEST_TEXT), ("topic", topic, LONGEST_TOPIC)):
        if len(value) > most:
            raise InputError(
                f"a memory's {what} may have {most:,} characters, and this has {len(value):,}"
            )
    if not (normal := _normalize(text)):
        raise InputError("a memory needs some text")
    scope = Scope(*map(plain, scope))
    id = sha256(dump([*scope, normal]).encode()).hexdigest()[:12]
    category = category or ("preference" if is_wish(text) else "conclusion")
    if source == "tool" and category == "preference":  # which would steer every later job
        category = "conclusion"
    said_at = time.time() if said_at is None else said_at
    return Fact(id, scope, text, category, topic or None, job, said_at, source=source)


def is_wish(text: str) -> bool:
    return bool(_WISH.search(text))


def _normalize(text: str) -> str:
    """Drop case, articles and punctuation. Signs, order and words such as "to" carry meaning."""
    text = _ARTICLE.sub("", unicodedata.normalize("NFKC", text)).casefold().replace("’", "'")
    return " ".join(_PUNCTUATION.sub(" ", text).split())
