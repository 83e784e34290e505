"""Tools that take a record's id, with a scripted model whose context is small."""

import pytest

from pentabus import tool
from pentabus.testing import ScriptedModel


def calls(name, **arguments):
    return {"next": {"calls": [{"name": name, "arguments": arguments}]}}


def callable_in(request):
    schema = request.body["response_format"]["json_schema"]["schema"]
    options = schema["properties"]["next"]["anyOf"][0]["properties"]["calls"]["items"]["anyOf"]
    return {option["properties"]["name"]["enum"][0] for option in options}


@pytest.fixture
def closed():
    return []


@pytest.fixture
def ask(fleet, closed):
    @tool(read_only=True)
    def search_tickets(text: str) -> list[str]:
        """Find the ids of tickets."""
        return ["T-77"]

    @tool
    def close_ticket(ticket_id: str) -> None:
        """Close a ticket."""
        closed.append(ticket_id)

    @tool
    def create_ticket(text: str) -> None:
        """Create a ticket."""

    async def ask(goal, *replies):
        with ScriptedModel(replies) as model:
            tools = [search_tickets, close_ticket, create_ticket]
            client = await fleet(tools=tools, models={"default": model.settings})
            job = await client.submit({"goal": goal, "max_reworks": 0})
            return await job.wait(30), model.requests

    return ask


async def test_a_change_waits_for_the_search_that_gives_its_id(ask, closed):
    replies = calls("search_tickets", text="printer"), calls("close_ticket", ticket_id="T-77")
    _, requests = await ask("Close the printer ticket", *replies, {"next": {"reply": "Done."}})
    assert callable_in(requests[0]) == {"search_tickets"}
    assert "get it with search_tickets" in requests[0].last
    assert "close_ticket" in callable_in(requests[1])
    assert closed == ["T-77"]


@pytest.mark.parametrize(
    ("goal", "name"),
    [
        ("Close T-5", "close_ticket"),
        ("Close ticket 5", "close_ticket"),
        ("Create a ticket about the printer", "create_ticket"),
    ],
)
async def test_no_search_is_needed_for_a_known_id_or_a_new_record(ask, goal, name):
    _, requests = await ask(goal, {"next": {"impossible": "no"}})
    assert name in callable_in(requests[0])


async def test_an_id_that_is_made_up_twice_stops_the_job(ask, closed):
    guess = calls("close_ticket", ticket_id="T-1")
    result, _ = await ask("Close the printer ticket", guess, guess)
    assert (result.status, closed) == ("escalated", [])
    assert "insists on T-1" in result.error
