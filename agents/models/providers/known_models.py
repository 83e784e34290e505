"""Prices and context sizes of hosted models, from genai-prices, which is imported lazily."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from statistics import median_low
from typing import TYPE_CHECKING, Any

from pentabus.agents.models.providers.quirks import dialect_of
from pentabus.shared.messages import Usage
from pentabus.shared.plumbing.loading import loading
from pentabus.shared.providers import provider_at, url_of
from pentabus.shared.settings import ModelSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_PROVIDERS = ("openai", "anthropic", "deepseek")  # the values of the setting `server` that name one
# Providers that have more addresses than genai-prices knows, with its ids for them.
_IDS = {"openai": "openai", "x_ai": "x-ai", "together": "together", "openrouter": "openrouter"}
_REGIONAL = r"https://\w+\.api\.(openai\.com|x\.ai)"
_REGIONAL_MARKUP = 1.1
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
# Models that nobody else can run, so that a gateway passes on their maker's price. With each, the
# provider that lists it, and the prefix of its name there. genai-prices lacks DashScope.
_CLOSED = (
    (r"(chat)?gpt-(?!oss)|o\d\b", "openai", ""),
    (r"claude-", "anthropic", ""),
    (r"gemini-", "google", ""),
    (r"grok-", "x-ai", ""),
    (r"deepseek-(chat|reasoner|flash)$", "deepseek", ""),
    (r"qwen[\d.]*-(\w+-)?(max|plus|flash|turbo)\b", "openrouter", "qwen/"),
)
_QWEN = {"qwen-max": 32_768, "qwen-flash": 1_000_000}  # sizes that no provider's listing has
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
    lister: str = ""  # the provider whose entry that is
    by_name: bool = False  # that is not who serves it
    markup: float = 1

    @property
    def context_tokens(self) -> int | None:
        return self.entry.context_window if self.entry and not self.by_name else None


@loading()
def _providers() -> "list[Provider]":
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


def listing(model: ModelSettings) -> KnownModel:
    """Look a model up by provider and name. A local model may share a hosted one's name."""
    known = _listing(url_of(model), model.server, model.name)
    if known.entry or dialect_of(model).self_hosted:
        return known
    return _listing_by_name(model.name, known.hosted)


@cache
def _listing(url: str, server: str | None, name: str) -> KnownModel:
    if not url.startswith("https://") and server not in _PROVIDERS:
        return KnownModel()
    providers, at = _providers(), provider_at(url)
    host = next(
        (p for p in providers if re.match(p.api_pattern, url) or p.id == _IDS.get(at)), None
    )
    if not (provider := host or next((p for p in providers if p.id == server), None)):
        return KnownModel(hosted=at == "qwen")
    name = name.removeprefix("models/")  # as Gemini lists its own
    entry = provider.find_model(name, all_providers=providers)
    markup = _REGIONAL_MARKUP if re.match(_REGIONAL, url) else 1
    return KnownModel(bool(host), entry, provider.name, markup=markup)


@cache
def _listing_by_name(name: str, hosted: bool) -> KnownModel:
    for plain in () if name.endswith(":free") else _plainer(name):
        for pattern, id, prefix in _CLOSED:
            if re.match(pattern, plain):
                lister = next(p for p in _providers() if p.id == id)
                if entry := lister.find_model(prefix + plain):
                    return KnownModel(hosted, entry, lister.name, by_name=True)
    return KnownModel(hosted)


def _plainer(name: str) -> Iterator[str]:
    name = name.strip().lower()
    for decoration in _DECORATIONS:
        name = re.sub(decoration, "", name)
        # A plain word, such as `auto` or `fast`, is a gateway's alias and tells nothing.
        if not name.isalpha():
            yield name


@cache
def size_by_name(name: str) -> int | None:
    """The context that a model of this name has at its maker's, or else at most providers'."""
    return next(filter(None, (_QWEN.get(n) or _listed_size(n) for n in _plainer(name))), None)


def _listed_size(name: str) -> int | None:
    providers = _providers()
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
    stored = min(stored, prompt - cached)
    usage = Usage(prompt, completion, cached_tokens=cached, cache_write_tokens=stored)
    if price := model.price:
        usage.usd = _cost(usage, price.input, price.output, price.cached_input, price.cache_write)
    elif (known := listing(model)).entry:
        # Its own `calc_price` checks the whole listing at each call, and is slow.
        listed = vars(known.entry.get_prices(datetime.now(UTC)))
        rates = (_rate(listed.get(key), prompt) for key in _RATES)
        fee = float(listed.get("requests_kcount") or 0) / 1000
        usage.usd = (_cost(usage, *rates) + fee) * known.markup
    else:
        usage.unpriced = True
    return usage


def _rate(listed: Any, prompt: int) -> float | None:
    """The highest tier that the prompt reaches counts for all of its tokens."""
    if hasattr(listed, "tiers"):
        listed = next((t.price for t in reversed(listed.tiers) if prompt > t.start), listed.base)
    return None if listed is None else float(listed)


def _cost(usage: Usage, *rates: float | None) -> float:
    """Take the four rates of `_RATES`. A cache's rate is by default that of input."""
    input, output, read, write = rates
    plain = usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens
    total = plain * (input or 0) + usage.completion_tokens * (output or 0)
    for tokens, rate in (usage.cached_tokens, read), (usage.cache_write_tokens, write):
        total += tokens * ((input or 0) if rate is None else rate)
    return total / 1e6
