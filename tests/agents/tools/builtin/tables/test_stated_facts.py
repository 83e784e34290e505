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


@pytest.mark.parametrize(
    "lines",
    [
        "k,n a,1 b,2 小计,3 c,4 小计,4 合计,7",
        "k,n Subtotal,3 a,1 b,2 Subtotal,4 c,4",
        "k,n Total,7 a,1 b,2 c,4",
        "k,n a,1 Subtotal,1 b,2 Subtotal,2 Total,3 c,4",
        "area,k,n 华北,a,1 华北,b,2 华北_汇总,,3 华南,c,4 华南_汇总,,4 总计,,7",
        "area,k,n N,a,1 N,b,2 N_Total,,3 S,c,4 S_Total,,4",
        "k,year,n a,2024,1 b,2024,2 Total,2024,3 c,2025,4",
        "id,n 1,1 2,2 Subtotal:,3 3,4",
        "day,n 2024-01-01,1 2024-01-02,2 Sum,3 2024-02-01,4",
        "k,price,n a,5,1 b,6,2 Fresh_Total,9,3 c,4,1",  # a product, whose 3 is chance
        "k,n a,3 Sum_41,3 c,1",
    ],
)
async def test_a_row_that_totals_others_is_not_summed(ask, bench, tmp_path, lines):
    text = lines.replace(" ", "\n").replace("_", " ")
    (tmp_path / "b.csv").write_text(text)
    rows = [[int(c) if c.isdigit() else c for c in line.split(",")] for line in text.split("\n")]
    for table in "ab":
        assert (await ask(f"SELECT sum(n) FROM {table}", rows))["rows"] == [[7]]
    stats = await bench.output("csv_stats", path="b.csv", columns=["n"])
    assert stats["columns"]["n"]["sum"] == 7


async def test_a_total_is_there_for_a_query_that_asks_for_it(ask, bench):
    rows = [["sex", "n"], ["Total", 3], ["m", 1], ["f", 2]]
    assert 'other rows: line 2, labelled "Total"' in (await ask("FROM a", rows))["notes"][0]
    assert (await ask("SELECT n FROM a WHERE sex = 'Total'", rows))["rows"] == [[3]]
    assert (await ask("SELECT 'Total', sum(n) FROM a", rows))["rows"] == [["Total", 3]]
    assert (await bench.output("csv_stats", path="a.xlsx", where={"sex": "total"}))["rows"] == 1
    brands = await ask("SELECT sum(n) FROM a", [["k", "n"], ["BP", 1], ["Total", 9], ["Eni", 2]])
    assert brands["rows"] == [[12]] and "may total other rows" in brands["notes"][0]


async def test_a_subtotal_is_found_far_down_a_long_file(bench, tmp_path):
    rows = "".join(f"name {n} {'x' * 200},2\n" for n in range(3000))
    (tmp_path / "a.csv").write_text(f"k,n\n{rows}Subtotal,6000\n{rows}")
    assert (await bench.output("query", sql="SELECT sum(n) FROM a"))["rows"] == [[12_000]]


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
        ("Señor", "cp1252", ""),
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
    assert len((await bench.output("grep", pattern=word))["matches"]) == 1


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Genève", "cp1252"), ("Hélène", "cp1252"), ("Tromsø", "cp1252"), ("Gdańsk", "cp1250")],
)
async def test_a_word_that_two_encodings_could_mean_is_not_guessed(bench, tmp_path, word, encoding):
    (tmp_path / "a.csv").write_bytes(f"n,city\n1,{word}\n".encode(encoding))
    error = await bench.error("query", sql="FROM a")
    assert f'gives "{word}"' in error and "set encoding" in error
    assert (await bench.output("query", sql="FROM a", encoding=encoding))["rows"] == [[1, word]]
    assert "unknown encoding" in (await bench.output("grep", pattern="city"))["cut"]


async def test_many_spanish_words_are_not_taken_for_slovak(bench, tmp_path):
    words = """España Japón Perú México Panamá Bélgica Canadá Hungría Túnez Líbano Irán Taiwán Haití
        Etiopía Sudán Camerún alemán francés inglés español dólar árabe japonés catalán""".split()  # noqa: SIM905
    (tmp_path / "a.csv").write_bytes("\n".join(["name", *words]).encode("cp1252"))
    assert (await bench.output("query", sql="FROM a"))["rows"] == [[word] for word in words]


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
