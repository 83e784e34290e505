import pytest

from tests.support.bench import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, limits={"expression_seconds": 0.5})


async def test_compute_reads_its_values(bench):
    values = {"rows": [{"price": 2}, {"price": 3.5}]}
    assert (
        await bench.output("compute", expression="sum(rows.map(r, r.price))", values=values) == 5.5
    )


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("7 / 2", 3.5),
        ("6 / 2", 3),
        ("1 + a / -2 * 3", -9.5),
        ("(a + 2) / (1 - 3) - 1", -5.5),
        ("sum(rows) / size(rows)", 1.5),
        ("rows.map(r, r / 4)", [0.25, 0.5]),
        ("a % 2 == 1 ? a / 2 : 0.0", 3.5),
        ("'a/b' + string(a / 2)", "a/b3.5"),
    ],
)
async def test_true_division_keeps_the_fraction(bench, expression, value):
    given = {"expression": expression, "values": {"a": 7, "rows": [1, 2]}, "true_division": True}
    result = await bench.output("compute", **given)
    assert (result, type(result)) == (value, type(value))


async def test_a_template_writes_values_as_data_and_never_expands_them(bench):
    text = "{% for i in order.items %}{{ i }};{% endfor %}\n"
    values = {"order": {"items": ["{{ 7 * 7 }}", None, {"a": True}, "中文"]}}
    rendered = await bench.output("template", text=text, values=values)
    assert rendered == '{{ 7 * 7 }};null;{"a":true};中文;\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ nmae }}", "'nmae' is undefined (values has name)"),
        ("\n{% if %}", "broken at line 2"),
        ("{{ name.__class__ }}", "unsafe"),
        ("{{ 9 ** (9 ** 9) }}", "limits.expression_seconds"),
        ("{{ name * 9999999999 }}", "limits.expression_bytes"),
    ],
)
async def test_a_bad_template_is_refused(bench, text, message):
    assert message in await bench.error("template", text=text, values={"name": "Ada"})
