"""Goals that order a change with the user's own tools, with a small scripted model."""

import pytest

from pentabus import tool
from pentabus.agents.planner.checks.replies import NO_CHANGE_YET
from pentabus.testing import ScriptedModel
from tests.support.replies import call, reply

NOTE = "Ring the bell twice. " * 8
VISITS = [
    {"visit_id": "V-2", "guest": "north", "day": "2025-03-05", "note": NOTE},
    {"visit_id": "V-3", "guest": "south", "day": "2025-03-07", "note": NOTE},
    {"visit_id": "V-1", "guest": "north", "day": "2025-02-20", "note": NOTE},
]


def cancel(id):
    return call("cancel_visit", visit_id=id)


def schema_of(request):
    return str(request.body["response_format"])


SEARCH, DONE = call("search_visits", text=""), reply("Done.")


@pytest.fixture
def searches():
    return []


@pytest.fixture
def changed():
    return []


@pytest.fixture
def ask(fleet, searches, changed):
    @tool(read_only=True)
    def search_visits(text: str = "", date_from: str = "", date_to: str = "") -> list[dict]:
        """Find visits. Dates are YYYY-MM-DD."""
        searches.append((text, date_from, date_to))
        return [] if text == "west" else VISITS

    @tool
    def cancel_visit(visit_id: str) -> None:
        """Cancel a visit."""
        changed.append(visit_id)

    @tool
    def pass_visit(visit_id: str, to: str) -> None:
        """Give a visit to another guest, or move it to another day."""
        changed.append(visit_id)

    @tool
    def set_visit(visit_id: str, field: str, value: str) -> None:
        """Set one field of a visit."""
        changed.append(visit_id)

    @tool
    def email_visit(visit_id: str, to: str) -> None:
        """Send a visit's details to an address."""
        changed.append(to)

    @tool
    def ring() -> None:
        """Ring the front desk."""

    async def ask(goal, *replies, **model_settings):
        with ScriptedModel(replies) as model:
            tools = [search_visits, cancel_visit, pass_visit, set_visit, email_visit, ring]
            client = await fleet(tools=tools, models={"default": model.settings | model_settings})
            job = await client.submit({"goal": f"Today is 2025-03-03. {goal}", "max_reworks": 0})
            return await job.wait(30), model.requests

    return ask


async def test_long_records_are_a_table_in_the_order_that_the_goal_picks_by(ask):
    _, requests = await ask("Cancel the latest visit", SEARCH, cancel("V-3"), DONE)
    head, columns, *rows = requests[1].last.split("returned ")[1].splitlines()[:5]
    assert (head, columns) == ("3 records, the latest first:", "visit_id | guest | day | note")
    assert [row[:3] for row in rows] == ["V-3", "V-2", "V-1"]
    assert [row.endswith("[rest not shown]") for row in rows] == [False, True, True]
    assert requests[0].messages[0] == requests[2].messages[0]  # so the server can cache it


async def test_a_question_is_shown_whole_cells(ask):
    _, requests = await ask("What is the note of the latest visit?", SEARCH, DONE)
    assert requests[1].last.count(NOTE.strip()) == 3


async def test_a_large_model_is_left_to_itself(ask, changed):
    replies = SEARCH, cancel("V-1"), DONE
    _, requests = await ask("Cancel the latest visit on Friday", *replies, context_tokens=64_000)
    assert ('returned [{"visit_id"' in requests[1].last, changed) == (True, ["V-1"])


@pytest.mark.parametrize(
    ("goal", "wrong", "right"),
    [
        ("Cancel the latest visit", cancel("V-2"), "V-3"),
        ("Cancel the latest visit of north", cancel("V-1"), "V-2"),
        ("Cancel the oldest visit", cancel("V-2"), "V-1"),
        ("Cancel the next visit", cancel("V-3"), "V-2"),
        ("Pass the latest visit to north", call("pass_visit", visit_id="V-2", to="north"), "V-3"),
    ],
)
async def test_a_wrong_pick_goes_back_with_the_right_id(ask, changed, goal, wrong, right):
    _, requests = await ask(goal, SEARCH, wrong, cancel(right), DONE)
    assert f"is {right}, not V-" in requests[2].last
    assert changed == [right]


