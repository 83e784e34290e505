"""A question on tables, where `query` is the only tool on offer, with a scripted model."""

import pytest

from pentabus.testing import ScriptedModel, Stream
from tests.support.replies import impossible, reply, sql

TOTAL = "SELECT sum(eur) FROM sales"
MONTH = f"{TOTAL} WHERE strftime('%Y-%m', day) = '2024-02'"
FIRST_DAY = f"{TOTAL} WHERE day = '2024-02-01'"


@pytest.fixture
def ask(staffed, tmp_path):
    rows = "".join(f"2024-0{1 + n % 3}-{1 + n // 3:02},north,{n}\n" for n in range(60))
    (tmp_path / "sales.csv").write_text("day,region,eur\n" + rows)

    async def ask(goal, *replies):
        with ScriptedModel(replies) as model:
            client = await staffed(model)
            job = await client.submit({"goal": goal, "tools": ["que*", "write_*", "edit_*"]})
            return await job.wait(30), model.requests

    return ask


async def test_a_date_column_shows_its_range(ask):
    _, requests = await ask("What is the total of sales.csv?", sql(TOTAL), reply("1770"))
    assert "day DATE, -- from '2024-01-01' to '2024-03-20'" in requests[0].last


async def test_a_column_that_no_table_has_ends_the_job_at_once(ask):
    result, _ = await ask("Which salesman leads in sales.csv?", impossible("salesman"))
    assert result.error == "the agent cannot do this: no table has a column for salesman"


async def test_giving_up_over_a_column_that_is_there_goes_back(ask):
    replies = impossible("total eur"), sql(TOTAL), reply("1770")
    result, _ = await ask("What is the total in eur of sales.csv?", *replies)
    assert (result.status, result.output) == ("done", "1770")


async def test_a_month_is_not_taken_for_its_first_day(ask):
    replies = sql(FIRST_DAY), sql(MONTH), reply("590")
    result, requests = await ask("What did February 2024 bring, in sales.csv?", *replies)
    assert "strftime('%Y-%m', day) = '2024-02'" in requests[1].last
    assert result.nodes["query"].output["rows"] == [[590]]


async def test_the_first_day_may_be_asked_for(ask):
    result, _ = await ask("What did 1 February bring in sales.csv?", sql(FIRST_DAY), reply("1"))
    assert result.output == "1"


async def test_a_count_of_a_comparison_goes_back(ask):
    wrong, right = (f"SELECT {c} FROM sales" for c in ("COUNT(eur > 49)", "count_if(eur > 49)"))
    result, requests = await ask("How many in sales.csv?", sql(wrong), sql(right), reply("10"))
    assert "COUNT(*) FILTER (WHERE eur > 49)" in requests[1].last
    assert result.nodes["query"].output["rows"] == [[10]]


async def test_a_query_that_finds_nothing_is_asked_for_again_once(ask):
    none, again = (sql(f"{TOTAL} WHERE eur > {least}") for least in (900, 800))
    result, requests = await ask("Any large eur in sales.csv?", none, again, reply("No."))
    assert ["found nothing" in request.last for request in requests] == [False, True, False]
    assert result.output == "No."


async def test_a_figure_that_is_copied_wrongly_is_given_again(ask):
    replies = sql("SELECT sum(eur) / 7 FROM sales"), reply("252.7"), reply("252.9")
    result, requests = await ask("What is a seventh of sales.csv?", *replies)
    assert "252.7 is in no result. It was 252.9." in requests[2].last
    assert result.output == "252.9"


async def test_the_words_of_an_error_do_not_put_writing_on_offer(ask):
    wrong = sql("SELECT sum(region) FROM sales")  # "... need to add explicit type casts"
    _, requests = await ask("What is the total of sales.csv?", wrong, sql(TOTAL), reply("1770"))
    assert "need to add" in requests[1].last
    assert "edit_file" not in requests[1].text


async def test_a_guess_about_a_table_that_is_not_named_is_never_done(ask):
    result, _ = await ask("How much did the north take?", reply("5"), reply("5"))
    assert (result.status, "no call has read sales.csv" in result.error) == ("escalated", True)


async def test_a_total_needs_a_sum(ask):
    replies = sql("SELECT eur FROM sales LIMIT 1"), sql(TOTAL), reply("1770")
    result, _ = await ask("What is the total of sales.csv?", *replies)
    assert result.nodes["query"].output["rows"] == [[1770]]


