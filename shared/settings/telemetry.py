"""Settings of traces and metrics. Each is off, and imports nothing, until it has an address."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import Field

from pentabus.shared.errors import SettingsError
from pentabus.shared.plumbing.validation import Strict


class TelemetrySettings(Strict):
    otlp_endpoint: str | None = Field(default=None, pattern=r"^(https?://[^\s?#/]+[^\s?#]*)?$")
    otlp_headers: dict[str, str] = Field(default_factory=dict, repr=False)
    service_name: str = "pentabus"
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    metrics_host: str = "127.0.0.1"


@contextmanager
def telemetry_imports() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise SettingsError(
            "the settings turn telemetry on, but its libraries are missing; "
            "type: pip install '.[telemetry]'"
        ) from None
