"""Score a job: compare its calls, status and output with what its case expects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import networkx

from pentabus.evals.cases import Case, CaseCall
from pentabus.shared import expressions
from pentabus.shared.catalog import allows
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.result import Result
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json, dump, shorten

Kind = Literal["wrong_calls", "missed_calls", "repeated_calls", "wrong_endings"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(slots=True)
class Score:
    name: str
    status: str
    output: Json
    error: str | None
    calls: list[dict[str, Json]]  # each a `tool` and its `arguments`
    model_calls: int
    prompt_tokens: int
    completion_tokens: int
    usd: float
    seconds: float
    faults: dict[Kind, list[str]] = field(default_factory=dict)  # none if the case passed
    unpriced: bool = False  # `usd` leaves out a model whose price is not known


def totals(scores: Sequence[Score]) -> dict[str, float]:
    spent = ("model_calls", "prompt_tokens", "completion_tokens", "usd", "seconds")
    return {
        "cases": len(scores),
        "passed": sum(not score.faults for score in scores),
        **{kind: sum(len(score.faults.get(kind, ())) for score in scores) for kind in KINDS},
        **{name: round(sum(getattr(score, name) for score in scores), 6) for name in spent},
    }


def calls_made(snapshot: Snapshot) -> list[CaseCall]:
    """The calls of tools and agents that started or wait for approval, by any agent of the job."""
    return [
        CaseCall(tool=node.action, arguments=node.arguments)
        for node in snapshot.nodes.values()
        if node.kind == "work"
        and node.definition.node.action
        and node.definition.node.for_each is None
        and (node.state.attempts or node.state.asks_person)
        and node.state.status != "skipped"
        and not node.state.kept_from
    ]


def call_faults(case: Case, made: list[CaseCall]) -> dict[Kind, list[str]]:
    # Bipartite matching: a greedy match could use up the only call that a stricter entry accepts.
    graph: networkx.Graph[int] = networkx.Graph()
    graph.add_nodes_from(wanted := [~at for at in range(len(case.calls))])
    graph.add_edges_from(
        (~at, index)
        for at, expected in enumerate(case.calls)
        for index, call in enumerate(made)
        if allows([expected.tool], call.tool) and _matches(call.arguments, expected.arguments)
    )
    matched = networkx.bipartite.maximum_matching(graph, wanted)
    faults: dict[Kind, list[str]] = {kind: [] for kind in KINDS}
    faults["missed_calls"] = [str(case.calls[~at]) for at in wanted if at not in matched]
    seen = [call for index, call in enumerate(made) if index in matched]
    watched = [*case.not_calls, *(call.tool for call in case.calls)]
    for call in (call for index, call in enumerate(made) if index not in matched):
        if call in seen:
            faults["repeated_calls"].append(str(call))
        elif allows(watched, call.tool) and not (case.asks and call.tool == "ask_human"):
            faults["wrong_calls"].append(str(call))
        seen.append(call)
    return faults


async def ending_faults(case: Case, result: Result, limits: Limits) -> list[str]:
    questioned = any(waiting.needs == "answer" for waiting in result.waiting)
    status = case.status or ("waiting" if case.asks and questioned else "done")
    if result.status != status:
        why = result.error or ", ".join(f"{w.action} needs an {w.needs}" for w in result.waiting)
        return [f"it is {result.status}, not {status}{': ' if why else ''}{shorten(why, 400)}"]
    shown = shorten(dump(result.output), 200)
    in_words = isinstance(result.output, str) and any(mark in result.output for mark in "?？؟")
    if case.asks and not (questioned or in_words):
        return [f"it asked nothing, and gave {shown}"]
    if "output" in case.model_fields_set and not _matches(result.output, case.output):
        return [f"the output is {shown}, not {shorten(dump(case.output), 200)}"]
    if case.check is not None:
        scope = {"output": result.output, "inputs": case.inputs}
        try:
            if await expressions.evaluate(case.check, scope, limits) is not True:
                return [f"`{case.check}` is not true of {shown}"]
        except InputError as error:
            return [f"{error}; the output is {shown}"]
    return []


def _matches(value: Json, expected: Json) -> bool:
    """Equal, except that an object may have more keys than those expected."""
    if isinstance(expected, dict) and isinstance(value, dict):
        return all(key in value and _matches(value[key], part) for key, part in expected.items())
    if isinstance(expected, list) and isinstance(value, list):
        return len(value) == len(expected) and all(map(_matches, value, expected))
    return bool(value == expected) and isinstance(value, bool) == isinstance(expected, bool)
