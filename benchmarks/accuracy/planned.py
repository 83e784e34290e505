"""Put a question to the real Planner, as `pentabus eval` does, with stubs for its tools."""

from pathlib import Path
from typing import Any

from benchmarks.accuracy.bfcl import Question
from benchmarks.accuracy.nestful import OPERATIONS
from pentabus.agents.tools.sources.parameters import schema_of, signature_of
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.evals.cases import Case
from pentabus.evals.journal import Journal
from pentabus.evals.runner import run_cases
from pentabus.evals.scores import Score
from pentabus.shared.configuration import load_settings
from pentabus.shared.settings.agents import AgentSettings, Temperature

_TYPES = {"dict": "object", "float": "number", "int or float": "number", "tuple": "array"}
_TYPES |= {"int": "integer", "list of float": "array"}
_MOST_TOKENS = 400  # as for the baseline


async def ask_bfcl(question: Question, folder: Path) -> Score:
    async def stub(**arguments: Any) -> str:
        return "done"

    tools = [_tool(stub, function, function["parameters"]) for function in question.functions]
    goal = "\n".join(message["content"] for message in question.messages)
    return await _ask(Case(name=question.id, goal=goal), tools, folder)


async def ask_nestful(row: dict[str, Any], folder: Path) -> Score:
    def tool(entry: dict[str, Any]) -> Tool:
        async def calculate(**arguments: float) -> float:
            if entry["name"] not in OPERATIONS:
                raise ValueError("no gold plan uses this tool, so it is not implemented")
            return OPERATIONS[entry["name"]](*(arguments[name] for name in sorted(arguments)))

        fields = entry["parameters"]
        schema = {"type": "dict", "properties": fields, "required": list(fields)}
        return _tool(calculate, entry, schema, returns={"type": "number"})

    tools = {entry["name"]: tool(entry) for entry in row["tools"]}
    return await _ask(Case(name=row["sample_id"], goal=row["input"]), [*tools.values()], folder)


def is_valid(score: Score) -> bool:
    """The model gave a reply, a refusal, or calls that the checks let run."""
    gave_up = (score.error or "").startswith("the agent cannot do this")
    return score.status == "done" or gave_up or bool(score.calls)


def json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Rewrite the data sets' names for types as JSON Schema's."""
    kept = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    if "properties" in kept:
        kept["properties"] = {name: json_schema(p) for name, p in kept["properties"].items()}
    if "items" in kept:
        kept["items"] = json_schema(kept["items"])
    kind = schema.get("type", "any")
    return kept if kind == "any" else {"type": _TYPES.get(kind, kind), **kept}


def _tool(function: Any, entry: dict[str, Any], schema: dict[str, Any], **options: Any) -> Tool:
    name = entry["name"]
    signature = signature_of(name, schema_of(json_schema(schema)), entry["description"])
    return Tool(function, signature, name=name, **options)


async def _ask(case: Case, tools: list[Tool], folder: Path) -> Score:
    settings = load_settings(folder)
    model = settings.model("default")
    model.max_output_tokens, model.first_token_seconds, model.stall_seconds = (
        _MOST_TOKENS,
        1500,
        300,
    )
    settings.agents["default"] = AgentSettings(
        tools=[tool.name for tool in tools],
        temperature=Temperature(planning=0),
        max_steps=1,  # only the first plan is judged, since the stubs return nothing to go on
    )
    journal = Journal(folder / "pentabus.jsonl", resume=True)
    [score] = [score async for score in run_cases([case], settings, journal, tools=tools)]
    return score
