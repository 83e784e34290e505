"""What the process that runs one case is told. It holds no answer."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any

from benchmarks.accuracy.outcomes.case import Toolkit
from benchmarks.accuracy.outcomes.proxy import Caps
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool


@dataclass(frozen=True)
class System:
    name: str
    strategy: str | None = None  # this and the rest are for Pentabus alone
    job: dict[str, Any] = field(default_factory=dict)
    model_settings: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """Its name in the results, where each variant counts as a system of its own."""
        given = self.job | {f"model.{key}": value for key, value in self.model_settings.items()}
        fields = [f"{key}={json.dumps(value)}" for key, value in sorted(given.items())]
        return "+".join(filter(None, [self.name, self.strategy, *fields]))


@dataclass(frozen=True)
class Task:
    system: System
    goal: str
    toolkit: Callable[[], Toolkit]
    folder: Path
    log: Path  # outside the folder
    model: str
    url: str
    caps: Caps

    def note(self, kind: str, value: Any) -> None:
        """Tell the benchmark at once, since this process may be killed."""
        with self.log.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, value], default=_plain) + "\n")

    def tools(self) -> list[Tool]:
        """The case's own tools, which note each call."""
        return [self.noted(own) for own in self.toolkit().tools]

    def noted(self, inner: Tool) -> Tool:
        @wraps(inner.function)
        def call(*args: Any, **kwargs: Any) -> Any:
            arguments = inspect.signature(inner.function).bind(*args, **kwargs).arguments
            self.note("call", [inner.name, arguments])
            return inner(*args, **kwargs)

        spec = inner.spec
        return tool(call, name=spec.name, description=spec.description, read_only=spec.read_only)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays become JSON's, and anything else its text."""
    is_numpy = type(value).__module__.startswith("numpy")
    return value.tolist() if is_numpy else str(value)
