"""A job's graph as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from pentabus.replay.recording import Recording
from pentabus.shared.records import ROOT, StoredNode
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
        label = f"{_text(path)}<br>{_text(node.action)}, {status}"
        if recording.children[path]:
            yield f'{indent}subgraph {ids[path]}["{label.replace("<br>", " · ")}"]'
            yield from _group(recording, path, ids, indent + "  ")
            yield f"{indent}end"
        else:
            yield f'{indent}{ids[path]}["{label}"]' + f":::{status}" * (status in _FILLS)
    for before, after, arrow in _edges(children):
        yield f"{indent}{ids[before]} {arrow} {ids[after]}"


def _edges(siblings: list[StoredNode]) -> Iterator[tuple[str, str, str]]:
    """A dependency is a solid arrow. A dotted one leads into and out of the runtime's own nodes."""
    planner: list[str] = []
    loose: dict[str, None] = {}  # nothing follows these yet
    for node in siblings:
        own = node.definition
        after = own.after or []
        implied = [] if after else list(loose) if "#" in own.path else planner
        yield from ((path, own.path, "-->") for path in after)
        yield from ((path, own.path, "-.->") for path in implied)
        for path in (*after, *implied):
            loose.pop(path, None)
        loose[own.path] = None
        if own.role == "planner":
            planner = [own.path]


def _text(text: str) -> str:
    """Write every sign as its entity, so that none is read as Mermaid, Markdown or HTML."""
    return re.sub(
        r"[^\w .]|_(?![^\W_])|(?<![^\W_])_", lambda sign: f"#{ord(sign[0])};", one_line(text)
    )
