"""How model servers differ: the options they take, and how they word their errors."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal
from urllib.parse import parse_qsl

from pentabus.shared.providers import provider_at, provider_of, url_of
from pentabus.shared.settings import Api, ModelSettings, Structure
from pentabus.shared.values import Json


@dataclass(frozen=True, slots=True)
class Dialect:
    api: Api = "chat"
    caching: Literal["key", "marks"] | None = None  # what it needs in order to cache a prompt
    self_hosted: bool = False  # a model's name there is whatever its owner chose
    lists_sizes: bool = False  # a provider whose /models states the size of each context
    structure: Structure = "json_schema"
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    temperature: bool = True
    reasoning: bool = True
    tools: bool = True  # it takes native tools
    prefers_json: bool = False  # calls are better asked for as JSON, under its grammar
    plain_names: bool = False  # an argument's name may have only ASCII letters, digits and _.-
    images: bool = True
    pdfs: bool = True
    stream: bool = True
    stream_options: bool = True
    quota_returns: bool = False  # its `insufficient_quota` is a rate limit, not an empty account
    truncates: bool = False  # it silently truncates a prompt that is too long
    wants_thoughts: bool = False  # with tools, each past reply needs a `reasoning_content`
    takes_thoughts: bool = True  # past reasoning may go back to it
    plain_reasoning: bool = False  # it calls that field `reasoning`, and reads it in past replies
    adaptive: bool = False  # it thinks by effort, not by budget, and ties that to the prompt
    opens_in_thought: bool = False  # its chat template writes the `<think>`
    needed_output: int = 0  # the output cap that its reasoning has turned out to need
    most_output: int | None = None  # the highest cap that it takes
    modest_output: bool = False  # the usual cap alone overflows its context

    @property
    def sdk(self) -> str:
        return "anthropic" if self.api == "messages" else "openai"


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    query: dict[str, str]
    key_header: str | None  # one that it wants the key in, beside `Authorization`
    deployment: str | None = None  # Azure's name for the model, if the address no longer has it

    def key_headers(self, key: str) -> dict[str, str]:
        return {self.key_header: key} if self.key_header and key else {}


# By the names of shared/providers.py. Gemini differs only in its replies: see protocol/reply.py.
SERVERS = {
    "openai": Dialect(caching="key", limit_field="max_completion_tokens"),
    "azure.ai.openai": Dialect(caching="key"),
    "anthropic": Dialect(lists_sizes=True),
    "deepseek": Dialect(structure="json_object", wants_thoughts=True),
    "qwen": Dialect(quota_returns=True),
    "groq": Dialect(lists_sizes=True),
    "mistral_ai": Dialect(caching="key", lists_sizes=True),
    "openrouter": Dialect(lists_sizes=True),
    "together": Dialect(lists_sizes=True),
    "ollama": Dialect(self_hosted=True, truncates=True, plain_reasoning=True),
    "llama.cpp": Dialect(self_hosted=True, prefers_json=True, pdfs=False),
    "lm_studio": Dialect(self_hosted=True),
    "vllm": Dialect(self_hosted=True, plain_reasoning=True),
    "sglang": Dialect(self_hosted=True),
}
_MESSAGES_PATH = r"/(messages|anthropic(/v1)?)/*(\?|$)"  # where other providers serve that API
_FIRST_AZURE_RESPONSES = "2025-03-01"  # an older api-version lacks that API
_CLAUDE_BEFORE_4_6 = r"claude-([23]|\w+-4([-.][015])?($|[-@]\d{8}|-latest))"
_CLAUDE_4_6 = r"claude-\w+-4[-.]6"  # the last that takes a temperature

_UNSUPPORTED = r"(?=.*(support|unknown|unrecogni|not permitted|not allowed|extra))"
# A pattern in a refusal, the field of Dialect that it is about, and the value to try instead.
_ADJUSTMENTS: tuple[tuple[str, str, Json], ...] = (
    (_UNSUPPORTED + r".*\bmax_tokens", "limit_field", "max_completion_tokens"),
    (_UNSUPPORTED + r".*max_completion_tokens", "limit_field", "max_tokens"),
    (r".*(prompt_cache_key|cache_control|content\b.* a (valid )?string)", "caching", None),
    (r".*temperature", "temperature", False),
    (r".*(reasoning_details|encrypted.content|thinking\W+block)", "takes_thoughts", False),
    (_UNSUPPORTED + r".*reasoning_content", "takes_thoughts", False),
    (r".*((reasoning|config).effort|effort (parameter|level))", "reasoning", False),
    (r".*(support thinking|thinking\.type|adaptive thinking)", "reasoning", False),
    (r".*(stream_options|include_usage)", "stream_options", False),
    (r".*\bstream(ing)?\b", "stream", False),
)
_CEILING = re.compile(
    r"max_?(?:completion|output)?_?tokens.*?(?:at most|or equal to|<=|\d >|\[1,)\W*([1-9]\d+)",
    re.IGNORECASE,
)


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


TOO_LARGE = _any_of("request.too.large")  # over the per-minute token limit, so waiting cannot help
OVERFLOW = _any_of(
    "exceeds the context window|maximum context length|context_length_exceeded",  # OpenAI
    "range of input length",  # Qwen
    "input token count",  # Gemini
    "exceed_context_size_error|exceeds the available context size",  # llama.cpp
    "maximum model length|context length is only",  # vLLM
    "prompt (is )?too long",  # Anthropic, Ollama
    "input length exceeds the context length",  # Ollama
    "maximum prompt length",  # xAI
    "longer than the model.?s context length|`max_new_tokens` must be <=",  # Together
    "greater than the context length|loaded with context length of only",  # LM Studio
    "exceed context limit",  # Anthropic
    "input is too long",  # Bedrock
    "reduce the length of the messages",  # Groq
    TOO_LARGE.pattern,
)
# How the refusals above go on to name the size.
NAMED_SIZE = _any_of(
    r"(?:context|model|prompt) (?:length|size)(?: is| of| only)* \(?(\d+)",
    r"input length should be \[1, ?(\d+)|`max_new_tokens` must be <= (\d+)|> (\d+) maximum",
)
NO_TOOLS = _any_of(
    r"not support\w* (for )?(tool|function)|tools?\W* (\w+ ){0,2}(not |un)support",
    "enable-auto-tool-choice",  # vLLM
    "requires --jinja",  # llama.cpp
    "tools with reasoning",  # OpenAI
    "no endpoints found that support tool",  # OpenRouter
)
NO_MEDIA = _any_of(
    r"(support|allow)\w* .*(image|vision|multimodal|pdf|\bfile)",
    r"(image|vision|multimodal|pdf|\bfile).* (not|only|un) ?(support|allow)",
    r"not a multimodal|content\W*(\[\d*\])?\W*type|content.* must be a string",
    r"(unknown|invalid) (variant|value|part type|message format)",
)
NEEDS_RESPONSES = _any_of(
    r"(use|only supported in) /?v1/responses|this is not a chat model",  # OpenAI
    "chatCompletion operation does not work|requested operation is unsupported",  # Azure
)
# Only another model can help, though most of these come as a 400.
SHUT_OUT = _any_of(
    "API_KEY_INVALID|API key not valid|incorrect API key",  # Gemini, xAI
    "Arrearage|credit balance is too low",  # an empty account: Qwen, Anthropic
    "reached your specified .*usage limits",  # Anthropic
    "supported API model names|model not exist",  # a retired model: DeepSeek
    "model_(decommissioned|deprecated|not_found)",  # Groq, OpenAI
    r"invalid_model\b|not a valid model ID",  # Mistral, OpenRouter
)
SPENT_FOR_TODAY = _any_of(r"quotaId\W+\w*PerDay")  # Gemini, which still names a short wait
FILTERED = _any_of(
    r'"code":"content_filter"|ResponsibleAIPolicyViolation',  # Azure
    "content_policy_violation|violating our usage polic",  # OpenAI
    "data_?inspection_?failed",  # Qwen
    "content exists risk",  # DeepSeek
    "input was flagged",  # OpenRouter
)
RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")  # Gemini
# Two finish reasons of our own. They are recorded, so a replay takes the same next step.
MISCALLED = "tool_use_failed"  # Groq's code for a call that it could not read
THOUGHT_OUT = "reasoning_length"  # `length`, with most of it spent on reasoning
# Finish reasons that mean a failure: OpenRouter's, vLLM's, DeepSeek's two, and Gemini's.
BROKEN_OFF = ("error", "abort", "aborted", "insufficient_system_resource", "function_call_filter")
ABOUT_STRUCTURE = _any_of(
    r"response_format|(text|output_config)\.format|json_schema|json_object|grammar"
)
# The fault is in this request's schema or history, so the next request starts afresh.
ABOUT_ONE_REQUEST = _any_of(
    r"invalid (json )?schema|grammar|format\.schema|schema is too|schemas? contains? too",
    r"thinking\W+block|could not be (verified|decrypted)",
)


def dialect_of(model: ModelSettings) -> Dialect:
    chosen = model.server, model.api, model.structured_output, model.native_tools, model.vision
    return _dialect(model.name, url_of(model), provider_of(model), *chosen, **model.learnt)


@lru_cache(256)  # each call asks several times
def _dialect(
    name: str,
    url: str,
    served_by: str,
    server: str | None,
    chosen_api: Api | None,
    chosen_structure: Structure | None,
    native_tools: bool | None,
    vision: bool,
    /,
    **learnt: Json,
) -> Dialect:
    is_generic = not learnt.pop("provider", None) and server == "other"
    dialect = Dialect() if is_generic else SERVERS.get(served_by, Dialect())
    is_messages = "anthropic" in (served_by, server) or re.search(_MESSAGES_PATH, url)
    name = "" if dialect.self_hosted else name.lower()
    dialect = replace(
        dialect,
        api=chosen_api or ("messages" if is_messages else "chat"),
        structure=chosen_structure or dialect.structure,
        tools=native_tools is not False,
        plain_names="claude" in name,
        images=vision,
        pdfs=vision and dialect.pdfs,
    )
    if "claude" in name and not re.search(_CLAUDE_BEFORE_4_6, name):
        dialect = replace(dialect, adaptive=True, temperature=bool(re.search(_CLAUDE_4_6, name)))
    if dialect.api == "messages":  # on which llama.cpp has no grammar
        dialect = replace(dialect, caching="marks", prefers_json=False)
    elif dialect.api == "chat" and served_by != "anthropic" and _needs_marks(served_by, name):
        dialect = replace(dialect, caching="marks")
    dialect = replace(dialect, **learnt)
    return dialect if native_tools is None else replace(dialect, prefers_json=False)


def _needs_marks(provider: str, name: str) -> bool:
    return "claude" in name or (provider == "openrouter" and name.startswith("qwen/"))


def address_of(model: ModelSettings, api: str = "chat") -> Address:
    """Azure's portal gives an address with the route and an `?api-version=` in it."""
    url, _, asked = url_of(model).partition("?")
    url = re.sub(r"(/chat/completions|/responses|/messages)?/*$", "", url)
    query = dict(parse_qsl(asked, keep_blank_values=True))
    azure = "api-version" in query or bool(re.match(r"https://[^/]+\.azure\.com(/|$)", url))
    header = "api-key" if azure else None
    if api == "messages" or provider_at(url) == "anthropic":
        return Address(url.removesuffix("/v1") + "/v1", query, "x-api-key")
    if api == "responses" and (found := re.fullmatch(r"(.*/openai)/deployments/([^/]+)", url)):
        if query.get("api-version", "") >= _FIRST_AZURE_RESPONSES:
            return Address(found[1], query, header, found[2])
        query.pop("api-version", None)
        return Address(f"{found[1]}/v1", query, header, found[2])
    return Address(url, query, header)


def lesson(refusal: str, dialect: Dialect, structured: bool) -> dict[str, Json]:
    """Return the fields of `dialect` to change after a refusal, or {} if none is left to try."""
    if (ceiling := _CEILING.search(refusal)) and int(ceiling[1]) != dialect.most_output:
        return {"most_output": int(ceiling[1])}
    # A refusal may quote the whole request, and so mention parameters that are not the problem.
    named = structured and ABOUT_STRUCTURE.search(refusal)
    for pattern, field, value in () if named else _ADJUSTMENTS:
        if getattr(dialect, field) != value and re.match(pattern, refusal, re.I | re.S):
            return {field: value}
    if structured:  # servers word this refusal in too many ways to list
        return {"structure": "json_object" if dialect.structure == "json_schema" else "plain"}
    return {}
