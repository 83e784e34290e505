"""Find out for `doctor` what a model supports, and how large its context really is."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from pentabus.agents.models.client import ModelCall, NoToolsError
from pentabus.agents.models.faults import TOO_LONG
from pentabus.agents.models.limits import find_window
from pentabus.agents.models.providers.known_models import listing, priced
from pentabus.agents.models.providers.quirks import dialect_of
from pentabus.agents.models.providers.window import Window
from pentabus.agents.models.question import fitting
from pentabus.agents.models.standalone import ask
from pentabus.cli.commands.doctor.finding import Finding
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.providers import provider_of
from pentabus.shared.settings import ModelSettings, Settings
from pentabus.terminal.log import duration

_TIMEOUT_SECONDS = 120  # a local server may first have to load the model
_REPLY_TOKENS = 256
_SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
_PING = {"name": "ping", "description": "Ping.", "parameters": {"type": "object", "properties": {}}}
_APIS = {
    "chat": "OpenAI's chat protocol",
    "responses": "OpenAI's Responses API",
    "messages": "Anthropic's Messages API",
}
_FIXES = {
    "cannot be reached": "start its server, or correct {}.base_url or OPENAI_BASE_URL",
    "answered 401": "correct {}.api_key, OPENAI_API_KEY or ANTHROPIC_API_KEY",
    "answered 403": "use a key that may call it: {}.api_key, OPENAI_API_KEY or ANTHROPIC_API_KEY",
    "package is missing": "install it, or set {}.api: chat, which has no caching",
    "answered 404": "correct {}.name, or fetch it (`ollama pull NAME`); a base_url ends in /v1",
    "answered 429": "wait, or see to the account's quota; {}.rpm and tpm keep under a limit",
    "timed out": "give its server time to load, or name a smaller model in {}.name",
}


async def check_model(settings: Settings, key: str, measure: bool) -> AsyncIterator[Finding]:
    model, where = settings.models[key], f"models.{key}"
    configured_timeout = model.timeout_seconds
    model.retries, model.timeout_seconds = 0, min(configured_timeout, _TIMEOUT_SECONDS)

    def call(prompt: str) -> ModelCall:
        return ModelCall(key, [{"role": "user", "content": prompt}], 0, max_tokens=_REPLY_TOKENS)

    await find_window(model, even_if_set=True)
    try:
        plain = await ask(settings, call("Reply with the one word: ok"))
        yield Finding("model", "ok", f"{key}: {model.name} answers in {duration(plain.seconds)}")
        as_json = await ask(settings, replace(call('Reply in JSON: {"ok": true}'), schema=_SCHEMA))
        form = as_json.request.get("response_format", {}).get("type", "none")
        tools = "none, so calls are asked for in JSON"
        with suppress(NoToolsError):
            offer = replace(call("Call ping."), tools=[{"type": "function", "function": _PING}])
            called = "tool_calls" in ((await ask(settings, offer)).reply or {})
            tools = "yes" if called else "taken, but not called"
    except PentabusError as error:
        fix = next((f for sign, f in _FIXES.items() if sign in str(error)), "correct {}")
        yield Finding("model", "fault", str(error), fix.format(where))
        return
    if prefers_json := dialect_of(model).prefers_json:
        tools += " (on llama.cpp, calls are asked for in JSON)"
    features = {
        "structured output": form,
        "native tools": tools,
        "streaming": "yes" if dialect_of(model).stream else "no",
        "usage": "counted" if plain.usage and not plain.usage.estimated else "estimated",
    }
    yield Finding("model", "ok", f"{key}: " + "; ".join(f"{k}: {v}" for k, v in features.items()))
    if tools.startswith("taken") and not prefers_json:
        text = f"{key} did not call the tool that it was told to"
        yield Finding("model", "warning", text, f"set {where}.native_tools: false")
    try:
        fitting(_SCHEMA, (as_json.reply or {})["content"])
    except InputError:
        text = f"{key} did not give the JSON that it was asked for, so its plans may fail"
        yield Finding("model", "warning", text, f"name a stronger model in {where}.name")
    model.timeout_seconds = configured_timeout
    yield _api(key, model)
    yield Finding("model", "ok", f"{key}: {_caching(model)}")
    yield _price(key, model)
    window = await find_window(model, even_if_set=True)  # asks only if the server could not say
    if window.source == "listing":
        yield _context(key, model, window.tokens, "by genai-prices")
    elif window.source == "server":
        yield _context(key, model, window.tokens, f"by {window.server or 'its server'}'s word")
    elif measure:
        yield await _measured_context(settings, key)
    else:
        yield _unstated_context(key, model, window)


def _api(key: str, model: ModelSettings) -> Finding:
    api, provider = dialect_of(model).api, provider_of(model)
    why = "by default" if api == "chat" else "as is usual there"
    why = "as configured" if model.api else "as its refusal asked" if "api" in model.learnt else why
    known = "its address" if model.base_url else "its name"
    known = "the setting `server`" if model.server == provider else known
    known = "its own word" if "provider" in model.learnt else known
    text = f"{key}: {provider} serves it, by {known}; it is called over {_APIS[api]}, {why}"
    return Finding("model", "ok", text)


def _caching(model: ModelSettings) -> str:
    dialect, provider = dialect_of(model), provider_of(model)
    if dialect.caching == "key":
        return f"prompts are cached under a prompt_cache_key, which {provider} takes"
    if dialect.caching == "marks" and not dialect.self_hosted:
        asker = "that API" if dialect.api == "messages" else "a model of this name"
        return f"prompts are cached at cache_control marks, as {asker} needs"
    if provider == "anthropic":
        return "prompts are not cached, since Anthropic does that only with api: messages"
    why = "refused a hint" if "caching" in model.learnt else "is not known to need a hint"
    return f"caching is left to its server, which {why}"


def _price(key: str, model: ModelSettings) -> Finding:
    known = listing(model)
    fix = f"set models.{key}.price: {{input: ..., output: ...}}, in USD per million tokens"
    if model.price is None and known.entry is None:
        status: Literal["ok", "warning"] = "ok" if dialect_of(model).self_hosted else "warning"
        text = f"{key}: its price is unknown, so a job cannot have a usd budget"
        return Finding("model", status, text, fix)
    # Few enough tokens to be in the lowest tier.
    usages = priced(model, 1000, 0), priced(model, 1000, 0, cached=1000), priced(model, 0, 1000)
    rates = "${:.4g} in, ${:.4g} cached and ${:.4g} out".format(*(1000 * u.usd for u in usages))
    text = f"{key}: a million tokens cost {rates}"
    if model.price or not known.entry:
        return Finding("model", "ok", f"{text}, as set in price")
    text += f"; it is priced as {known.entry.id} at {known.lister} in genai-prices"
    text += f", plus {known.markup - 1:.0%} for the region" * (known.markup != 1)
    if known.by_name:
        return Finding("model", "ok", f"{text}, by its name alone", f"if you pay otherwise, {fix}")
    return Finding("model", "ok", text)


def _unstated_context(key: str, model: ModelSettings, window: Window) -> Finding:
    text = f"{key}: its server states no context size; {model.context_tokens:,}"
    measure = "`doctor --measure` tries it, at that many tokens' cost"
    fix = f"set models.{key}.context_tokens; {measure}"
    if "context_tokens" in model.model_fields_set:
        return Finding("model", "ok", f"{text} is set in context_tokens", measure)
    if window.source == "name":
        return Finding("model", "ok", f"{text} goes by the model's name", fix)
    why = ", Ollama's default," if window.source == "ollama_default" else ""
    return Finding("model", "warning", f"{text}{why} is assumed", fix)


def _context(key: str, model: ModelSettings, size: int, source: str) -> Finding:
    text = f"{key}: its context is {size:,} tokens {source}; {model.context_tokens:,} are used"
    fix = f"set models.{key}.context_tokens: {size}"
    if size < model.context_tokens:
        local = "" if listing(model).hosted else ", or raise the server's"
        local += " (OLLAMA_CONTEXT_LENGTH)" * dialect_of(model).truncates
        return Finding("model", "fault", text, fix + local)
    advice = f"{fix} to use it all" if size > model.context_tokens else None
    return Finding("model", "ok", text, advice)


async def _measured_context(settings: Settings, key: str) -> Finding:
    """Send a prompt that nearly fills the context. A server refuses it, cuts it, or counts it."""
    model = settings.models[key]
    sent = model.context_tokens * 9 // 10
    roomy = model.model_copy(update={"context_tokens": 4 * model.context_tokens})
    call = ModelCall(key, [{"role": "user", "content": " the" * sent}], 0, max_tokens=16, firm=True)
    try:
        usage = (await ask(settings.model_copy(update={"models": {key: roomy}}), call)).usage
    except PentabusError as error:
        fix = f"lower models.{key}.context_tokens" if TOO_LONG in str(error) else "try again"
        return Finding("model", "fault", f"at {sent:,} tokens, {error}", fix)
    if usage is None or usage.estimated:
        text = f"{key} took {sent:,} tokens, but counts none, so it may have cut them"
        return Finding("model", "warning", text, "look the size up in its server's settings")
    if usage.prompt_tokens < sent * 0.95:
        return _context(key, model, usage.prompt_tokens, f"as measured: it cut {sent:,} in silence")
    return Finding("model", "ok", f"{key} read a prompt of {usage.prompt_tokens:,} tokens whole")
