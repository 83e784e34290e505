import threading
from pathlib import Path

import pytest
import yaml

from pentabus.testing import HttpError, ScriptedModel
from tests.support.site import rss, serving

SCENARIO = Path(__file__).parents[2] / "scenarios/digest"
PAGES = {
    "/town": (200, "application/rss+xml", rss(
        "Town", ("Bridge [opens]", 2.9, "At last"), ("Old fair", 3.1, "Over"), ("Ferry", 1, "Late")
    )),
    "/quiet": (200, "text/xml", rss("Quiet", ("Old news", 30, ""))),
    "/hours": (200, "text/html", "<html><body><p>The pool opens at nine.</p></body></html>"),
}  # fmt: skip


@pytest.fixture
def digest(fleet):
    async def digest(site, model, feeds, pages):
        job = yaml.safe_load((SCENARIO / "job.yaml").read_text())
        job["inputs"] |= {"feeds": [site.url + path for path in feeds]}
        job["inputs"] |= {"pages": [site.url + path for path in pages]}
        toolbox = yaml.safe_load((SCENARIO / "pentabus.yaml").read_text())["toolbox"]
        toolbox["hosts"] = {site.url: {}}
        client = await fleet(toolbox=toolbox, models={"default": model.settings})
        return await (await client.submit(job)).wait(100)

    return digest


async def test_recent_news_is_summarised_and_dead_sources_are_named(digest, tmp_path):
    everyone = threading.Barrier(len(PAGES), timeout=25)  # no source answers until all are asked

    def together(request):
        everyone.wait()
        return PAGES[request.path]

    def summarise(request):
        return "Swim at nine." if "pool" in request.last else "A bridge\nopens ![x](y)."

    with serving(dict.fromkeys(PAGES, together)) as site, ScriptedModel(summarise) as model:
        result = await digest(site, model, ["/gone", "/town", "/quiet"], ["/hours", "/lost"])
    assert result.status == "done", result.error
    [file] = (tmp_path / "digests").iterdir()
    ferry, bridge = sorted(
        (e["date"][:10] for e in result.nodes["feeds[1]"].output["entries"]), reverse=True
    )
    assert file.read_text() == result.output
    assert result.output.replace(site.url, "SITE").split("\n\n") == [
        f"# Digest of {file.stem}",
        "## [Town](<SITE/town>)",
        r"A bridge opens !\[x\](y).",
        f"- {ferry} [Ferry](<SITE/2>)\n- {bridge} [Bridge \\[opens\\]](<SITE/0>)",
        "## [Quiet](<SITE/quiet>)",
        "Nothing in the last 3 days.",
        "## [SITE/hours](<SITE/hours>)",
        "Swim at nine.",
        "## Could not be read",
        "- [SITE/gone](<SITE/gone>)\n- [SITE/lost](<SITE/lost>)\n",
    ]
    asked = "".join(request.last for request in model.requests)
    assert len(model.requests) == 2 and "At last" in asked and "Old" not in asked


async def test_the_links_survive_a_model_that_fails(digest):
    with serving(PAGES) as site, ScriptedModel(lambda _: HttpError(401)) as model:
        result = await digest(site, model, ["/town"], [])
    assert "The model gave no summary." in result.output and "[Ferry]" in result.output


async def test_with_every_source_dead_the_job_fails_and_writes_nothing(digest, tmp_path):
    with serving({}) as site, ScriptedModel() as model:
        result = await digest(site, model, ["/gone"], ["/lost"])
    assert result.status == "failed" and "feeds.exists" in result.error
    assert not (tmp_path / "digests").exists()