async def test_a_result_too_long_to_show_comes_with_its_total(ask):
    each = sql("SELECT repeat(region, 9), day, eur FROM sales")
    result, requests = await ask("What did sales.csv bring?", each, reply("1770"))
    assert "over all rows, eur adds up to 1770" in requests[1].last
    assert result.output == "1770"


async def test_one_column_goes_into_a_text_file_as_plain_lines(ask, tmp_path):
    write = {"name": "write_file", "arguments": {"path": "top.txt", "content": "${{ query }}"}}
    replies = sql("SELECT eur FROM sales WHERE eur > 57"), {"next": {"calls": [write]}}
    await ask("Save each eur over 57 of sales.csv to top.txt", *replies, reply("Saved."))
    assert (tmp_path / "top.txt").read_text() == "58\n59\n"


@pytest.mark.parametrize("said", [["North, with 2", "East"], ["East, ahead of north"]])
async def test_a_label_that_the_query_did_not_find_goes_back(ask, tmp_path, said):
    (tmp_path / "sales.csv").write_text("region,eur\nnorth,1\neast,2\n")
    best = sql("SELECT region, eur FROM sales ORDER BY eur DESC LIMIT 1")
    result, _ = await ask("Who leads sales.csv?", best, *map(reply, said))
    assert result.output == said[-1]


@pytest.mark.parametrize(("old", "new"), [("q1", "q2"), ("dec_2023", "jan_2024"), ("mar", "apr")])
async def test_two_tables_with_the_same_columns_are_compared_in_a_view(ask, tmp_path, old, new):
    (tmp_path / f"in_{old}.csv").write_text("shop,week,eur\na,1,5\na,2,5\nb,1,1\nb,2,1\nc,1,4\n")
    (tmp_path / f"in_{new}.csv").write_text("shop,week,eur\na,1,4\na,2,4\nb,1,9\nb,2,9\n")
    goal = f"Which shop's eur fell in in_{new}.csv, against in_{old}.csv?"
    query = "WITH f AS (FROM eur_by_shop) SELECT shop, decrease FROM f ORDER BY 2 DESC"
    result, requests = await ask(goal, sql(query), reply("c"))
    assert "CREATE VIEW eur_by_shop" in requests[0].last
    assert result.nodes["query"].output["rows"] == [["c", 4], ["a", 2], ["b", -16]]


async def test_a_value_of_a_table_that_the_query_left_out_is_pointed_to(ask, tmp_path):
    (tmp_path / "areas.csv").write_text("region,climate\nnorth,cold\n")
    joined = f"{TOTAL} JOIN areas USING (region) WHERE climate = 'cold'"
    replies = sql(f"{TOTAL} WHERE region = 'cold'"), sql(joined), reply("1770")
    _, requests = await ask("Total of sales.csv where it is cold, by areas.csv?", *replies)
    assert "'cold' is a value of areas.climate, so JOIN areas." in requests[1].last


async def test_the_word_impossible_is_no_answer(ask):
    result, _ = await ask("Count the rows of gone.csv", reply("It is gone."), reply("impossible"))
    assert result.error == "the agent cannot do this: It is gone."


async def test_gaps_and_the_sql_of_a_kind_of_question_are_pointed_out(ask, tmp_path):
    (tmp_path / "jobs.csv").write_text("day,closed\n2024-01-06,\n2024-01-08,2024-01-09\n")
    goal = "Which is the first weekend day in jobs.csv?"
    _, requests = await ask(goal, sql("SELECT min(day) FROM jobs"), reply("2024-01-06"))
    for hint in ("NULL in 1 rows", "DAYNAME(x)"):
        assert hint in requests[0].last


async def test_a_date_that_the_goal_does_not_ask_for_goes_back(ask):
    replies = sql(f"{TOTAL} WHERE day >= '2024-02-01'"), sql(TOTAL), reply("1770")
    result, requests = await ask("What is the total of sales.csv?", *replies)
    assert "Leave out day >= '2024-02-01'" in requests[1].last
    assert result.nodes["query"].output["rows"] == [[1770]]


async def test_a_reply_that_copies_a_sample_row_goes_back(ask):
    latest = sql("SELECT max(day) FROM sales")
    result, _ = await ask("When did sales.csv end?", latest, reply("2024-01-01"), reply("20 March"))
    assert result.output == "20 March"


