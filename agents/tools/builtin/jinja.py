"""Render sandboxed Jinja for `template`. It runs in a child process with time and memory limits."""

from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from pentabus.shared.errors import InputError
from pentabus.shared.values import Json, dump


class _Environment(SandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Make `order.items` the value under that key, if there is one, and not a method."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def render(text: str, values: dict[str, Json]) -> str:
    try:
        return _compile(text).render(values)
    except TemplateSyntaxError as error:
        raise InputError(
            f"the template is broken at line {error.lineno}: {error.message}"
        ) from None
    except TemplateError as error:
        given = ", ".join(list(values)[:20]) or "nothing"
        raise InputError(f"the template failed: {error.message} (values has {given})") from None


@lru_cache(maxsize=64)
def _compile(text: str) -> Template:
    return _Environment(
        undefined=StrictUndefined, keep_trailing_newline=True, finalize=_as_json
    ).from_string(text)


def _as_json(value: object) -> object:
    """Print values as JSON, not as Python, just as a `${{ }}` reference does."""
    return dump(value) if isinstance(value, dict | list | bool | None) else value
