"""Find and resolve references, such as `${{ stats.columns[0] }}`, in a node's input.

Only what a plan's author wrote is scanned. A value that is put in is never looked at again, so
`${{ }}` in a tool's output, a model's text or a job's inputs stays text.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from pentabus.shared.errors import InputError, suggest
from pentabus.shared.limits import Limits
from pentabus.shared.values import Json, dump, kind_of, shorten

Filled: TypeAlias = tuple[str, bool]  # a piece of text, and whether a reference put it there
Join: TypeAlias = Callable[[list[Filled]], str]

_OPENING = re.compile(r"\$?\$\{\{")
_KEY = r"""\.([\w-]+)|\[(-?[0-9]{1,18})\]|\["([^"]*)"\]|\['([^']*)'\]"""
_PATH = re.compile(rf"\s*+(?P<path>(?P<name>[A-Za-z_]\w*+)(?P<keys>(?:{_KEY})*+))\s*+\}}\}}")


@dataclass(frozen=True, slots=True)
class Reference:
    text: str
    name: str
    keys: tuple[str | int, ...]

    def follow(self, scope: Mapping[str, Json]) -> Json:
        if self.name not in scope:
            raise InputError(f'{self}: "{self.name}" has no value here')
        value, path = scope[self.name], self.name
        for key in self.keys:
            if isinstance(key, str) and isinstance(value, dict):
                if key not in value:
                    raise InputError(f'{self}: {path} has no key "{key}"{suggest(key, value)}')
            elif isinstance(key, int) and isinstance(value, list):
                if not -len(value) <= key < len(value):
                    raise InputError(f"{self}: {path} has only {len(value)} items")
            else:
                wanted = "a list" if isinstance(key, int) else "an object"
                raise InputError(f"{self}: {path} is {kind_of(value)}, not {wanted}")
            value = value[key]
            path += f"[{key}]" if isinstance(key, int) else f".{key}"
        return value

    def __str__(self) -> str:
        return "${{ " + self.text + " }}"


def split(text: str) -> tuple[str | Reference, ...]:
    """Cut text into its literal pieces and its references."""
    return _split_cached(text) if len(text) < 1000 else _split(text)


def _split(text: str) -> tuple[str | Reference, ...]:
    pieces: list[str | Reference] = []
    position = 0
    while opening := _OPENING.search(text, position):
        pieces.append(text[position : opening.start()])
        if opening[0] == "$${{":
            pieces.append("${{")
            position = opening.end()
            continue
        found = _PATH.match(text, opening.end())
        if not found:
            raise InputError(
                f"{shorten(text[opening.start() :], 60)!r} is not a reference. Write a path such "
                "as ${{ node.key[0] }}; use the compute tool for an expression, "
                "and $${{ for a literal ${{"
            )
        keys = tuple(
            int(index) if index else key or double or single
            for key, index, double, single in re.findall(_KEY, found["keys"])
        )
        pieces.append(Reference(found["path"], found["name"], keys))
        position = found.end()
    pieces.append(text[position:])
    return tuple(piece for piece in pieces if piece != "")


_split_cached = lru_cache(maxsize=1024)(_split)


def is_reference(value: Json) -> bool:
    """Say whether a value is exactly one reference, and so takes the type of what it names."""
    if not isinstance(value, str) or "${{" not in value:
        return False
    pieces = split(value)
    return len(pieces) == 1 and isinstance(pieces[0], Reference)


def find(value: Json) -> list[Reference]:
    return [p for text in _templates(value) for p in split(text) if isinstance(p, Reference)]


def _templates(value: Json) -> list[str]:
    """The strings in a value that contain `${{`. A hot path: it runs for every node."""
    found, values = [], [value]
    for value in values:
        if isinstance(value, str):
            if "${{" in value:
                found.append(value)
        elif isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list):
            values += value
    return found


def resolve(
    value: Json, scope: Mapping[str, Json], limits: Limits, join: Join | None = None
) -> Json:
    """Return `value` with each reference replaced by what it names in `scope`.

    Where longer text is code, `join` puts its pieces together so that the values stay data.
    """
    if not _templates(value):
        return value
    room = limits.output_bytes
    texts: dict[Reference, str] = {}
    seen: set[Reference] = set()

    def written(piece: str | Reference) -> str:
        nonlocal room
        if isinstance(piece, str):
            return piece
        if piece not in texts:
            found = piece.follow(scope)
            texts[piece] = found if isinstance(found, str) else dump(found)
        room -= len(texts[piece])
        if room < 0:
            raise InputError(limits.exceeded("the references add too many bytes", "output_bytes"))
        return texts[piece]

    def walk(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: walk(child) for key, child in value.items()}
        if isinstance(value, list):
            return [walk(child) for child in value]
        if not isinstance(value, str) or "${{" not in value:
            return value
        pieces = split(value)
        if len(pieces) > 1 or isinstance(only := pieces[0], str):
            if join:
                return join([(written(piece), not isinstance(piece, str)) for piece in pieces])
            return "".join(map(written, pieces))
        if only in seen:  # a repeat shares memory here, but takes its full size once serialised
            written(only)
        seen.add(only)
        return only.follow(scope)

    return walk(value)


def escaped(value: Json) -> Json:
    """Escape `${{`, so that no part of a value is read as a reference."""
    if isinstance(value, dict):
        return {key: escaped(child) for key, child in value.items()}
    if isinstance(value, list):
        return [escaped(child) for child in value]
    return value.replace("${{", "$${{") if isinstance(value, str) else value
