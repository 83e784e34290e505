"""Agents as MCP tools: what the servers on standard input and on HTTP have in common."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.session import ServerSession
from pydantic import Field

from pentabus.shared.errors import PentabusError, suggest
from pentabus.shared.events import Event
from pentabus.shared.plumbing.validation import Strict
from pentabus.shared.result import Result, Waiting
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.values import Json, dump
from pentabus.terminal.io import one_line, paragraphs
from pentabus.terminal.log import line
from pentabus.terminal.report import pretty

DECLINED = "the user declined"
Outcome = types.CallToolResult | types.InputRequiredResult


class Task(Strict):
    goal: str = Field(description="What to do or find out, with all that the agent needs to know")
    inputs: dict[str, Json] = Field({}, description="Named values that the goal refers to")
    conversation: str = Field("", description="Calls that give the same word here share a history")


def build_server(
    agents: Mapping[str, AgentSettings],
    arguments: type[Task],
    call: Callable[[ServerRequestContext, types.CallToolRequestParams], Awaitable[Outcome]],
) -> Server:
    tools = [
        types.Tool(
            name=name,
            description=agent.description or f'Give a goal to the agent "{name}".',
            input_schema=arguments.model_json_schema(),
        )
        for name, agent in agents.items()
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> Outcome:
        if params.name not in agents:
            unknown = f'there is no tool "{params.name}"{suggest(params.name, agents)}'
            raise MCPError(types.INVALID_PARAMS, unknown)
        return await call(context, params)

    return Server(
        "pentabus", version=version("pentabus"), on_list_tools=list_tools, on_call_tool=call_tool
    )


def progress(event: Event) -> str | None:
    return None if event.type in ("text.delta", "filter.applied") else line(event).partition(" ")[2]


def can_ask(session: ServerSession) -> bool:
    forms = session.client_capabilities.elicitation if session.client_capabilities else None
    return forms is not None and (forms.form is not None or forms.url is None)


def form(waiting: Waiting) -> types.ElicitRequestFormParams:
    if waiting.needs == "approval":
        heading = one_line(f"{waiting.action} needs approval: {waiting.reason}")
        message, name, kind = f"{heading}\n{pretty(waiting.input)}", "approve", "boolean"
    else:
        message, name, kind = paragraphs(waiting.reason), "answer", "string"
    schema = {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}
    return types.ElicitRequestFormParams(message=message, requested_schema=schema)


def consent(waiting: Waiting, reply: object) -> str | bool:
    """Return the user's answer, or True for an explicit approval. Anything else is False."""
    content = isinstance(reply, types.ElicitResult) and reply.action == "accept" and reply.content
    given = content.get("approve" if waiting.needs == "approval" else "answer") if content else None
    return given is True if waiting.needs == "approval" else isinstance(given, str) and given


def result(ended: Result) -> types.CallToolResult:
    text = ended.output if isinstance(ended.output, str) else dump(ended.output)
    if ended.status != "done":
        text = f"job {ended.id} {ended.status}: {ended.error or 'no reason was given'}"
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=ended.model_dump(
            mode="json", include={"id", "status", "output", "error", "usage"}
        ),
        is_error=ended.status != "done",
    )


def failure(error: PentabusError) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