async def test_a_model_that_insists_against_its_own_query_gives_way_to_the_row(ask, tmp_path):
    with (tmp_path / "sales.csv").open("a") as sales:
        sales.write("2024-03-21,east,5000\n")
    best = sql("SELECT region, sum(eur) AS total FROM sales GROUP BY 1 ORDER BY 2 DESC LIMIT 1")
    wrong = reply("north, 5000")
    result, requests = await ask("Which region leads in sales.csv?", best, wrong, wrong)
    assert "the query found east, and not north" in requests[2].last
    assert result.output == "region: east, total: 5000"


async def test_one_day_is_not_a_year(ask):
    replies = sql(FIRST_DAY), sql(TOTAL), reply("1770")
    _, requests = await ask("What did 2024 bring in sales.csv?", *replies)
    assert "For the whole year, write YEAR(day) = 2024" in requests[1].last


async def test_a_figure_does_not_say_which(ask):
    replies = sql("SELECT MAX(eur) FROM sales"), sql(TOTAL), reply("1770")
    _, requests = await ask("Which row of sales.csv is best?", *replies)
    assert "the goal asks which, and it gives only a figure" in requests[1].last


async def test_links_between_tables_and_the_use_of_a_quantity_are_shown(ask, tmp_path):
    (tmp_path / "orders.csv").write_text("client_id,qty,price\n1,2,3\n")
    (tmp_path / "clients.csv").write_text("id,town\n1,Ulm\n")
    goal = "How many mugs did we sell in Ulm, for what revenue? See orders.csv and clients.csv"
    _, requests = await ask(goal, sql("SELECT COUNT(*) FROM orders"), impossible("mugs"))
    assert "orders.client_id can be joined with clients.id" in requests[0].last
    assert "A row's revenue is qty * price." in requests[0].last
    assert "Use SUM(qty)." in requests[1].last


async def test_a_short_result_is_shown_without_the_sample_rows(ask):
    _, requests = await ask("What is the total of sales.csv?", sql(TOTAL), reply("1770"))
    assert "sum(eur) = 1770" in requests[1].last
    assert "2024-01-01" not in requests[1].text


async def test_a_list_of_numbers_is_not_one_figure(ask):
    replies = sql("SELECT eur FROM sales"), sql(TOTAL), reply("1770")
    _, requests = await ask("How much came in, in sales.csv?", *replies)
    assert "asks for one figure" in requests[1].last


@pytest.fixture
def shop(tmp_path):
    orders = "".join(
        f"{n},{1 + n % 3},{1 + n % 2},5,{('paid', 'open')[n % 2]}\n" for n in range(60)
    )
    (tmp_path / "orders.csv").write_text("number,client_id,qty,price,state\n" + orders)
    (tmp_path / "clients.csv").write_text("client_id,name\n1,Oak Ltd\n2,Elm\n3,Ash\n4,Yew\n")


@pytest.mark.parametrize(
    ("goal", "query", "objection"),
    [
        (
            "Who made order 7?",
            "SELECT name FROM orders WHERE number = 7",
            "JOIN clients ON orders.client_id = clients.client_id",
        ),
        (
            "Who has orders?",
            "SELECT name FROM clients WHERE client_id IN (SELECT number FROM orders)",
            "Write SELECT client_id FROM orders",
        ),
        (
            "Who has the lowest number?",
            "SELECT client_id FROM orders ORDER BY number DESC LIMIT 1",
            "Use ASC",
        ),
        ("What did we take?", "SELECT SUM(price) FROM orders", "Use SUM(qty * price)"),
        (
            "How many clients have more than 9 orders?",
            "SELECT COUNT(*) FROM orders WHERE qty > 9",
            "GROUP BY client_id HAVING",
        ),
    ],
)
async def test_a_query_that_asks_something_else_goes_back(ask, shop, goal, query, objection):
    replies = sql(query), sql("SELECT 3"), reply("3")
    result, requests = await ask(f"{goal} See orders.csv and clients.csv", *replies)
    assert objection in requests[1].last
    assert result.nodes["query"].output["rows"] == [[3]]


async def test_the_rows_that_another_table_lacks_are_pointed_out(ask, shop):
    goal = "Who has never ordered? See orders.csv and clients.csv"
    _, requests = await ask(goal, sql("SELECT 'Yew'"), reply("Yew"))
    assert "FROM clients WHERE client_id NOT IN (SELECT client_id FROM orders)" in requests[0].last


