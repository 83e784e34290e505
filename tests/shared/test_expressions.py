import asyncio

import pytest

from pentabus.shared import expressions
from pentabus.shared.errors import InputError
from pentabus.shared.limits import MIB, Limits

RUNAWAY = "lists.range(9999).all(a, lists.range(9999).all(b, lists.range(9999).all(c, c >= 0)))"


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("stats.rows > 0 && inputs.go", ["stats", "inputs"]),
        ("rows.map(r, r.price * rate)", ["rows", "rate"]),
        ("x.map(x, x) + [y.all(z, z), z]", ["x", "y", "z"]),
        ("type(a) == int && math.round(b) > 0", ["a", "b"]),
        ("size(list) > math.count", ["list", "math"]),
        ("'a + b' + r'c\\' + '''d'e''' // f", []),
        ("true || null in [1e3, 0xF, 2u]", []),
    ],
)
def test_names_are_the_free_variables(expression, names):
    assert expressions.names(expression) == names


def test_variables_are_what_follows_vars():
    expression = "vars.a.b + vars['c'] + vars.fleet.d + vars.size() + other.vars.e"
    assert expressions.variables(expression) == ["a", "c", "fleet.d"]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("a and b", 'for "and" write &&'),
        ("1 +", "not valid CEL at column 4"),
        ("", "not valid CEL"),
        ("(" * 33 + "1" + ")" * 33, "nests too deeply: the limit is 32"),
        ("1" + "+1" * 3000, "the limit is 4,096"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_expression_is_refused_with_the_cause(expression, message):
    with pytest.raises(InputError, match=message):
        expressions.names(expression)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("id + 1", 1234567890123456790),
        ("size('中文')", 2),
        ("7 / 2", 3),
        ("price * 2", 3.0),
        ("counts[1] * price", 3.0),
        ("[min(counts), max(counts), sum(counts)]", [1, 3, 6]),
        ("counts.filter(n, n > 5)", []),
        ("counts.map(n, n > 1, counts.filter(m, m < n).map(m, [n, m][1]))", [[1], [1, 2]]),
        ("{'b': 1, 'a': 2}.map(key, key)", ["a", "b"]),
        ("[null, {}].map(x, x).filter(x, x == null)", [None]),
        ("[0, 1].map(d, counts.map(n, n / d) == counts || d == 0)", [True, True]),
        ("has(row.x) ? row.x : null", None),
        ("round(2.0 / 3.0, 2)", 0.67),
        ("timestamp('2024-01-31T00:00:00Z') + duration('24h')", "2024-02-01T00:00:00+00:00"),
        ("1" + "+1" * 2047, 2048),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_an_expression_gives_its_value(expression, value):
    scope = {"id": 1234567890123456789, "price": 1.5, "counts": [1, 2, 3], "row": {}}
    assert await expressions.evaluate(expression, scope, Limits()) == value


async def test_a_long_list_is_filtered_and_mapped_within_the_default_limits():
    rows = [{"n": n} for n in range(20_000)]
    expression = "sum(rows.filter(r, r.n > 5).map(r, r.n))"
    assert await expressions.evaluate(expression, {"rows": rows}, Limits()) == sum(range(6, 20_000))


async def test_objects_keep_the_order_of_their_keys():
    row = dict.fromkeys("zebraquick", 1)
    made, kept = await expressions.evaluate(
        "[{'y': 1, 'x': 2, 'w': 3}, row]", {"row": row}, Limits()
    )
    assert (list(made), list(kept)) == (["y", "x", "w"], list(row))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("stats.row", 'no key "row"; did you mean "rows"'),
        ("stat.rows", '"stat" has no value; did you mean "stats"'),
        ("[stats].map(s, s.rows / 0)", "division by zero"),
        ("[0, 1].map(n, 1 / n)", "division by zero"),
        ("[{}, stats].filter(s, s.rows > 0)", 'no key "rows"'),
        ("[1].filter(n, n)", "wrong type"),
        ("stats.rows.map(n, n)", "wrong type"),
        ("'a' + stats.rows", "string \\+ int"),
        ("1.0 / 0.0", "not a number in JSON"),
    ],
)
async def test_a_failure_names_its_cause(expression, message):
    with pytest.raises(InputError, match=message):
        await expressions.evaluate(expression, {"stats": {"rows": 1}}, Limits())


async def test_a_runaway_is_refused_while_others_go_on():
    runaway = asyncio.create_task(expressions.evaluate(RUNAWAY, {}, Limits(expression_seconds=0.5)))
    await asyncio.sleep(0)
    assert await expressions.evaluate("1 + 1", {}, Limits()) == 2
    assert not runaway.done()
    with pytest.raises(InputError, match=r"limits\.expression_seconds"):
        await runaway
    assert await expressions.evaluate("[1].map(x, x + 1)", {}, Limits()) == [2]


@pytest.mark.parametrize(
    "expression",
    ["lists.range(9999999999)", "[text]" + ".map(t, t + t + t + t)" * 9, f"[{'text, ' * 600}1]"],
    ids=["python", "native", "no function at all"],
)
async def test_a_memory_bomb_is_refused(expression):
    limits = Limits(expression_bytes=200 * MIB, expression_seconds=30)
    with pytest.raises(InputError, match=r"limits\.expression_bytes"):
        await expressions.evaluate(expression, {"text": "x" * MIB}, limits)
