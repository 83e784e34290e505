"""Recognise a step in a replay, by all that it was given, and say how two steps differ."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pentabus.agents.tools.toolbox.codec import same_arguments
from pentabus.agents.tools.toolbox.exact import identity
from pentabus.agents.workflows.journal import Step
from pentabus.shared.plan import Node
from pentabus.shared.plans.workflows import ONCE, SLEEP
from pentabus.shared.values import Json, dump, shorten, shown


class Calls:
    """The steps that the code has asked for at one position."""

    def __init__(self) -> None:
        self._by_key: defaultdict[str, deque[Step]] = defaultdict(deque)

    def __iter__(self) -> Iterator[Step]:
        return chain.from_iterable(self._by_key.values())

    def add(self, step: Step) -> None:
        self._by_key[_key(step.node)].append(step)

    def take(self, recorded: Node) -> Step | None:
        alike = self._by_key[_key(recorded)]
        if step := next((one for one in alike if _same(recorded, one.node)), None):
            alike.remove(step)
        elif step := next((s for s in self if s.unordered and _same_set(recorded, s.node)), None):
            self._by_key[_key(step.node)].remove(step)
        return step


def _key(node: Node) -> str:
    """Equal for steps that may be the same. 0.2.0 recorded less of these two kinds."""
    given = shown(node.input)
    if node.action in (ONCE, SLEEP):
        given = given.get("function") or float(given.get("seconds") or 0)
    return json.dumps([node.action, given], sort_keys=True)


def _same(recorded: Node, new: Node) -> bool:
    if recorded.action == ONCE:
        return recorded.input.get("given") in (None, new.input["given"])
    return recorded.action == SLEEP or same_arguments(recorded.input, new.input)


def holds_set(arguments: dict[str, Any]) -> bool:
    return any(f'{{"${kind}":' in dump(identity(arguments)) for kind in ("set", "frozenset"))


def _same_set(recorded: Node, new: Node) -> bool:
    """0.2.0 recorded a set as a list, in whatever order it had."""

    def ordered(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: ordered(value[key]) for key in sorted(value)}
        return sorted(map(ordered, value), key=dump) if isinstance(value, list) else value

    return recorded.action == new.action and ordered(recorded.input) == ordered(shown(new.input))


def difference(place: str, recorded: Node | None, new: Node | None) -> str:
    def call(node: Node | None) -> str:
        return shorten(f"{node.action} {dump(shown(node.input))}", 500) if node else "no call"

    changed = f"{place} was {call(recorded)}, and is now {call(new)}"
    if recorded and new and _key(recorded) == _key(new):
        changed += ", with other arguments"
    return f"its code no longer makes the recorded calls. {changed}"
