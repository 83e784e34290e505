"""Draw a job's graph as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from pentabus.replay.recording import Recording
from pentabus.shared.plans.display_order import display_order
from pentabus.shared.records import ROOT
from pentabus.terminal.io import one_line

_FILLS = {
    "done": "#d3f2d9",
    "failed": "#fbd5d5",
    "interrupted": "#fbd5d5",
    "running": "#d6e8fb",
    "waiting": "#fdf0c4",
}


def flowchart(recording: Recording) -> str:
    ids = {path: f"n{number}" for number, path in enumerate(recording.snapshot.nodes)}
    styles = (f"  classDef {status} fill:{fill},color:#111" for status, fill in _FILLS.items())
    return "\n".join(["flowchart TD", *_group(recording, ROOT, ids, "  "), *styles])


def _group(recording: Recording, parent: str, ids: dict[str, str], indent: str) -> Iterator[str]:
    children = recording.children[parent]
    for node in children:
        path, status = node.definition.path, node.state.status
        label = f"{_escape(path)}<br>{_escape(node.action)}, {status}"
        if recording.children[path]:
            yield f'{indent}subgraph {ids[path]}["{label.replace("<br>", " · ")}"]'
            yield from _group(recording, path, ids, indent + "  ")
            yield f"{indent}end"
        else:
            yield f'{indent}{ids[path]}["{label}"]' + f":::{status}" * (status in _FILLS)
    for node, before in zip(children, display_order(children).values(), strict=True):
        for path in before:  # an order that no dependency states is dotted
            arrow = "-->" if path in (node.definition.after or ()) else "-.->"
            yield f"{indent}{ids[path]} {arrow} {ids[node.definition.path]}"


def _escape(text: str) -> str:
    """Write every symbol as an entity, so that none is read as Mermaid, Markdown or HTML."""
    return re.sub(
        r"[^\w .]|_(?![^\W_])|(?<![^\W_])_", lambda sign: f"#{ord(sign[0])};", one_line(text)
    )
