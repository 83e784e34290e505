"""Ask a server what it is and what context it runs a model with, often far below the maximum."""

import asyncio
import json
import ssl
from dataclasses import dataclass, field
from functools import cache

import httpx2

from pentabus.agents.models.providers.quirks import Address, address_of, dialect_of
from pentabus.agents.models.providers.window import CREDIBLE, Statement
from pentabus.shared.limits import MIB
from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json

_CONNECT_SECONDS = 2
_SECONDS = 4  # for a whole page, however slowly it trickles in
_MOST_BYTES = 16 * MIB
# Where an entry of /models may state a size. The smallest counts.
_SIZES = (
    "max_model_len",  # vLLM, SGLang
    "meta.n_ctx",  # llama.cpp
    "context_length",  # OpenRouter, Together
    "top_provider.context_length",
    "context_window",  # Groq, Vercel
    "context_size",
    "max_context_length",  # Mistral
    "max_input_tokens",  # LiteLLM, Anthropic
    "model_info.max_input_tokens",
    "metadata.context_length",
    "capabilities.limits.max_prompt_tokens",
)


@dataclass(frozen=True, slots=True)
class _Page:
    body: Json = field(default_factory=dict)
    down: bool = False  # the server is not there, or is still starting
    failed: bool = False  # another try may get more


async def ask_server(model: ModelSettings, load: bool, hosted: bool) -> Statement:
    """Try every kind of server's page at once. With `load`, a local one loads the model first."""
    try:
        base = httpx2.URL((address := address_of(model, dialect_of(model).api)).url)
        client = await asyncio.to_thread(_client, address, (model.api_key or "").strip())
    except (httpx2.InvalidURL, ValueError, OSError, ImportError):
        return Statement()  # the call itself will say what is wrong with the settings
    path = base.path.rstrip("/")
    root = path.removesuffix("/v1")
    paths = (f"{root}/props", f"{root}/api/ps", f"{root}/api/v0/models", f"{path}/models")
    async with client:
        if hosted:
            page = await _fetch(client, base, paths[-1])
            return Statement(_listed_size(model, page.body), partial=page.failed)
        pages = await asyncio.gather(*(_fetch(client, base, one) for one in paths))
        props, running, studio, listed = (page.body for page in pages)
        if isinstance(_at(props, "default_generation_settings"), dict):
            return _llama_cpp(model, props, listed)
        if isinstance(_at(running, "models"), list):
            return await _ollama(client, base, root, model, running, load)
        if any(_at(entry, "state") in ("loaded", "not-loaded") for entry in _entries(studio)):
            return await _lm_studio(client, base, root, model, studio, load)
    if size := _listed_size(model, listed):
        owner = _at(_entry_of(model, listed), "owned_by")
        return Statement(
            size, "vLLM" if owner == "vllm" else "SGLang" if owner == "sglang" else None
        )
    later = all(page.down for page in pages)
    return Statement(later=later, partial=any(page.failed for page in pages))


def _llama_cpp(model: ModelSettings, props: Json, listed: Json) -> Statement:
    """`n_ctx` is one slot's share. A router states 0, and lists a model's size once it runs."""
    size = _size(props, "default_generation_settings.n_ctx") or _listed_size(model, listed)
    return Statement(size, "llama.cpp", later=not size and props.get("role") == "router")


async def _ollama(
    client: httpx2.AsyncClient,
    base: httpx2.URL,
    root: str,
    model: ModelSettings,
    running: Json,
    load: bool,
) -> Statement:
    """Ollama states a size only for a loaded model. A request with no prompt loads one."""
    entry = _named(model.name, running["models"])
    if entry is None and load:
        loaded = await _fetch(
            client, base, f"{root}/api/generate", {"model": model.name}, _load_seconds(model)
        )
        page = await _fetch(client, base, f"{root}/api/ps")
        entry = _named(model.name, _entries(page.body, "models"))
        if entry is None and (page.failed or not loaded.body):  # say, it is not pulled yet
            return Statement(None, "Ollama", later=True)
    return Statement(_size(entry, "context_length"), "Ollama")


