"""Questions about shares, ranks and differences between groups, with a scripted model."""

import pytest

from pentabus.testing import ScriptedModel
from tests.support.replies import reply, sql

HIRES = """day,shop,days,price_per_day,insured
2024-01-05,Quay,2,10,true
2024-01-20,Quay,3,10,false
2024-02-02,Mill,1,30,true
2024-04-09,Quay,4,20,false
2025-02-11,Mill,5,10,false
2025-03-01,Park,1,5,false
"""
MONEY = "SUM(days * price_per_day)"


@pytest.fixture
def ask(staffed, tmp_path):
    (tmp_path / "hires.csv").write_text(HIRES)

    async def ask(goal, *replies):
        with ScriptedModel(replies) as model:
            client = await staffed(model)
            job = await client.submit({"goal": f"In hires.csv: {goal}", "tools": ["que*"]})
            return await job.wait(30), model.requests

    return ask


def minus(figure, one, other):
    return f"{figure} FILTER (WHERE {one}) - {figure} FILTER (WHERE {other})"


QUAY, MILL = "shop = 'Quay'", "shop = 'Mill'"


@pytest.mark.parametrize(
    ("goal", "hint", "answer"),
    [
        ("How many more hires had Quay than Mill?", minus("COUNT(*)", QUAY, MILL), 1),
        ("How many fewer days had Mill than Quay?", minus("SUM(days)", QUAY, MILL), 3),
        ("How much more did Quay take than Mill?", minus(MONEY, QUAY, MILL), 50),
        (
            "By how much did takings change from January to April?",
            minus(MONEY, "MONTH(day) = 4", "MONTH(day) = 1"),
            30,
        ),
        (
            "How many more hires were in 2024 than in 2025?",
            minus("COUNT(*)", "YEAR(day) = 2024", "YEAR(day) = 2025"),
            2,
        ),
    ],
)
async def test_the_hint_for_two_groups_gives_their_difference(ask, goal, hint, answer):
    result, requests = await ask(goal, sql(f"SELECT {hint} FROM hires"), reply(str(answer)))
    assert f"Use {hint}" in requests[0].last
    assert result.nodes["query"].output["rows"] == [[answer]]


@pytest.mark.parametrize(
    ("goal", "start", "hint", "answer"),
    [
        (
            "How many hires in the second quarter?",
            "COUNT(*) FROM hires WHERE",
            "QUARTER(day) = 2",
            1,
        ),
        ("What is the 2nd longest?", "days FROM hires ORDER BY 1 DESC", "LIMIT 1 OFFSET 1", 4),
    ],
)
async def test_other_hints_are_sql_that_gives_the_answer(ask, goal, start, hint, answer):
    result, requests = await ask(goal, sql(f"SELECT {start} {hint}"), reply(str(answer)))
    assert hint in requests[0].last
    assert result.nodes["query"].output["rows"] == [[answer]]


@pytest.mark.parametrize(
    ("goal", "select", "advice"),
    [
        ("What part is Quay's?", "COUNT(*) * 100.0 / COUNT(*) FROM hires", "COUNT(*) FILTER"),
        ("What percentage is Quay's?", "COUNT(*) FROM hires", "it does not divide"),
        ("For how many days were they out?", "COUNT(days) FROM hires", "Use SUM(days)"),
        ("What did we earn?", "SUM(price_per_day) FROM hires", f"Use {MONEY}"),
        (
            "How long is the longest hire?",
            "MAX(days) FROM hires WHERE shop = 'Quay' AND shop <> 'Mill'",
            "ask for shop = 'Quay', and does not ask for shop <> 'Mill'",
        ),
    ],
)
async def test_a_query_for_another_figure_goes_back(ask, goal, select, advice):
    _, requests = await ask(goal, sql(f"SELECT {select}"), sql("SELECT 42 / 1"), reply("42"))
    assert advice in requests[1].last


@pytest.mark.parametrize(
    ("goal", "select"),
    [
        ("What part is Quay's?", f"COUNT(*) FILTER (WHERE {QUAY}) * 2 / COUNT(*) FROM hires"),
        ("How many hires were of 2 days?", "COUNT(days) FROM hires WHERE days = 2"),
    ],
)
async def test_a_sound_query_runs_at_once(ask, goal, select):
    result, requests = await ask(goal, sql(f"SELECT {select}"), reply("1"))
    assert (result.output, len(requests)) == ("1", 2)


async def test_a_query_is_no_answer(ask):
    more = reply("SELECT shop FROM hires")
    result, _ = await ask("What is best?", sql("SELECT 1"), more, more)
    assert result.error == "the model replied with a query, and gave no answer"


@pytest.mark.parametrize(
    ("goal", "said", "given"),
    [
        ("Which shop leads? Just the name.", "Quay leads, with 3.", "Quay"),
        ("How many has the best shop? Number only, please.", "Quay has 3.", "3"),
        ("Which shop leads?", "Quay leads, with 3.", "Quay leads, with 3."),
        ("Does Quay lead? Only the answer.", "Yes, Quay does.", "Yes, Quay does."),
    ],
)
async def test_a_goal_may_ask_for_the_bare_answer(ask, goal, said, given):
    best = sql("SELECT shop, COUNT(*) FROM hires GROUP BY 1 ORDER BY 2 DESC LIMIT 1")
    result, _ = await ask(goal, best, reply(said))
    assert result.output == given
