"""Choose a model's context size from its server's word, its listing, its name or a default."""

from dataclasses import dataclass
from typing import Literal

from pentabus.agents.models.providers.known_models import listing, size_by_name
from pentabus.agents.models.providers.quirks import dialect_of
from pentabus.shared.settings import ModelSettings

CREDIBLE = range(256, 20_000_001)
_LARGE = 128_000  # a server with less reports an overflow, and the prompt shrinks
OLLAMA_DEFAULT = 4096  # it reports none, so a guess must be low


@dataclass(frozen=True, slots=True)
class Statement:
    """What a server said of itself and of one model."""

    tokens: int | None = None
    server: Literal["Ollama", "llama.cpp", "LM Studio", "vLLM", "SGLang"] | None = None
    later: bool = False  # it can say only once it is up, or has loaded the model
    partial: bool = False  # some of its pages failed, perhaps for good


@dataclass(frozen=True, slots=True)
class Window:
    tokens: int = _LARGE
    source: Literal["server", "listing", "name", "ollama_default", "default"] = "default"
    server: str | None = None  # the kind of server that stated it


def window_of(model: ModelSettings, said: Statement) -> Window:
    """The size to use unless the settings give one. This may import genai-prices, which is slow."""
    if said.tokens:
        return Window(said.tokens, "server", said.server)
    if dialect_of(model).truncates:
        return Window(OLLAMA_DEFAULT, "ollama_default")
    if size := listing(model).context_tokens:
        return Window(size, "listing")
    if size := size_by_name(model.name):
        return Window(size, "name")
    return Window()
