import json
from datetime import date, datetime
from types import SimpleNamespace

import duckdb
import openpyxl
import pytest

from pentabus.agents.executor.look import look
from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.tables.preview import preview
from pentabus.agents.tools.builtin.tables.table_files import is_table
from pentabus.shared.errors import ToolError
from tests.support.bench import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def workspace(bench, tmp_path):
    return Workspace(SimpleNamespace(settings=bench.settings, workspace=tmp_path))


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["$1,200.50", "($3)", "n/a", "#DIV/0!"], [1200.5, -3, None, None], "counted as missing"),
        (["1.200,5 €", "3- €", "1,5E-02 €"], [1200.5, -3, 0.015], None),
        (["−３", "+4", "1 000"], [-3, 4, 1000], None),
        (["12345678901234567890123", "1"], [12345678901234567890123, 1], None),
        (["007", "012"], ["007", "012"], None),
        (["1.234", "2"], ["1.234", "2"], "could be 1.234 or 1234"),
        (["TRUE", "false"], [True, False], None),
        (["EU", "NA"], ["EU", "NA"], None),
        (["male", "NA"], ["male", None], '"NA" was read as NULL'),
        (["+12025550101", "+442079460000"], ["+12025550101", "+442079460000"], None),
        (["10", "9", "none yet"], [10, 9, None], "v_text has the cells as written"),
        (["10", "9", "12b"], ["10", "9", "12b"], "read as text"),
        (["1.5", "2.25", "2,5"], ["1.5", "2.25", "2,5"], "another decimal mark"),
        (["01/02/2024", "13/02/2024", "-"], ["2024-02-01", "2024-02-13", None], None),
        (["1/2/24", "2/13/24"], ["2024-01-02", "2024-02-13"], None),
        (
            ["01.02.2024", "2024/2/3", "2024年2月4日"],
            ["2024-02-01", "2024-02-03", "2024-02-04"],
            None,
        ),
        (
            ["1-Feb-24", "Sept. 2nd, 2024", "Fri, 3 May 2024"],
            ["2024-02-01", "2024-09-02", "2024-05-03"],
            None,
        ),
        (["2/13/2024 3:05 PM", "2/14/2024"], ["2024-02-13T15:05:00", "2024-02-14T00:00:00"], None),
        (["2024-02-01T10:00:00+02:00"], ["2024-02-01T08:00:00"], "changed to UTC"),
        (["01/02/2024"], ["01/02/2024"], "use strptime with '%d/%m/%Y' or '%m/%d/%Y'"),
        (["2024-02-01", "2024-02-30"], ["2024-02-01", "2024-02-30"], '"2024-02-30" is not a date'),
    ],
)
async def test_a_column_takes_the_type_of_its_cells(bench, tmp_path, cells, values, note):
    (tmp_path / "a.csv").write_text("n;v\n" + "".join(f"1;{cell}\n" for cell in cells))
    result = await bench.output("query", sql="SELECT v FROM a")
    assert result["rows"] == [[value] for value in values]
    assert note in result["notes"][0] if note else "notes" not in result


@pytest.mark.parametrize(("encoding", "odd"), [("utf-8", ";14.01.2024"), ("cp1252", "\n;;;\n")])
async def test_a_long_file_is_read_as_a_short_one_is(bench, tmp_path, encoding, odd):
    rows = [f'{n};"Köln; line\n{n:060}";{n % 2};13.01.2024\n' for n in range(10_000)]
    rows[5000] = f"5000; Bonn ;1.000,5{odd}\n"
    text = f"Report\n\nid;place;amount;day\n{''.join(rows)}Total;;5\n"
    (tmp_path / "a.csv").write_text(text, encoding, newline="\r\n")
    sql = "SELECT count(*), sum(amount), min(place), min(day) FROM a"
    result = await bench.output("query", sql=sql)
    assert result["rows"] == [[10_000, 6000.5, "Bonn", "2024-01-13"]]
    assert [note.split(" as ")[1][:7] for note in result["notes"][-2:]] == ["a title", "a total"]
    (tmp_path / "a.csv").write_text(text.replace("1.000,5", "1;2;surplus"))
    assert "line 10004 has" in await bench.error("query", sql=sql)


@pytest.mark.parametrize(
    ("usual", "late", "values"),
    [
        ("12", "1.5", [12, 1.5]),
        ("0", "5e-05", [0, 0.00005]),
        ("12", "007", ["12", "007"]),
        ("12", "+12025550101", ["12", "+12025550101"]),
        ("12", "NA", [12, None]),
        ("12", "about 3", [12, None]),
        ("12", "9" * 22, [12, int("9" * 22)]),
        ("-0.5", "inf", [-0.5, None]),
        ("0.5", '"1,234.5"', [0.5, 1234.5]),
        ("2024-01-31", "2024-02-01 09:30", ["2024-01-31T00:00:00", "2024-02-01T09:30:00"]),
        ("EU", "NA", ["EU", "NA"]),
        ("a b", "  c ", ["a b", "c"]),
    ],
)
async def test_a_late_cell_counts_as_an_early_one_does(bench, tmp_path, usual, late, values):
    rows = [f"{n},{'x' * 100},{late if n == 5000 else usual}\n" for n in range(6000)]
    (tmp_path / "a.csv").write_text("n,text,v\n" + "".join(rows))
    result = await bench.output("query", sql="SELECT v FROM a WHERE n IN (0, 5000) ORDER BY n")
    assert result["rows"] == [[value] for value in values]


