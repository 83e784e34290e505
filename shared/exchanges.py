"""Store of a model request only what it adds to an earlier one, and put it together again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pentabus.shared.records import Base, Exchange

_LARGE_FIELDS = ("tools", "response_format")
_TRIMMED = "(The earlier messages were dropped when this job's workflow continued as new.)"


def shortened(exchange: Exchange, earlier: Exchange | None) -> Exchange:
    """Leave out what `earlier` has, which must be the last one that its attempt has stored."""
    if earlier is None:
        return exchange
    request, old = exchange.request, earlier.request
    messages, before = request.get("messages", []), old.get("messages", [])
    count = len(before)
    if messages[:count] != before:
        pairs = enumerate(zip(messages, before, strict=False))
        count = next((at for at, (one, other) in pairs if one != other), len(messages))
    fields = [name for name in _LARGE_FIELDS if name in request and request[name] == old.get(name)]
    if not (count or fields):
        return exchange
    request = request | dict.fromkeys(fields) | {"messages": messages[count:]}
    base = Base(earlier.node, earlier.attempt, count, fields)
    return replace(exchange, request=request, base=base)


def all_shortened(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """Base each on the one before it in its group of nodes."""
    latest: dict[str, Exchange] = {}
    for exchange in exchanges:
        group = exchange.node.rpartition(".")[0]
        yield shortened(exchange, latest.get(group))
        latest[group] = exchange


def made_whole(stored: Iterable[Exchange]) -> list[Exchange]:
    """Take a job's exchanges in their stored order. Their requests then share their messages."""
    exchanges, latest = list(stored), dict[tuple[str, int], Exchange]()
    for exchange in exchanges:
        if base := exchange.base:
            request, exchange.base = exchange.request, None
            if earlier := latest.get((base.node, base.attempt)):
                request |= {name: earlier.request.get(name) for name in base.fields}
                request["messages"][:0] = earlier.request["messages"][: base.messages]
            else:  # the later ones count on the places of their messages
                request["messages"][:0] = [{"role": "system", "content": _TRIMMED}] * base.messages
        latest[exchange.node, exchange.attempt] = exchange
    return exchanges
