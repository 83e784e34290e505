"""Build a worker from the settings: its handlers, its tools and the queues that it serves."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from pentabus.agents.attempt import Handler
from pentabus.agents.tools.builtin.remember import recall, remember
from pentabus.agents.tools.isolation import import_paths
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.agents.tools.toolbox import Tool, import_object
from pentabus.agents.worker import Worker
from pentabus.shared.catalog import ISOLATED, ToolSpec, threads_of
from pentabus.shared.errors import SettingsError
from pentabus.shared.messages import Private, Role, WorkerInfo
from pentabus.shared.plumbing.loading import load_module, loading
from pentabus.shared.redis.bus import process_name
from pentabus.shared.settings import RoleSettings, Settings


@loading()
def build_worker(
    settings: Settings,
    roles: Sequence[Role],
    *,
    concurrency: int | None = None,
    queues: Sequence[str] = (),
    tools: Sequence[Tool | Callable[..., Any]] = (),
    private: Literal["tools", "everything"] | None = None,
    own_process: bool = False,
    service: str | None = None,
) -> Worker:
    """Build a worker for `roles`. An Executor serves `queues` ("*": all) besides its own.

    A private worker serves only the jobs that are submitted with its `private`: either their calls
    of `tools`, or everything. One with its `own_process` quarantines the tools that crash it.
    """
    name = process_name(roles[0] if len(roles) == 1 else "worker")
    toolbox, specs = None, []
    if "executor" in roles:
        toolbox = Toolbox(settings, tools, only_extra=private == "tools")
        specs = toolbox.specs()
    elif "memory" in roles:  # Executors publish these two tools, but Memory runs their calls
        toolbox = Toolbox(settings, [remember, recall], only_extra=True)
    if "memory" in roles and private and not settings.workers.memory.handler:
        from pentabus.agents.memory.library import Library

        Library.of(settings)  # reject bad settings at start-up, and not node by node
    import_paths(toolbox.given if toolbox else ())  # reject isolated tools with no import path

    def handler_for(role: Role) -> Handler:
        return build_handler(settings, role, toolbox)

    slots: dict[str, int] = {}
    for role in roles:
        limit = concurrency or _settings_of(settings, role).concurrency
        served = _tool_queues(queues, specs) if role == "executor" else [role]
        for queue in [name] if private else served:
            slots[queue] = max(limit, slots.get(queue, 0))
            if role == "executor":
                slots[threads_of(queue)] = min(limit, settings.workers.threads)

    # Build the handlers now, to fail early. A private worker builds each at its first use.
    handlers = {} if private else {role: handler_for(role) for role in roles}
    if own_process and (
        guard := getattr(handlers.get("executor"), "quarantine_crashing_tools", None)
    ):
        guard()
    everything = private == "everything"
    agents = {"default": settings.agent("default"), **settings.agents} if everything else {}
    worker = Worker(
        settings,
        WorkerInfo(name, list(roles), slots, private is not None, service),
        lambda role: handlers.get(role) or handler_for(role),
        tools=specs,
        private=Private(name, specs, everything, agents, service) if private else None,
        concurrency=concurrency,
    )
    if toolbox and "executor" in roles:

        async def publish() -> None:
            specs[:] = toolbox.specs()  # the worker and its `private` share this list
            await worker.announce()

        worker.alongside = partial(toolbox.follow, publish)
    return worker


def _settings_of(settings: Settings, role: Role) -> RoleSettings:
    chosen: RoleSettings = getattr(settings.workers, role)
    return chosen


def _tool_queues(asked: Sequence[str], specs: list[ToolSpec]) -> list[str]:
    named = [spec.queue for spec in specs if "*" in asked or spec.queue == ISOLATED]
    named = [queue for queue in named if queue != "memory"]
    return list(dict.fromkeys(["executor", *named, *(queue for queue in asked if queue != "*")]))


def build_handler(settings: Settings, role: Role, toolbox: Toolbox | None) -> Handler:
    if path := _settings_of(settings, role).handler:
        build = import_object(path, settings)
        if not isinstance(build, type) or not hasattr(build, "handle"):
            raise SettingsError(
                f'workers.{role}.handler: "{path}" must be a class with `async def handle(attempt)`'
            )
    else:
        build = getattr(load_module(f"pentabus.agents.{role}.handler"), role.title())
    handler: Handler = build(settings, toolbox) if role == "executor" else build(settings)
    return handler
