"""The Executor: resolve a node's input, check it, get what the call needs, and call the tool."""

import asyncio
from typing import Any

from pentabus.agents.attempt import Attempt
from pentabus.agents.toolbox import Context, Tool, Toolbox
from pentabus.agents.toolbox.calls import Call, Ending, encode
from pentabus.agents.toolbox.secrets import Secrets
from pentabus.agents.toolbox.threads import Threads
from pentabus.shared import expressions
from pentabus.shared.catalog import allows, unknown_tool
from pentabus.shared.errors import InputError, describe
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Assignment, Claim, Done, Expand, Failed, Outcome, Skipped, Wait
from pentabus.shared.plan import Node
from pentabus.shared.references import resolve
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump, kind_of, load


class Executor:
    starts_itself = True

    def __init__(self, settings: Settings, toolbox: Toolbox) -> None:
        self._settings = settings
        self._limits = settings.limits
        self._toolbox = toolbox
        self._secrets = Secrets(settings)
        self._threads = Threads(settings.workers.threads)
        self._agents_tools: dict[str, dict[str, Tool]] = {}

    async def close(self) -> None:
        self._threads.close()

    async def handle(self, attempt: Attempt) -> Outcome:
        try:
            return await self._handle(attempt)
        except InputError as error:  # found before the call, and the same on any attempt
            return Failed(self._secrets.text(describe(error)))

    async def _handle(self, attempt: Attempt) -> Outcome:
        assignment = attempt.assignment
        node = assignment.node
        scope = await attempt.scope() if assignment.uses else {}
        if assignment.path.startswith("output#"):
            await attempt.start()
            return Done(encode(resolve(node.input["value"], scope, self._limits), self._limits))
        if node.for_each is not None:
            items = resolve(node.for_each, scope, self._limits)
            if not isinstance(items, list):
                raise InputError(
                    f"for_each must be a list, but {node.for_each} is {kind_of(items)}"
                )
            return Expand(items=[dump(item) for item in items])

        if assignment.frozen is not None:
            given = load(assignment.frozen)
        elif node.when is None or await self._holds(node.when, scope):
            given = resolve(node.input, scope, self._limits)
        else:
            return Skipped(f"when is false: {node.when}")

        tool = None if node.action is None else self._find(node.action, assignment)
        arguments = tool.signature.bind(given) if tool else {}
        approval = (
            None if assignment.approved else await self._approval(assignment, tool, arguments)
        )
        claims = [] if assignment.locked else _claims(node, scope, tool, arguments)
        if approval or claims:
            return Wait(claims, approval, input=encode(given, self._limits, "the input"))
        if tool is None:
            return Expand([self._inherit(inner, node) for inner in node.plan or ()])
        return await self._call(attempt, tool, arguments, given)

    async def _holds(self, condition: str, scope: dict[str, Json]) -> bool:
        try:
            verdict = await expressions.evaluate(condition, scope, self._limits)
        except InputError as error:
            raise InputError(f"when: {error}") from None
        if not isinstance(verdict, bool):
            raise InputError(f"when must be true or false, but `{condition}` is {kind_of(verdict)}")
        return verdict

    def _find(self, name: str, assignment: Assignment) -> Tool:
        tools = self._agents_tools.get(assignment.agent)
        if tools is None:
            allowed = self._settings.agent(assignment.agent).tools
            tools = {k: tool for k, tool in self._toolbox.tools.items() if allows(allowed, k)}
            self._agents_tools[assignment.agent] = tools
        if name in tools and allows(assignment.tools, name):
            return tools[name]
        raise InputError(unknown_tool(name, (k for k in tools if allows(assignment.tools, k))))

    async def _approval(
        self, assignment: Assignment, tool: Tool | None, arguments: dict[str, Any]
    ) -> str | None:
        """Say why a person must approve the call, if one must."""
        if assignment.doubt:
            return assignment.doubt
        if assignment.node.approval:
            return "the plan asks for approval"
        if tool is None:
            return None
        for rule in (tool.options.approval, self._settings.toolbox.approvals.get(tool.name)):
            if rule is True:
                return f"every call of {tool.name} needs approval"
            if rule:
                values = tool.signature.defaults | arguments  # as the tool will get them
                try:
                    if await expressions.evaluate(rule, values, self._limits) is not False:
                        return f"{tool.name} needs approval when {rule}"
                except InputError as error:
                    return f"the approval rule of {tool.name} could not be evaluated: {error}"
        return None

    def _inherit(self, inner: Node, outer: Node) -> Node:
        """Give a nested plan's node the timeout and retry of the node around it."""
        if outer.timeout is None and outer.retry is None:
            return inner
        tool = self._toolbox.tools.get(inner.action or "")
        inherits = inner.retry is None and (inner.plan or (tool and tool.spec.idempotent))
        retry = outer.retry if inherits else inner.retry
        return inner.model_copy(update={"timeout": inner.timeout or outer.timeout, "retry": retry})

    async def _call(
        self, attempt: Attempt, tool: Tool, arguments: dict[str, Any], given: dict[str, Json]
    ) -> Ending:
        node, options, idempotent = attempt.assignment.node, tool.options, tool.spec.idempotent
        retry = 0 if not idempotent else options.retry if node.retry is None else node.retry
        seconds = node.timeout or options.timeout or self._settings.toolbox.timeout_seconds
        resolved = None if given == node.input else dump(given)
        context = None
        if tool.signature.context:
            # The inputs may be large and far away, and no built-in tool reads them.
            scope = {} if tool in self._toolbox.built_in else await attempt.scope(("inputs",))
            context = Context(attempt, self._settings, scope.get("inputs", {}), self._secrets)
            arguments[tool.signature.context] = context
        call = Call(tool, given, arguments, context, self._limits, self._secrets)
        if not tool.spec.threaded:
            await attempt.start(idempotent=idempotent, retry=retry, resolved=resolved)
            return await call.outcome(asyncio.create_task(call.on_loop()), attempt, seconds)
        async with self._threads.slots:  # until the start, a lost attempt costs nothing
            await attempt.start(idempotent=idempotent, retry=retry, resolved=resolved)
            return await call.outcome(self._threads.run(call.in_thread), attempt, seconds)


def _claims(
    node: Node, scope: dict[str, Json], tool: Tool | None, arguments: dict[str, Any]
) -> list[Claim]:
    """Return the locks of the node and of its tool, each once."""
    if not node.locks and not (tool and (tool.options.locks or tool.options.concurrency)):
        return []
    claims = tool.claims(arguments) if tool else []
    for lock in node.locks:
        name = resolve(lock.name, scope, Limits())
        if type(name) not in (str, int) or name == "":
            raise InputError(f"a lock's name must be text, but {lock.name} is {dump(name)[:40]}")
        claims.append(Claim(str(name), lock.mode == "shared"))
    merged: dict[str, Claim] = {}
    for claim in claims:
        merged.setdefault(claim.name, claim).shared &= claim.shared
    return list(merged.values())
