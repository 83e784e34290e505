"""How OpenAI-compatible servers differ: what is known ahead, and what a refusal teaches."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True, slots=True)
class Dialect:
    address: str | None = None  # a pattern for the server's usual base URL
    structure: Literal["json_schema", "json_object", "plain"] = "json_schema"
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    temperature: bool = True
    reasoning: bool = True
    tools: bool = True
    stream: bool = True
    stream_options: bool = True
    quota_returns: bool = False  # its `insufficient_quota` is a rate limit, not an empty account
    truncates: bool = False  # it cuts a prompt that is too long, and says nothing
    wants_thoughts: bool = False  # beside tools, each past reply needs a `reasoning_content`


# Gemini, vLLM and llama.cpp differ only in their replies, which `exchange` reads in all forms.
SERVERS = {
    "openai": Dialect(r"//api\.openai\.com/", limit_field="max_completion_tokens"),
    "deepseek": Dialect(r"//api\.deepseek\.com", structure="json_object", wants_thoughts=True),
    "qwen": Dialect(r"//dashscope[\w.-]*\.aliyuncs\.com", quota_returns=True),
    "ollama": Dialect(r":11434\b", truncates=True),
    "other": Dialect(),
}

_UNSUPPORTED = r"(?=.*(support|unknown|unrecogni|not permitted|not allowed|extra))"
# A pattern in a refusal, the field of Dialect that it is about, and the value to try instead.
_LESSONS: tuple[tuple[str, str, Json], ...] = (
    (_UNSUPPORTED + r".*\bmax_tokens", "limit_field", "max_completion_tokens"),
    (_UNSUPPORTED + r".*max_completion_tokens", "limit_field", "max_tokens"),
    (r".*temperature", "temperature", False),
    (r".*(reasoning_effort|support thinking)", "reasoning", False),
    (r".*(stream_options|include_usage)", "stream_options", False),
    (r".*\bstream(ing)?\b", "stream", False),
)
OVERFLOW = re.compile(
    "exceeds the context window|maximum context length|range of input length|input token count"
    "|exceed_context_size_error|context_length_exceeded|maximum model length"
    "|context length is only",
    re.IGNORECASE,
)
NO_TOOLS = re.compile(
    r"not support\w* (for )?(tool|function)|tools?\W* (\w+ ){0,2}(not |un)support"
    "|enable-auto-tool-choice|requires --jinja|tools with reasoning",
    re.IGNORECASE,
)
# Gemini's bad key and Qwen's empty account, which both come as a 400.
SHUT_OUT = re.compile("API_KEY_INVALID|API key not valid|Arrearage")
# Finish reasons that mean a failure: OpenRouter's, vLLM's, DeepSeek's two, and Gemini's.
BROKEN_OFF = ("error", "abort", "aborted", "insufficient_system_resource", "function_call_filter")
ABOUT_STRUCTURE = re.compile("response_format|json_schema|json_object|grammar", re.IGNORECASE)
ABOUT_ONE_SCHEMA = re.compile("invalid (json )?schema|grammar", re.IGNORECASE)


def dialect_of(model: ModelSettings) -> Dialect:
    url = model.base_url or OPENAI_URL
    found = (known for known in SERVERS.values() if re.search(known.address or "", url))
    dialect = SERVERS[model.server] if model.server else next(found)
    structure = model.structured_output or dialect.structure
    dialect = replace(dialect, structure=structure, tools=model.native_tools)
    return replace(dialect, **model.learnt)


def lesson(refusal: str, dialect: Dialect, structured: bool) -> dict[str, Json]:
    """Return what to change in `dialect` after a refused request; nothing if nothing is left."""
    # A refusal may quote the whole request, and so mention parameters that it has no quarrel with.
    named = structured and ABOUT_STRUCTURE.search(refusal)
    for pattern, field, value in () if named else _LESSONS:
        if getattr(dialect, field) != value and re.match(pattern, refusal, re.I | re.S):
            return {field: value}
    if structured:  # servers word this refusal in too many ways to list
        return {"structure": "json_object" if dialect.structure == "json_schema" else "plain"}
    return {}
