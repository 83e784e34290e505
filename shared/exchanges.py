"""A model request and its reply, as recorded for the dashboard and for replay."""

from dataclasses import dataclass

from pentabus.shared.messages import Usage
from pentabus.shared.plumbing.codec import Codec
from pentabus.shared.values import Json


@dataclass(slots=True)
class Exchange:
    node: str
    attempt: int
    model: str  # its key under `models`
    request: dict[str, Json]  # the body, in the form of the chat protocol
    reply: dict[str, Json] | None = None  # the assistant's message
    finish: str | None = None
    error: str | None = None  # in place of a reply
    seconds: float = 0
    usage: Usage | None = None
    context_tokens: int | None = None  # as the model was taken to have


EXCHANGE: Codec[Exchange] = Codec(Exchange)
