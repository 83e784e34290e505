"""Run a replay on a temporary fleet and Redis, so that it changes nothing outside them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pentabus.agents.models.limits import recall_limits
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.agents.tools.toolbox import Tool
from pentabus.agents.worker import Worker
from pentabus.client import AsyncClient
from pentabus.client.async_job import AsyncJob
from pentabus.fleet import coordinating, working
from pentabus.local import embedded
from pentabus.replay.differences import Divergence, of_endings
from pentabus.replay.player import Player
from pentabus.replay.recording import Recording
from pentabus.shared.catalog import threads_of
from pentabus.shared.configuration import settings_from
from pentabus.shared.messages import ROLES, Private, WorkerInfo
from pentabus.shared.plan import JobSpec, Node
from pentabus.shared.plans.workflows import OWN_STEPS, PROGRAM
from pentabus.shared.records import ROOT
from pentabus.shared.result import Result
from pentabus.shared.settings import BudgetSettings, ModelSettings, Settings
from pentabus.shared.settings.telemetry import TelemetrySettings
from pentabus.shared.users import LOCAL_USER
from pentabus.shared.values import Json, load

_NAME = "replay"
_SLOTS = 1_000_000  # a parked failure holds one
_UNDONE = ("cancelled", "skipped")


class Replayed(Result):
    divergences: list[Divergence]


@dataclass
class Stage:
    job: AsyncJob
    _recording: Recording
    _player: Player
    _client: AsyncClient

    async def conduct(self) -> Replayed:
        """Each time the job goes idle, release the earliest parked failure, until none is left."""
        parked = self._player.parked
        while True:
            await asyncio.sleep(0.005)
            waiting = len(parked)
            if await self._client.records.in_flight() > waiting or len(parked) != waiting:
                continue
            if not parked:
                break
            min(parked, key=parked.__getitem__).set()
        record = await self.job.record()
        if stopped := not (record and record.ended_at):
            await self.job.cancel("the end of the record")
        await self.job.wait()
        return await self._compare(stopped)

    async def _compare(self, stopped: bool) -> Replayed:
        old, new, player = self._recording.snapshot, await self.job.snapshot(), self._player
        ends = [
            differs
            for path, node in old.nodes.items()
            if node.kind != "learn" and path not in player.unplayed
            if (differs := of_endings(path, node, new.nodes.get(path)))
        ]
        # After a known divergence, the nodes that did not run are only its consequence.
        ran = {path for path, n in new.nodes.items() if n.state.status not in _UNDONE}
        found = [*player.found, *(one for one in ends if one.node in ran)] or ends[:1]
        order = {path: number for number, path in enumerate(old.nodes)}
        found.sort(key=lambda one: order.get(one.node or "", len(order)))
        was, result = old.result(), new.result()
        ending = {"status": was.status, "output": was.output, "error": was.error}
        if stopped and not ends and was.status != "done":  # by a person, or by a budget
            result = result.model_copy(update=ending)
        elif stopped:
            result.status, result.error = "failed", "the record has no answer past a divergence"
        elif differing := [name for name in ending if getattr(result, name) != ending[name]]:
            name = differing[0]
            what = f"the job's {name} differs"
            found.append(Divergence.of(None, what, ending[name], getattr(result, name)))
        return Replayed(**dict(result), divergences=found)


@asynccontextmanager
async def staged(settings: Settings, recording: Recording) -> AsyncIterator[Stage]:
    """Submit the recorded job again, under its own id. This changes `settings` in place."""
    recording.check_ended()
    job = _job(recording)
    _isolate(settings, recording)
    toolbox = _toolbox(settings, recording, job)
    player = Player(settings, toolbox, recording)
    async with AsyncExitStack() as stack:
        scratch = settings_from({}, Path(stack.enter_context(TemporaryDirectory())))
        url = str(stack.enter_context(embedded.serve(scratch, quiet=True)))
        settings.redis = scratch.redis.model_copy(update={"url": url})
        client = await stack.enter_async_context(AsyncClient(settings=settings))
        await client.records.add_conversation(job, recording.earlier, days=1)

        private = Private(_NAME, toolbox.specs(), everything=True)
        info = WorkerInfo(_NAME, list(ROLES), {_NAME: _SLOTS, threads_of(_NAME): _SLOTS}, True)
        await stack.enter_async_context(coordinating(settings))
        worker = Worker(settings, info, lambda _: player, private=private)
        await stack.enter_async_context(working(worker))
        yield Stage(await client.submit(job, private=private), recording, player, client)


def _job(recording: Recording) -> JobSpec:
    snapshot = recording.snapshot
    written = [] if "plan#1" in snapshot.nodes else recording.work(ROOT, 0)
    start = snapshot.spec.start_at  # a past one is kept, since "today" is counted from it
    recalled = any(node.kind == "recall" for node in snapshot.nodes.values())  # as all did in 0.2.0
    return snapshot.spec.model_copy(
        update={
            "id": snapshot.record.id,
            "plan": [node.definition.node for node in written],
            "inputs": load(snapshot.inputs),
            "user": snapshot.spec.user or (LOCAL_USER if recalled else None),
            "budget": None,
            "webhook": None,
            "start_at": start if start and start <= datetime.now(UTC) else None,
        }
    )


def _isolate(settings: Settings, recording: Recording) -> None:
    """Turn off budgets, rate limits, telemetry and learning, and add any model that is missing."""
    settings.budget, settings.telemetry = BudgetSettings(), TelemetrySettings()
    settings.memory.learn = False
    settings.memory.top_k = sum(n.kind == "recall" for n in recording.snapshot.nodes.values())
    names = {exchange.model: exchange.request["model"] for exchange in recording.exchanges}
    for key in {"default", *names, *(agent.model for agent in settings.agents.values())}:
        name = names.get(key) or next(iter(names.values()), "")
        settings.models.setdefault(key, ModelSettings(name=name))
    for model in settings.models.values():
        model.rpm = model.tpm = None
        model.api_key = "none"
    recall_limits(settings, recording.exchanges)


def _toolbox(settings: Settings, recording: Recording, job: JobSpec) -> Toolbox:
    """Load the current tools for their schemas. A missing tool gets a stub that takes anything."""
    toolbox, private = Toolbox(settings), recording.snapshot.private
    specs = {spec.name: spec for spec in private.tools} if private else {}
    nodes = [n.definition.node for n in recording.snapshot.nodes.values() if n.kind == "work"]
    used = _actions(nodes) | {check.action for check in job.checks if check.action}
    for name in sorted(used - toolbox.tools.keys() - {PROGRAM, *OWN_STEPS}):
        toolbox.tools[name] = absent = Tool(_absent, name=name, idempotent=True)
        if name in specs and not specs[name].agent:
            absent.spec = specs[name]
    return toolbox


def _actions(nodes: list[Node]) -> set[str]:
    inner = (_actions(node.plan) for node in nodes if node.plan)
    return {node.action for node in nodes if node.action}.union(*inner)


async def _absent(**arguments: Json) -> Json: ...
