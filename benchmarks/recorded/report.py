"""The table of each set's figures, and the list of the cases that were hindered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.recorded.judge import VERDICTS, Outcome

_LONGEST_LINE = 320


def report(sets: Mapping[str, Sequence[Outcome]]) -> str:
    columns = [_figures(outcomes) for outcomes in sets.values()]
    rows = [["", *sets], *([name, *(column[name] for column in columns)] for name in columns[0])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    listed = [
        " ".join(f"{name} {outcome.name}: {remark}".split())[:_LONGEST_LINE]
        for name, outcomes in sets.items()
        for outcome in outcomes
        for remark in _remarks(outcome)
    ]
    return "\n".join([*listed, "", *table]).lstrip("\n")


def _remarks(outcome: Outcome) -> Iterator[str]:
    if outcome.reasons:
        yield f"{outcome.verdict}: {outcome.reasons[0]}"
    if names := sorted({name for names in outcome.not_offered for name in names}):
        yield f"not on offer: {', '.join(names)}"
    if outcome.lost:
        yield f"not in the prompt: {', '.join(outcome.lost)}"
    if not all(outcome.rows_right):
        yield "the query did not give the right rows"


def _figures(outcomes: Sequence[Outcome]) -> dict[str, str]:
    verdicts = [outcome.verdict for outcome in outcomes]
    values, lost = sum(o.values for o in outcomes), sum(len(o.lost) for o in outcomes)
    counts: dict[str, int] = {
        "cases": len(outcomes),
        **{str(verdict): verdicts.count(verdict) for verdict in VERDICTS},
        "model calls": sum(o.model_calls for o in outcomes),
        "model calls recorded": sum(o.recorded for o in outcomes),
        "objections": sum(o.objections for o in outcomes),
        "requests without a needed tool": sum(len(o.not_offered) for o in outcomes),
        "replies that a schema forbade": sum(o.misfits for o in outcomes),
    }
    return {name: str(count) for name, count in counts.items()} | {
        "values still in the prompt": _share([[True] * (values - lost), [False] * lost]),
        "requests that extend, in a job": _share(o.extending for o in outcomes),
        "requests that extend, across jobs": _share(o.extending_across for o in outcomes),
        "texts beside calls shown": _share(o.asides_shown for o in outcomes),
        "queries with the right rows": _share(o.rows_right for o in outcomes),
    }


def _share(lists: Iterable[list[bool]]) -> str:
    marks = [mark for marks in lists for mark in marks]
    return f"{sum(marks)}/{len(marks)} ({100 * sum(marks) // len(marks)}%)" if marks else "-"
