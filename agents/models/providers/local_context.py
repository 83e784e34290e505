"""Ask a local server for a model's context size, which may be far below the model's maximum."""

from contextlib import suppress

import httpx2

from pentabus.agents.models.providers.quirks import address_of
from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json

_SECONDS = 5
_UNREADABLE = (ValueError, LookupError, TypeError)


async def ollama_context(model: ModelSettings) -> int | None:
    """Ollama states it only for a loaded model. A request with no prompt loads one."""
    root = address_of(model).url.removesuffix("/v1")
    try:
        async with _client(model) as client:
            for loaded in (False, True):
                running = (await client.get(f"{root}/api/ps")).json()["models"]
                if entry := _entry(model, running, "name"):
                    return _size(entry["context_length"])
                if not loaded:
                    empty, seconds = {"model": model.name}, model.first_token_seconds
                    reply = await client.post(f"{root}/api/generate", json=empty, timeout=seconds)
                    reply.raise_for_status()
    except httpx2.HTTPError as error:
        raise ConnectionError(str(error)) from None
    except (httpx2.InvalidURL, *_UNREADABLE):
        pass
    return None


async def stated_context(model: ModelSettings) -> int | None:
    """Try the endpoints of Ollama, llama.cpp and vLLM in turn."""
    base = address_of(model).url
    root = base.removesuffix("/v1")
    endpoints = (
        (f"{root}/api/ps", "models", "name", "context_length"),
        (f"{root}/props", "default_generation_settings", None, "n_ctx"),
        (f"{base}/models", "data", "id", "max_model_len"),
    )
    async with _client(model) as client:
        for url, part, label, field in endpoints:
            with suppress(httpx2.HTTPError, *_UNREADABLE):
                found = (await client.get(url)).json()[part]
                if size := _size((_entry(model, found, label) if label else found)[field]):
                    return size
    return None


def _client(model: ModelSettings) -> httpx2.AsyncClient:
    key = (model.api_key or "").strip()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx2.AsyncClient(timeout=_SECONDS, headers=headers)


def _entry(model: ModelSettings, entries: Json, label: str) -> Json:
    names = (model.name.lower(), f"{model.name}:latest".lower())
    return next((entry for entry in entries if str(entry[label]).lower() in names), None)


def _size(stated: Json) -> int | None:
    return max(int(stated), 0) or None
