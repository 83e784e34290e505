"""Settings of the SQL database, its archive, and long-term memory."""

from typing import Any, Literal, Self, TypeAlias

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PrivateAttr,
    field_validator,
    model_validator,
)

from pentabus.shared.errors import suggest
from pentabus.shared.plumbing.validation import Strict

Category: TypeAlias = Literal["preference", "conclusion", "relation", "news", "data"]
_FADING = {"conclusion": None, "relation": None, "news": 30.0, "data": 30.0}


class ArchiveSettings(Strict):
    keep_days: PositiveFloat | None = None  # after a job's end; by default for ever


class MemorySettings(Strict):
    url: str | None = Field(default=None, repr=False)  # by default SQLite under .pentabus/
    top_k: NonNegativeInt = 5
    preferences: NonNegativeInt = 10  # the newest reach the Planner too, whatever the goal
    fade_days: dict[str, PositiveFloat | None] = Field(default_factory=lambda: dict(_FADING))
    embedding_model: str | None = None
    embedding_url: str | None = Field(default=None, repr=False)  # without one, fastembed runs it
    embedding_api_key: str | None = Field(default=None, repr=False, coerce_numbers_to_str=True)
    learn: bool = True  # distil memories from finished goals
    pause_seconds: PositiveFloat = 300  # of silence, after which a conversation is distilled
    store: str | None = None  # the import path of a replacement

    _opened: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def opened(self) -> dict[str, Any]:
        """What the Memory worker and its tools share in this process."""
        return self._opened

    @field_validator("fade_days")
    @classmethod
    def _over_the_defaults(cls, days: dict[str, float | None]) -> dict[str, float | None]:
        for name in days.keys() - _FADING.keys():
            raise ValueError(f'"{name}" is no category that can fade{suggest(name, _FADING)}')
        return _FADING | days

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.embedding_url and not self.embedding_url.startswith(("http://", "https://")):
            raise ValueError("embedding_url must start with http:// or https://")
        if self.embedding_url and not self.embedding_model:
            raise ValueError("embedding_url needs an embedding_model to ask for")
        return self
