"""Turn a caller's chat history into a job's goal, earlier messages and images."""

from pydantic import BaseModel

from pentabus.shared.errors import InputError
from pentabus.shared.plumbing.media import LARGEST, Media
from pentabus.shared.values import Json, shorten

_MOST_IMAGES = 20


class _Image(BaseModel):
    url: str


class Part(BaseModel):
    type: str
    text: str = ""
    image_url: _Image | None = None

    @classmethod
    def image(cls, url: str) -> "Part":
        return cls(type="image_url", image_url=_Image(url=url))


class Message(BaseModel):
    """A message in the chat protocol's form. Other fields are ignored."""

    role: str
    content: str | list[Part] | None = None
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None

    @property
    def parts(self) -> list[Part]:
        if isinstance(self.content, list):
            return self.content
        return [Part(type="text", text=self.content)] if self.content else []

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.type == "text")


def without_failed_tries(messages: list[Message]) -> list[Message]:
    """After an error, a chat front keeps an empty reply, and its user types the same again."""
    kept: list[Message] = []
    for message in messages:
        is_empty = message.role == "assistant" and not (message.text.strip() or message.tool_calls)
        if not (is_empty or (message.role == "user" and kept[-1:] == [message])):
            kept.append(message)
    if not kept or kept[-1].role != "user":
        raise InputError("the last message must be the user's")
    return kept


def job_fields(messages: list[Message]) -> dict[str, Json]:
    """The last message is the goal. Its images go along, and as many earlier ones as fit."""
    urls = list(dict.fromkeys(url for message in messages[::-1] for url in _images(message)))
    files: list[str] = []
    room, own = LARGEST, set(_images(messages[-1]))
    for url in urls:
        room -= len(Media.from_url("an image", url).data) * 3 // 4
        if room >= 0 and len(files) < _MOST_IMAGES:
            files.append(url)
        elif url in own:
            raise InputError(
                f"a message may have {_MOST_IMAGES} images, of {LARGEST:,} bytes in all"
            )
    files = list(dict.fromkeys(u for message in messages for u in _images(message) if u in files))
    names = {url: f"[image {number}]" for number, url in enumerate(files, 1)}

    def text(message: Message) -> str:
        return "\n".join(
            names.get(part.image_url.url, "[an image]") if part.image_url else part.text
            for part in message.parts
        )

    if not (goal := text(messages[-1])).strip():
        raise InputError("the last message is empty")
    earlier = [m.model_dump(exclude={"content"}) | {"content": text(m)} for m in messages[:-1]]
    return {"goal": goal, "messages": earlier, "files": files}


def _images(message: Message) -> list[str]:
    for part in message.parts:
        if part.type != "text" and not part.image_url:
            raise InputError(f'a message takes text and images, not "{shorten(part.type, 40)}"')
    return [part.image_url.url for part in message.parts if part.image_url]
