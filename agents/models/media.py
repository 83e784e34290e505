"""Put images and PDFs into a request, in the forms that its model takes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pentabus.agents.models.providers.quirks import Dialect
from pentabus.agents.models.text import Message
from pentabus.shared.errors import ModelError
from pentabus.shared.plumbing.media import LARGEST, PDF, Media, media_in
from pentabus.shared.snapshot import StoredNode
from pentabus.shared.values import Json

_MOST_FILES = 20
_PAGE_TOKENS = 1500  # for an image, or a page


def media_of(nodes: Iterable[StoredNode]) -> list[tuple[Media, StoredNode]]:
    """Return the files that a job gives, and as many as fit of the latest that calls have read.

    Each comes with the node that read it first.
    """
    found: dict[str, tuple[Media, StoredNode]] = {}
    for node in nodes:
        for media in media_in(node.details):
            found.setdefault(media.data, (media, node))
    kept: set[str] = set()
    latest = [media for media, _ in reversed(found.values())]
    for media in sorted(latest, key=lambda media: not media.needed):
        size = sum(map(len, kept)) + len(media.data)
        if media.needed or (len(kept) < _MOST_FILES and size <= 2 * LARGEST):
            kept.add(media.data)
    return [pair for data, pair in found.items() if data in kept]


def is_sent(media: Media, dialect: Dialect) -> bool:
    return dialect.pdfs if media.type == PDF else dialect.images


def media_tokens(files: Sequence[Media], dialect: Dialect) -> int:
    return sum(media.pages * _PAGE_TOKENS for media in files if is_sent(media, dialect))


def fitted(files: Sequence[Media], dialect: Dialect, room: int) -> Dialect:
    """Give PDFs as text alone if their pages would not fit in the context."""
    has_text = all(media.has_text for media in files if media.type == PDF)
    too_long = has_text and media_tokens(files, dialect) > room
    return replace(dialect, pdfs=False) if too_long else dialect


def check_seen(files: Sequence[Media], dialect: Dialect, model: str) -> None:
    for media in files:
        if media.needed and not (media.has_text or is_sent(media, dialect)):
            what = "a PDF that has no text" if media.type == PDF else "an image"
            raise ModelError(
                f'the model "{model}" cannot see "{media.name}", which is {what}; '
                "choose a model with vision, or take the file out of the job's files"
            )


def with_parts(
    messages: list[Message], files: Sequence[Media], places: Sequence[int], dialect: Dialect
) -> list[Json]:
    """Add each file to the message at its place, which is by default the last."""
    result: list[Json] = list(messages)
    places = places or [len(messages) - 1] * len(files)
    for place in sorted(set(places), reverse=True):
        there = [media for media, at in zip(files, places, strict=True) if at == place]
        result[place : place + 1] = _with_files(messages[place], there, dialect)
    return result


def _with_files(message: Message, files: list[Media], dialect: Dialect) -> list[Json]:
    """Only a user's message can hold more than text."""
    parts: list[Json] = []
    notes = ""
    for media in files:
        url = f"data:{media.type};base64,{media.data}"
        if not is_sent(media, dialect):
            notes += "" if media.has_text else f"\n[{media.name} cannot be shown to you]"
        elif media.type == PDF:
            parts.append({"type": "file", "file": {"filename": media.name, "file_data": url}})
        else:
            parts.append({"type": "text", "text": f"{media.name}:"})
            parts.append({"type": "image_url", "image_url": {"url": url}})
    if not (parts or notes):
        return [message]
    earlier, text = (
        ([], message["content"]) if message["role"] == "user" else ([message], "The files:")
    )
    content = [{"type": "text", "text": text + notes}, *parts] if parts else text + notes
    return [*earlier, {"role": "user", "content": content}]


def as_recorded(body: dict[str, Json]) -> dict[str, Json]:
    """Record only a request's text. Its files are stored once, with the nodes that read them."""
    messages = [_as_text(m) if type(m.get("content")) is list else m for m in body["messages"]]
    return body | {"messages": messages}


def _as_text(message: Json) -> Json:
    texts = (part.get("text") or f"[{part['type']}]" for part in message["content"])
    return message | {"content": "\n".join(texts)}
