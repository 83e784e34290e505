"""Measure long-term memory: how well it finds, and how fast.

python -m benchmarks.recall quality ../shared/data/memory/longmemeval_oracle.jsonl [--model NAME]
python -m benchmarks.recall speed ../shared/data/memory/longmemeval_oracle.jsonl
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
import zlib
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from pentabus.agents.memory.embeddings import Embedder
from pentabus.agents.memory.facts import Fact, Scope, new_fact
from pentabus.agents.memory.index import Vectors
from pentabus.agents.memory.store import SqlStore
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import PentabusError
from pentabus.shared.settings.memory import MemorySettings

Case = dict[str, Any]
TOP = 5
DIMENSIONS = 384


def read_cases(file: Path) -> list[Case]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def user_turns(cases: Sequence[Case]) -> list[Fact]:
    """Every user turn of all conversations, undistilled. Its `job` names its conversation."""
    facts = {}
    for case in cases:
        keys = ("haystack_session_ids", "haystack_dates", "haystack_sessions")
        for id, date, turns in zip(*(case[key] for key in keys), strict=True):
            at = datetime.strptime(date, "%Y/%m/%d (%a) %H:%M").replace(tzinfo=UTC).timestamp()
            said = (turn["content"] for turn in turns if turn["role"] == "user")
            facts[id] = [new_fact(Scope(), text, "conclusion", None, id, at) for text in said]
    return [fact for conversation in facts.values() for fact in conversation]


def quality(cases: Sequence[Case], folder: Path, model: str | None = None) -> dict[str, float]:
    """Count evidence conversations among the top five, which rank by their best turn."""
    facts, shares = user_turns(cases), []
    found = wanted = 0
    with closing(SqlStore(settings_from({"memory": {"embedding_model": model}}, folder))) as store:
        store.add(facts)
        store.catch_up(Scope())
        for case in cases:
            if not case["question_id"].endswith("_abs"):
                turns = store.search(Scope(), case["question"], len(facts))
                top = list(dict.fromkeys(turn.job for turn in turns))[:TOP]
                evidence = set(case["answer_session_ids"])
                hits = len(evidence.intersection(top))
                found, wanted = found + hits, wanted + len(evidence)
                shares.append(hits / len(evidence))
    return {
        "turns": len(facts),
        "questions": len(shares),
        "evidence conversations": wanted,
        "of them in the top five": found,
        "percent": 100 * found / wanted,
        "percent, as a mean over questions": 100 * statistics.mean(shares),
    }


class RandomVectors(Embedder):
    """Stands in for a model, whose time is no part of either search."""

    def __init__(self) -> None:
        self.name = "random"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        seeded = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        rows = np.array([each.standard_normal(DIMENSIONS, np.float32) for each in seeded])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return rows


def speed(cases: Sequence[Case], folder: Path, count: int) -> dict[str, float]:
    """Time a whole recall and a bare search of the same vectors in turns, in CPU time."""
    chance, embedder, now = random.Random(0), RandomVectors(), time.time()
    sentences = [s for turn in user_turns(cases) for s in re.split(r"(?<=[.?!]) ", turn.text)]
    kinds: Any = ("preference", "conclusion", "relation", "news", "data")
    facts = [
        new_fact(Scope(), f"{chance.choice(sentences)} #{n}", kinds[n % 5], said_at=now - 300 * n)
        for n in range(count)
    ]
    settings = settings_from({}, folder)
    with closing(SqlStore(settings, embedder)) as store:
        store.add(facts)
        store.catch_up(Scope())
    matrix = embedder.embed([fact.text for fact in facts])

    def bare(question: str) -> None:
        scores = matrix @ embedder.embed([question])[0]
        best = np.argpartition(scores, -TOP)[-TOP:]
        best[np.argsort(-scores[best])]

    with closing(SqlStore(settings, embedder)) as store:

        def recall(question: str) -> None:
            assert len(store.search(Scope(), question, TOP, settings.memory.preferences)) >= TOP

        def after_adding(question: str) -> None:
            store.add([new_fact(Scope(), f"{chance.choice(sentences)} #{chance.random()}")])
            recall(question)

        def timed(search: Any, question: str) -> float:
            start = time.process_time()
            search(question)
            return 1000 * (time.process_time() - start)

        first = timed(recall, cases[0]["question"])
        searches = (bare, recall, after_adding)
        rounds = [[timed(search, case["question"]) for search in searches] for case in cases * 3]
    numpy, ours, added = map(statistics.median, zip(*rounds, strict=True))
    return {
        "memories": count,
        "bare numpy, median ms": numpy,
        "recall, median ms": ours,
        "ratio": ours / numpy,
        "ratio, adding a memory before each recall": added / numpy,
        "a process's first recall, seconds": first / 1000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure long-term memory.")
    parser.add_argument("measure", choices=["quality", "speed"])
    parser.add_argument("cases", type=Path, help="LongMemEval cases, as JSON lines")
    parser.add_argument("--model", help="an embedding model for fastembed; by default BM25 alone")
    parser.add_argument("--count", type=int, default=100_000, help="memories, for `speed`")
    given = parser.parse_args()
    if not given.cases.is_file():
        parser.error(f"there is no file {given.cases}")
    if given.model:
        try:  # a recall would carry on without a model that fails
            Embedder(MemorySettings(embedding_model=given.model)).embed(["ready?"])
        except PentabusError as error:
            parser.error(str(error))
    cases = read_cases(given.cases)
    with tempfile.TemporaryDirectory() as folder:
        if given.measure == "quality":
            figures = quality(cases, Path(folder), given.model)
        else:
            figures = speed(cases, Path(folder), given.count)
    for name, value in figures.items():
        print(f"{name}: {round(value, 1):,}")


if __name__ == "__main__":
    main()
