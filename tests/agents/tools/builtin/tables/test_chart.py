from xml.etree import ElementTree

import pytest

from tests.support.bench import Bench

DATA = {"columns": ["地区", "n", "m"], "rows": [["华北", 1200, 1], ["$1 <b> $2", -3.5, None]]}


@pytest.fixture
def draw(tmp_path):
    async def run(fails=False, **changes):
        bench, arguments = Bench(tmp_path), {"kind": "bar", "x": "地区", "y": "n", "path": "a.svg"}
        call = bench.error if fails else bench.output
        return await call("chart", **{"data": DATA, **arguments, **changes})

    return run


@pytest.mark.parametrize("kind", ["bar", "line", "scatter"])
async def test_labels_stay_text(draw, tmp_path, kind):
    result = await draw(kind=kind, y=["n", "m"], title="销售额", path="out/a.svg")
    assert result == {"path": "out/a.svg", "bytes": (tmp_path / "out/a.svg").stat().st_size}
    texts = set(ElementTree.parse(tmp_path / "out/a.svg").getroot().itertext())
    assert {"销售额", "华北", "$1 <b> $2", "n", "m", "1,200"} <= texts


async def test_a_png_says_which_characters_no_font_has(draw, tmp_path):
    days = [{"day": "2024-01-01", "n": 1}, {"day": "2024-03-01", "n": 2}]
    assert "notes" not in await draw(data=days, kind="line", x="day", path="a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    result = await draw(data=days, x="day", path="a.png", title="\U000efffd")
    assert result["notes"][0].startswith("no font here has")


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"y": "total"}, 'no column "total"'),
        ({"y": "地区"}, "y must name numbers"),
        ({"data": {**DATA, "rows": []}}, "no rows"),
        ({"data": {**DATA, "rows": DATA["rows"] * 2}}, '"地区" repeats'),
        ({"data": {**DATA, "cut": "the first 2 rows"}}, "only the first 2 rows"),
        ({"path": "a.py"}, "must end in .png or .svg"),
        ({"path": "../a.png"}, "outside the workspace"),
    ],
)
async def test_what_would_give_a_false_picture_is_refused(draw, tmp_path, changes, error):
    assert error in await draw(True, **changes)
    assert not list(tmp_path.glob("a.*"))
