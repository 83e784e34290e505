"""What a Planner's first request shows of the workspace, with a scripted model."""

import re

import pytest

from pentabus.testing import Calls, ScriptedModel

CANNOT = {"impossible": "only looking"}
ORDERS = "Order No,Status,Unit Price\n" + "".join(
    f"{n},{'open' if n % 4 else 'paid'},{n}.5\n" for n in range(1, 101)
)


@pytest.fixture
def first_request(staffed, tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "notes.txt").write_text("The gate code is 4711.\n")

    async def first_request(goal, job=None, **settings):
        with ScriptedModel([CANNOT]) as model:
            client = await staffed(model, **settings)
            await (await client.submit({"goal": goal} | (job or {}))).wait(30)
        return model.requests[0]

    return first_request


def offered(request):
    return set(re.findall(r"(?m)^- (\w+)\(", request.text)) - {"echo", "boom", "find_tools"}


async def test_a_table_shows_its_columns_types_and_first_rows(first_request):
    request = await first_request("How many in orders.csv are open?")
    for words in (
        "CREATE TABLE orders ( -- orders.csv, 100 rows",
        "unit_price NUMBER",
        "'paid'",
        "1 | open | 1.5",
    ):
        assert words in request.last
    assert "99.5" not in request.last
    assert "4711" not in request.text


async def test_a_small_file_is_shown_whole_and_a_long_one_is_not(first_request, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/long read.md").write_text("word " * 20_000 + "finis")
    request = await first_request("Compare NOTES.txt with long read.md.")
    assert "The gate code is 4711." in request.last
    assert "docs/long read.md has 100,005 characters" in request.last
    assert "finis" not in request.last


async def test_a_goal_that_names_no_file_sees_the_workspace(first_request):
    request = await first_request("What do I owe?")
    assert "notes.txt" in request.last and "unit_price" in request.last
    assert "4711" not in request.text


async def test_a_short_text_with_the_goals_words_is_shown_though_not_named(first_request):
    assert "4711" in (await first_request("What is the code of the gate?")).last


async def test_a_passage_has_the_text_under_its_heading(first_request, tmp_path):
    sections = (
        f"## Room {name}\n\nIt seats {at}.\n\n" for at, name in enumerate(range(1000, 3000))
    )
    (tmp_path / "rooms.md").write_text("".join(sections))
    request = await first_request("Look up room 1700 in rooms.md.")
    assert "## Room 1700\nIt seats 700." in request.last
    assert "edit_file" not in offered(request)


@pytest.mark.parametrize(
    ("goal", "tools"),
    [
        ("Add a line to notes.txt", {"edit_file", "append_file"}),
        ("Remove the code from notes.txt", {"edit_file"}),
        ("Sort notes.txt", {"write_file"}),
        ("Add a key to app.json", {"write_file"}),
        ("Count the rows of gone.csv", set()),
    ],
)
async def test_the_tools_that_write_fit_the_change(first_request, tmp_path, goal, tools):
    (tmp_path / "app.json").write_text("{}")
    assert offered(await first_request(goal)) & {"edit_file", "append_file", "write_file"} == tools


async def test_an_input_can_name_the_file(first_request):
    request = await first_request("Find the code", {"inputs": {"file": "notes.txt"}})
    assert "4711" in request.last


@pytest.mark.parametrize(
    ("job", "settings"),
    [
        ({"tools": ["ls", "echo"]}, {}),
        ({}, {"agent": {"tools": ["echo", "write_file"]}}),
        ({}, {"toolbox": {"allow": ["echo", "find"]}}),
        ({}, {"toolbox": {"approvals": {"read_*": True, "query": "sql.size() > 0"}}}),
        ({"workspace": "elsewhere"}, {}),
    ],
    ids=["job", "agent", "allowlist", "approval", "workspace"],
)
async def test_it_shows_nothing_that_the_tools_could_not_read(first_request, job, settings):
    request = await first_request(
        "Compare notes.txt and ../orders.csv, orders.csv", job, **settings
    )
    assert "4711" not in request.text and "open" not in request.last


async def test_private_files_and_links_that_lead_out_stay_unseen(
    first_request, tmp_path, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside") / "key.txt"
    outside.write_text("sesame")
    (tmp_path / "link.txt").symlink_to(outside)
    (tmp_path / "pentabus.yml").write_text("# sesame")
    request = await first_request(f"Read link.txt, pentabus.yml and {outside}")
    assert "sesame" not in request.text


@pytest.mark.parametrize(
    ("goal", "some", "none"),
    [
        ("How many rows has orders.csv?", {"query"}, {"write_file", "csv_stats", "read_url"}),
        ("Sum up orders.csv in report.md", {"query", "write_file"}, {"read_url"}),
        ("Ändere den Code in notes.txt", {"edit_file"}, {"query"}),
        ("What is on https://example.org/a.csv?", {"read_url"}, {"write_file"}),
    ],
)
async def test_only_built_in_tools_that_the_goal_can_use_are_offered(
    first_request, goal, some, none
):
    tools = offered(await first_request(goal))
    assert some <= tools and not none & tools


async def test_a_tool_that_the_agent_lists_is_always_offered(first_request):
    request = await first_request("Hello", agent={"tools": ["ask_human", "read_*"]})
    assert "ask_human" in offered(request)


async def test_a_tool_that_was_left_out_can_be_found(staffed):
    search = {"calls": [{"name": "find_tools", "arguments": {"query": "jinja template"}}]}
    with ScriptedModel([{"next": search}, CANNOT]) as model:
        await (await (await staffed(model)).submit("Hello")).wait(30)
    assert ["template" in offered(request) for request in model.requests] == [False, True]


async def test_react_sees_the_files_too(staffed, tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    count = Calls(("query", {"sql": "SELECT count(*) FROM orders WHERE status = 'paid'"}))
    with ScriptedModel(["About 40.", count, "25"]) as model:
        client = await staffed(model, {"strategy": "react"})
        job = await client.submit({"goal": "Count the paid ones in orders.csv", "judge": False})
        assert (await job.wait(30)).output == "25"
    assert "unit_price NUMBER" in model.requests[0].last
    assert "no call has read orders.csv" in model.requests[1].last
    assert "[[25]]" in model.requests[2].last


async def test_of_a_long_text_the_passages_that_fit_the_goal_are_shown(first_request, tmp_path):
    rules = [f"Rule {n}: keep shelf {n} tidy and swept." for n in range(2000)]
    rules[1500] = "Bicycles are parked behind the boiler room."
    (tmp_path / "rules.txt").write_text("\n\n".join(rules))
    request = await first_request("Where do bicycles go, by rules.txt?")
    assert "behind the boiler room" in request.last
    assert "Rule 700" not in request.last


async def test_a_path_does_not_bring_in_another_file_of_that_name(first_request, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/orders.csv").write_text(ORDERS)
    request = await first_request("How many in old/orders.csv are open?")
    assert request.last.count("CREATE TABLE") == 1
