from tests.release.surface import released, surface


def test_nothing_that_was_released_is_gone():
    assert sorted(released() - surface()) == []


def test_what_is_new_is_in_the_snapshot():
    assert sorted(surface() - released()) == [], "run: python -m tests.release.surface"
