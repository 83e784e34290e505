"""A pydantic-ai agent with no prompt of ours, and tools equal to Pentabus'."""

from typing import Any

import pydantic_ai
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.accuracy.outcomes.judge import Ending
from benchmarks.accuracy.outcomes.systems.calculator import calculate
from benchmarks.accuracy.outcomes.systems.lent import built_in, checked
from benchmarks.accuracy.outcomes.task import Task
from pentabus import ToolError
from pentabus.agents.tools.toolbox.definition import Tool


def run(task: Task) -> Ending:
    tools = [built_in(task, "files.read_write", name) for name in ("read_file", "write_file", "ls")]
    tools += [built_in(task, "files.edit", "edit_file"), built_in(task, "tables.query", "query")]
    tools += [task.noted(calculate), *task.tools()]
    agent = pydantic_ai.Agent(
        OpenAIChatModel(task.model, provider=OpenAIProvider(base_url=task.url, api_key="none")),
        tools=[_lent(tool) for tool in tools],
        model_settings={"temperature": 0},
        retries=task.caps.calls,  # by default a tool's second error would end the run
    )
    return Ending("done", agent.run_sync(task.goal).output)


def _lent(tool: Tool) -> pydantic_ai.Tool[None]:
    function, spec = checked(tool), tool.spec

    def call(**arguments: Any) -> Any:
        try:
            return function(**arguments)
        except (ToolError, ValueError, TypeError, ArithmeticError) as error:
            raise pydantic_ai.ModelRetry(str(error)) from None

    return pydantic_ai.Tool.from_schema(
        call, spec.name, spec.description, spec.parameters, sequential=True
    )
