"""Assemble a reply from chat completion chunks, in all the forms that servers send."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from pentabus.agents.models.protocol.calls_in_text import WrittenCalls, refused_calls
from pentabus.agents.models.protocol.plain_names import true_name
from pentabus.agents.models.protocol.reasoning import (
    BLOCKS,
    DETAILS,
    ITEMS,
    ThoughtFilter,
    join_details,
)
from pentabus.agents.models.protocol.tool_calls import Piece, ToolCall, ToolCalls
from pentabus.agents.models.providers.quirks import THOUGHT_OUT, Dialect
from pentabus.agents.models.text import count_tokens, whole_characters
from pentabus.shared.values import Json


class _Part(BaseModel):
    text: str | None = None
    thinking: "list[_Part] | str | None" = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None  # Mistral sends parts
    refusal: str | None = None
    reasoning: Json = None
    reasoning_content: Json = None
    reasoning_details: list[dict[str, Json]] | None = None
    tool_calls: list[Piece] | None = None


class _Choice(BaseModel):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Details(BaseModel):
    cached_tokens: int | None = Field(default=None, ge=0)
    cache_write_tokens: int | None = Field(default=None, ge=0)
    cache_creation_input_tokens: int | None = Field(default=None, ge=0)  # Qwen's
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = Field(default=None, ge=0)
    completion_tokens: int | None = Field(default=None, ge=0)
    total_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = Field(default=None, ge=0)  # DeepSeek's
    cached_tokens: int | None = Field(default=None, ge=0)  # Moonshot's, Together's
    cache_creation_input_tokens: int | None = Field(default=None, ge=0)  # LiteLLM's


class Chunk(BaseModel):
    """A piece of a stream, or a whole reply. The SDK checks neither."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    system_fingerprint: Json = None
    # The rest are ours, for what the Responses API and the Messages API send.
    busy: bool = False  # the model is still writing an item that will arrive whole
    may_pause: bool = False  # the model is at work on something that is not streamed
    output_item: dict[str, Json] | None = None
    thinking_blocks: Json = None


def delta(**fields: Json) -> dict[str, Json]:
    return {"choices": [{"delta": fields}]}


@dataclass(slots=True)
class Completion:
    text: str
    finish: str
    counted: tuple[int, int] | None  # tokens of prompt and completion, if the server says
    said: str  # all output, with reasoning and calls, to estimate its tokens
    calls: list[ToolCall]
    reasoning: str  # if it is of a kind that its server wants back as text
    cached: tuple[int, int] = (0, 0)  # tokens of the prompt read from a cache, and put in one

    @property
    def message(self) -> dict[str, Json]:
        calls = [call.as_sent() for call in self.calls]
        parts = {"tool_calls": calls, "reasoning_content": self.reasoning}
        return {"role": "assistant", "content": self.text, **{k: v for k, v in parts.items() if v}}


