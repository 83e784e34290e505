import gc

import pytest

from pentabus.shared.documents import parse_document
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits


def parse(text):
    return parse_document(text if isinstance(text, bytes) else text.encode(), Limits())


@pytest.mark.parametrize(
    "text", ['{"goal": "中文"}\n', "goal: 中文\n", "---\n# note\n\ngoal: 中文\n", "{goal: 中文}"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_document_reads_the_same_however_it_was_saved(text, encoding):
    assert parse(text.replace("\n", "\r\n").encode(encoding)) == {"goal": "中文"}


def test_yaml_keeps_text_that_only_looks_like_something_else():
    text = "a: [no, 12:30, 007, 2026-12-25, 1_000]\nb: [1, -2.5, 1e3, true, null]\n3: on"
    assert parse(text) == {
        "a": ["no", "12:30", "007", "2026-12-25", "1_000"],
        "b": [1, -2.5, 1000.0, True, None],
        "3": "on",
    }


def test_anchors_and_merges_work():
    assert parse("a: &x {n: 1}\nb: {<<: *x, m: 2}")["b"] == {"n": 1, "m": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1,\n "b": }', "broken JSON at line 2, column 7"),
        ('{"a": 1, "a": 2}', 'the key "a" appears twice'),
        ("a: 1\na: 2", 'line 2, column 1: the key "a" appears twice'),
        ('{"a": NaN}', "not valid JSON: NaN"),
        ("a:\n\tb: 1", "indent with spaces"),
        ("a: {b: ${{ c }}}", "put quotes around"),
        ("a: !!python/object:os.system {}", "broken YAML"),
        (b"a: 1\nb: caf\xe9", "line 2 is not UTF-8"),
    ],
)
def test_a_broken_document_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_the_nodes_of_a_long_yaml_document_are_not_scanned_for_garbage():
    """A scan holds up every thread, also the one that renews the Coordinator's lease."""
    text, scans = "".join(f"- {{number: {n}}}\n" for n in range(3000)), []
    parse("warm: up")
    usual = gc.get_threshold()
    gc.collect()
    gc.set_threshold(1000)
    gc.callbacks.append(lambda phase, _: scans.append(phase))
    try:
        assert len(parse(text)) == 3000
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*usual)
    assert scans.count("start") < 10  # there are dozens if the collector runs all along
