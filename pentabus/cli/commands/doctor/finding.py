"""One line of `pentabus doctor`'s report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "fault"]
    text: str
    fix: str | None = None
