from tests.release.surface import SNAPSHOT, released, surface


def test_nothing_that_was_released_is_gone():
    assert sorted(released() - surface()) == []


def test_what_is_new_is_in_the_snapshot():
    assert sorted(surface() - released()) == [], "run: python -m tests.release.surface"


def test_the_snapshot_has_every_versions_lines():
    for version in SNAPSHOT.with_name("stored").iterdir():
        assert set((version / SNAPSHOT.name).read_text().splitlines()) - released() == set()
