"""Work out a model's context size and output cap (`max_tokens`) where the settings omit them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from pentabus.agents.models.account import Account
from pentabus.agents.models.providers.known_models import listing, priced
from pentabus.agents.models.providers.quirks import Dialect, dialect_of
from pentabus.shared.records import Exchange
from pentabus.shared.settings import ModelSettings, Settings

_HOSTED_CONTEXT = 128_000  # for an unlisted hosted model; its provider reports an overflow
_MODEST_CAP = 2048
_HIGHEST_CAP = 65_536
_BUDGET_SHARE = 8


async def learn_limits(account: Account, model: ModelSettings) -> None:
    """Find out `model.context_tokens`, once. Await this before fitting a prompt to it."""
    if model.looked_up or account.stand_in:  # a replay asks no server
        return
    unset = "context_tokens" not in model.model_fields_set
    known = await asyncio.to_thread(listing, model)  # which also imports the prices
    size = known.context_tokens or (_HOSTED_CONTEXT if known.hosted else None)
    if unset and dialect_of(model).truncates:
        from pentabus.agents.models.providers.local_context import ollama_context

        try:
            size = await ollama_context(model)
        except ConnectionError:
            return  # the call itself will say what is wrong, and the next one asks again
    model.adopt_context(size)


def recall_limits(settings: Settings, exchanges: Iterable[Exchange]) -> None:
    """Restore each model's context size from a recording, so that prompts are cut the same way."""
    for exchange in exchanges:
        with suppress(KeyError):
            settings.models[exchange.model].adopt_context(exchange.context_tokens)


def modest_cap(model: ModelSettings) -> int:
    """The cap on a reply that follows from the settings alone."""
    chosen = model.max_output_tokens or "context_tokens" in model.model_fields_set
    return model.output_tokens if chosen else min(model.output_tokens, _MODEST_CAP)


async def usual_cap(account: Account, model: ModelSettings, dialect: Dialect) -> int:
    """A call reserves its whole cap, so a generous one must not crowd it out of a small budget."""
    cap, modest = max(model.output_tokens, dialect.needed_output), modest_cap(model)
    if cap > modest and (budget := await account.budget()):
        if budget.tokens is not None:
            cap = min(cap, budget.tokens // _BUDGET_SHARE)
        if budget.usd is not None and (usd := priced(model, 0, cap).usd):
            cap = min(cap, int(cap * budget.usd / usd / _BUDGET_SHARE))
    return max(cap, modest)


def allowed_cap(model: ModelSettings, dialect: Dialect, prompt: int, wanted: int) -> int:
    cap = min(wanted, model.max_output_tokens or wanted, dialect.most_output or wanted)
    if dialect.truncates or "context_tokens" in model.model_fields_set:
        return min(cap, model.context_tokens - prompt)
    return cap


def raised_cap(model: ModelSettings, dialect: Dialect, prompt: int, cap: int) -> int:
    """The cap to try after reasoning used up `cap`. It is no higher if there is no more room."""
    wanted = min(max(4 * cap, model.output_tokens), _HIGHEST_CAP)
    if size := listing(model).context_tokens:
        wanted = min(wanted, size - prompt)
    return allowed_cap(model, dialect, prompt, wanted)
