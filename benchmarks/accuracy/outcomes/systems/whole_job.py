"""Pentabus: a whole job through `Agent`, with default settings."""

import asyncio
import time

import pentabus.agents.roles  # noqa: F401  (imports are not timed, for any system)
from benchmarks.accuracy.outcomes.judge import Ending
from benchmarks.accuracy.outcomes.task import Task
from pentabus import Agent
from pentabus.evals.scores import calls_made
from pentabus.shared.settings.agents import AgentSettings


def run(task: Task) -> Ending:
    return asyncio.run(_run(task))


async def _run(task: Task) -> Ending:
    # Memories are distilled after the answer, for later jobs, and there will be none.
    model = {"name": task.model, "base_url": task.url, "distils": False}
    model |= task.system.model_settings
    agent = Agent(task.tools(), settings_path=task.folder, model=model)
    agent.settings.redis.url = "memory"
    if task.system.strategy:
        agent.settings.agents["default"] = AgentSettings(strategy=task.system.strategy)
    async with agent:
        waited_for = None
        async for event in agent.astream(task.goal, **task.system.job):
            job = agent.client.job(str(event.job))
            if event.type == "job.waiting" and (waiting := (await job.status()).waiting):
                waited_for = f"it waited for a person: {waiting[0].reason}"
                await job.cancel()
        snapshot = await job.snapshot()
        task.note("ended", time.time())
    result = snapshot.result()
    calls = [(call.tool, call.arguments) for call in calls_made(snapshot)]
    return Ending(result.status, result.output, waited_for or result.error, calls)
