import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pentabus.agents.evaluator.judge import read_verdict
from pentabus.agents.models.protocol.reasoning import ThoughtFilter
from pentabus.agents.models.text import clip, count_tokens, json_values, share
from pentabus.shared.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("reply", "values"),
    [
        ("42", [42]),
        ('```json\n"a"\n```', ["a"]),
        ('See [note] and {this}: {"a": [1]} or [2].', [{"a": [1]}, [2]]),
        (
            '{"a": "two\nlines", "n": 1234567890123456789}',
            [{"a": "two\nlines", "n": 1234567890123456789}],
        ),
        ('As {"a": [...]} [note]:\n```json\n{"a": []}\n```', [{"a": []}]),
        ("no JSON", []),
    ],
)
def test_json_is_found_amid_prose(reply, values):
    found = json_values(reply)
    assert [next(found) for _ in values] == values
    if "[note]" not in reply:
        assert list(found) == []


@pytest.mark.parametrize(
    "reply", ['[{"a": 1} {"b": [2]}]', '{"a": [1], "b', "[" * 100_000, "[NaN]", '["\\ud800"]']
)
def test_parts_of_broken_json_are_not_taken_for_the_answer(reply):
    with pytest.raises(InputError, match="JSON"):
        next(json_values(reply))


@seeded
@given(st.text(), st.integers(1, 9))
def test_a_thought_is_dropped_however_the_stream_is_cut(answer, size):
    def filtered(text):
        thoughts = ThoughtFilter()
        pieces = [thoughts.feed(text[at : at + size]) for at in range(0, len(text), size)]
        return "".join(pieces) + thoughts.finish()

    assert filtered(f"\n<think>a </ b</think>{answer}") == answer.lstrip()
    assert filtered(f"<th{answer[:1]}") == f"<th{answer[:1]}"
    assert filtered(f"Use <think>{answer}") == f"Use <think>{answer}"


def test_clipping_keeps_both_ends_and_says_so():
    clipped = clip("first " + "word " * 5000 + "last", 100)
    assert clipped.startswith("first")
    assert clipped.endswith("last")
    assert "characters not shown" in clipped
    assert count_tokens(clipped) <= 100


def test_short_texts_stay_whole_beside_long_ones():
    texts = share(["1" * 9000, "short", "字" * 9000], 300)
    assert texts[1] == "short"
    assert 250 < sum(map(count_tokens, texts)) <= 300


@pytest.mark.parametrize(
    ("reply", "accepted"),
    [
        ('{"reason": "fine", "verdict": "accept"}', True),
        ('```json\n{"Passed": true}\n```', True),
        ('Here: {"accept": false, "reasons": ["no totals"]}', False),
        ('{"ok": true, "verdict": "reject"}', False),
        ('{"status": "not accepted"}', False),
        ("true", True),
        ("**Yes.**", True),
        ("No. The totals are missing.", False),
        ("No figure is missing.\nVerdict: accept", True),
    ],
)
def test_verdicts_are_read_in_any_sensible_form(reply, accepted):
    assert read_verdict(reply)[0] is accepted


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "OK, let me see",
        "No faults found",
        '{"reason": "yes"}',
        '{"accept": fal',
        "Success criteria were not met",
        "Accepted: no",
        "Pass/fail: fail",
        "Yes, but the totals are missing.",
        "Passed\nnone of the checks",
        '{"verdict": "accept only with changes"}',
        '{"ok": true, "verdict": "partly"}',
    ],
)
def test_a_reply_with_no_verdict_accepts_nothing(reply):
    with pytest.raises(InputError):
        read_verdict(reply)
