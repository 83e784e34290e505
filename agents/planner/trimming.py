"""Shorten one entry of a transcript. JSON stays valid, and a cut result says where the rest is."""

from contextlib import suppress
from dataclasses import replace

from pentabus.agents.models.text import as_text, clip, count_tokens
from pentabus.agents.planner.transcript import counted
from pentabus.agents.planner.turns.memo import Entry
from pentabus.shared.settings.agents import Weights
from pentabus.shared.values import Json, dump, load

LEAST = 32  # a value cut to fewer tokens is useless


def cut(entry: Entry, unit: int, weights: Weights) -> Entry:
    """Allow each part of an entry `unit` tokens for each point of its weight."""
    results, replies = int(unit * weights.results), int(unit * weights.replies)
    if entry.role == "tool":
        return cut_result(entry, results)
    if entry.role == "user":
        text = entry.content
        if (short := clip(text, max(4 * results, 8 * LEAST))) is not text and entry.said:
            short = entry.said  # its context goes first
        return entry if short is text else counted(replace(entry, content=short))
    tokens = max(LEAST, int(unit * weights.arguments))
    calls = [replace(call, arguments=_trim_text(call.arguments, tokens)) for call in entry.calls]
    text, reasoning = trim(entry.content, replies), trim(entry.reasoning, replies)
    short_entry = replace(entry, content=text, reasoning=reasoning, calls=calls)
    return entry if short_entry == entry else counted(replace(short_entry, written=""))


def cut_result(entry: Entry, tokens: int) -> Entry:
    mark = f'\n[cut: read_result(id, offset) has all of "{entry.id}"]'
    text = entry.content.removesuffix(mark) if entry.cut else entry.content
    if (short := _trim_text(text, max(tokens, LEAST))) == text:
        return entry if entry.tokens else counted(entry)
    return counted(replace(entry, content=short + mark, cut=True))


def _trim_text(text: str, tokens: int) -> str:
    if (short := clip(text, tokens)) is not text and text.startswith(("[", "{")):
        with suppress(ValueError):
            return as_text(trim(load(text), tokens))
    return short


def trim(value: Json, tokens: int) -> Json:
    """Shorten a value to about `tokens`. Lists and objects keep their form, and their ends."""
    if isinstance(value, str):
        return clip(value, max(tokens, LEAST))
    if not isinstance(value, dict | list) or clip(text := dump(value), tokens) is text:
        return value
    listed = isinstance(value, list)
    if tokens < LEAST:
        return f"[{len(value):,} {'items' if listed else 'fields'} not shown]"
    entries: list[Json] = [*enumerate(value)] if isinstance(value, list) else [*value.items()]
    each = min(len(text) // len(entries) // 2 + 2, 2 * LEAST if listed else LEAST // 2)
    shown = max(2, tokens // each)
    head, gap = shown - (shown + 2) // 4, len(entries) - shown
    if gap > 0:
        entries[head : head + gap] = [("…", f"[{gap:,} more not shown]")]
    for done, at in enumerate(sorted(range(len(entries)), key=lambda i: len(dump(entries[i][1])))):
        key, child = clip(str(entries[at][0]), LEAST), entries[at][1]
        entries[at] = key, trim(child, tokens // (len(entries) - done))
        tokens -= count_tokens(dump(entries[at][1] if listed else entries[at]))
    return [child for _, child in entries] if listed else dict(entries)
