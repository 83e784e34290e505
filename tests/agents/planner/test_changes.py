"""A small model that changes the wrong thing with a user's tools. The model is scripted."""

import pytest

from pentabus import ToolError, tool
from pentabus.testing import ScriptedModel
from tests.support.replies import call, reply

IDLE = {"alpha": 200, "beta": 5}


def calls_schema(request):
    schema = request.body["response_format"]["json_schema"]["schema"]
    return schema["properties"]["next"]["anyOf"][0]["properties"]["calls"]


def arguments_by_tool(request):
    options = [option["properties"] for option in calls_schema(request)["items"]["anyOf"]]
    return {o["name"]["enum"][0]: o["arguments"]["properties"] for o in options}


@pytest.fixture
def deleted():
    return []


@pytest.fixture
def ask(fleet, deleted):
    @tool(read_only=True)
    def branches() -> list[str]:
        """Name the branches."""
        return list(IDLE)

    @tool(read_only=True)
    def idle_days(branch: str) -> int:
        """Say how long a branch has been idle."""
        if branch not in IDLE:
            raise ToolError("no such branch")
        return IDLE[branch]

    @tool
    def delete_branch(branch: str) -> None:
        """Delete a branch."""
        deleted.append(branch)

    async def ask(goal, *replies):
        with ScriptedModel(replies) as model:
            tools = [branches, idle_days, delete_branch]
            client = await fleet(tools=tools, models={"default": model.settings})
            job = await client.submit({"goal": goal, "max_reworks": 0})
            return await job.wait(30), model.requests

    return ask


async def test_a_look_up_that_failed_on_a_made_up_name_gets_only_listed_ones(ask):
    replies = call("idle_days", branch="name"), call("branches"), reply("alpha and beta")
    _, requests = await ask("Which of the branches are idle?", *replies)
    assert "idle_days" not in arguments_by_tool(requests[1])
    assert arguments_by_tool(requests[2])["idle_days"] == {"branch": {"enum": ["alpha", "beta"]}}
    assert arguments_by_tool(requests[2])["delete_branch"] == {"branch": {"type": "string"}}
    assert calls_schema(requests[0])["maxItems"] == 10


async def test_an_item_short_of_the_threshold_is_left_alone(ask, deleted):
    looks = call("branches"), call("idle_days", branch="alpha")
    changes = call("delete_branch", branch="beta"), call("delete_branch", branch="alpha")
    goal = "Delete every branch idle for more than 90 days"
    result, requests = await ask(goal, *looks, *changes, reply("Done."))
    assert "beta is at 5, which is NOT more than 90" in requests[3].last
    assert (result.status, deleted) == ("done", ["alpha"])


async def test_of_two_named_items_the_one_short_of_the_threshold_is_left_alone(ask, deleted):
    looks = [call("idle_days", branch=name) for name in IDLE]
    changes = call("delete_branch", branch="beta"), call("delete_branch", branch="alpha")
    goal = "Of alpha and beta, delete whichever is idle for more than 90 days"
    await ask(goal, *looks, *changes, reply("Done."))
    assert deleted == ["alpha"]


async def test_no_item_that_meets_the_threshold_is_left_out(ask, deleted):
    looks = call("branches"), call("idle_days", branch="alpha")
    changes = [call("delete_branch", branch=name) for name in IDLE]
    replies = *looks, changes[0], reply("Done."), changes[1], reply("Done.")
    result, requests = await ask("Delete every branch idle for more than 2 days", *replies)
    assert requests[3].last.endswith("Call delete_branch for beta too.")
    assert "Your reply was not accepted. Call delete_branch" in requests[4].last
    assert (result.status, deleted) == ("done", ["alpha", "beta"])


async def test_a_goal_that_spares_the_items_past_a_threshold_is_not_turned_round(ask, deleted):
    looks = call("branches"), call("idle_days", branch="alpha")
    goal = "Delete every branch except those idle for more than 90 days"
    await ask(goal, *looks, call("delete_branch", branch="beta"), reply("Done."))
    assert deleted == ["beta"]


async def test_a_removal_does_not_stand_in_for_a_rename(ask, deleted):
    removal = call("delete_branch", branch="beta")
    result, _ = await ask("Rename the branch beta to gamma", removal, removal)
    assert (result.status, deleted) == ("escalated", [])
    assert "insists on delete_branch" in result.error


@pytest.mark.parametrize(
    ("goal", "fits"),
    [("Get rid of the new branch beta", []), ("Cancel beta", []), ("Weg mit beta", ["Ja"])],
)
async def test_a_removal_may_be_asked_for_in_other_words(ask, deleted, goal, fits):
    await ask(goal, call("delete_branch", branch="beta"), *fits, reply("Done."))
    assert deleted == ["beta"]


async def test_a_change_that_no_call_made_is_never_done(ask):
    claim = reply("The branch has been renamed.")
    result, _ = await ask("Rename the branch beta to gamma", call("branches"), claim)
    assert result.status == "escalated"
    assert "no call has changed anything" in result.error