@pytest.mark.parametrize(
    ("goal", "tries"), [("Cancel the visit on Friday", 2), ("Cancel the next visit", 3)]
)
async def test_a_record_of_another_day_is_never_changed(ask, changed, goal, tries):
    result, _ = await ask(goal, SEARCH, *[cancel("V-1")] * tries)
    assert (result.status, changed) == ("escalated", [])
    assert "V-1 is dated 2025-02-20" in result.error


@pytest.mark.parametrize(
    "goal", ["Move the visit of south to Tuesday", "Reschedule the visit of south on Tuesday"]
)
async def test_the_day_to_move_to_is_not_the_day_of_the_record(ask, changed, goal):
    await ask(goal, SEARCH, call("pass_visit", visit_id="V-3", to="2025-03-04"), DONE)
    assert changed == ["V-3"]


@pytest.mark.parametrize(
    ("goal", "text", "search"),
    [
        ("Cancel the visit on March 7", "March 7", ("", "2025-03-07", "2025-03-07")),
        ("Cancel the next visit of south", "south", ("south", "2025-03-03", "")),
        ("Move the visit of south to March 9", "south", ("south", "2025-01-01", "2025-01-02")),
        ("Who comes on March 7?", "", ("", "2025-01-01", "2025-01-02")),
    ],
)
async def test_the_first_search_gets_the_days_of_the_goal(ask, searches, goal, text, search):
    asked = call("search_visits", text=text, date_from="2025-01-01", date_to="2025-01-02")
    await ask(goal, asked, reply("There is none."))
    assert searches == [search]


async def test_an_empty_search_is_to_be_repeated_without_its_made_up_filters(ask):
    asked = call("search_visits", text="west", date_from="2025-03-03")
    _, requests = await ask("Cancel the visit of west", asked, reply("There is none."))
    assert requests[1].last.endswith("call it with only text.")


async def test_a_reply_that_only_repeats_the_order_does_not_end_done(ask):
    echo = reply("Pass the visit of south to north.")
    result, requests = await ask("Pass the visit of south to north", SEARCH, echo, echo)
    assert result.status == "escalated"
    assert "the model changed nothing" in result.error
    assert requests[2].last.endswith(NO_CHANGE_YET)
    assert ["'reply': {" in schema_of(request) for request in requests[1:]] == [True, False]


async def test_a_reply_may_say_why_nothing_was_changed(ask):
    result, _ = await ask("Cancel the visit of east", SEARCH, reply("East has no visit."))
    assert (result.status, result.output) == ("done", "East has no visit.")


@pytest.mark.parametrize(
    ("goal", "offered"),
    [("If anyone comes, ring the desk", False), ("Ring the desk to say 'call if late'", True)],
)
async def test_a_change_under_a_condition_waits_for_a_look_up(ask, goal, offered):
    _, requests = await ask(goal, {"next": {"impossible": "no"}})
    assert ("'ring'" in schema_of(requests[0])) == offered


async def test_the_schema_has_no_references_if_the_prompt_does_not_explain_them(ask):
    _, requests = await ask("Cancel V-1", cancel("V-1"), DONE)
    assert "for_each" not in requests[0].text + schema_of(requests[0])


async def test_a_change_to_the_latest_is_not_made_to_the_one_before_it_too(ask, changed):
    replies = SEARCH, cancel("V-3"), cancel("V-2"), DONE
    _, requests = await ask("Cancel the latest visit", *replies)
    assert changed == ["V-3"]
    assert "the goal is about one only" in requests[3].last


@pytest.mark.parametrize(
    ("goal", "change"),
    [
        (
            "Set the host of V-1 to north",
            call("set_visit", visit_id="V-1", field="host_email", value="north"),
        ),
        ("Email V-1 to north", call("email_visit", visit_id="V-1", to="north")),
    ],
)
async def test_a_name_is_not_given_for_an_address(ask, changed, goal, change):
    _, requests = await ask(goal, change, {"next": {"impossible": "no"}})
    assert changed == []
    assert "north is no email address" in requests[1].last


@pytest.mark.parametrize(("verb", "urged"), [("Cancel", True), ("Delete", False)])
async def test_a_change_is_urged_only_if_a_tool_is_named_for_it(ask, verb, urged):
    _, requests = await ask(f"{verb} the visit of east", SEARCH, reply("East has no visit."))
    assert (NO_CHANGE_YET in requests[1].last) == urged
