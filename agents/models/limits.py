"""Work out a model's context size and output cap (`max_tokens`) where the settings omit them."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from pentabus.agents.models import learning
from pentabus.agents.models.account import Account
from pentabus.agents.models.faults import TOO_LONG
from pentabus.agents.models.providers.known_models import listing, priced
from pentabus.agents.models.providers.quirks import NAMED_SIZE, Dialect, dialect_of
from pentabus.agents.models.providers.window import CREDIBLE, Statement, Window, window_of
from pentabus.agents.models.text import prompt_tokens
from pentabus.shared.plumbing.loading import load_module
from pentabus.shared.records import Exchange
from pentabus.shared.settings import ModelSettings, Settings

_MODEST_CAP = 2048
_HIGHEST_CAP = 65_536
_BUDGET_SHARE = 8
_MOST_PARTIAL_TRIES = 3  # a page that always hangs must not delay every call
_LESSONS_SECONDS = 10  # between looks at what other workers have learnt


@dataclass(slots=True)
class _Lookup:
    window: Window = field(default_factory=Window)
    settled: bool = False
    partial_tries: int = 0
    lessons_due: float = 0
    task: asyncio.Task[None] | None = None  # shared by the calls that start while it runs

    def __deepcopy__(self, memo: object) -> Self:
        """Settings are copied, and a task cannot be."""
        return replace(self, task=None)


async def learn_limits(account: Account, model: ModelSettings) -> None:
    """Find out `model.context_tokens` and the kind of server. Await this before fitting prompts."""
    if account.stand_in:  # a replay asks no server
        return
    await find_window(model)
    if time.monotonic() >= (lookup := _lookup_of(model)).lessons_due:
        await learning.fetch(account, model)
        lookup.lessons_due = time.monotonic() + _LESSONS_SECONDS


async def find_window(model: ModelSettings, *, even_if_set: bool = False) -> Window:
    """Look the context size up, once, and adopt it unless the settings give one."""
    lookup = _lookup_of(model)
    if not lookup.settled:
        task = lookup.task
        if task is None or task.done() or task.get_loop() is not asyncio.get_running_loop():
            task = lookup.task = asyncio.create_task(_look_up(model, lookup, even_if_set))
        await asyncio.shield(task)  # one cancelled call must not fail the others
    return lookup.window


async def _look_up(model: ModelSettings, lookup: _Lookup, even_if_set: bool) -> None:
    needs_size = even_if_set or "context_tokens" not in model.model_fields_set
    needs_kind = model.native_tools is None and model.server not in ("ollama", "llama.cpp")
    said = Statement()
    known = await asyncio.to_thread(listing, model)  # which also imports the prices
    unlisted = needs_size and not known.context_tokens and dialect_of(model).lists_sizes
    if unlisted if known.hosted else needs_size or needs_kind:
        await asyncio.to_thread(load_module, "httpx2")
        from pentabus.agents.models.providers.probes import ask_server

        said = await ask_server(model, load=needs_size, hosted=known.hosted)
    if said.server:
        model.learnt["provider"] = said.server.lower().replace(" ", "_")
    if needs_size or said.tokens:
        lookup.window = await asyncio.to_thread(window_of, model, said)
        model.adopt_context(lookup.window.tokens)
    if not said.later:
        lookup.partial_tries += said.partial
        lookup.settled = not said.partial or lookup.partial_tries >= _MOST_PARTIAL_TRIES


def adopt_named_size(model: ModelSettings, refusal: str) -> int | None:
    """Take the size that an overflow's error names, if that is less than the one looked up."""
    found = NAMED_SIZE.search(refusal)
    size = int(found[found.lastindex or 0]) if found else 0
    is_news = size in CREDIBLE and size < model.context_tokens
    if not is_news or "context_tokens" in model.model_fields_set:
        return None
    lookup = _lookup_of(model)
    lookup.window, lookup.settled = Window(size, "server"), True
    model.adopt_context(size)
    return size


def _lookup_of(model: ModelSettings) -> _Lookup:
    if not isinstance(lookup := model.lookup, _Lookup):
        model.keep_lookup(lookup := _Lookup())
    return lookup


def recall_limits(settings: Settings, exchanges: Iterable[Exchange]) -> None:
    """Restore each model's context size from a recording, so that prompts are cut the same way."""
    overrun: set[str] = set()
    refused: set[str] = set()  # what a refusal taught, the replay of it teaches again
    for exchange in exchanges:
        if exchange.model in refused:
            continue
        if TOO_LONG in (exchange.error or ""):
            refused.add(exchange.model)
        if (model := settings.models.get(exchange.model)) and (size := exchange.context_tokens):
            # A record does not say whether a size was stated. One that was overrun was not.
            body = exchange.request
            cap = body.get("max_tokens") or body.get("max_completion_tokens") or 0
            if prompt_tokens(body["messages"], body.get("tools", [])) + cap > size:
                overrun.add(exchange.model)
            window = Window(size, "default" if exchange.model in overrun else "server")
            model.keep_lookup(_Lookup(window, settled=True))
            model.adopt_context(size)


def modest_cap(model: ModelSettings) -> int:
    """The cap on a reply that follows from the settings alone."""
    chosen = model.max_output_tokens or "context_tokens" in model.model_fields_set
    return model.output_tokens if chosen else min(model.output_tokens, _MODEST_CAP)


async def usual_cap(account: Account, model: ModelSettings, dialect: Dialect) -> int:
    """A call reserves its whole cap, so a generous one must not crowd it out of a small budget."""
    modest = modest_cap(model)
    cap = max(modest if dialect.modest_output else model.output_tokens, dialect.needed_output)
    if cap > modest and (budget := await account.budget()):
        if budget.tokens is not None:
            cap = min(cap, budget.tokens // _BUDGET_SHARE)
        if budget.usd is not None and (usd := priced(model, 0, cap).usd):
            cap = min(cap, int(cap * budget.usd / usd / _BUDGET_SHARE))
    return max(cap, modest)


def allowed_cap(model: ModelSettings, dialect: Dialect, prompt: int, wanted: int) -> int:
    cap = min(wanted, model.max_output_tokens or wanted, dialect.most_output or wanted)
    stated = _lookup_of(model).window.source == "server"
    if stated or dialect.truncates or "context_tokens" in model.model_fields_set:
        return min(cap, model.context_tokens - prompt)
    return cap


def raised_cap(model: ModelSettings, dialect: Dialect, prompt: int, cap: int) -> int:
    """The cap to try after reasoning used up `cap`. It is no higher if there is no more room."""
    wanted = min(max(4 * cap, model.output_tokens), _HIGHEST_CAP)
    if size := listing(model).context_tokens:
        wanted = min(wanted, size - prompt)
    return allowed_cap(model, dialect, prompt, wanted)
