"""The chart: a panel per workload, on its own background, so it reads on a light or a dark page."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.timing import Timing, number
from benchmarks.workloads import AS_CODE, PENTABUS, SUBGRAPHS, SYSTEMS

_OURS, _THEIRS = "#0969da", "#afb8c1"
_INK, _FAINT, _CARD = "#1f2328", "#59636e", "#ffffff"
_UNITS = {
    "ms a hop": "ms a hop, lower is better",
    "nodes/s": "nodes a second, higher is better",
    "s": "seconds, lower is better",
}
_PANELS = ("fan", "many", "chain", "wait", "skew", "real")


def draw(timings: Sequence[Timing], file: Path) -> None:
    panels = [[timing for timing in timings if timing.workload.name == name] for name in _PANELS]
    panels = [panel for panel in panels if panel]
    rows = ceil(len(panels) / 2)
    # The fixed salt and the missing date make the same figures give the same file.
    with rc_context({"font.size": 9, "text.color": _INK, "svg.hashsalt": "pentabus"}):
        figure = Figure((10, 2.8 * rows), facecolor=_CARD)
        figure.set_layout_engine("constrained", w_pad=0.2, h_pad=0.15)
        for place, panel in enumerate(panels, 1):
            _draw_panel(figure.add_subplot(rows, 2, place), panel)
        figure.savefig(file, dpi=120, metadata={"Date": None})


def _draw_panel(axes: Axes, timings: Sequence[Timing]) -> None:
    workload, figures = timings[0].workload, [timing.figure for timing in timings]
    colours = [_OURS if timing.system == PENTABUS else _THEIRS for timing in timings]
    bars = axes.barh(range(len(timings)), figures, 0.7, color=colours)
    axes.bar_label(bars, [number(figure) for figure in figures], padding=4)
    axes.set_yticks(range(len(timings)), [_label(timing) for timing in timings], color=_INK)
    axes.set(xlim=(0, 1.2 * max(figures)), ylim=(max(len(timings), 8) - 0.5, -0.5), xticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

    caption = _UNITS[workload.unit]
    if path := workload.graph.critical_path:
        caption += f" (ideal: {path:.3g})"
    axes.set_title(workload.name, loc="left", pad=18, fontsize=12, fontweight="bold")
    axes.annotate(
        caption, (0, 1), (0, 4), "axes fraction", "offset points", fontsize=8, color=_FAINT
    )


def _label(timing: Timing) -> str:
    workload, system = timing.workload, SYSTEMS[timing.system]
    if workload.name == "real":
        return workload.variant
    if workload.variant == AS_CODE and timing.system != PENTABUS:
        return system
    detail = "subgraphs" if workload.variant == SUBGRAPHS else workload.variant or workload.note
    return f"{system}, {detail}" if detail else system
