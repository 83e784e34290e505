"""Workflows for a real fleet. The two agents differ from ordinary ones only in client and tools."""

import sys
from importlib import import_module

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from pentabus import Flow, workflow
from tests.support.processes import ROOT
from tests.survival.tools import effect, held_step

__all__ = ["effect", "held_step"]

sys.path.sort(key=lambda folder: folder == str(ROOT))  # its `agents` folder would hide the SDK
agents = import_module("agents")


@workflow
async def napping(flow: Flow) -> list:
    paid = await flow.call(effect)
    await flow.sleep(3)
    return [paid, await flow.event("go"), await flow.call(effect)]


@workflow
async def with_pydantic_ai(flow: Flow) -> str:
    model = OpenAIChatModel("default", provider=OpenAIProvider(openai_client=flow.openai()))
    agent = Agent(model)

    @agent.tool_plain
    async def work(action: str) -> str:
        return await flow.call(action)

    return (await agent.run("Work")).output


@workflow
async def with_agents_sdk(flow: Flow) -> str:
    @agents.function_tool
    async def work(action: str) -> str:
        return await flow.call(action)

    model = agents.OpenAIChatCompletionsModel("default", flow.openai())
    agent, quiet = agents.Agent("worker", model=model, tools=[work]), {"tracing_disabled": True}
    return (
        await agents.Runner.run(agent, "Work", run_config=agents.RunConfig(**quiet))
    ).final_output
