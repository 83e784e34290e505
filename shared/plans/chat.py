"""A job's `messages`: earlier messages, in the form of the chat protocol."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, field_validator

from pentabus.shared.values import Json, load


class _Function(BaseModel):
    name: str
    arguments: str = "{}"

    @field_validator("arguments")
    @classmethod
    def _is_object(cls, text: str) -> str:
        if not isinstance(load(text or "{}"), dict):
            raise ValueError("must be a JSON object, as text")
        return text or "{}"


class ChatCall(BaseModel):
    id: str
    function: _Function


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    """Other fields are ignored, since clients add their own."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[ChatCall] | None = None
    tool_call_id: str | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _only_text(cls, content: Json) -> Json:
        parts = content if isinstance(content, list) else []
        if any(isinstance(part, dict) and part.get("type") != "text" for part in parts):
            raise ValueError("only text can be given here; put an image or a PDF in `files`")
        return content

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content)
        return self.content or ""


def _answered(messages: list[ChatMessage]) -> list[ChatMessage]:
    open: list[str] = []
    for at, message in enumerate(messages):
        if message.role == "tool":
            if message.tool_call_id not in open:
                raise ValueError(f"item {at} is the result of no call in the message before it")
            open.remove(message.tool_call_id)
        elif open:
            break
        elif message.role == "assistant":
            open = [call.id for call in message.tool_calls or ()]
    if open:
        raise ValueError(f'the call "{open[0]}" is not followed by its result')
    return messages


Messages = Annotated[list[ChatMessage], Field(max_length=10_000), AfterValidator(_answered)]
