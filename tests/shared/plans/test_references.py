import pytest
from hypothesis import given
from hypothesis import strategies as st

from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.plans import references

SCOPE = {"a": {"rows": [1, None], "a b": "${{ a }}", "人数": True}}
SOUP = st.lists(st.sampled_from(["${{", "$", "}}", "a", ".rows", "[0]", "[", '"', " ", "9", "\n"]))


def resolve(value):
    return references.resolve(value, SCOPE, Limits())


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("${{ a.rows }}", [1, None]),
        ("${{a.rows[-1]}}", None),
        ("is ${{ a.rows }}, ${{ a.人数 }}", "is [1,null], true"),
        ({"k": ["${{ a.rows[0] }}", "${{ a.rows[0] }}"]}, {"k": [1, 1]}),
        ("${{ a['a b'] }} ", "${{ a }} "),
        ("$${{ a }}", "${{ a }}"),
        ("${HOME} {{ jinja }}", "${HOME} {{ jinja }}"),
    ],
)
def test_a_reference_is_replaced_once(value, expected):
    assert resolve(value) == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("${{ a.row }}", 'a has no key "row"; did you mean "rows"'),
        ("${{ a.rows[2] }}", "a.rows has only 2 items"),
        ("${{ a.rows.x }}", "a.rows is a list, not an object"),
        ("${{ a.rows + 1 }}", "use the compute tool"),
        ("${{ a", "is not a reference"),
    ],
)
def test_a_bad_reference_says_what_is_wrong(value, cause):
    with pytest.raises(InputError, match=cause):
        resolve(value)


@given(SOUP.map("".join))
def test_any_text_resolves_or_is_refused(text):
    try:
        resolved = resolve(text)
    except InputError:
        assert "${{" in text
    else:
        assert "${{" in text or resolved == text


@given(SOUP.map("".join))
def test_escaping_gives_back_any_text(text):
    assert resolve(text.replace("${{", "$${{")) == text
