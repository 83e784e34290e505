"""Questions about rows that a goal names, with a scripted model."""

import pytest

from pentabus.agents.planner.checks.comparison_faults import comparison_faults
from pentabus.testing import ScriptedModel

DEPOTS = "".join(f"Depot {n},bus,1\n" for n in range(20))
ROUTE = f"""stop,lines,km
{DEPOTS}St. Anne's Quay,"tram, bus",9
Mill Lane North,tram,4
Harbour,ferry,9
"""
PAIR = "FROM route WHERE stop IN ('Depot 7', 'Harbour')"
BESIDE = "FROM route WHERE rowid = (SELECT {} FROM route WHERE stop = 'Mill Lane North')"


@pytest.fixture
def ask(staffed, tmp_path):
    (tmp_path / "route.csv").write_text(ROUTE)

    async def ask(goal, sql, *replies):
        script = [{"next": {"sql": sql}}, *({"next": {"reply": text}} for text in replies)]
        with ScriptedModel(script) as model:
            client = await staffed(model)
            job = await client.submit({"goal": f"In route.csv: {goal}", "tools": ["que*"]})
            return await job.wait(30), model.requests

    return ask


@pytest.mark.parametrize(
    ("goal", "shown"),
    [
        ("How far is st anne's quay?", " -- such as 'St. Anne''s Quay'"),
        ("How far is Mill Lane?", " -- such as 'Mill Lane North'"),
        ("How far is depot 14?", " -- such as 'Depot 14'"),
        ("How far north does it go?", ""),
    ],
)
async def test_a_cell_that_the_goal_mentions_is_shown_as_it_is_spelt(ask, goal, shown):
    _, requests = await ask(goal, "SELECT max(km) FROM route", "9")
    assert f"  stop TEXT,{shown}\n" in requests[0].last


@pytest.mark.parametrize(
    ("goal", "select", "hint", "answer"),
    [
        ("Which stop comes after Mill Lane?", "stop", BESIDE.format("MAX(rowid) + 1"), "Harbour"),
        ("What is listed before Mill Lane?", "km", BESIDE.format("MIN(rowid) - 1"), 9),
        (
            "Which stop is listed last in the file?",
            "stop FROM route",
            "ORDER BY rowid DESC LIMIT 1",
            "Harbour",
        ),
        ("What is the difference of Harbour and Depot 7?", "max(km) - min(km)", PAIR, 8),
        ("How far are Harbour and Depot 7 together?", "sum(km)", PAIR, 10),
        ("How many stops has the tram?", "count(*) FROM route WHERE", "lines LIKE '%tram%'", 2),
        (
            "Which stop has the same km as Harbour?",
            "stop FROM route",
            "WHERE km IN (SELECT km FROM route WHERE stop = 'Harbour') AND stop <> 'Harbour'",
            "St. Anne's Quay",
        ),
    ],
)
async def test_a_hint_is_sql_that_gives_the_answer(ask, goal, select, hint, answer):
    result, requests = await ask(goal, f"SELECT {select} {hint}", str(answer))
    assert hint in requests[0].last
    assert result.nodes["query"].output["rows"] == [[answer]]


async def test_values_with_several_rows_are_not_taken_for_two_rows(ask):
    goal = "What is the difference between ferry and tram?"
    _, requests = await ask(goal, "SELECT 5", "5")
    assert "MAX(x)" not in requests[0].last


async def test_a_name_that_the_query_did_not_find_is_replaced(ask):
    sql = "SELECT stop FROM route WHERE lines = 'ferry'"
    result, requests = await ask("Which stop has a ferry?", sql, "Pier Head", "Pier Head")
    assert "the query found Harbour" in requests[2].last
    assert result.output == "Harbour"


async def test_the_sum_of_three_results_is_not_made_up(ask):
    result, requests = await ask("How far is it?", "SELECT 11 a, 20 b, 400 c", "431")
    assert (result.output, len(requests)) == ("431", 2)


async def test_a_list_of_values_that_the_goal_does_not_name_goes_back(staffed, ask):
    script = ["SELECT sum(km) FROM route WHERE lines IN ('bus', 'tram')", "SELECT 42"]
    replies = [*({"next": {"sql": sql}} for sql in script), {"next": {"reply": "42"}}]
    with ScriptedModel(replies) as model:
        client = await staffed(model)
        job = await client.submit({"goal": "How long is route.csv?", "tools": ["que*"]})
        await job.wait(30)
    assert "does not ask for lines IN ('bus', 'tram')" in model.requests[1].last


BOTH = "SELECT km FROM t WHERE stop = 'a' INTERSECT SELECT km FROM t WHERE stop = 'b'"
GROUPED = "SELECT stop, MIN(km) FROM t GROUP BY stop"
DISTINCT = "SELECT COUNT(DISTINCT stop) FROM t WHERE stop LIKE 'a%'"


@pytest.mark.parametrize(
    ("goal", "sql", "advice"),
    [
        (
            "How far are a and b?",
            "SELECT km FROM t WHERE stop = 'a' AND stop = 'b'",
            "IN ('a', 'b')",
        ),
        ("How many km have a and b?", BOTH, "IN ('a', 'b')"),
        ("Which is further, 5 or 6?", "FROM t WHERE km > (SELECT 1)", "must be 5 or 6"),
        ("Which stop has the lowest km?", GROUPED, "ORDER BY and LIMIT 1"),
        ("How many times is a there?", DISTINCT, "Write: SELECT COUNT(*) FROM t WHERE stop LIKE"),
    ],
)
def test_a_query_that_cannot_compare_its_rows_has_a_fault(goal, sql, advice):
    [fault] = comparison_faults(goal, sql)
    assert advice in fault


@pytest.mark.parametrize(
    ("goal", "sql"),
    [
        ("How many km have both a and b?", BOTH),
        ("Which km do a and b share?", BOTH),
        ("How far are a and b?", "SELECT km FROM t WHERE stop = 'a' OR stop = 'b'"),
        ("Compare a and b", "SELECT sum(km * (stop = 'a')), sum(km * (stop = 'b')) FROM t"),
        ("What is the lowest km of each stop?", GROUPED),
        ("Which stop has the lowest km?", f"{GROUPED} ORDER BY 2 LIMIT 1"),
        ("How many stops start with a?", DISTINCT),
    ],
)
def test_a_sound_query_has_none(goal, sql):
    assert not list(comparison_faults(goal, sql))
