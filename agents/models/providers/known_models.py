"""Prices and context sizes of hosted models, from genai-prices, which is imported lazily."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from statistics import median_low
from typing import TYPE_CHECKING

from pentabus.agents.models.providers.quirks import OPENAI_URL, SERVERS
from pentabus.shared.messages import Usage
from pentabus.shared.settings import ModelSettings, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_PROVIDERS = ("openai", "deepseek")  # the values of the setting `server` that name one
_DASHSCOPE = f"https:{SERVERS['qwen'].address}"  # a provider that genai-prices lacks
_QWEN = {"qwen-max": 32_768, "qwen-flash": 1_000_000}  # its models that no other provider lists
# What gateways add to a name, in the order in which it is taken off.
_DECORATIONS = (
    r"^.*/",  # openai/gpt-4o
    r"[:@].*$",  # gpt-4o:free, claude-sonnet-4@20250514
    r"^([a-z]+\.)+|-v1$",  # us.anthropic.claude-sonnet-4-20250514-v1
    r"-(latest|\d{4}-\d\d-\d\d|\d{8}|\d{4})$",
)


@dataclass(frozen=True, slots=True)
class KnownModel:
    hosted: bool = False  # its address is a provider's
    entry: "ModelInfo | None" = None

    @property
    def context_tokens(self) -> int | None:
        return self.entry.context_window if self.entry else None


def listing(model: ModelSettings) -> KnownModel:
    """Look a model up by provider and name. A local model may share a hosted one's name."""
    return _listing(model.base_url or OPENAI_URL, model.server, model.name)


@cache
def _listing(url: str, server: str | None, name: str) -> KnownModel:
    if not url.startswith("https://") and server not in _PROVIDERS:
        return KnownModel()
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    host = next((p for p in providers if re.match(p.api_pattern, url)), None)
    provider = host or next((p for p in providers if p.id == server), None)
    name = name.removeprefix("models/")  # as Gemini lists its own
    entry = provider.find_model(name, all_providers=providers) if provider else None
    return KnownModel(bool(host or re.match(_DASHSCOPE, url)), entry)


@cache
def size_by_name(name: str) -> int | None:
    """The context that a model of this name has at its maker's, or else at most providers'."""
    name = name.strip().lower()
    for decoration in _DECORATIONS:
        name = re.sub(decoration, "", name)
        # A plain word, such as `auto` or `fast`, is a gateway's alias and tells nothing.
        if not name.isalpha() and (size := _QWEN.get(name) or _listed_size(name)):
            return size
    return None


def _listed_size(name: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    for maker in providers:
        entry = maker.model_match and maker.model_match.is_match(name) and maker.find_model(name)
        if entry and entry.context_window:
            return entry.context_window
    sizes = [
        entry.context_window
        for provider in providers
        for entry in provider.models
        if entry.context_window and entry.id.lower().rpartition("/")[2] == name
    ]
    return median_low(sizes) if sizes else None


def priced(
    model: ModelSettings, prompt: int, completion: int, cached: int = 0, stored: int = 0
) -> Usage:
    """Of the prompt's tokens, `cached` were read from the server's cache and `stored` put in it."""
    cached = min(cached, prompt)
    if model.price is None and (entry := listing(model).entry):
        from genai_prices import Usage as Tokens

        tokens = Tokens(
            input_tokens=prompt,
            output_tokens=completion,
            cache_read_tokens=cached,
            cache_write_tokens=min(stored, prompt - cached),
        )
        usd = entry.get_prices(datetime.now(UTC)).calc_price(tokens)["total_price"]
        return Usage(prompt, completion, float(usd))
    price = model.price or Price()
    cached_price = price.input if price.cached_input is None else price.cached_input
    total = (prompt - cached) * price.input + cached * cached_price + completion * price.output
    return Usage(prompt, completion, total / 1e6)
