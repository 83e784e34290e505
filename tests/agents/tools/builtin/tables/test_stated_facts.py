"""What a file states wins over a guess, and every tool reads a file alike."""

import json
from datetime import date, time, timedelta

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

from tests.support.bench import Bench

PLAIN = "".join(f"{n},Smith,{n}.5\n" for n in range(20_000))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def ask(bench, tmp_path):
    """Query a sheet that has these rows, after `change` has had its way with it."""

    async def run(sql, rows, merged=(), change=lambda sheet: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        change(book.active)
        book.save(tmp_path / "a.xlsx")
        return await bench.output("query", sql=sql)

    return run


async def test_a_merged_label_holds_for_each_row_and_a_merged_amount_counts_once(ask):
    rows = [["region", "n", "budget"], ["north", 10, 500], [None, 20], [None, 30], ["south", 1, 7]]
    sql = "SELECT sum(n), sum(budget) FROM a WHERE region = 'north'"
    result = await ask(sql, rows, ["A2:A4", "C2:C4"])
    assert result["rows"] == [[60, 500]]
    assert "counts in the first of them alone" in result["notes"][0]


@pytest.mark.parametrize(
    ("header", "merged", "titles"),
    [
        (
            [["地区", "一月", None, "二月"], [None, "量", "价", "量", "价"]],
            ["A1:A2", "B1:C1", "D1:E1"],
            ["地区", "一月 量", "一月 价", "二月 量", "二月 价"],
        ),
        ([list("abcde"), []], [f"{c}1:{c}2" for c in "ABCDE"], list("abcde")),
    ],
)
async def test_a_header_of_two_rows_is_one(ask, header, merged, titles):
    data = [["x", 1, 2, 3, 4], ["y", 5, 6, 7, 8]]
    result = await ask("FROM a", header + data, merged)
    assert (result["columns"], result["rows"]) == (titles, data)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.10", "+12025550101"], None),
        (["1.1", "1.10"], None),
        (["true", "NA"], None),
        (["10.11.12", "10.11.13"], None),
        ([1.234, 3.125, "2,5"], [1.234, 3.125, 2.5]),
        ([1.234, 3.125, "unknown"], [1.234, 3.125, None]),
        ([1.1, 1.2, "1.10"], ["1.1", "1.2", "1.10"]),
        ([501, 502, "007"], ["501", "502", "007"]),
        ([1e-7, 1e22, True], None),
    ],
)
async def test_a_cell_keeps_its_stated_type(ask, bench, tmp_path, cells, values):
    values = [1e-7, 1e22, None] if cells[-1] is True else values or cells
    result = await ask("SELECT v FROM a", [["k", "v"], *(["x", cell] for cell in cells)])
    assert result["rows"] == [[value] for value in values]
    (tmp_path / "b.jsonl").write_text("".join(json.dumps({"v": cell}) + "\n" for cell in cells))
    assert (await bench.output("query", sql="FROM b"))["rows"] == result["rows"]


