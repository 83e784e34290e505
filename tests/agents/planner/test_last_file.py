"""A goal whose last step is to write one short file, with a scripted model."""

import pytest

from pentabus.testing import ScriptedModel

BY_REGION = {"next": {"sql": "SELECT region, sum(eur) FROM sales GROUP BY 1 ORDER BY 1"}}


def block(text):
    return f"```\n{text}\n```"


@pytest.fixture
def ask(staffed, tmp_path):
    rows = "".join(f"{region},{n}\n" for n in range(30) for region in ("north", "south"))
    (tmp_path / "sales.csv").write_text("Region,EUR\n" + rows)

    async def ask(goal, *replies):
        with ScriptedModel(replies) as model:
            client = await staffed(model)
            tools = ["que*", "write_*", "edit_*", "append_*", "read_fi*", "l[s]"]
            job = await client.submit({"goal": goal, "tools": tools, "max_reworks": 0})
            return await job.wait(30), model.requests

    return ask


async def test_a_new_file_takes_one_model_call_and_stays_text(ask, tmp_path):
    result, requests = await ask("Create note.txt that says hi", block("hi ${{ inputs }}"))
    assert (result.output, len(requests)) == ("Wrote note.txt.", 1)
    assert (tmp_path / "note.txt").read_text() == "hi ${{ inputs }}\n"


async def test_an_edit_keeps_the_bom_and_the_line_endings(ask, tmp_path):
    (tmp_path / "a.ini").write_bytes(b"\xef\xbb\xbfa = 1\r\nb = 2\r\n")
    await ask("Set b to 3 in a.ini", block("a = 1\nb = 3"))
    assert (tmp_path / "a.ini").read_bytes() == b"\xef\xbb\xbfa = 1\r\nb = 3\r\n"


async def test_json_that_looks_like_a_call_is_a_file_and_must_be_valid(ask, tmp_path):
    text = '{"name": "widget", "id": 1}'
    _, requests = await ask("Create package.json for widget", block(text[:-1]), text)
    assert "would not be valid JSON" in requests[1].last
    assert (tmp_path / "package.json").read_text() == f"{text}\n"


async def test_a_file_that_is_only_sorted_loses_nothing(ask, tmp_path):
    (tmp_path / "fruit.txt").write_text("pear\nfig\napple\n")
    _, requests = await ask("Sort fruit.txt", block("apple\npear"), block("apple\nfig\npear"))
    assert "it leaves out fig" in requests[1].last
    assert (tmp_path / "fruit.txt").read_text() == "apple\nfig\npear\n"


async def test_a_table_takes_its_header_from_the_model_and_its_rows_from_the_query(ask, tmp_path):
    goal = "Save the sums of sales.csv in out.csv, with the columns region and euros"
    await ask(goal, BY_REGION, block("Region,euros\nnorth,1"))
    assert (tmp_path / "out.csv").read_text() == "region,euros\nnorth,435\nsouth,435\n"


async def test_a_figure_that_no_query_gave_is_not_written(ask, tmp_path):
    replies = BY_REGION, block("North sold 999."), {"next": {"impossible": "no figure"}}
    _, requests = await ask("Write a note on sales.csv to note.md", *replies)
    assert "999 is in no result" in requests[2].last
    assert not (tmp_path / "note.md").exists()


async def test_a_goal_that_also_asks_gets_its_answer(ask):
    replies = block("hi"), {"next": {"reply": "It is a greeting."}}
    result, _ = await ask("Create note.txt that says hi, and tell me what it is", *replies)
    assert result.output == "It is a greeting."


async def test_the_model_may_say_that_it_lacks_the_facts(ask, tmp_path):
    result, _ = await ask("Save the weather to now.txt", {"impossible": "I cannot see it"})
    assert result.status == "escalated"
    assert not (tmp_path / "now.txt").exists()


async def test_a_model_that_keeps_making_figures_up_leaves_only_the_tables(ask, tmp_path):
    total = {"next": {"sql": "SELECT sum(eur) AS total FROM sales"}}
    replies = BY_REGION, block("North sold 999."), total, block("North sold 999 of 870.")
    result, _ = await ask("Write a note on sales.csv to note.md", *replies)
    text = (tmp_path / "note.md").read_text()
    assert "| north | 435 |" in text and "| 870 |" in text and "999" not in text
    assert "only the tables" in result.output


async def test_a_job_is_never_done_without_the_file_that_it_was_to_write(ask):
    claim = {"next": {"reply": "It is all in note.md."}}
    result, _ = await ask("Summarise sales.csv into note.md", BY_REGION, claim, claim)
    assert result.status == "escalated"
    assert "did not write note.md" in result.error


async def test_a_header_has_the_names_that_the_goal_lists(ask, tmp_path):
    goal = "Save the sums of sales.csv in out.csv. Two columns, region and eur, with the totals."
    await ask(goal, BY_REGION, block("region,total_eur"))
    assert (tmp_path / "out.csv").read_text().startswith("region,eur\n")


async def test_a_file_with_no_extension_is_edited_too(ask, tmp_path):
    (tmp_path / "Procfile").write_text("web: old\n")
    await ask("Switch web to new in the Procfile.", block("web: new"))
    assert (tmp_path / "Procfile").read_text() == "web: new\n"
