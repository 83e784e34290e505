"""Read a JSON or YAML document into plain JSON values, within the limits."""

import json
import math
import re
from functools import cache
from pathlib import Path
from typing import Any

from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.plumbing.codec import in_bulk
from pentabus.shared.values import Json, dump, nests_deeper

# YAML 1.2's scalars. PyYAML follows 1.1, where `no`, `12:30`, `007` and dates are not text.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


def read_document(path: Path, limits: Limits) -> Json:
    try:
        with path.open("rb") as file:
            return parse_document(file.read(limits.job_bytes + 1), limits)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_document(data: bytes, limits: Limits) -> Json:
    if len(data) > limits.job_bytes:
        raise InputError(limits.exceeded("the document has too many bytes", "job_bytes"))
    try:
        text = data.decode(json.detect_encoding(data))
        value = _parse(text, limits)
        if nests_deeper(value, limits.nesting):
            raise RecursionError
        if "\\u" in text:
            dump(value)  # a lone surrogate parses, but cannot be written again
    except RecursionError:
        raise InputError(limits.exceeded("the document nests too deeply", "nesting")) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    except ValueError as error:
        raise InputError(f"the document holds a value that is not valid JSON: {error}") from None
    return value


def dump_yaml(value: Json) -> str:
    """Write YAML that `parse_document` reads back as the same value."""
    import yaml

    class Dumper(yaml.SafeDumper):
        yaml_implicit_resolvers = _yaml_loader().yaml_implicit_resolvers

    return yaml.dump(value, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)


def _parse(text: str, limits: Limits) -> Json:
    if not text.lstrip().startswith(("{", "[")):
        return _parse_yaml(text, limits)
    try:
        return json.loads(
            text, object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite
        )
    except json.JSONDecodeError as error:
        broken = f"broken JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    # YAML's flow style starts the same way. With a quoted first key it was meant as JSON, and
    # YAML would silently accept some mistakes, such as a missing value.
    if re.match(r'[\s{\[]*"', text):
        raise InputError(broken)
    return _parse_yaml(text, limits)


def _unique_keys(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        twice = next(key for key, _ in pairs if mapping.pop(key, pairs) is pairs)
        raise InputError(f'the key "{twice}" appears twice in one object')
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):  # it would be written as null
        raise ValueError(text)
    return number


def _parse_yaml(text: str, limits: Limits) -> Json:
    import yaml

    try:
        _check_yaml_size(text, limits)
        with in_bulk():  # a scan of a huge job's nodes stops every thread, and so a lease's renewal
            return yaml.load(text, _yaml_loader())
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # the scanner looks ahead, and has its own limit
            raise RecursionError from None
        mark = error.problem_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        line = text.splitlines()[mark.line : mark.line + 1] if mark else []
        hint = ""
        if "\t" in "".join(line):
            hint = "; indent with spaces, not tabs"
        elif "".join(line).startswith("```"):
            hint = "; remove the ``` lines around the document"
        elif odd := re.search(r"(?m)(?:^ *|[:-])\xa0", text):
            number = text.count("\n", 0, odd.start()) + 1
            hint = f"; line {number} has a no-break space where a plain one belongs"
        elif re.match(r"\s*(//|/\*)", text):
            hint = "; JSON takes no comments, and YAML's start with #"
        elif "${{" in "".join(line):
            hint = '; put quotes around text that holds a reference: "${{ ... }}"'
        elif "{{" in "".join(line):
            hint = '; put quotes around text that holds {{ }}. A reference is "${{ ... }}"'
        raise InputError(f"broken YAML{where}: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"broken YAML: {' '.join(str(error).split())}") from None


def _check_yaml_size(text: str, limits: Limits) -> None:
    """Refuse deep nesting and alias bombs from the parser's events, before anything is built."""
    import yaml

    size = 0
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _yaml_loader()):
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1
            size += anchors[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            # An alias inside its own anchor expands for ever.
            inside = any(anchor == event.anchor for anchor, _ in opened)
            size += limits.job_bytes if inside else anchors.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchors[anchor] = size - start
        if len(opened) > limits.nesting:
            raise RecursionError
        if size > limits.job_bytes:
            raise InputError(limits.exceeded("the aliases expand to too many bytes", "job_bytes"))


@cache
def _yaml_loader() -> Any:
    import yaml

    class Loader(yaml.CSafeLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            seen = set()
            for key, _ in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                    named = isinstance(key, yaml.ScalarNode)
                    problem = f'the key "{key.value}" appears twice' if named else "expected a key"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                if not key.tag.endswith(":merge"):
                    key.tag = "tag:yaml.org,2002:str"
            return super().construct_mapping(node, deep)

    Loader.yaml_implicit_resolvers = {}
    Loader.yaml_constructors = {
        tag: construct
        for tag, construct in Loader.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":int", ":str", ":seq", ":map"))
    }
    Loader.add_constructor("tag:yaml.org,2002:bool", lambda _, node: node.value.lower() == "true")
    Loader.add_constructor("tag:yaml.org,2002:float", lambda _, node: _finite(node.value))
    for name, pattern in _SCALARS.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{name}", re.compile(f"({pattern})$"), None)
    return Loader
