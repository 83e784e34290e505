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
