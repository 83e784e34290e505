"""Add to a request what its server needs in order to cache the prompt."""

from hashlib import sha256

from pentabus.agents.models.providers.quirks import Dialect
from pentabus.shared.values import Json, dump

MARK = "cache_control"
_INSTRUCTIONS = ("system", "developer")


def with_caching(body: dict[str, Json], dialect: Dialect) -> dict[str, Json]:
    """Take and return a request in the chat protocol's form. What its caller has chosen stays."""
    if not dialect.caching:
        return body
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    opening = next((at for at, role in enumerate(roles) if role not in _INSTRUCTIONS), len(roles))
    goes_on = "tools" in body or "assistant" in roles  # a later request will begin with this one
    if dialect.caching == "key" and goes_on:
        # A key for each transcript: a key that gets many requests is spread over several caches.
        key = sha256(dump(messages[: opening + 1]).encode()).hexdigest()[:32]
        return {"prompt_cache_key": key} | body
    if dialect.caching != "marks" or _has_marks(body):
        return body
    ends = {opening - 1}
    if goes_on:  # a write costs extra, so a lone question gets no mark
        # A server looks only 20 blocks back from a mark, so the last request's end gets one too.
        reply = max((at for at, role in enumerate(roles) if role == "assistant"), default=0)
        ends |= {reply - 1, len(messages) - 1}
    return body | {"messages": [_marked(m) if at in ends else m for at, m in enumerate(messages)]}


def _has_marks(body: dict[str, Json]) -> bool:
    lists = [m["content"] for m in body["messages"] if isinstance(m.get("content"), list)]
    return MARK in body or any(MARK in part for parts in lists for part in parts)


def _marked(message: dict[str, Json]) -> dict[str, Json]:
    if not (content := message.get("content")):
        return message
    *parts, last = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return message | {"content": [*parts, last | {MARK: {"type": "ephemeral"}}]}
