"""Read how long an HTTP reply asks its client to wait."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds. The headers' names must be in lower case, or match any case."""
    with suppress(ValueError, KeyError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(ValueError, KeyError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(ValueError, KeyError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