async def _lm_studio(
    client: httpx2.AsyncClient,
    base: httpx2.URL,
    root: str,
    model: ModelSettings,
    page: Json,
    load: bool,
) -> Statement:
    """Its `max_context_length` is not what it runs with. Any call loads the model."""
    if load and _at(_named(model.name, _entries(page)), "state") == "not-loaded":
        call = {"model": model.name, "prompt": "1", "max_tokens": 1}
        await _fetch(client, base, f"{root}/api/v0/completions", call, _load_seconds(model))
        page = (await _fetch(client, base, f"{root}/api/v0/models")).body
    loaded = [entry for entry in _entries(page) if _at(entry, "state") == "loaded"]
    entry = _named(model.name, _entries(page)) or (loaded[0] if len(loaded) == 1 else None)
    return Statement(_size(entry, "loaded_context_length"), "LM Studio", later=entry not in loaded)


def _load_seconds(model: ModelSettings) -> float:
    return min(model.first_token_seconds, model.timeout_seconds)


def _entry_of(model: ModelSettings, page: Json) -> Json:
    entry = _named(model.name, entries := _entries(page))
    if entry is None and len(entries) == 1 and _size(entries[0], "max_model_len"):
        return entries[0]  # SGLang serves its one model under any name
    return entry


def _listed_size(model: ModelSettings, page: Json) -> int | None:
    entry, entries = _entry_of(model, page), _entries(page)
    parent = _named(str(_at(entry, "parent")), entries)  # of a LoRA adapter
    for one in (entry, parent):
        if sizes := [size for path in _SIZES if (size := _size(one, path))]:
            return min(sizes)
    return None


def _entries(page: Json, key: str = "data") -> list[Json]:
    found = page if isinstance(page, list) else _at(page, key)
    return found if isinstance(found, list) else []


def _named(name: str, entries: list[Json]) -> Json:
    wanted = {name.lower(), f"{name.lower()}:latest"}
    for key in ("id", "name", "aliases"):
        for entry in entries:
            given = _at(entry, key)
            names = given if isinstance(given, list) else [given]
            if any(isinstance(one, str) and one.lower() in wanted for one in names):
                return entry
    return None


def _at(value: Json, path: str) -> Json:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _size(entry: Json, path: str) -> int | None:
    try:
        size = int(_at(entry, path))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if size in CREDIBLE else None


async def _fetch(
    client: httpx2.AsyncClient,
    base: httpx2.URL,
    path: str,
    body: Json = None,
    seconds: float | None = None,
) -> _Page:
    """Only the path is replaced, so the key goes to no other origin."""
    content = bytearray()
    try:
        method, url = "POST" if body else "GET", base.copy_with(path=path)
        async with (
            asyncio.timeout(seconds or _SECONDS),
            client.stream(method, url, json=body) as reply,
        ):
            if (status := reply.status_code) != 200:
                down = status in (502, 503, 504)
                return _Page(down=down, failed=down or status in (408, 429, 500))
            async for piece in reply.aiter_bytes():
                content += piece
                if len(content) > _MOST_BYTES:
                    return _Page()
        return _Page(json.loads(content))
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        return _Page(down=True, failed=True)
    except (httpx2.HTTPError, OSError):
        return _Page(failed=True)
    except (httpx2.InvalidURL, ValueError, RecursionError):
        return _Page()


def _client(address: Address, key: str) -> httpx2.AsyncClient:
    headers = {"Authorization": f"Bearer {key}"} | address.key_headers(key) if key else {}
    if address.key_header == "x-api-key":
        headers["anthropic-version"] = "2023-06-01"
    return httpx2.AsyncClient(
        headers=headers,
        params=address.query,
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        follow_redirects=False,
        verify=certificates(),
    )


@cache
def certificates() -> ssl.SSLContext:
    """Cached, since loading the certificates is most of the cost of a new client."""
    return httpx2.create_ssl_context()