@pytest.mark.parametrize(
    ("tests", "left"),
    [("qty = 1 AND state = '{}'", "WHERE qty = 1"), ("state = '{}' AND qty = 1", "WHERE qty = 1")],
)
async def test_another_value_for_an_unasked_condition_is_a_guess(ask, shop, tests, left):
    count = "SELECT COUNT(*) FROM orders "
    guesses = [sql(f"{count}WHERE {tests.format(value)}") for value in ("paid", "open")]
    _, requests = await ask("How many in orders.csv have 1?", *guesses, sql("SELECT 3"), reply("3"))
    assert requests[2].last.endswith(f"Write: {count}{left}")


async def test_a_median_is_not_sent_back_for_the_word_average(ask):
    goal = "The average misleads, so what is the median of sales.csv?"
    result, _ = await ask(goal, sql("SELECT MEDIAN(eur) FROM sales"), reply("29.5"))
    assert result.output == "29.5"


async def test_each_of_two_statements_gives_its_result(ask):
    both = sql("SELECT MAX(eur), '; SELECT' FROM sales; SELECT MIN(eur) + 9 FROM sales;")
    result, _ = await ask("What is the gap in sales.csv?", both, reply("50"))
    rows = [result.nodes[id].output["rows"] for id in ("query", "query_2")]
    assert (rows, result.output) == ([[[59, "; SELECT"]], [[9]]], "50")


async def test_a_reply_must_give_the_figure(ask):
    evasion = reply("Let us query it.")
    result, _ = await ask("What is the total of sales.csv?", sql(TOTAL), evasion, evasion)
    assert result.output == "sum(eur): 1770"


async def test_two_figures_and_no_answer_need_another_query(ask):
    replies = sql("SELECT 70, 50"), reply("Unknown."), sql("SELECT 70 - 50"), reply("20")
    result, requests = await ask("How many were left, in sales.csv?", *replies)
    assert "several figures" in requests[2].last
    assert result.output == "20"


async def test_an_empty_result_is_not_answered_from_the_sample_rows(ask):
    empty = [sql(f"SELECT region FROM sales WHERE eur = {eur}") for eur in (98, 99)]
    result, _ = await ask("Where was 99, in sales.csv?", *empty, reply("north"), reply("north"))
    assert result.output == "The query found no rows."


async def test_half_a_name_goes_back(ask, shop):
    replies = sql("SELECT name FROM clients LIMIT 1"), reply("Oak"), reply("Oak Ltd")
    result, _ = await ask("Who is first in clients.csv?", *replies)
    assert result.output == "Oak Ltd"


async def test_a_count_of_no_missing_rows_is_asked_for_again(ask, shop):
    wrong = "SELECT COUNT(*) FROM orders WHERE client_id NOT IN (SELECT client_id FROM clients)"
    replies = sql(wrong), sql("SELECT 1"), reply("1")
    _, requests = await ask("How many in clients.csv are missing in orders.csv?", *replies)
    assert "which lacks them" in requests[1].last


async def test_a_period_in_words_is_given_as_dates(ask):
    goal = "Today is 2024-03-05. What did last month bring, in sales.csv?"
    _, requests = await ask(goal, sql(MONTH), reply("590"))
    assert f"{goal}\nDates: last month is 2024-02-01 to 2024-02-29." in requests[0].last


async def test_last_year_is_no_date_in_a_table_without_dates(ask, tmp_path):
    (tmp_path / "shops.csv").write_text("shop,last_year,this_year\nQuay,3,4\n")
    replies = sql("SELECT last_year FROM shops"), reply("3")
    _, requests = await ask("What did Quay sell last year, in shops.csv?", *replies)
    assert "Dates:" not in requests[0].last


async def test_a_query_that_repeats_itself_is_stopped_and_asked_for_again(ask):
    start, clause = f'{{"next": {{"sql": "{TOTAL} WHERE eur > 0', " AND region <> 'x'"
    endless = Stream([start, *[clause] * 5], end="stall")
    result, requests = await ask("Total of sales.csv?", endless, sql(TOTAL), reply("1770"))
    assert "repeats one clause" in requests[1].last
    assert result.output == "1770"


async def test_a_query_with_many_like_clauses_is_left_to_finish(ask):
    clauses = [f" OR eur + 0 = {n}" for n in range(1, 9)]
    long = Stream([f'{{"next": {{"sql": "{TOTAL} WHERE eur = 0', *clauses, '"}}'])
    result, _ = await ask("Total of sales.csv?", long, reply("36"))
    assert result.nodes["query"].output["rows"] == [[36]]