async def test_json_strings_are_not_respelt(bench):
    record = {"id": "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "at": "10:00", "in": {"date": "1-2-03"}}
    result = await bench.output("query", sql="FROM t", tables={"t": [record]})
    assert result["rows"] == [list(record.values())]


async def test_times_and_durations_keep_their_types(ask):
    rows = [["day", "at", "took"], [date(2024, 2, 1), time(9, 30), timedelta(hours=30)]]
    result = await ask('SELECT day + "at" + took FROM a', rows)
    assert result["rows"] == [["2024-02-02T15:30:00"]]


async def test_numbers_stored_as_text_can_still_be_added_up(ask):
    rows = [["version", "price"], ["1.1", "1,200.50"], ["1.10", "9"], ["1.10", "n/a"]]
    result = await ask("SELECT version, sum(price) FROM a GROUP BY 1 ORDER BY 1", rows)
    assert result["rows"] == [["1.1", 1200.5], ["1.10", 9]]
    assert any("stores its numbers as text" in note for note in result["notes"])


async def test_a_hidden_sheet_is_read_only_by_its_name(ask, bench):
    def hide(sheet):
        shown = sheet.parent.create_sheet("Sales")
        shown.append(["n"]), shown.append([2])
        sheet.sheet_state, sheet.parent.active = "hidden", 1

    result = await ask("FROM a", [["n"], [1]], change=hide)
    assert result["rows"] == [[2]]
    assert result["notes"] == ["a.xlsx: this is the sheet Sales; the others are Sheet (hidden)"]
    assert (await bench.output("query", sql="FROM a.Sheet"))["rows"] == [[1]]
    assert (await bench.output("csv_stats", path="a.xlsx"))["columns"]["n"]["max"] == 2


async def test_a_named_table_has_the_cells_that_it_states(ask, bench):
    def name(sheet):
        sheet.add_table(Table(displayName="Orders", ref="A1:B4"))
        sheet.add_table(Table(displayName="Rates", ref="D1:D2"))

    rows = [["k", "n", None, "rate"], ["a", 1, None, 0.2], ["b", 2], ["c", 3], ["checked", 6]]
    result = await ask("SELECT sum(n) FROM a", rows, change=name)
    assert result["rows"] == [[6]]
    assert "this is the table Orders" in result["notes"][0]
    assert (await bench.output("query", sql="FROM rates"))["rows"] == [[0.2]]


async def test_a_subtotal_among_the_rows_is_pointed_out(ask):
    rows = [["k", "n"], ["a", 1], ["小计", 1], ["b", 2]]
    assert "may total other rows" in (await ask("SELECT sum(n) FROM a", rows))["notes"][0]


async def test_another_column_does_not_settle_a_doubtful_decimal_mark(bench, tmp_path):
    sql = "SELECT sum(n) FROM a"
    (tmp_path / "a.csv").write_text("n,id\n1.250,1.234.567\n2.500,2.345.678\n")
    assert (await bench.output("query", sql=sql))["rows"] == [[3.75]]
    (tmp_path / "a.csv").write_text('n,sizes\n"1,234","8,10"\n"2,500","10,12"\n')
    assert '"1,234" could be 1234 or 1.234; set decimal' in await bench.error("query", sql=sql)
    assert (await bench.output("query", sql=sql, decimal="."))["rows"] == [[3734]]
    (tmp_path / "a.csv").write_text("n;price\n1.250;1.234,50\n2.500;3,00\n")
    assert (await bench.output("query", sql=sql))["rows"] == [[3750]]


@pytest.mark.parametrize(
    ("word", "encoding", "before"),
    [
        ("北京", "gbk", ""),
        ("北京", "gbk", PLAIN * 2),
        ("臺北", "big5", ""),
        ("東京", "shift_jis", ""),
        ("Łódź", "cp1250", PLAIN),
        ("Москва", "cp1251", ""),
        ("tea £3", "cp1252", ""),
        ("北京", "utf-16", PLAIN),
    ],
    ids=lambda value: ascii(value[:9]),
)
async def test_each_tool_finds_the_encoding_and_says_so(bench, tmp_path, word, encoding, before):
    (tmp_path / "a.csv").write_bytes(f"n,city,v\n{before}-1,{word},2\n".encode(encoding))
    result = await bench.output("query", sql="SELECT city FROM a WHERE n < 0")
    assert result["rows"] == [[word]]
    assert "the encoding was taken to be" in result["notes"][0]
    assert (await bench.output("csv_stats", path="a.csv", where={"city": word}))["rows"] == 1
    assert word in await bench.output("read_file", path="a.csv")


async def test_an_encoding_can_be_given(bench, tmp_path):
    (tmp_path / "a.csv").write_bytes("name\nMüller\n".encode("cp850"))
    result = await bench.output("query", sql="FROM a", encoding="cp850")
    assert result == {"columns": ["name"], "rows": [["Müller"]]}
    for tool, arguments in (("query", {"sql": "FROM a"}), ("read_file", {"path": "a.csv"})):
        assert "not all text in utf-8" in await bench.error(tool, **arguments, encoding="utf-8")
        assert "is not an encoding" in await bench.error(tool, **arguments, encoding="zlib")


async def test_the_content_tells_the_format(bench, tmp_path):
    (tmp_path / "a.xls").write_text("city\tn\nOslo\t2\n")
    assert (await bench.output("query", sql="FROM a"))["rows"] == [["Oslo", 2]]
    (tmp_path / "a.xls").write_text("<html><table><tr><td>1</td></tr></table></html>")
    assert "it is HTML or XML" in await bench.error("query", sql="FROM a")
