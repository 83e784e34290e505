"""Draw a chart with Matplotlib, whose settings are global. Only the child process imports it."""

import math
import re
import warnings
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import dates, font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pentabus.shared.values import Json, dump, shorten

_FONT = "DejaVu Sans"  # comes with Matplotlib
_MOST_LABELS = 24
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # or two dollar signs would start a formula
    "svg.fonttype": "none",  # text stays text, and the viewer's fonts can show it
    "svg.hashsalt": "pentabus",  # the same data gives the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
}


def draw(path: str, request: Json) -> list[str]:
    """Save the picture, and return notes on it."""
    kind, title, x = request["kind"], _label(request["title"], 120), _label(request["x"])
    names = [_label(name) for name in request["series"]]
    series = [[math.nan if v is None else v for v in s] for s in request["series"].values()]
    labels = [_label(place) for place in request["places"]]
    places = None if kind == "bar" else _on_a_scale(request["places"])
    fonts, lacking = _fonts("".join([title, x, *names, *labels]))
    style = {**_STYLE, "font.family": [*fonts, "sans-serif"]}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        is_lying = kind == "bar" and max(map(len, labels)) * len(labels) > 70
        height = max(4.5, 1 + len(labels) * (0.16 + 0.08 * len(series))) if is_lying else 4.5
        figure = Figure((8, min(height, 60)), dpi=150, layout="constrained")
        axes = figure.subplots()
        along, across = (axes.yaxis, axes.xaxis) if is_lying else (axes.xaxis, axes.yaxis)
        if kind == "bar":
            marks = _bars(axes, series, is_lying)
        else:
            marks = _points(axes, places or list(range(len(labels))), series, kind == "line")
        _name_places(along, places, labels, kind)
        across.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 12):,.15g}"))
        across.grid(True)
        along.set_label_text(x)
        axes.set_title(title, wrap=True)
        if len(names) > 1:
            figure.legend(marks, names, loc="outside right upper", frameon=False)
        else:
            across.set_label_text(names[0])
        is_svg = Path(path).suffix == ".svg"
        figure.savefig(path, metadata={"Date": None} if is_svg else None)
    if lacking and not is_svg:
        return [f'no font here has "{lacking[:10]}"; install one such as Noto, or save as .svg']
    return []


def _bars(axes: Axes, series: list[list[float]], is_lying: bool) -> list[Any]:
    width, bar = 0.8 / len(series), axes.barh if is_lying else axes.bar
    marks = [
        bar([at - 0.4 + width * (n + 0.5) for at in range(len(values))], values, width)
        for n, values in enumerate(series)
    ]
    if is_lying:
        axes.set_ylim(len(series[0]) - 0.4, -0.6)  # the first row on top
    return marks


def _points(axes: Axes, places: list[Any], series: list[list[float]], joined: bool) -> list[Any]:
    order = sorted(range(len(places)), key=places.__getitem__)
    form = "o" if not joined else "o-" if len(places) <= 60 else "-"
    return [
        axes.plot([places[at] for at in order], [values[at] for at in order], form, markersize=4)[0]
        for values in series
    ]


def _name_places(axis: Axis, places: list[Any] | None, labels: list[str], kind: str) -> None:
    if places is None:
        step = 1 if kind == "bar" else math.ceil(len(labels) / _MOST_LABELS)
        shown = labels[::step]
        is_crowded = kind != "bar" and max(map(len, shown)) * len(shown) > 70
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
        axis.set_ticks(range(0, len(labels), step), shown, **slant)
    elif isinstance(places[0], datetime):
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
    else:
        axis.set_major_locator(MaxNLocator(integer=all(type(place) is int for place in places)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 12):.15g}"))


def _on_a_scale(places: list[Json]) -> list[Any] | None:
    """Return numbers or dates, which have distances between them; None for any other labels."""
    if all(type(place) in (int, float) for place in places):
        return places
    with suppress(TypeError, ValueError):
        if all(re.match(r"\d{4}-\d\d-\d\d", place) for place in places):
            return [datetime.fromisoformat(place).replace(tzinfo=None) for place in places]
    return None


def _label(value: Json, longest: int = 40) -> str:
    text = "(none)" if value is None else value if isinstance(value, str) else dump(value)
    return shorten(" ".join(re.sub(r"[\0-\x1f\ufffe\uffff]", " ", text).split()), longest)


def _fonts(text: str) -> tuple[list[str], str]:
    """Choose installed fonts that between them have the characters. Return those that none has."""

    def having(path: str) -> set[str]:
        with suppress(OSError, RuntimeError):
            font = font_manager.get_font(path)
            return {c for c in lacking if font.get_char_index(ord(c))} if font.scalable else set()
        return set()

    lacking, fonts = set(text), [_FONT]
    lacking -= having(font_manager.findfont(_FONT))
    # Matplotlib's own list is cached, and misses fonts that were installed after it was made.
    paths = sorted(font_manager.findSystemFonts()) if lacking else []
    for path in sorted(paths, key=lambda p: (-len(having(p)), bool(re.search("Bold|Serif", p)))):
        if found := having(path):
            font_manager.fontManager.addfont(path)
            fonts.append(font_manager.get_font(path).family_name)
            lacking -= found
    return fonts, "".join(sorted(lacking))
