"""smolagents' CodeAgent, with its default prompt."""

from typing import Any

import pandas  # noqa: F401  (imports are not timed, for any system)
import smolagents

from benchmarks.accuracy.outcomes.fence import confine
from benchmarks.accuracy.outcomes.judge import Ending
from benchmarks.accuracy.outcomes.systems.lent import built_in, checked
from benchmarks.accuracy.outcomes.task import Task
from pentabus.agents.tools.toolbox.definition import Tool

_IMPORTS = ["pandas", "pandas.*", "numpy", "numpy.*", "openpyxl", "openpyxl.*", "csv", "json", "io"]
_IMPORTS += ["os", "os.path", "posixpath", "pathlib", "glob", "decimal", "fractions", "calendar"]
_IMPORTS += ["string", "functools", "operator", "configparser"]


def run(task: Task) -> Ending:
    files = [built_in(task, "files.read_write", name) for name in ("read_file", "write_file", "ls")]
    model = smolagents.OpenAIModel(task.model, api_base=task.url, api_key="none", temperature=0)
    agent = smolagents.CodeAgent(
        [_Lent(tool) for tool in (*files, *task.tools())],
        model,
        additional_authorized_imports=_IMPORTS,
        max_steps=task.caps.calls,
        verbosity_level=smolagents.LogLevel.OFF,
    )
    # Code that opens a file has looked at it, as a tool would have.
    confine(task.folder, task.log, lambda path: task.note("call", ["open", {"path": path}]))
    result = agent.run(task.goal, return_full_result=True)
    return Ending("done" if result.state == "success" else result.state, result.output)


class _Lent(smolagents.Tool):
    skip_forward_signature_validation = True

    def __init__(self, tool: Tool) -> None:
        spec = tool.spec
        self.name, self.description = spec.name, spec.description
        self.output_type = _type(spec.returns or {})
        self.inputs = {}
        for name, schema in spec.parameters.get("properties", {}).items():
            optional = name not in spec.parameters.get("required", ())
            notes = [schema.get("description"), _choices(schema), "optional" if optional else ""]
            self.inputs[name] = {
                "type": _type(schema),
                "description": "; ".join(filter(None, notes)),
                "nullable": optional,
            }
        self._function = checked(tool)
        super().__init__()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def _type(schema: dict[str, Any]) -> str:
    kind = schema.get("anyOf", [schema])[0].get("type", "any")
    return str(kind[0] if isinstance(kind, list) else kind)


def _choices(schema: dict[str, Any]) -> str:
    values = schema.get("anyOf", [schema])[0].get("enum")
    return f"one of {values}" if values else ""
