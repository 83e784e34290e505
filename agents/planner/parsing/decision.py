"""Parse a model's reply into tool calls or a final answer, and give each call a node's id.

A model is asked for calls with a `name` and `arguments`, the form that it was trained on. Nodes in
the form of a job file are accepted too.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, pairwise

from pentabus.agents.builtin.quoting import SQL_QUOTED
from pentabus.agents.models.text import json_values
from pentabus.shared.errors import InputError
from pentabus.shared.plan import RESERVED, Node
from pentabus.shared.values import Json

_FIELDS = {"name": "action", "arguments": "input"}


@dataclass(slots=True)
class Decision:
    """Calls, a reply, or the reason why the goal cannot be reached."""

    calls: list[Json] = field(default_factory=list)
    reply: Json = None
    cannot: str | None = None
    # It came with a `thought` or under `next`, so the model expects to see what its calls return.
    # A bare list of calls is a whole plan, whose last result is the job's.
    goes_on: bool = False


def find_decision(text: str) -> Decision:
    """Return the first JSON in a text that is meant as a list of calls, or as a reply."""
    fallback: Decision | None = None  # used unless a clearer match follows
    for value in json_values(text):
        goes_on = isinstance(value, dict) and bool(value.keys() & {"thought", "next"})
        if goes_on:
            value = value.get("next") or value
        if isinstance(value, dict) and isinstance(value.get("sql"), str):
            queries = [{"name": "query", "arguments": {"sql": q}} for q in _selects(value["sql"])]
            return Decision(queries, goes_on=True)
        if isinstance(value, dict):
            listed = value.get("calls", value.get("nodes", value.get("plan")))
            if value.get("reply") not in (None, "") and not listed:
                return Decision(reply=value["reply"], goes_on=goes_on)
            if value.get("impossible") and not listed:
                return Decision(cannot=str(value["impossible"]), goes_on=goes_on)
            lone = value.keys() & {"action", "arguments"} or {"id", "plan"} <= value.keys()
            value = [value] if lone or ("name" in value and not listed) else listed
        if isinstance(value, list):
            keys = {key for call in value if isinstance(call, dict) for key in call}
            if keys & {"action", "arguments", "plan"}:
                return Decision(value, goes_on=goes_on)
            if not (fallback and fallback.calls) and (keys & {"id", "name"} or not value):
                fallback = Decision(value, goes_on=goes_on)
    if fallback and fallback.calls:
        return fallback
    if fallback:
        raise InputError('it has no calls; to answer without a tool, write {"reply": "..."}')
    raise InputError('it must be JSON in the form that was asked for, with "calls" or "reply"')


def _selects(sql: str) -> list[str]:
    """Split several SELECTs, since a call of `query` gives only the last one's result."""
    breaks = re.finditer(rf"(?i){SQL_QUOTED}|(?P<end>;)\s*(?=SELECT\b)", sql)
    starts = [0, *(found.end() for found in breaks if found["end"])]
    return [sql[start:end] for start, end in pairwise([*starts, len(sql)])]


class Namer:
    """Converts one plan's calls to node fields.

    A call with no id is named after its tool. If it repeats a finished node, it takes that id.
    """

    def __init__(self, finished: Mapping[str, Node], mend: Callable[[str, Json], Json]) -> None:
        self._mend = mend
        self._finished = finished
        self._taken: set[str] = set()
        self._unused: dict[str, Iterator[str]] = {}

    def as_node(self, call: Json) -> Json:
        if not isinstance(call, dict):
            return call
        # Servers that enforce a schema strictly write null for each field that is left out.
        node = {_FIELDS.get(key) or key: v for key, v in call.items() if v not in (None, {})}
        if "input" in node:
            node["input"] = self._mend(str(node.get("action")), node["input"])
        if "id" not in node and isinstance(tool := node.get("action"), str):
            names = chain(self._repeated(node), self._fresh(id_for(tool)))
            node["id"] = next(id for id in names if id not in self._taken)
        self._taken.add(str(node.get("id")))
        return node

    def _repeated(self, node: dict[str, Json]) -> Iterator[str]:
        for id, done in self._finished.items():
            alike = done.action == node["action"] and id not in self._taken
            if alike and done.model_dump(exclude_defaults=True) == node | {"id": id}:
                yield id

    def _fresh(self, stem: str) -> Iterator[str]:
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        free = (id for id in names if id not in self._finished and id not in RESERVED)
        return self._unused.setdefault(stem, free)


def id_for(tool: str) -> str:
    return re.sub(r"\W|^\d", "_", tool[:64], flags=re.ASCII)
