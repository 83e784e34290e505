"""On the JSON wire a model names a file, and then gives its text in a code block."""

import pytest

from pentabus.testing import ScriptedModel

SMALL = {"context_tokens": 8192, "native_tools": False}
NAMED = {"next": {"write_file_named": "notes.md"}}
DONE = {"next": {"reply": "Done."}}
TEXT = '# 笔记\n\n```sh\necho "${{ HOME }}" \\n\n```\n\nThe end.\n'


@pytest.fixture
def write(staffed, tmp_path):
    async def write(*replies, goal="Change notes.md", before="Old words.\n"):
        (tmp_path / "notes.md").write_text(before)
        with ScriptedModel(list(replies)) as model:
            client = await staffed(model, options=SMALL)
            result = await (await client.submit({"goal": goal})).wait(30)
        assert result.output == "Done."
        return (tmp_path / "notes.md").read_text(), model.requests

    return write


@pytest.mark.parametrize(
    "reply",
    [
        f"```markdown\n{TEXT}```",
        f"Here it is:\n\n````\n{TEXT}````\nI changed it.",
        f"<file>\n{TEXT}</file>",
    ],
)
async def test_the_block_is_written_as_it_stands(write, reply):
    text, (_, asked, last) = await write(NAMED, reply, DONE)
    assert text == TEXT
    assert "Old words." in asked.text and "response_format" not in asked.body
    assert "The end." in last.text


@pytest.mark.parametrize("reply", ["I cannot do that.", TEXT, "```\nNever closed"])
async def test_a_reply_that_is_not_one_block_leaves_the_file_alone(write, reply):
    text, requests = await write(NAMED, reply, DONE)
    assert text == "Old words.\n"
    assert "notes.md was not written" in requests[-1].last


async def test_a_second_write_sees_the_first(write):
    text, requests = await write(NAMED, "```\nFirst.\n```", NAMED, "```\nSecond.\n```", DONE)
    assert text == "Second.\n"
    assert "First." in requests[3].text


async def test_a_file_that_was_not_seen_is_not_replaced(write):
    long = "word " * 20_000
    text, _ = await write(NAMED, "```\nShort.\n```", DONE, before=long)
    assert text == long


async def test_a_named_table_is_queried_before_a_file_may_be_written(staffed, tmp_path):
    (tmp_path / "orders.csv").write_text("n\n" + "1\n" * 100)
    with ScriptedModel([{"next": {"sql": "SELECT sum(n) FROM orders"}}, DONE]) as model:
        client = await staffed(model, options=SMALL)
        await (await client.submit({"goal": "Save the sum of orders.csv to notes.md"})).wait(30)
    allowed = ["write_file_named" in str(r.body["response_format"]) for r in model.requests]
    assert allowed == [False, True]
