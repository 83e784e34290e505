import pytest

from tests.support.tools import boom, echo


@pytest.fixture
def staffed(fleet):
    """Start a fleet whose model is `model`, and whose default agent has the settings `agent`."""

    async def staffed(model, agent=None, tools=(), options=None, agents=None, **sections):
        models = {"default": model.settings | (options or {})} | sections.pop("models", {})
        agents = {"default": agent or {}} | (agents or {})
        return await fleet(tools=[echo, boom, *tools], models=models, agents=agents, **sections)

    return staffed
