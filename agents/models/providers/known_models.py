"""Prices and context sizes of hosted models, from genai-prices, which is imported lazily."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from pentabus.agents.models.providers.quirks import OPENAI_URL
from pentabus.shared.messages import Usage
from pentabus.shared.settings import ModelSettings, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_PROVIDERS = ("openai", "deepseek")  # the values of the setting `server` that name one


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
    return KnownModel(host is not None, entry)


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
