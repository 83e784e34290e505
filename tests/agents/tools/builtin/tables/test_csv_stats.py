import json
import shutil

import pytest

from tests.support.bench import Bench

CLEAN = "city,day,sales\nOslo,2023-12-31,1200.5\nOslo,2024-01-01,-3\nRome,2024-06-01,NA\n"
SALES = {"count": 2, "missing": 1, "min": -3, "max": 1200.5, "mean": 598.75, "median": 598.75}


@pytest.fixture
def stats(tmp_path):
    async def run(text, fails=False, **arguments):
        (tmp_path / "a.csv").write_bytes(text.encode())
        bench = Bench(tmp_path)
        return await (bench.error if fails else bench.output)(
            "csv_stats", path="a.csv", **arguments
        )

    return run


async def test_public_files_give_the_expected_figures(tmp_path, shared_data):
    for name, expected in json.loads((shared_data / "csv/expected.json").read_text()).items():
        shutil.copy(shared_data / "csv" / name, tmp_path)
        assert await Bench(tmp_path).output("csv_stats", path=name) == expected


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN, None),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), None),
        (CLEAN.replace("\n", ",\r") + ",,\r \r", None),
        (CLEAN.replace(",", "\t"), None),
        (CLEAN.replace(",", " , "), None),
        ("sep=|\n" + CLEAN.replace(",", "|"), None),
        (f"```csv\n{CLEAN}```\n", None),
        (CLEAN.replace(",", ";").replace("1200.5", "1.200,5").replace(";-3", ";3-"), None),
        (CLEAN.replace("1200.5", '"$1,200.50"').replace(",-3", ",($3)"), None),
        (CLEAN.replace("1200.5", "1.2005E+03").replace(",-3", ",−３"), None),
        ("Sales, by city\n\n" + CLEAN, "line 1 was left out as a title"),
        ("Place,,Money\n" + CLEAN, "line 1 was left out as a title"),
        (CLEAN.replace("sales\n", "sales\n,,EUR\n"), "line 2 was left out as a row of units"),
        (CLEAN + "Total,,1197.5\n", "line 5 was left out as a total"),
        (CLEAN.replace("NA", "#DIV/0!"), 'line 4, column sales: "#DIV/0!" was counted as missing'),
    ],
)
async def test_a_file_as_people_save_it_gives_the_same_figures(stats, text, note):
    result = await stats(text)
    assert result["rows"] == 3
    assert result["columns"] == {
        "city": {"count": 3, "missing": 0, "distinct": 2},
        "day": {"count": 3, "missing": 0, "distinct": 3},
        "sales": {**SALES, "stdev": pytest.approx(851.00301)},
    }
    assert result["notes"][0].startswith(note) if note else "notes" not in result


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.csv: the file is empty"),
        ("1,2\n3,4\n", "add a row of column names"),
        ("a,b\n1,2\n1,2\n1,2,3\n", "line 4 has 3 cells"),
        ('a,b\n1,"2\n3,4\n', "line 2 is not valid CSV"),
        ("a;b\nx;1.234\n", 'line 2, column b: "1.234" could be 1.234 or 1234; set decimal'),
    ],
)
async def test_a_broken_or_ambiguous_file_says_why(stats, text, message):
    assert message in await stats(text, fails=True)


async def test_the_decimal_mark_can_be_given(stats):
    assert (await stats("a;b\nx;1.234\n", decimal=","))["columns"]["b"]["max"] == 1234


async def test_codes_stay_text_and_long_integers_stay_whole(stats):
    result = await stats("zip,id,n\n00501,1234567890123456789,1\n00502,1,2\n00503,1,about 3\n")
    assert result["columns"]["zip"]["distinct"] == 3
    assert result["columns"]["id"]["max"] == 1234567890123456789
    assert 'line 4, column n: "about 3" is not a number' in result["notes"][0]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"City": "oslo"}, 2),
        ({"city": ["Oslo", "Rome"]}, 3),
        ({"city": "!= Oslo"}, 1),
        ({"city": []}, 0),
        ({"sales": "> 0"}, 1),
        ({"sales": None}, 1),
        ({"sales": -3, "city": "Oslo"}, 1),
        ({"day": [">= 2024", "<= 2024-01"]}, 1),
    ],
)
async def test_rows_are_filtered(stats, where, rows):
    assert (await stats(CLEAN, where=where))["rows"] == rows


async def test_a_filter_that_cannot_be_right_is_refused(stats):
    assert 'did you mean "sales"' in await stats(CLEAN, True, where={"sale": 1})
    assert '"many" is not a number' in await stats(CLEAN, True, where={"sales": "> many"})
    assert "needs numbers, or dates" in await stats(CLEAN, True, where={"city": "> 2024"})


async def test_rows_are_grouped(stats):
    groups = (await stats(CLEAN, group_by="city", columns=["sales"]))["groups"]
    sums = {
        city: (group["rows"], group["columns"]["sales"]["sum"]) for city, group in groups.items()
    }
    assert sums == {"Oslo": (2, 1197.5), "Rome": (1, 0)}
