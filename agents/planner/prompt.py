"""The messages of a planning request. What is the same for all jobs comes first, to be cached."""

import re
from collections.abc import Mapping

from pentabus.agents.models.history import history
from pentabus.agents.models.text import Message, clip, prompt_file, prompt_tokens, share, turns
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.errors import SettingsError
from pentabus.shared.records import Snapshot
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.values import Json, dump, load

_MOST_PARTS = 50
_CAUSES = {"failed": "The last plan failed", "rejected": "The last attempt was rejected"}


def planning_messages(
    settings: Settings,
    agent: AgentSettings,
    catalog: Catalog,
    snapshot: Snapshot,
    request: Mapping[str, Json],
) -> list[Message]:
    model = settings.model(agent.model)
    room = model.context_tokens - model.output_tokens
    task = _task(request["goal"], snapshot, room // 8) + _leads(request["goal"], catalog)
    own = [_own_prompt(settings, agent)] if agent.prompt else []
    for brief in (False, True):
        tools = "\n".join(_describe(catalog[name], brief) for name in sorted(catalog))
        system = "\n\n".join([prompt_file("planner.md"), f"Tools:\n{tools}", *own])
        messages: list[Message] = [{"role": "system", "content": system}, *_examples(catalog)]
        left = room - prompt_tokens([*messages, {"role": "user", "content": task}])
        if left > room // 4:
            break
    if "feedback" in request:
        task += _setback(request, snapshot, max(left * 3 // 4, 200))  # the rest is for a repair
    return [*messages, {"role": "user", "content": task}]


def _task(goal: str, snapshot: Snapshot, tokens: int) -> str:
    spec, inputs = snapshot.spec, load(snapshot.inputs)
    lines = [f"Goal: {goal}"]
    values = share([dump(value) for value in inputs.values()], tokens)
    lines += [f"${{{{ inputs.{k} }}}} is {value}" for k, value in zip(inputs, values, strict=True)]
    if spec.output is not None:
        lines.append(f"The output is taken from: {dump(spec.output)}")
    if spec.output_schema is not None:
        lines.append(f"The output must fit this JSON Schema: {dump(spec.output_schema)}")
    for check in spec.checks:
        call = f"after {check.action} {dump(check.input)}, " if check.action else ""
        lines.append(f"It will be checked that {call}{check.expect or 'that call succeeds'}")
    return "\n".join(lines)


def _leads(goal: str, catalog: Catalog) -> str:
    """Point to the tools named for a kind of file in the goal. A small model overlooks them."""
    lines = []
    for kind in dict.fromkeys(re.findall(r"\w\.([a-z]{2,8})\b", goal.lower())):
        if tools := [name for name in sorted(catalog) if kind in name.lower().split("_")]:
            lines.append(f"\nTools for .{kind} files: {', '.join(tools)}")
    return "".join(lines)


def _setback(request: Mapping[str, Json], snapshot: Snapshot, tokens: int) -> str:
    nodes = [n for n in snapshot.planned().values() if n.state.absence != "dropped"]
    unfinished = {node.definition.path for node in nodes if node.state.status != "done"}
    nodes += [  # the calls that a failed for_each or nested plan did make
        node
        for path, node in snapshot.nodes.items()
        if node.state.status == "done"
        and node.state.group is None
        and re.split(r"[.\[]", path)[0] in unfinished
    ][:_MOST_PARTS]
    feedback = clip(request["feedback"], tokens // 2)
    return "\n\n" + prompt_file("replan.md").format(
        history=history(nodes, tokens // 2) or "(nothing)",
        cause=_CAUSES.get(request.get("cause", ""), _CAUSES["failed"]),
        feedback=feedback,
    )


def _own_prompt(settings: Settings, agent: AgentSettings) -> str:
    path = settings.folder / (agent.prompt or "")
    try:
        return path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise SettingsError(f"the agent's prompt {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"the agent's prompt {path} is not UTF-8 text") from None


def _examples(catalog: Catalog) -> list[Message]:
    """A small model copies the examples, so it gets those whose tools it has."""
    *built_in, invented = load(prompt_file("plans.json"))
    usable = [e for e in built_in if all(n["action"] in catalog for n in e["reply"]["nodes"])]
    usable = [e | {"request": e["request"] + _leads(e["request"], catalog)} for e in usable]
    return turns(usable if len(usable) > 1 else [invented, *usable])


def _describe(tool: ToolSpec, brief: bool) -> str:
    description = " ".join(tool.description.split())
    returns = f" -> {_shape(tool.returns, tool.returns)}" if tool.returns else ""
    head = f"- {tool.name}({_fields(tool.parameters, tool.parameters, 0)}){returns}"
    if brief:
        return f"{head}: {description.partition('. ')[0]}"
    notes = [
        f"\n    {name}: {' '.join(schema['description'].split())}"
        for name, schema in tool.parameters.get("properties", {}).items()
        if isinstance(schema, dict) and schema.get("description")
    ]
    return f"{head}: {description}{''.join(notes)}"


def _fields(schema: Json, root: Json, depth: int) -> str:
    required = schema.get("required", ())
    return ", ".join(
        f"{name}{'' if name in required else '?'}: {_shape(field, root, depth + 1)}"
        for name, field in schema.get("properties", {}).items()
    )


def _shape(schema: Json, root: Json, depth: int = 0) -> str:
    """Write a JSON Schema as a short type, which takes far fewer tokens."""
    if not isinstance(schema, dict) or depth > 4:
        return "any"
    if "$ref" in schema:
        return _shape(root.get("$defs", {}).get(schema["$ref"].split("/")[-1]), root, depth + 1)
    if "enum" in schema or "const" in schema:
        return "|".join(map(dump, schema.get("enum") or [schema.get("const")]))
    if options := schema.get("anyOf") or schema.get("oneOf"):
        shapes = dict.fromkeys(_shape(option, root, depth) for option in options)
        return "|".join(shape for shape in shapes if shape != "null")
    if schema.get("properties"):
        return "{" + _fields(schema, root, depth) + "}"
    kind = schema.get("type", "any")
    if kind == "array":
        return f"[{_shape(schema.get('items'), root, depth + 1)}]"
    return kind if isinstance(kind, str) else "|".join(kind)