def test_the_preview_of_a_long_file_counts_all_its_rows(workspace, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n" + f"1,{'x' * 400}\n" * 90_000)
    [table] = preview(workspace, "a.csv", 1)
    assert table["count"] == 90_000
    assert table["notes"][0].startswith("types, values and missing are those of the first 50,000")


async def test_each_sheet_of_a_workbook_is_a_table(bench, workspace, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["A cover"])
    book.active.append(["Exported in May"])
    book.create_sheet("Empty")
    sales, costs = book.create_sheet("Sales"), book.create_sheet("Fixed costs")
    for row in (
        ["Report"],
        [],
        ["zip", "amount", "day", "typed"],
        ["007", 1.234, date(2024, 2, 1), "1,5"],
    ):
        sales.append(row)
    sales.append(["012", 2, date(2024, 2, 2), None, "aside"])
    sales.append(["Total", 3.234])
    costs.append(["at", 2024])
    costs.append([datetime(2024, 2, 1, 9, 30), 5])
    book.save(tmp_path / "book.xlsx")
    result = await bench.output("query", sql="FROM book")
    assert result["rows"] == [
        ["007", 1.234, "2024-02-01", "1,5", None],
        ["012", 2, "2024-02-02", None, "aside"],
    ]
    assert "this is the sheet Sales" in result["notes"][2]
    for name in ("book_fixed_costs", 'book."Fixed costs"', "fixed_costs"):
        assert await bench.output("query", sql=f"FROM {name}") == {
            "columns": ["at", "2024"],
            "rows": [["2024-02-01T09:30:00", 5]],
        }
    assert [t["table"] for t in preview(workspace, "book.xlsx", 0)] == [
        "book_sheet",
        "book",
        "book_fixed_costs",
    ]
    error = await bench.error("query", sql="SELECT rent FROM book")
    assert "Fixed costs as book_fixed_costs" in error
    (tmp_path / "book.xlsx").write_bytes((tmp_path / "book.xlsx").read_bytes()[:500])
    assert "cannot be read as a workbook" in await bench.error("query", sql="FROM book")


async def test_parquet_and_json_lines_keep_their_values(bench, tmp_path):
    select = "SELECT '12' AS code, 1.50 AS price, DATE '2024-02-01' AS day"
    duckdb.sql(select).write_parquet(str(tmp_path / "a.parquet"))
    (tmp_path / "a.parquet").rename(tmp_path / "a[1].parquet")
    assert (await bench.output("query", sql="FROM a_1"))["rows"] == [["12", 1.5, "2024-02-01"]]
    records = [
        {"n": 1, "day": "01-02-2024", "User": {"name": "Ann"}},
        {"n": "2", "at": "2024-02-01"},
    ]
    (tmp_path / "b.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
    result = await bench.output("query", sql='SELECT n, day, "User".name, year("at") FROM b')
    assert result["rows"] == [[1, "01-02-2024", "Ann", None], [2, None, None, 2024]]


async def test_a_preview_gives_names_that_a_query_takes(bench, workspace, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/1.csv").write_text("Group,% Votes,Votes\na,1.5,3\nb,,4\n")
    (tmp_path / "1.csv").write_text("")
    assert preview(workspace, "old/1.csv", 1) == [
        {
            "path": "old/1.csv",
            "table": "old_1",
            "count": 2,
            "columns": [
                {
                    "name": "c_group",
                    "title": "Group",
                    "type": "text",
                    "missing": 0,
                    "values": ["a", "b"],
                },
                {"name": "percent_votes", "title": "% Votes", "type": "number", "missing": 1},
                {"name": "votes", "title": "Votes", "type": "integer", "missing": 0},
            ],
            "rows": [["a", 1.5, 3]],
            "notes": [],
        }
    ]
    result = await bench.output("query", sql="SELECT c_group, percent_votes, votes FROM old_1")
    assert result["rows"][0] == ["a", 1.5, 3]
    with pytest.raises(ToolError, match="the file is empty"):
        preview(workspace, "1.csv", 1)
    assert is_table("A.XLSX") and not is_table("a.txt")


async def test_public_files_give_the_figures_of_csv_stats(bench, tmp_path, shared_data):
    for name, expected in json.loads((shared_data / "csv/expected.json").read_text()).items():
        (tmp_path / name).write_bytes((shared_data / "csv" / name).read_bytes())
        means = {
            c: figures["mean"] for c, figures in expected["columns"].items() if "mean" in figures
        }
        sql = "SELECT count(*), " + ", ".join(f'avg("{c}")' for c in means) + f" FROM '{name}'"
        [row] = (await bench.output("query", sql=sql))["rows"]
        assert row == pytest.approx([expected["rows"], *means.values()])


async def test_the_look_gives_no_name_that_means_another_tables_column(bench, tmp_path):
    (tmp_path / "a.csv").write_text("order_id\n1\n2\n")
    (tmp_path / "b.csv").write_text("Order ID\n1\n")
    ctx = SimpleNamespace(settings=bench.settings, workspace=tmp_path, media=[])
    a, b = (t["columns"][0]["name"] for t in look.function("", ["query"], [], ctx=ctx).tables)
    result = await bench.output("query", sql=f"FROM a WHERE {a} IN (SELECT {b} FROM b)")
    assert result["rows"] == [[1]]
