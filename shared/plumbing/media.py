"""Images and PDFs for a model to see. They are stored in the details of the node that read them."""

from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass

from pentabus.shared.errors import InputError, ToolError
from pentabus.shared.limits import MIB
from pentabus.shared.values import Json, JsonText, load

PDF = "application/pdf"
LARGEST = 10 * MIB  # of one call's images and PDFs together
_KEY = "$media"
_STARTS = {
    b"%PDF-": PDF,
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


@dataclass(slots=True)
class Media:
    name: str
    type: str
    data: str  # in base64
    pages: int = 1
    has_text: bool = False  # a PDF whose text the model is given too
    needed: bool = False  # the job names it in `files`, so it cannot be left out

    @classmethod
    def of(cls, name: str, data: bytes) -> "Media":
        if (kind := media_type(data)) is None:
            raise ToolError(f'"{name}" is not a PNG, JPEG, GIF, WebP or PDF')
        if len(data) > LARGEST:
            raise ToolError(f'"{name}" has {len(data):,} bytes, and a model is sent {LARGEST:,}')
        return cls(name, kind, b64encode(data).decode())

    @classmethod
    def from_url(cls, name: str, url: str) -> "Media":
        """Read an image from a `data:` URL. Its bytes give its type, whatever the URL says."""
        head, _, text = url.partition(",")
        if not (is_data_url(head) and head.endswith(";base64")):
            raise InputError(f"{name} must be sent as data:TYPE;base64,DATA; no address is fetched")
        try:
            data = b64decode(text)
        except ValueError:
            raise InputError(f"{name} is not valid base64") from None
        if (kind := media_type(data)) in (None, PDF):
            raise InputError(f"{name} must be a PNG, JPEG, GIF or WebP")
        if len(data) > LARGEST:
            raise InputError(f"{name} has {len(data):,} bytes, and a model is sent {LARGEST:,}")
        return cls(name, str(kind), b64encode(data).decode(), needed=True)


def is_data_url(text: str) -> bool:
    return text.startswith("data:") and ";base64" in text[:200]


def media_type(data: bytes) -> str | None:
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _STARTS.items() if data.startswith(start)), None)


def with_media(details: Json, media: list[Media]) -> Json:
    return {_KEY: [*map(asdict, media)], "details": details} if media else details


def media_in(details: JsonText | None) -> list[Media]:
    return [Media(**one) for one in load(details)[_KEY]] if details and _has(details) else []


def without_media(details: JsonText | None) -> Json:
    if details is None:
        return None
    return load(details)["details"] if _has(details) else load(details)


def _has(details: JsonText) -> bool:
    return details.startswith(f'{{"{_KEY}":')