class Reader:
    def __init__(self, tools: list[Json], dialect: Dialect) -> None:
        self.finish: str | None = None
        self.counted: tuple[int, int] | None = None
        self.is_ollamas = False
        self.size = 0  # characters received, with reasoning and calls
        self.thoughts = ThoughtFilter(dialect.opens_in_thought)
        self._keeps_reasoning = dialect.plain_reasoning
        functions = [tool["function"] for tool in tools if "function" in tool]
        self._schemas = {one["name"]: one.get("parameters", {}) for one in functions}
        self._calls, self._written = ToolCalls(), WrittenCalls(self._schemas)
        self._text, self._said, self._reasoning = list[str](), list[str](), list[str]()
        self._thinking: list[str] = []
        self._carried: dict[str, Json] = {DETAILS: [], ITEMS: []}
        self._cached = (0, 0)
        self._held_taken = 0
        self._surrogate = ""  # a high surrogate, whose other half is in the next chunk
        self._reasoned = self._refused = False

    @property
    def thinking(self) -> str:
        """The model's reasoning so far, in whichever form it came."""
        return whole_characters("".join(self._thinking)) + self.thoughts.dropped

    @property
    def received(self) -> str:
        """Its text and calls so far."""
        calls = (f"{call.name} {call.arguments}" for call in self._calls.calls)
        parts = "".join(self._text) + self._written.held, *calls
        return whole_characters("\n".join(filter(None, parts)))

    def feed(self, chunk: Chunk) -> str:
        """Return the text that a chunk adds for the listener."""
        self.is_ollamas |= chunk.system_fingerprint == "fp_ollama"
        if chunk.usage:
            self._count(chunk.usage)
        if chunk.output_item:
            self._carried[ITEMS].append(chunk.output_item)
        if chunk.thinking_blocks:
            self._carried[BLOCKS], self._reasoned = chunk.thinking_blocks, True
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        whole = choice.message and not choice.delta
        reason = (choice.finish_reason or "").partition(":")[0]  # Gemini adds a cause
        self.finish = reason or ("stop" if whole else self.finish)
        words = choice.delta or choice.message or _Message()
        content, thought = _split(words.content)
        thought = thought or words.reasoning or words.reasoning_content or ""
        self._thinking.append(str(thought))
        self._reasoned |= bool(thought or words.reasoning_details)
        if words.refusal:
            self._refused, self.finish = True, "content_filter"
        self._reasoning.append(
            str(thought if self._keeps_reasoning else words.reasoning_content or "")
        )
        self._carried[DETAILS] += words.reasoning_details or ()
        called = "".join(map(self._calls.feed, words.tool_calls or ()))
        self._said.append(f"{thought}{words.refusal or ''}{content}{called}")
        self.size += len(self._said[-1])
        return self._visible_text(content)

    def take_held(self) -> tuple[str | None, str] | None:
        """Return what is new of the first call's arguments, with its tool, or of held-back text."""
        first = self._calls.calls[0] if self._calls.calls else None
        held = first.arguments if first else self._written.held
        if held == "{}":  # the true arguments may still follow
            return None
        new, self._held_taken = held[self._held_taken :], len(held)
        return (first.name if first else None, new) if new else None

    def salvage(self, written: str) -> bool:
        """End the reply with the calls in a text that the server refused. False if it has none."""
        calls = refused_calls(written, self._schemas) if not self._calls.calls else []
        if calls:
            self._calls.calls, self.finish = calls, "stop"
            self._said.append(written)
        return bool(calls)

    def close(self) -> tuple[str, Completion]:
        """Return the last text for the listener, and the reply."""
        finish = "content_filter" if self._refused else self.finish or "stop"
        spoken = self._written.feed(self.thoughts.finish(cut=finish == "length"))
        rest, written = self._written.finish()
        text, calls = "".join([*self._text, spoken, rest]), self._calls.calls or written
        for call in calls:
            call.name = true_name(call.name, self._schemas)
            call.arguments = whole_characters(call.arguments)
            call.mend(self._schemas.get(call.name, {}))
        self._carried[DETAILS] = join_details(self._carried[DETAILS])
        if calls and (carried := {key: value for key, value in self._carried.items() if value}):
            calls[0].extra = (calls[0].extra if isinstance(calls[0].extra, dict) else {}) | carried
        said, reasoning = (whole_characters("".join(t)) for t in (self._said, self._reasoning))
        if finish == "length" and self._is_mostly_reasoning(text, calls, said):
            finish = THOUGHT_OUT
        return spoken + rest, Completion(
            text, finish, self.counted, said, calls, reasoning, self._cached
        )

    def _visible_text(self, content: str) -> str:
        content, self._surrogate = self._surrogate + content, ""
        if "\ud800" <= content[-1:] <= "\udbff":
            content, self._surrogate = content[:-1], content[-1]
        retracted = self.thoughts.retracted
        content = self.thoughts.feed(whole_characters(content))
        if self.thoughts.retracted and not retracted:
            self._text, self._written = [], WrittenCalls(self._schemas)
        self._text.append(self._written.feed(content))
        return self._text[-1]

    def _count(self, usage: _Usage) -> None:
        if not usage.prompt_tokens:
            return
        # Gemini leaves its thoughts out of completion_tokens, and bills them.
        rest = (usage.total_tokens or 0) - usage.prompt_tokens
        self.counted = usage.prompt_tokens, max(usage.completion_tokens or 0, rest)
        prompt = usage.prompt_tokens_details or _Details()
        read = prompt.cached_tokens or usage.prompt_cache_hit_tokens or usage.cached_tokens
        written = prompt.cache_write_tokens or prompt.cache_creation_input_tokens
        self._cached = read or 0, written or usage.cache_creation_input_tokens or 0
        hidden = (usage.completion_tokens_details or _Details()).reasoning_tokens
        self._reasoned |= bool(hidden) or rest > (usage.completion_tokens or 0)

    def _is_mostly_reasoning(self, text: str, calls: list[ToolCall], said: str) -> bool:
        shown = count_tokens(text) + sum(count_tokens(call.arguments) for call in calls)
        spent = max(self.counted[1] if self.counted else 0, count_tokens(said))
        return (self._reasoned or self.thoughts.thought) and shown < spent / 2


def _split(content: str | list[_Part] | None) -> tuple[str, str]:
    """Return a content's text and its thoughts."""
    if not isinstance(content, list):
        return content or "", ""
    text = "".join(part.text or "" for part in content)
    return text, "".join(_split(part.thinking)[0] for part in content)
