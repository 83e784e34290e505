"""Run cases through `Agent`, with a scripted model on loopback and default settings."""

import asyncio
import shutil
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.recorded.case import Call, Case, Setup, Turn
from benchmarks.recorded.judge import Ending, Outcome, judge, node_of
from benchmarks.recorded.script import Script
from benchmarks.recorded.stubs import declared
from pentabus import Agent
from pentabus.testing import ScriptedModel

ADDRESSES: dict[str, dict[str, Any]] = {"gateway": {}, "provider": {"server": "openai"}}
WIRES: dict[str, dict[str, Any]] = {"native": {}, "json": {"native_tools": False}}
_JOB_SECONDS = 120


@dataclass(frozen=True)
class Options:
    address: str = "gateway"
    wire: str = "native"
    agent: dict[str, Any] = field(default_factory=dict)  # keywords for Agent, such as `strategy`


async def replay(cases: Sequence[Case], options: Options) -> AsyncIterator[Outcome]:
    """Yield each case's outcome. They come grouped by setup, since each group shares an agent."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(repr(case.setup), []).append(case)
    playing: list[Script] = []
    with ScriptedModel(lambda request: playing[0].answer(request)) as model:
        for group in groups.values():
            with TemporaryDirectory() as folder:
                async with _agent(group[0].setup, Path(folder), model.base_url, options) as agent:
                    for case in group:
                        playing[:] = [script := Script(case)]
                        fields = {"conversation": uuid.uuid4().hex} if case.conversation else {}
                        endings = [await _job(agent, script, turn, fields) for turn in case.turns]
                        model.requests.clear()
                        yield judge(case, script.notes, endings)


def _agent(setup: Setup, folder: Path, url: str, options: Options) -> Agent[Any]:
    for path in setup.files:
        shutil.copyfile(path, folder / path.name)
    # The key keeps a real one in the environment from being sent.
    model = {"name": "gpt-4o", "base_url": url, "api_key": "unused", "distils": False}
    model |= ADDRESSES[options.address] | WIRES[options.wire]
    keywords = dict(options.agent)
    if setup.instructions:
        keywords["instructions"] = setup.instructions
    agent: Agent[Any] = Agent(settings_path=folder, model=model, **keywords)
    agent.settings.redis.url = "memory"
    agent.settings.tools = [declared(stub) for stub in setup.stubs]
    return agent


async def _job(agent: Agent[Any], script: Script, turn: Turn, fields: dict[str, str]) -> Ending:
    id, loop = uuid.uuid4().hex, asyncio.get_running_loop()
    job, shown, stopped = agent.client.job(id), [], None

    def has_run(call: Call) -> bool:  # asked on the thread of the model's server
        return bool(node_of(call, asyncio.run_coroutine_threadsafe(job.status(), loop).result()))

    script.begin(turn, has_run)
    try:
        async with asyncio.timeout(_JOB_SECONDS):
            async for event in agent.astream(turn.goal, context=script, id=id, **fields):
                shown.append(event.text or "")
                if event.type == "job.waiting" and (waiting := (await job.status()).waiting):
                    stopped = f"it waited for a person: {waiting[0].reason}"
                    await job.cancel()
    except TimeoutError:
        stopped = f"it had not ended after {_JOB_SECONDS} s"
        await job.cancel()
    return Ending(await job.status(), "".join(shown), stopped)
