"""A small model that picks a tool which the goal does not hint at. The model is scripted."""

import pytest

from pentabus import tool
from pentabus.testing import ScriptedModel
from tests.support.replies import call, impossible, reply

DIM = call("dim_lamp", level=0)


@pytest.fixture
def dimmed():
    return []


@pytest.fixture
def ask(fleet, dimmed):
    @tool(read_only=True)
    def lamps() -> list[dict[str, int]]:
        """List the lamps."""
        return [{"watts": watts} for watts in (40, 60, 7, 9, 11, 100)]

    @tool
    def get_mood() -> str:
        """Name the scene that is on."""
        return "calm"

    @tool
    def dim_lamp(level: int) -> str:
        """Set how bright the lamp is."""
        dimmed.append(level)
        return f"now at {level}"

    async def ask(goal, *replies, agent=None, **options):
        with ScriptedModel(replies) as model:
            client = await fleet(
                tools=[lamps, get_mood, dim_lamp],
                models={"default": model.settings | options},
                agents={"default": agent or {}},
            )
            job = await client.submit({"goal": goal, "max_reworks": 0, "judge": False})
            return await job.wait(30), model.requests

    return ask


async def test_a_tool_that_does_not_fit_is_not_called(ask, dimmed):
    result, requests = await ask("Lock the door.", DIM, "No.", impossible("no lock"))
    assert "Tool: dim_lamp: Set how bright the lamp is.\nRequest: Lock" in requests[1].last
    assert (dimmed, result.error) == ([], "the agent cannot do this: no lock")


async def test_insisting_on_it_ends_the_job(ask, dimmed):
    result, _ = await ask("Lock the door.", DIM, "no", DIM)
    assert (dimmed, result.status) == ([], "escalated")
    assert "If it does, name it in the goal" in result.error


@pytest.mark.parametrize("verdict", ["Yes", "Now that depends."])
async def test_only_a_plain_no_stops_the_call(ask, dimmed, verdict):
    result, _ = await ask("It is too bright.", DIM, verdict, reply("Done."))
    assert (dimmed, result.output) == ([0], "Done.")


async def test_a_question_is_no_order_although_it_has_the_tools_words(ask, dimmed):
    await ask("How dim is the lamp?", DIM, "no", impossible("unknown"))
    assert dimmed == []


@pytest.mark.parametrize(
    ("goal", "first", "options"),
    [
        ("The lamp is too bright.", DIM, {}),
        ("It is too bright.", DIM, {"context_tokens": 64_000}),
        ("Good night.", DIM, {"agent": {"instructions": "At night, make it dark."}}),
        ("What scene is on?", call("get_mood"), {}),
    ],
)
async def test_the_model_is_not_asked_without_cause(ask, goal, first, options):
    result, requests = await ask(goal, first, reply("It is calm."), **options)
    assert (result.output, len(requests)) == ("It is calm.", 2)


async def test_repeating_the_only_change_leads_to_the_reply(ask, dimmed):
    result, requests = await ask("Turn the lamp off.", DIM, DIM, reply("Off."))
    assert (dimmed, result.output) == ([0], "Off.")
    assert ["Tools:" in request.text for request in requests] == [True, True, False]


async def test_a_figure_from_a_query_on_a_result_is_answered_with_no_tools_in_view(ask):
    total = call("query", sql="SELECT sum(watts) FROM lamps")
    result, requests = await ask(
        "How many watts are the lamps?", call("lamps"), total, reply("227")
    )
    assert (result.output, "Tools:" in requests[2].text) == ("227", False)


async def test_the_prompts_placeholder_is_no_answer(ask):
    result, _ = await ask("Name the lamps.", call("lamps"), reply("<answer>"), reply("<answer>"))
    assert (result.status, result.error) == ("escalated", "the model gave no answer")
