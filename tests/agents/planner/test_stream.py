import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from pentabus.agents.models.text import json_values
from pentabus.agents.planner.stream import NodeStream
from pentabus.shared.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
awkward = st.text('[]{}",:\\ \nau1é', max_size=12)
values = st.recursive(
    st.none() | st.integers() | awkward,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=5,
)
plans = st.lists(st.dictionaries(awkward, values, max_size=3), min_size=1, max_size=4)
wrappers = st.sampled_from(["%s", '{"nodes": %s}', 'A "plan [1]:\n```json\n%s\n```\n[{"x": 1}]'])


def fed(text, size):
    stream = NodeStream()
    return [node for at in range(0, len(text), size) for node in stream.feed(text[at : at + size])]


@seeded
@given(plans, wrappers, st.sampled_from([None, 2]), st.integers(1, 30))
def test_the_same_nodes_come_out_however_the_text_is_cut(plan, wrapper, indent, size):
    assert fed(wrapper % json.dumps(plan, indent=indent), size) == plan


@seeded
@given(plans)
def test_a_node_comes_with_its_closing_brace_and_no_sooner(plan):
    stream = NodeStream()
    for place, node in enumerate(plan):
        *opening, brace = ("," if place else "[") + json.dumps(node)
        assert [stream.feed(character) for character in opening] == [[]] * len(opening)
        assert stream.feed(brace) == [node]


@seeded
@given(st.lists(awkward | st.sampled_from(["[{", '"a":', "},{", "}]"])).map("".join))
def test_rubbish_gives_only_objects_and_clear_errors(text):
    nodes = fed(text, 1)
    assert nodes == fed(text, len(text) + 1)
    assert all(isinstance(node, dict) for node in nodes)
    with suppress(InputError):
        list(json_values(text))


def test_endless_nesting_ends_the_reading():
    stream = NodeStream()
    assert stream.feed('[{"a":' + "[" * 50_000 + "]" * 50_000 + "}") == []
    assert stream.ended
