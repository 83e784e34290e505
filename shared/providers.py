"""Where a model is served and by whom, as far as its settings and the environment say."""

import re
from collections.abc import Mapping
from functools import cache

from pentabus.shared.settings import ModelSettings

_OPENAI_URL = "https://api.openai.com/v1"
_ANTHROPIC_URL = "https://api.anthropic.com"
# Each provider's host. Names are OpenTelemetry's, where it has one.
_HOSTS = {
    "openai": r"(\w+\.)?api\.openai\.com",
    "anthropic": r"api\.anthropic\.com",
    "azure.ai.openai": r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
    "aws.bedrock": r"bedrock-.+\.(amazonaws\.com|api\.aws)",
    "gcp.gemini": r"generativelanguage\.googleapis\.com",
    "gcp.vertex_ai": r".*aiplatform\.googleapis\.com",
    "deepseek": r"api\.deepseek\.com",
    "qwen": r"(.*dashscope.*|.+\.maas)\.aliyuncs\.com",
    "groq": r"api\.groq\.com",
    "mistral_ai": r"api\.mistral\.ai",
    "moonshot_ai": r"api\.moonshot\.(ai|cn)",
    "x_ai": r"(\w+\.)?api\.x\.ai",
    "cohere": r"api\.cohere\.(ai|com)",
    "perplexity": r"api\.perplexity\.ai",
    "together": r"api\.together\.(ai|xyz)",
    "openrouter": r"(\w+\.)?openrouter\.ai",
    "ollama": r".*:11434",
}


def url_of(model: ModelSettings) -> str:
    return model.base_url or (_ANTHROPIC_URL if _is_anthropics(model) else _OPENAI_URL)


def provider_of(model: ModelSettings) -> str:
    """Name who serves a model. If that is not known, its host stands for it.

    Only a worker asks a server what it is, so `Exchange.provider` may know better than this.
    """
    named = model.server if model.server != "other" else None
    return str(model.learnt.get("provider") or named or provider_at(url_of(model)))


@cache
def provider_at(url: str) -> str:
    host = re.sub(r"^\w+://([^/?]*@)?|(:443)?([/?].*)?$", "", url.lower())
    return next((name for name, pattern in _HOSTS.items() if re.fullmatch(pattern, host)), host)


def fill_address(model: ModelSettings, environment: Mapping[str, str]) -> None:
    """Take a model's server and key from the environment. A key goes only to its own server."""
    openai, anthropic = environment.get("OPENAI_BASE_URL"), environment.get("ANTHROPIC_BASE_URL")
    if not model.base_url:
        # A gateway in OPENAI_BASE_URL may well serve Claude, so a name alone does not pass it by.
        if openai and model.server != "anthropic":
            model.base_url = openai
        elif anthropic and _is_anthropics(model):
            model.base_url, model.api = anthropic, model.api or "messages"
    url = url_of(model)
    if url == (openai or _OPENAI_URL):
        model.api_key = model.api_key or environment.get("OPENAI_API_KEY")
    if _root(url) == _root(anthropic or _ANTHROPIC_URL):
        model.api_key = model.api_key or environment.get("ANTHROPIC_API_KEY")


def _is_anthropics(model: ModelSettings) -> bool:
    return model.server == "anthropic" or model.name.startswith("claude-")


def _root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
