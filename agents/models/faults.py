"""A request that failed, sorted by what to do next."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from pentabus.agents.models.servers import ABOUT_STRUCTURE, NO_TOOLS, OVERFLOW, SHUT_OUT
from pentabus.shared.values import Json, dump

TOO_LONG = "got a prompt that is too long for its context"
Kind: TypeAlias = Literal[
    "passing",  # try again
    "limited",  # try again, and slow the whole fleet
    "quota",  # as `limited` on a few servers, as `down` on the others
    "refused",  # the server may take the request in a simpler form
    "overflow",  # it may take a shorter one
    "down",  # only another model can help
    "final",  # nothing can
]


@dataclass
class Fault(Exception):
    text: str  # what the model did, to follow its name
    kind: Kind
    worked: bool = True  # the server may have done work that it will bill
    retry_after: float | None = None

    @classmethod
    def refusal(cls, status: int, body: Json, retry_after: float | None) -> Self:
        """Read an error body, which may also come with the status 200."""
        whole = body if isinstance(body, str) else dump(body)
        body = body[0] if isinstance(body, list) and body else body
        body = (body.get("error") or body) if isinstance(body, dict) else body
        fields = body if isinstance(body, dict) else {"message": body}
        text = f"answered {status}: {fields.get('message') or whole}"
        if status == 200 and isinstance(fields.get("code"), int):
            status = fields["code"]
        kind: Kind
        if status == 429:
            kind = "quota" if "insufficient_quota" in whole else "limited"
        elif status == 413 or OVERFLOW.search(whole):
            kind, text = "overflow", f"{TOO_LONG}, and {text}"
        elif SHUT_OUT.search(whole):
            kind = "down"
        elif status in (400, 422) or ABOUT_STRUCTURE.search(whole) or NO_TOOLS.search(whole):
            kind = "refused"
        elif status in (200, 408, 409) or status >= 500:
            kind = "passing"
        else:
            kind = "down"
        return cls(text, kind, False, retry_after)
