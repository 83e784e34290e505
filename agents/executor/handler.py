"""The handler that runs the Executor's nodes."""

import asyncio
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pentabus.agents.attempt import Attempt
from pentabus.agents.executor import crashes, needs
from pentabus.agents.executor.look import look
from pentabus.agents.tools.builtin.files.read_write import write_file
from pentabus.agents.tools.builtin.tables.chart import chart
from pentabus.agents.tools.isolation import Order
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.agents.tools.toolbox import Context, Tool, cache
from pentabus.agents.tools.toolbox.altered import Altered
from pentabus.agents.tools.toolbox.calls import RunningCall
from pentabus.agents.tools.toolbox.results import encode
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.agents.tools.toolbox.threads import Threads
from pentabus.agents.workflows import Workflow
from pentabus.agents.workflows.program import program
from pentabus.agents.workflows.steps import STEPS
from pentabus.agents.workflows.turns import Workflows
from pentabus.shared import expressions
from pentabus.shared.catalog import FILE_TOOLS, ToolSpec, allows, check_retry, unknown_tool
from pentabus.shared.errors import BarredError, InputError, describe
from pentabus.shared.messages import Assignment, Done, Expand, Failed, Outcome, Skipped, Wait
from pentabus.shared.plan import Node
from pentabus.shared.plans.references import resolve
from pentabus.shared.plans.workflows import PROGRAM, FlowState
from pentabus.shared.settings import Settings
from pentabus.shared.settings.telemetry import telemetry_imports
from pentabus.shared.values import Json, JsonText, dump, kind_of, load

if TYPE_CHECKING:
    from pentabus.agents.tools.isolation.caller import IsolatedCalls

_MOST_INPUT_SEARCHED = 10_000  # characters of the job's inputs to search for file names


