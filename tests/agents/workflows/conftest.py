import pytest

from pentabus.agents.workflows import kept
from tests.agents.workflows.starting import start
from tests.support.tools import boom, echo


@pytest.fixture(params=["kept", "forgetful"])
def memory(request, monkeypatch):
    """`forgetful` drops a workflow's code between turns, as a crash would."""
    if request.param == "forgetful":
        monkeypatch.setattr(kept, "_MOST_KEPT", 0)


@pytest.fixture
def forgetful(monkeypatch):
    monkeypatch.setattr(kept, "_MOST_KEPT", 0)


@pytest.fixture
def run(fleet):
    async def run(main, *tools, **given):
        client = await fleet(tools=[main, echo, boom, *tools])
        return await (await start(client, main.name, **given)).wait()

    return run
