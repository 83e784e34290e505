"""A request that failed, sorted by what to do next."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

from pentabus.agents.models.providers import quirks
from pentabus.agents.models.text import as_text
from pentabus.shared.values import Json, shorten

TOO_LONG = "got a prompt that is too long for its context"
Kind: TypeAlias = Literal[
    "passing",  # try again
    "limited",  # try again, and slow the whole fleet
    "quota",  # as `limited` on a few servers, as `down` on the others
    "refused",  # the server may take the request in a simpler form
    "overflow",  # it may take a shorter one
    "mistake",  # the model wrote a call that its server could not read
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
        whole = as_text(body)
        body = body[0] if isinstance(body, list) and body else body
        body = (body.get("error") or body) if isinstance(body, dict) else body
        fields = body if isinstance(body, dict) else {"message": body}
        text = f"answered {status}: {fields.get('message') or whole}"
        metadata = fields.get("metadata")
        if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # OpenRouter's cause
            text += f": {as_text(raw)}"
        if fields.get("code") == quirks.MISCALLED:
            wrote = shorten(str(fields.get("failed_generation") or ""), 400)
            return cls(f"{fields.get('message')} {wrote}".strip(), "mistake")
        if status == 200 and isinstance(fields.get("code"), int):
            status = fields["code"]
        if (kind := _kind(status, whole)) == "overflow":
            text = f"{TOO_LONG}, and {text}"
        elif kind == "final":
            text = f"declined to answer, and {text}"
        if retry_after is None and (delay := quirks.RETRY_DELAY.search(whole)):
            retry_after = float(delay[1])
        return cls(text, kind, False, retry_after)

    @classmethod
    def in_stream(cls, body: Json) -> Self:
        """Read an error that came after the stream had opened."""
        fault = cls.refusal(200, body, None)
        if fault.kind not in ("passing", "refused"):
            return fault
        text = fault.text.replace("answered 200", "broke off its reply", 1)
        return replace(fault, text=text, kind="passing", worked=True)


def _kind(status: int, body: str) -> Kind:
    if "insufficient_quota" in body and status in (200, 429):
        return "quota"
    if status == 429 or (status == 200 and "rate_limit_exceeded" in body):
        if quirks.TOO_LARGE.search(body):
            return "overflow"
        return "down" if quirks.SPENT_FOR_TODAY.search(body) else "limited"
    if quirks.FILTERED.search(body):
        return "final"
    if status == 413 or quirks.OVERFLOW.search(body):
        return "overflow"
    if quirks.SHUT_OUT.search(body):
        return "down"
    curable = (quirks.ABOUT_STRUCTURE, quirks.NO_TOOLS, quirks.NEEDS_RESPONSES)
    if status in (400, 422) or any(pattern.search(body) for pattern in curable):
        return "refused"
    return "passing" if status in (200, 408, 409) or status >= 500 else "down"
