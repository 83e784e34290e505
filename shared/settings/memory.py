"""Settings of the SQL database, and of long-term memory."""

from pydantic import Field, NonNegativeInt

from pentabus.shared.schema import Strict


class MemorySettings(Strict):
    url: str | None = Field(default=None, repr=False)  # by default SQLite under .pentabus/
    top_k: NonNegativeInt = 5
    embedding_model: str | None = None
    learn: bool = True  # distil memories from finished goals
    store: str | None = None  # the import path of a replacement
