"""Print results, plans and tables, as text or as JSON."""

import json
import sys
from collections.abc import Sequence
from typing import TextIO

from pentabus.shared.messages import kind_at
from pentabus.shared.plans.graph import CheckedNode, critical_path
from pentabus.shared.result import Result
from pentabus.shared.values import Json, dump, shorten
from pentabus.terminal.io import one_line, paragraphs, safe_json, say, warn, write
from pentabus.terminal.log import cost, duration

_MOST_NODES = 200


def write_json(value: Json, stream: TextIO | None = None) -> bool:
    return write(stream or sys.stdout, safe_json(dump(value)))


def pretty(value: Json) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return paragraphs(text)


def table(rows: Sequence[Sequence[str]]) -> str:
    from rich.cells import cell_len, set_cell_size  # a Chinese character takes two columns

    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)


def answering_command(job: str, node: str, needs: str) -> str:
    verb, text = ("approve", "") if needs == "approval" else ("answer", " TEXT")
    return f"pentabus {verb} {job} '{node}'{text}"


def show_ending(result: Result) -> None:
    """Print the output of an ended job, and why it has none or may be incomplete."""
    if result.output is not None:
        write(sys.stdout, pretty(result.output))
    if result.refused:
        warn(result.error or "the job was refused")
    elif result.status != "done":
        why = result.error or result.status
        lead = "" if why.startswith(result.status) else f"{result.status}: "
        warn(f"job {result.id} {lead}{why}")
    elif result.failures:
        warn(_failures(result))


def _failures(result: Result) -> str:
    count = f"{result.failures:,} node{'s' * (result.failures > 1)}"
    return (
        f"{count} failed, and the job went on; to try again: pentabus resume {result.id} --failed"
    )


def show_status(result: Result) -> None:
    say(f"job {result.id}: {result.status}")
    for remark in filter(None, (result.note, result.error)):
        say(remark)
    if result.failures and result.status == "done":
        say(_failures(result))
    nodes = [(path, node) for path, node in result.nodes.items() if kind_at(path) != "run"]
    if len(nodes) > _MOST_NODES:
        nodes.sort(key=lambda item: item[1].status in ("done", "skipped", "pending"))
    rows = [["NODE", "ACTION", "STATUS", "TIME", ""]]
    for path, node in nodes[:_MOST_NODES]:
        start, end = node.started_at, node.ended_at
        took = duration(end - start) if start and end else ""
        remark = shorten(node.error or node.reason or "", 200)
        rows.append([path, node.action, node.status, took, remark])
    if nodes:
        say("\n" + table(rows))
    if len(nodes) > _MOST_NODES:
        say(f"and {len(nodes) - _MOST_NODES:,} more; --json lists them all")
    for waiting in result.waiting:
        say(f"\n{waiting.node} waits for an {waiting.needs}: {one_line(waiting.reason)}")
        say(f"  {waiting.action} {safe_json(dump(waiting.input))}")
        say(f"  {answering_command(result.id, waiting.node, waiting.needs)}")
    if result.published:
        values = [
            [one_line(k), shorten(safe_json(dump(v)), 200)] for k, v in result.published.items()
        ]
        say("\n" + table([["PUBLISHED", ""], *values]))
    if (usage := result.usage).tokens:
        cached = f" ({usage.cached_tokens:,} from the cache)" * bool(usage.cached_tokens)
        say(f"\n{usage.tokens:,} tokens{cached}, {cost(usage.usd, usage.unpriced)}")
    if result.output is not None:
        say("\n" + pretty(result.output))


def longest_chain(plan: list[CheckedNode]) -> list[str]:
    after = {checked.node.id: checked.after for checked in plan}
    return critical_path(after, dict.fromkeys(after, 1))


def show_plan(plan: list[CheckedNode]) -> None:
    rows = [["NODE", "ACTION", "AFTER", "INPUT"]]
    for checked in plan:
        node = checked.node
        action = node.action or f"plan of {len(node.plan or ())}"
        if node.for_each is not None:
            action += " for each"
        after = shorten(", ".join(checked.after), 40)
        rows.append([node.id, action, after, shorten(dump(node.input), 100) if node.input else ""])
    say(table(rows))
    say(f"\ncritical path: {' -> '.join(longest_chain(plan))}")
