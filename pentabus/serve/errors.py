"""Refusals with an HTTP status, which each protocol words in its own form."""

from pentabus.shared.errors import (
    BusError,
    InputError,
    PentabusError,
    SettingsError,
    UnknownJobError,
)

_STATUSES = {UnknownJobError: 404, SettingsError: 500, InputError: 400, BusError: 503}


class RefusedError(InputError):
    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None):
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers or {}

    @classmethod
    def of(cls, error: PentabusError) -> "RefusedError":
        if isinstance(error, cls):
            return error
        status = next((n for kind, n in _STATUSES.items() if isinstance(error, kind)), 500)
        if isinstance(error, BusError):  # its text holds Redis's address, and is in our log
            return cls(status, "unavailable", "the server cannot take jobs now; try again")
        code = {404: "not_found", 400: "invalid_request"}.get(status, "server_error")
        return cls(status, code, str(error))
