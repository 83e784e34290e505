"""How OpenAI-compatible servers differ: the options they take, and how they word their errors."""

import re
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import parse_qsl

from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True, slots=True)
class Dialect:
    address: str | None = None  # a pattern for the server's usual base URL
    api: Literal["chat", "responses"] = "chat"
    structure: Literal["json_schema", "json_object", "plain"] = "json_schema"
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    temperature: bool = True
    reasoning: bool = True
    tools: bool = True  # it takes native tools
    prefers_json: bool = False  # calls are better asked for as JSON, under its grammar
    images: bool = True
    pdfs: bool = True
    stream: bool = True
    stream_options: bool = True
    quota_returns: bool = False  # its `insufficient_quota` is a rate limit, not an empty account
    truncates: bool = False  # it silently truncates a prompt that is too long
    wants_thoughts: bool = False  # with tools, each past reply needs a `reasoning_content`
    takes_thoughts: bool = True  # signed or encrypted reasoning may go back to it
    opens_in_thought: bool = False  # its chat template writes the `<think>`
    needed_output: int = 0  # the output cap that its reasoning has turned out to need
    most_output: int | None = None  # the highest cap that it takes


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    query: dict[str, str]
    azure: bool  # it wants the key in a header of its own


# Gemini and vLLM differ only in their replies, which protocol/reply.py handles.
SERVERS = {
    "openai": Dialect(r"//api\.openai\.com/", limit_field="max_completion_tokens"),
    "deepseek": Dialect(r"//api\.deepseek\.com", structure="json_object", wants_thoughts=True),
    "qwen": Dialect(r"//dashscope[\w.-]*\.aliyuncs\.com", quota_returns=True),
    "ollama": Dialect(r":11434\b", truncates=True),
    "llama.cpp": Dialect(prefers_json=True),
    "other": Dialect(),
}

_UNSUPPORTED = r"(?=.*(support|unknown|unrecogni|not permitted|not allowed|extra))"
# A pattern in a refusal, the field of Dialect that it is about, and the value to try instead.
_ADJUSTMENTS: tuple[tuple[str, str, Json], ...] = (
    (_UNSUPPORTED + r".*\bmax_tokens", "limit_field", "max_completion_tokens"),
    (_UNSUPPORTED + r".*max_completion_tokens", "limit_field", "max_tokens"),
    (r".*temperature", "temperature", False),
    (r".*(reasoning_details|encrypted.content)", "takes_thoughts", False),
    (r".*(reasoning.effort|support thinking)", "reasoning", False),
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
    "greater than the context length",  # LM Studio
    "input is too long",  # Bedrock
    "reduce the length of the messages",  # Groq
    TOO_LARGE.pattern,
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
NEEDS_RESPONSES = _any_of(r"(use|only supported in) /?v1/responses")
# Only another model can help, though most of these come as a 400.
SHUT_OUT = _any_of(
    "API_KEY_INVALID|API key not valid|incorrect API key",  # Gemini, xAI
    "Arrearage|credit balance is too low",  # an empty account: Qwen, Anthropic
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
ABOUT_STRUCTURE = _any_of(r"response_format|text\.format|json_schema|json_object|grammar")
ABOUT_ONE_SCHEMA = _any_of("invalid (json )?schema|grammar")


def dialect_of(model: ModelSettings) -> Dialect:
    url = model.base_url or OPENAI_URL
    found = (known for known in SERVERS.values() if known.address and re.search(known.address, url))
    dialect = SERVERS[model.server] if model.server else next(found, SERVERS["other"])
    structure, tools = model.structured_output or dialect.structure, model.native_tools is not False
    dialect = replace(dialect, structure=structure, tools=tools, api=model.api or "chat")
    if not model.vision:
        dialect = replace(dialect, images=False, pdfs=False)
    dialect = replace(dialect, **model.learnt)
    return dialect if model.native_tools is None else replace(dialect, prefers_json=False)


def address_of(model: ModelSettings) -> Address:
    """Azure's portal gives an address with the route and an `?api-version=` in it."""
    url, _, query = (model.base_url or OPENAI_URL).partition("?")
    url = re.sub(r"(/chat/completions|/responses)?/*$", "", url)
    azure = "api-version=" in query or bool(re.match(r"https://[^/]+\.azure\.com(/|$)", url))
    return Address(url, dict(parse_qsl(query, keep_blank_values=True)), azure)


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
