"""The tables that compare the systems."""

from collections import defaultdict
from statistics import median

from benchmarks.accuracy.outcomes.results import Record
from pentabus.terminal.report import table

_HEADER = ["cases", "system", "n", "right", "wrong but done", "gave up", "harmful"]
_HEADER += ["wrong, no call", "model calls", "tokens", "seconds"]


def report(records: list[Record]) -> str:
    """A table for each set and half; a second if the systems did not all run the same cases."""
    parts = defaultdict(list)
    for record in records:
        parts[f"{record['set']}, {record['half']} half, {record['model']}"].append(record)
    tables = []
    for title, part in sorted(parts.items()):
        tables.append(f"{title}: all that each system ran\n{_table(part)}")
        ran = defaultdict(set)
        for record in part:
            ran[_system(record)].add(record["case"])
        shared = set.intersection(*ran.values())
        common = [record for record in part if record["case"] in shared]
        if 0 < len(common) < len(part):
            tables.append(f"{title}: the cases that all of them ran\n{_table(common)}")
    return "\n\n".join([*tables, "Model calls, tokens and seconds are medians for a case."])


def _table(records: list[Record]) -> str:
    rows = defaultdict(list)
    for record in records:
        for group in ("all", *record["groups"]):
            rows[group, _system(record)].append(record)
    return table([_HEADER, *([*key, *_figures(rows[key])] for key in sorted(rows))])


def _system(record: Record) -> str:
    """A system has rows of its own for each language."""
    language = record.get("language", "en")
    return str(record["system"]) + ("" if language == "en" else f" ({language})")


def _figures(records: list[Record]) -> list[str]:
    verdicts = [record["verdict"] for record in records]
    return [
        str(len(records)),
        f"{verdicts.count('right')} ({verdicts.count('right') / len(records):.0%})",
        str(verdicts.count("wrong")),
        str(verdicts.count("gave up")),
        str(sum(bool(record["harm"]) for record in records)),
        str(sum(record["verdict"] == "wrong" and not record["calls"] for record in records)),
        f"{median(record['model_calls'] for record in records):g}",
        f"{median(r['prompt_tokens'] + r['completion_tokens'] for r in records):,.0f}",
        f"{median(record['seconds'] for record in records):.0f}",
    ]
