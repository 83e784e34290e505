"""Images and PDFs on their way to a scripted model."""

import base64
import io
import zipfile

import pypdf
import pytest
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from pentabus.agents.models.protocol import responses
from pentabus.testing import Calls, HttpError, ScriptedModel
from tests.support.bench import Bench
from tests.support.tools import solve

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
REACT = {"strategy": "react"}
BLIND = HttpError(500, "image input is not supported - hint: you may need to provide the mmproj")


def pdf(text, password=None):
    def named(**fields):
        return DictionaryObject({NameObject(f"/{k}"): v for k, v in fields.items()})

    writer, stream, out = pypdf.PdfWriter(), StreamObject(), io.BytesIO()
    page = writer.add_blank_page(200, 200)
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = named(Font=named(F=font))
    stream.set_data(f"BT /F 12 Tf ({text}) Tj ET".encode())
    page.replace_contents(stream)
    if password:
        writer.encrypt(password)
    writer.write(out)
    return out.getvalue()


def parts(request):
    content = request.messages[-1]["content"]
    return {part["type"]: part for part in content} if isinstance(content, list) else {}


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "scan.png").write_bytes(PNG)
    (tmp_path / "bill.pdf").write_bytes(pdf("Due: 42 euros"))
    (tmp_path / "blank.pdf").write_bytes(pdf(""))


@pytest.mark.parametrize("strategy", ["plan", "direct"])
async def test_a_jobs_files_go_with_the_goal_and_are_stored_once(staffed, strategy):
    with ScriptedModel([{"next": {"reply": "42"}}]) as model:
        client = await staffed(model, {"strategy": strategy})
        result, _ = await solve(client, "What is due?", files=["scan.png", "bill.pdf"], tools="ask")
    sent, data = parts(model.requests[0]), base64.b64encode(PNG).decode()
    assert sent["image_url"]["image_url"]["url"] == f"data:image/png;base64,{data}"
    assert sent["file"]["file"]["file_data"].startswith("data:application/pdf;base64,JVBER")
    assert data not in result.model_dump_json() + repr(await client.job(result.id).exchanges())
    body = responses.request(model.requests[0].body, "max_tokens", False)
    kinds = {part["type"] for part in body["input"][-1]["content"]}
    assert kinds == {"input_text", "input_image", "input_file"}


async def test_an_image_that_read_file_reads_follows_its_result(staffed):
    with ScriptedModel([Calls(("read_file", {"path": "scan.png"})), "A cat"]) as model:
        await solve(await staffed(model, REACT))
    assert [message["role"] for message in model.requests[1].messages[-2:]] == ["tool", "user"]
    assert "image_url" in parts(model.requests[1])


async def test_a_model_that_cannot_see_gets_text_or_the_user_an_error(staffed):
    with ScriptedModel(lambda request: BLIND if parts(request) else "Seen") as model:
        client = await staffed(model, REACT)
        assert (await solve(client, files="bill.pdf"))[0].output == "Seen"
        assert "Due: 42 euros" in model.requests[-1].last
        assert (await solve(client, "Is there a scan.png?"))[0].output == "Seen"
        assert "[scan.png cannot be shown to you]" in model.requests[-1].last
        for name in ("scan.png", "blank.pdf"):
            assert f'cannot see "{name}"' in (await solve(client, files=name))[0].error
        assert 'there is no "gone.png"' in (await solve(client, files="gone.png"))[0].error


async def test_read_file_gives_a_pdfs_text_and_names_the_cause_of_a_failure(tmp_path):
    (tmp_path / "locked.pdf").write_bytes(pdf("x", "password"))
    (tmp_path / "cut.pdf").write_bytes(pdf("x")[:200])
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("sheet", "")
    bench = Bench(tmp_path)
    assert await bench.output("read_file", path="bill.pdf") == "Due: 42 euros"
    causes = {"locked.pdf": "a password", "cut.pdf": "cannot be read", "book.xlsx": "use query"}
    for path, cause in causes.items():
        assert cause in await bench.error("read_file", path=path)
