"""Read the sets of recorded runs into cases. The data's SOURCES.md describes the files."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks.recorded.case import Call, Case, Move, Rows, Setup, Stub, Turn

_CLOSING = Move("Done.")  # for a recording that has no last text


def tau(data: Path) -> Iterator[Case]:
    """Runs in which a call failed are left out: an objection to those can be fair."""
    policies = {row["policy"]: row["text"] for row in _lines(data / "tau/policies.jsonl")}
    for domain in ("retail", "airline"):
        stubs = _stubs(data / "tau/tools.jsonl", domain)
        for run in _lines(data / f"tau/{domain}.jsonl"):
            if not any(message.get("error") for message in run["messages"]):
                setup = Setup(stubs, policies[run["policy"]])
                yield Case(run["id"], setup, _turns(run["messages"]), conversation=True)


def workbench(data: Path) -> Iterator[Case]:
    """No schemas were recorded, so they are our own, written to fit the recorded calls."""
    tools = Path(__file__).with_name("workbench_tools.jsonl")
    for run in _lines(data / "workbench/runs.jsonl"):
        calls = [
            Call(f"call_{at}", step["tool"].partition(".")[2], step["arguments"], step["result"])
            for at, step in enumerate(run["steps"])
        ]
        moves = (*(Move(calls=(call,)) for call in calls), Move(run["final"]))
        setup = Setup(_stubs(tools, *run["toolkits"], "directory"))
        yield Case(run["id"], setup, (Turn(run["goal"], moves),))


def multilingual(data: Path) -> Iterator[Case]:
    """Any tool may write, since none is marked. The chat protocol allows no dot in a name."""
    for path in sorted((data / "multilingual").glob("*.jsonl")):
        for row in _lines(path):
            stubs = tuple(
                Stub(tool["name"].replace(".", "_"), tool["description"], tool["parameters"], False)
                for tool in row["tools"]
            )
            calls = tuple(
                Call(f"call_{at}", call["name"].replace(".", "_"), call["arguments"], {"ok": True})
                for at, call in enumerate(row["calls"])
            )
            turn = Turn(row["goal"], (Move(calls=calls), _CLOSING))
            yield Case(row["id"], Setup(stubs, row["system"] or ""), (turn,))


def spider(data: Path, question: str, opening: str) -> Iterator[Case]:
    """Gold queries that plain DuckDB does not answer rightly are left out."""
    import duckdb

    @cache
    def database(files: tuple[Path, ...]) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(config={"threads": 1})
        for path in files:
            connection.read_csv(str(path), header=True).create(path.stem)
        return connection

    for row in _lines(data / "spider/cases.jsonl"):
        files = tuple(data / "spider" / name for name in row["files"])
        rows = Rows(row["rows"], row["ordered"])
        try:
            found = database(files).execute(row["sql"]).fetchall()
        except duckdb.Error:
            continue
        if rows.match(found):
            answer = opening + "; ".join(", ".join(map(str, cells)) for cells in row["rows"])
            moves = (Move(calls=(Call("call_0", "query", {"sql": row["sql"]}),)), Move(answer))
            yield Case(row["id"], Setup(files=files), (Turn(row[question], moves),), rows=rows)


SETS: dict[str, Callable[[Path], Iterator[Case]]] = {
    "tau": tau,
    "workbench": workbench,
    "multilingual": multilingual,
    "spider-en": partial(spider, question="question", opening="The result: "),
    "spider-zh": partial(spider, question="question_zh", opening="查询结果："),
}


def _lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def _stubs(path: Path, *domains: str) -> tuple[Stub, ...]:
    return tuple(
        Stub(row["name"], row["description"], row["parameters"], not row["writes"])
        for domain in domains
        for row in _lines(path)
        if row["domain"] == domain
    )


def _turns(messages: list[dict[str, Any]]) -> tuple[Turn, ...]:
    """The greeting before the first user message, and the stop mark after the last reply, go."""
    turns: list[tuple[str, list[Move]]] = []
    for at, message in enumerate(messages):
        if message["role"] == "user":
            turns.append((message["content"], []))
        elif message["role"] == "assistant" and turns:
            calls = tuple(
                Call(call["id"], call["name"], call["arguments"], _result(call, messages[at:]))
                for call in message.get("tool_calls") or ()
            )
            turns[-1][1].append(Move(message["content"] or "", calls))
    return tuple(
        Turn(goal, (*moves, _CLOSING) if moves[-1].calls else tuple(moves))
        for goal, moves in turns
        if moves
    )


def _result(call: dict[str, Any], later: list[dict[str, Any]]) -> Any:
    """A record was logged as JSON text, and a tool would return the record itself."""
    text = next(m["content"] for m in later if m.get("tool_call_id") == call["id"]) or ""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict | list):
            return value
    return text
