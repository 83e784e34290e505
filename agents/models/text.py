"""Text helpers for model calls: load prompts, count and clip tokens, find JSON in a reply."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NoReturn, NotRequired, TypedDict

from pentabus.shared.errors import InputError
from pentabus.shared.values import Json, dump

# Tokenizers differ, so this errs high: a token for each digit, symbol, or four letters.
_TOKEN = re.compile(r" ?[A-Za-z]{1,4}| ?\S|\s{1,4}")
_LONGEST_TOKEN = 5
_PUNCTUATION = re.compile(r'[][{}":,]{2,4}')
_OPENING = re.compile(r"[\[{]")
_MOST_FALSE_STARTS = 1000
_PART_TOKENS = 1500  # of an image


class Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: NotRequired[list[dict[str, Json]]]
    tool_call_id: NotRequired[str]
    reasoning_content: NotRequired[str]


@cache
def prompt_file(path: str) -> str:
    """Read a prompt, by its path in `agents/`."""
    return (Path(__file__).parent.parent / path).read_text("utf-8").strip()


def turns(examples: Sequence[Json]) -> list[Message]:
    """Format few-shot examples as earlier turns, which small models follow better than rules."""
    messages: list[Message] = []
    for example in examples:
        messages.append({"role": "user", "content": example["request"]})
        # No spaces: under Ollama's repeat penalty they become tokens that corrupt the next value.
        messages.append({"role": "assistant", "content": dump(example["reply"])})
    return messages


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else dump(value)


def plain_text(content: Json) -> str:
    """A message's content may be text, parts, or missing."""
    if isinstance(content, list):
        return "\n".join(part.get("text") or "" for part in content)
    return content or ""


def count_tokens(text: str) -> int:
    return _TOKEN.subn("", text)[1]


def message_tokens(message: Message) -> int:
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    content: Json = message.get("content") or ""  # a user's own client may send parts, or none
    if isinstance(content, list):
        content = "\n".join(part.get("text") or "." * _PART_TOKENS for part in content)
    texts = [content, message.get("reasoning_content") or ""]
    texts += [call[key] for call in calls for key in ("name", "arguments")]
    return 8 + 16 * len(calls) + sum(map(count_tokens, texts))


def prompt_tokens(messages: Sequence[Message], tools: Sequence[Json] = ()) -> int:
    return 32 + sum(map(message_tokens, messages)) + sum(map(schema_tokens, tools))


def schema_tokens(schema: Json) -> int:
    """Count a run of JSON punctuation, such as `":{"`, as one token, as tokenizers do."""
    return count_tokens(_PUNCTUATION.sub(",", dump(schema)))


def clip(text: str, tokens: int) -> str:
    """Keep about `tokens` of a text, from its start and its end, and say what is left out."""
    if len(text) <= tokens:
        return text
    window = max(tokens, 1) * _LONGEST_TOKEN + 1
    head = _TOKEN.findall(text[:window])
    if len(head) <= max(tokens, 1):
        return text
    kept = max(tokens - 20, 0) // 4
    start = "".join(head[: 3 * kept])
    end = "".join(_TOKEN.findall(text[-window:])[-kept:]) if kept else ""
    short = f"{start}[{len(text) - len(start) - len(end):,} characters not shown]{end}"
    return min(short, text, key=len)


def share(texts: Sequence[str], tokens: int) -> list[str]:
    """Clip texts to `tokens` in all. Short ones leave their spare tokens to the longer ones."""
    clipped = list(texts)
    for done, place in enumerate(sorted(range(len(texts)), key=lambda i: len(texts[i]))):
        clipped[place] = clip(texts[place], tokens // (len(texts) - done))
        tokens -= count_tokens(clipped[place])
    return clipped


def json_values(text: str) -> Iterator[Json]:
    """Yield the JSON in a reply: all of it, or else each outermost list and object in it.

    Having yielded all, raise an InputError that says what is broken, if something is.
    """
    return (value for value, _, _ in json_spans(text))


def json_spans(text: str) -> Iterator[tuple[Json, int, int]]:
    """As `json_values`, with the place where each starts and ends."""
    decoder = json.JSONDecoder(strict=False, parse_constant=_refuse_constant)
    bare = re.sub(r"\A```(json)?|```\Z", "", text.strip())
    try:
        whole = decoder.decode(bare)
    except (ValueError, RecursionError):
        pass
    else:
        yield _serializable(whole), 0, len(text)
        return
    position, faults = 0, list[json.JSONDecodeError]()
    while (opening := _OPENING.search(text, position)) and len(faults) < _MOST_FALSE_STARTS:
        try:
            value, position = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            position = min(max(error.pos, opening.end()), len(text))
            if text[opening.end() : position + 1].lstrip()[:1] in ('"', "{", "'"):
                # This was meant as JSON, so skip the rest of it, up to the next code fence.
                position = (text + "\n```").index("\n```", position)
                faults.insert(0, error)
            else:
                faults.append(error)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the JSON cannot be read: {error}") from None
        else:
            yield _serializable(value), opening.start(), position
    if faults:
        fault = faults[0]
        raise InputError(f"broken JSON at line {fault.lineno}, column {fault.colno}: {fault.msg}")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _serializable(value: Json) -> Json:
    try:
        dump(value)
    except ValueError as error:  # half of a surrogate pair, or too deep
        raise InputError(f"the JSON cannot be read: {error}") from None
    return value


def whole_characters(text: str) -> str:
    """Join UTF-16 surrogate pairs, and replace lone surrogates, which cannot be stored."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
