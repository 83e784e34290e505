"""What a Planner's first request shows of the workspace, with a scripted model."""

from datetime import date

import pytest

from pentabus.testing import Calls, ScriptedModel
from tests.support.tools import offered, solve

SMALL = {"context_tokens": 8192, "native_tools": False}
ORDERS = "Order No,Status,Unit Price\n" + "".join(
    f"{n},{'open' if n % 4 else 'paid'},{n}.5\n" for n in range(1, 101)
)


@pytest.fixture
def first_request(staffed, tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "notes.txt").write_text("The gate code is 4711.\n")

    async def first_request(goal, job=None, **settings):
        with ScriptedModel(["Only looking."]) as model:
            client = await staffed(model, **settings)
            await (await client.submit({"goal": goal} | (job or {}))).wait(30)
        return model.requests[0]

    return first_request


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
    assert "docs/long read.md is long" in request.last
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


@pytest.mark.parametrize(
    ("goal", "name"),
    [
        ("请统计sales.csv", "sales.csv"),
        ("sales.csv里有多少行？", "sales.csv"),
        ("比较notes.txt和sales.csv的内容", "sales.csv"),
        ("看https://example.org/a里的，再统计data/sales.csv。", "data/sales.csv"),
        ("请统计销售表.csv的行数", "销售表.csv"),
        ("sales.csvの合計", "sales.csv"),
        ("sales.csv의 합계", "sales.csv"),
        ("สรุปยอดขาย.csvให้หน่อย", "ยอดขาย.csv"),
        ("Сколько строк в отчёт.csv?", "отчёт.csv"),
        ("Zähle größe.csv", "größe.csv"),
    ],
)
async def test_a_file_is_named_in_any_script(first_request, tmp_path, goal, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("region\nnorth\n")
    request = await first_request(goal)
    assert f"-- {name}, 1 rows" in request.last
    assert "unit_price" not in request.last and "does not exist" not in request.last


async def test_a_cell_is_mentioned_in_any_script(first_request, tmp_path):
    rows = [f"item{n},城市{n}" for n in range(200)] + ["Blender,乌鲁木齐"]
    (tmp_path / "sales.csv").write_text("\n".join(["product,city", *rows]))
    request = await first_request("sales.csv里乌鲁木齐卖了几个blender呢")
    assert "'Blender'" in request.last and "'乌鲁木齐'" in request.last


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


@pytest.mark.parametrize("options", [{}, SMALL, {"context_tokens": 8192}])
async def test_the_goals_words_do_not_choose_the_tools(first_request, options):
    request = await first_request("把https://example.org/feed整理成摘要并保存", options=options)
    assert {"read_feed", "write_file", "echo"} <= offered(request)
    assert date.today().strftime("%A, %Y-%m-%d") in request.text


async def test_a_small_window_is_offered_what_the_look_has_a_use_for(first_request):
    tools = offered(await first_request("orders.csv", options=SMALL))
    assert "query" in tools and "edit_file" not in tools


async def test_a_tool_that_the_agent_lists_is_always_offered(first_request):
    request = await first_request("Hello", agent={"tools": ["ask_human", "*"]}, options=SMALL)
    assert "ask_human" in offered(request)


async def test_the_grammar_asks_for_a_call_while_a_named_table_is_unread(staffed, tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    count = Calls(("query", {"sql": "SELECT count(*) FROM orders WHERE status = 'paid'"}))
    with ScriptedModel([count, {"reply": "25"}]) as model:
        await solve(await staffed(model, options=SMALL), "Count the paid ones in orders.csv")
    forms = [
        str(request.body["response_format"]["json_schema"]["schema"]) for request in model.requests
    ]
    assert ["'reply'" in form for form in forms] == [False, True]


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