class Executor:
    starts_itself = goes_ahead = True

    def __init__(self, settings: Settings, toolbox: Toolbox) -> None:
        self._settings = settings
        self._limits = settings.limits
        self._toolbox = toolbox
        self._secrets = Secrets(settings)
        self._threads = Threads(settings.workers.threads)
        taken = (t.signature.codecs or {} for t in toolbox.tools.values() if not t.spec.built_in)
        self._altered = Altered(codec for codecs in taken for codec in codecs.values())
        self._workflows = Workflows(settings, toolbox.tools)
        self._caller: IsolatedCalls | None = None
        self._quarantined: dict[str, str] = {}
        self._permitted_tools: dict[tuple[str, ...], dict[str, Tool]] = {}  # by chain of agents
        self._permitted_at = toolbox.changed_at
        self._told: dict[str, float] = {}  # private jobs, by the change of tools they last heard of
        with telemetry_imports():
            traced = settings.telemetry.otlp_endpoint
            self._spans = import_module("pentabus.shared.plumbing.span_ids") if traced else None

    def quarantine_crashing_tools(self) -> None:
        """Call it once, in a process that is only this worker."""
        self._quarantined = crashes.crashing_tools(self._settings, self._toolbox.tools.values())
        crashes.record_crashes(self._settings)

    async def close(self) -> None:
        self._threads.close()
        self._workflows.close()
        if self._caller:
            await self._caller.close()
        await self._toolbox.close()

    async def handle(self, attempt: Attempt) -> Outcome:
        try:
            outcome = await self._handle(attempt)
        except InputError as error:  # raised before the call, and a retry would raise it again
            return Failed(self._secrets.text(describe(error)))
        if self._toolbox.changed_at and isinstance(outcome, Done) and attempt.link.info.private:
            outcome.tools = self._changed_tools(attempt)
        if (watch := attempt.assignment.watch) and isinstance(outcome, Done):
            scope = {"output": load(outcome.output), "action": attempt.assignment.node.action}
            with suppress(InputError):  # the condition is meant for outputs of another shape
                outcome.surprise = await expressions.evaluate(watch, scope, self._limits) is True
        return outcome

    def _changed_tools(self, attempt: Attempt) -> list[ToolSpec] | None:
        """A private job has its own copy of the catalog, from when it was submitted."""
        job, changed = attempt.assignment.job, self._toolbox.changed_at
        if self._told.get(job, attempt.submitted_at) >= changed:
            return None
        self._told = {k: at for k, at in self._told.items() if at == changed} | {job: changed}
        return self._toolbox.specs()

    async def _handle(self, attempt: Attempt) -> Outcome:
        assignment = attempt.assignment
        node = assignment.node
        if assignment.flow:
            return await self._take_turn(attempt, assignment.flow)
        scope = await attempt.scope(shared=True) if assignment.uses else {}
        if assignment.kind == "output":
            await attempt.start()
            return Done(encode(resolve(node.input["value"], scope, self._limits), self._limits))
        if assignment.kind == "webhook":
            webhook = await asyncio.to_thread(import_module, "pentabus.agents.executor.webhook")
            delivered: Outcome = await webhook.deliver(attempt, self._settings)
            return delivered
        if assignment.kind == "look":
            return await self._look(attempt, scope)
        if node.for_each is not None:
            items = resolve(node.for_each, scope, self._limits)
            if not isinstance(items, list):
                raise InputError(
                    f"for_each must be a list, but {node.for_each} is {kind_of(items)}"
                )
            return Expand(items=[dump(item) for item in items])

        if assignment.frozen is not None:  # back from a Wait: use the input as it was then
            given = load(assignment.frozen)
        elif node.when is None or await self._evaluate_when(node.when, scope):
            given = self._resolve_input(node, scope)
            if assignment.stored:  # the tool may change a value that other nodes read too
                given = load(dump(given))
        else:
            return Skipped(f"when is false: {node.when}")

        try:
            tool, arguments = self._bind(assignment, given)
        except InputError:  # another worker may have heard of an MCP server's change first
            if not await self._toolbox.refresh(node.action or ""):
                raise
            tool, arguments = self._bind(assignment, given)
        if not assignment.trusted and self._altered.is_in(arguments):
            self._altered.check(arguments, await attempt.link.variables(assignment.job))
        if assignment.guarded and tool and assignment.frozen is None:
            if refusal := await self._guard(attempt, tool, given, arguments):
                return Failed(refusal)
            if attempt.started:  # a guard asked the model, and the call needs an attempt of its own
                return Wait(input=encode(given, self._limits, "the input"))
        if assignment.repeats and tool and _has_effect(tool, given):
            attempt.digest = tool.digest(arguments)
            if assignment.repeats == "ask":
                return Wait(input=encode(given, self._limits, "the input"), digest=attempt.digest)
        approval = None
        if not assignment.approved:
            approval = await needs.approval(self._settings, assignment, tool, arguments)
        if approval and tool:
            defaults = {k: v for k, v in tool.signature.defaults.items() if k not in given and v}
            approval += f" (with the defaults {dump(defaults)})" if defaults else ""
        claims = (
            [] if assignment.locked else needs.claims(node, scope, tool, arguments, self._limits)
        )
        entry = None
        sees_caller = tool and tool.signature.context and attempt.caller.context is not None
        if tool and tool.options.cache and not sees_caller:
            inputs = load(await self._inputs(attempt, tool))
            if assignment.has_secrets:  # one tenant must not get another's result
                inputs = [inputs, await attempt.link.secrets(assignment.job)]
            if assignment.trusted:  # a step's result may hold what no model is to see
                inputs = {"step": inputs}
            entry = cache.Entry(attempt, tool, given, arguments, inputs)
            if not approval and (hit := await entry.get()):
                await attempt.start(resolved=None if given == node.input else dump(given))
                return hit
            # Ask for no locks along with an approval: once approved, check the cache first.
            claims = [] if approval or assignment.locked else [*claims, entry.claim]
        rate = None
        if tool and tool.options.rpm and not assignment.metered:
            rate = tool.limit(arguments), tool.options.rpm
        if approval or claims or rate:
            return Wait(claims, approval, input=encode(given, self._limits, "the input"), rate=rate)

        if tool is None:
            return Expand([self._inherit(inner, node) for inner in node.plan or ()])
        if tool.spec.agent:
            return Expand(agent=tool.name, goal=arguments["goal"])
        if isinstance(tool, Workflow):
            return await self._start_workflow(attempt, tool, given)
        outcome = await self._call(attempt, tool, arguments, given)
        if entry and isinstance(outcome, Done) and not self._altered.is_noted(outcome):
            await entry.put(outcome)
        return outcome

    async def _guard(self, attempt: Attempt, tool: Tool, given: Json, bound: Json) -> str | None:
        from pentabus.agents.planner.turns import (  # written plans load no model code
            hooks,
            moves,
            state,
        )

        if not hooks.guards_of(self._settings, attempt.assignment.agents):
            raise BarredError("the agent has guards, which this Executor's settings lack")
        if tool is program:  # its calls are guarded one by one
            return None
        own = await state.AgentState.of(attempt, self._settings)
        # A guard must see the number that the tool gets, and not the text "500".
        typed = {k: v for k, v in bound.items() if k in given and type(v) in (int, float, bool)}
        return await hooks.objection_to(own, moves.Call(tool.name, load(dump(given)) | typed))

    async def _start_workflow(self, attempt: Attempt, tool: Workflow, given: Json) -> Outcome:
        return await self._workflows.start(attempt, tool, given)

    async def _take_turn(self, attempt: Attempt, state: FlowState) -> Outcome:
        name = attempt.assignment.workflow or attempt.assignment.node.action or ""
        if not isinstance(
            tool := program if name == PROGRAM else self._toolbox.tools.get(name), Workflow
        ):
            return Failed(
                "this worker lacks it. Put it back, and resume the job", cause="escalated"
            )
        if attempt.assignment.kind == "run":
            return await self._workflows.go_on(attempt, tool, state)
        if not isinstance(once := await self._workflows.once(attempt, tool, state), Tool):
            return once
        return await self._call(attempt, once, {}, attempt.assignment.node.input)

    async def _look(self, attempt: Attempt, scope: dict[str, Json]) -> Outcome:
        """Preview the goal's files, showing only what the agent could read without approval."""
        assignment, settings = attempt.assignment, self._settings
        guarded = [pattern for pattern, rule in settings.toolbox.approvals.items() if rule]
        tools = [
            name
            for name in sorted(FILE_TOOLS)
            if self._toolbox.tools.get(name) in self._toolbox.built_in
            and settings.permits(assignment.agents, name)
            and allows(assignment.tools, name)
            and not allows(guarded, name)
        ]
        given = assignment.node.input
        text = f"{given['goal']}\n{dump(scope.get('inputs', {}))[:_MOST_INPUT_SEARCHED]}"
        arguments = {"text": text, "tools": tools, "files": given.get("files", [])}
        return await self._call(attempt, look, arguments, given)

    async def _evaluate_when(self, condition: str, scope: dict[str, Json]) -> bool:
        try:
            holds = await expressions.evaluate(condition, scope, self._limits)
        except InputError as error:
            raise InputError(f"when: {error}") from None
        if not isinstance(holds, bool):
            raise InputError(f"when must be true or false, but `{condition}` is {kind_of(holds)}")
        return holds

    def _resolve_input(self, node: Node, scope: dict[str, Json]) -> dict[str, Json]:
        given: dict[str, Json] = resolve(node.input, scope, self._limits)
        if scope and (tool := self._toolbox.tools.get(node.action or "")):
            for name in tool.code.keys() & given.keys():
                given[name] = resolve(node.input[name], scope, self._limits, tool.code[name])
        return given

    def _bind(self, assignment: Assignment, given: Json) -> tuple[Tool | None, dict[str, Any]]:
        if assignment.node.action is None:
            return None, {}
        tool = self._find_tool(assignment.node.action, assignment)
        return tool, tool.signature.receive(given, assignment.trusted)

    def _find_tool(self, name: str, assignment: Assignment) -> Tool:
        if assignment.trusted:
            if tool := STEPS.get(name) or self._toolbox.tools.get(name):
                check_retry(tool.spec, assignment.node.retry)
                return tool
            raise InputError(unknown_tool(name, self._toolbox.tools))
        if name == PROGRAM and self._settings.agent(assignment.agent).strategy == "code":
            return program
        if self._permitted_at != self._toolbox.changed_at:
            self._permitted_tools, self._permitted_at = {}, self._toolbox.changed_at
        tools = self._permitted_tools.get(agents := tuple(assignment.agents))
        if tools is None:
            permits = self._settings.permits
            tools = {
                k: tool
                for k, tool in self._toolbox.tools.items()
                if permits(agents, k) and not tool.spec.step_only
            }
            self._permitted_tools[agents] = tools
        if name in tools and allows(assignment.tools, name):
            return tools[name]
        raise InputError(unknown_tool(name, (k for k in tools if allows(assignment.tools, k))))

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
    ) -> Outcome:
        node, options, idempotent = attempt.assignment.node, tool.options, tool.spec.idempotent
        retry = 0 if not idempotent else options.retry if node.retry is None else node.retry
        seconds = node.timeout or options.timeout or self._settings.toolbox.timeout_seconds
        resolved = None if given == node.input else dump(given)
        inputs = await self._inputs(attempt, tool)
        if options.isolation or tool.name in self._quarantined:
            await attempt.catch_up()
            started = attempt.start_message(idempotent, retry, resolved)
            worker = attempt.link.info.name
            order = Order(worker, attempt.assignment, started, given, load(inputs), seconds)
            return await self._isolated_caller().call(attempt, tool.spec.queue, order)
        context, secrets = None, self._secrets
        if attempt.assignment.has_secrets:
            if (own := await attempt.link.secrets(attempt.assignment.job)) is None:
                return Failed("its job has ended", cause="stopped")
            secrets = Secrets(self._settings, own)
        if tool.signature.context:
            context = Context(attempt, self._settings, inputs, secrets)
            arguments[tool.signature.context] = context
        if context and attempt.assignment.by_model and tool in (write_file, chart):
            from pentabus.agents.executor.overwrites import check_overwrite

            await check_overwrite(context, arguments)
        is_step = attempt.assignment.trusted
        call = RunningCall(tool, given, arguments, context, self._limits, secrets, is_step)
        call.altered = None if is_step else self._altered
        lent = attempt.caller.variables
        variables = copy_context() if lent is None else lent.copy()
        if self._spans:
            variables.run(self._spans.enter, attempt.assignment)
        if not tool.spec.threaded:
            await attempt.start(idempotent=idempotent, retry=retry, resolved=resolved)
            task = asyncio.create_task(call.on_loop(), context=variables)
            attempt.watch(task, tool.name, seconds)
            return await call.outcome(task, attempt, seconds)
        workers = self._settings.workers
        async with self._threads.slots:  # wait first: an attempt lost unstarted is safe to rerun
            if self._threads.busy >= workers.threads + workers.stuck_threads:
                return self._refuse_thread(attempt)
            await attempt.start(idempotent=idempotent, retry=retry, resolved=resolved)
            running = self._threads.run(partial(variables.run, call.in_thread))
            return await call.outcome(running, attempt, seconds)

    def _refuse_thread(self, attempt: Attempt) -> Outcome:
        if not attempt.link.info.private:  # this worker is being replaced, so send the node again
            return Wait()
        return Failed(
            f"{self._settings.workers.stuck_threads} calls hang past their timeouts, and no more "
            "threads start until they end (setting workers.stuck_threads)"
        )

    async def _inputs(self, attempt: Attempt, tool: Tool) -> JsonText:
        """Fetch the job's inputs only if the tool can read them, since they may be large."""
        if not tool.signature.context or tool in self._toolbox.built_in:
            return "{}"
        return await attempt.inputs_text()

    def _isolated_caller(self) -> "IsolatedCalls":
        if self._caller is None:
            from pentabus.agents.tools.isolation.caller import IsolatedCalls

            self._caller = IsolatedCalls(self._settings, self._toolbox, self._quarantined)
        return self._caller


def _has_effect(tool: Tool, given: dict[str, Json]) -> bool:
    if tool.spec.built_in and tool.name == "http_request":
        return str(given.get("method", "GET")).upper() not in ("GET", "HEAD")
    return not (tool.spec.idempotent or tool.spec.agent or tool.spec.workflow)
