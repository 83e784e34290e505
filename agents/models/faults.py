"""Classify a failed model request by how to recover from it."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

from pentabus.agents.models.providers import quirks
from pentabus.agents.models.text import as_text
from pentabus.shared.values import Json, shorten

TOO_LONG = "got a prompt that is too long for its context"
Kind: TypeAlias = Literal[
    "passing",  # transient: retry
    "limited",  # a rate limit: retry, and make the whole fleet back off
    "quota",  # treated as `limited` on a few servers, and as `down` on the others
    "refused",  # the server may take the request in a simpler form
    "overflow",  # the prompt is too long for the context
    "mistake",  # the model wrote a tool call that its server could not parse
    "down",  # only another model can help
    "final",  # do not retry
]


@dataclass
class Fault(Exception):
    text: str  # continues the sentence "the model ..."
    kind: Kind
    worked: bool = True  # the server may have done work that it will bill
    retry_after: float | None = None
    written: str = ""  # what the model wrote, if the fault is its mistake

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
            written = str(fields.get("failed_generation") or "")
            text = f"{fields.get('message')} {shorten(written, 400)}".strip()
            return cls(text, "mistake", written=written)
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
    if status == 429 or (status == 200 and re.search("rate_limit_(exceeded|error)", body)):
        if quirks.TOO_LARGE.search(body):
            return "overflow"
        return "down" if quirks.SPENT_FOR_TODAY.search(body) else "limited"
    if quirks.FILTERED.search(body):
        return "final"
    if status == 413 or quirks.OVERFLOW.search(body):
        return "overflow"
    if quirks.SHUT_OUT.search(body):
        return "down"
    fixable = (quirks.ABOUT_STRUCTURE, quirks.NO_TOOLS, quirks.NEEDS_RESPONSES)
    if status in (400, 422) or any(pattern.search(body) for pattern in fixable):
        return "refused"
    return "passing" if status in (200, 408, 409) or status >= 500 else "down"
