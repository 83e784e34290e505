"""Where large outputs are kept while their job is in Redis."""

from pydantic import Field, PositiveInt

from pentabus.shared.plumbing.validation import Strict
from pentabus.shared.values import Json


class OutputSettings(Strict):
    url: str | None = None  # a folder, or a URL of fsspec's such as s3://bucket/prefix
    options: dict[str, Json] = Field(default_factory=dict, repr=False)  # for that file system
    redis_bytes: PositiveInt = 256 * 1024  # with `url`, the largest output that stays in Redis
