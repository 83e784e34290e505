import json
from datetime import UTC, datetime

import pytest

from tests.support.bench import Bench
from tests.support.site import rss, serving


def instant(raw):
    if raw[0].isdigit():
        date = datetime.fromisoformat(raw)
    else:
        date = datetime.strptime(raw, "%a, %d %b %Y %H:%M:%S %z")
    return (date.astimezone(UTC) if date.tzinfo else date).isoformat()[:19] + "Z"


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, toolbox={"hosts": {"127.0.0.1": {}}})


async def test_real_feeds_are_read_as_expected(shared_data):
    bench = Bench(shared_data / "feeds")
    feeds = json.loads((shared_data / "feeds/expected.json").read_text())
    assert feeds
    for name, expected in feeds.items():
        feed = await bench.output("read_feed", url=name)
        assert feed["title"] == expected["title"] and "cut" not in feed
        assert [(e["title"], e["link"], e["date"]) for e in feed["entries"]] == [
            (e["title"], e["link"], instant(e["date"])) for e in expected["entries"]
        ]


async def test_a_served_feed_gives_plain_text_and_its_last_days(bench):
    summary = "<p>A <b>caf</b>é &amp;</p><p>more</p><script>no</script>"
    text = rss("Town", ("New", 0.9, summary), ("Old", 1.1, ""))
    text = text.replace("</channel>", "<item><title>Undated</title></item></channel>")
    with serving({"/f": (200, "text/xml; charset=latin-1", text.encode("latin-1"))}) as site:
        feed = await bench.output("read_feed", url=f"{site.url}/f", days=1)
        assert "HTTP status 404" in await bench.error("read_feed", url=f"{site.url}/gone")
    [entry] = feed["entries"]
    assert (entry["summary"], entry["link"]) == ("A café & more", f"{site.url}/0")
    assert feed["cut"] == "entries with no readable date were left out: 1"


async def test_a_long_or_broken_feed_says_that_it_was_cut(bench, tmp_path):
    text = rss("Long", *((str(age), age, "x" * 600) for age in range(101, 0, -1)))
    (tmp_path / "long.xml").write_text(text)
    (tmp_path / "half.xml").write_text(text[:2000])
    feed = await bench.output("read_feed", url="long.xml")
    assert [entry["title"] for entry in feed["entries"]] == list(map(str, range(1, 101)))
    assert feed["entries"][0]["summary"] == "x" * 500 + " [cut]" and "100 of 101" in feed["cut"]
    assert "entries may be missing" in (await bench.output("read_feed", url="half.xml"))["cut"]


async def test_what_is_no_feed_is_refused(bench, tmp_path):
    (tmp_path / "feed.xml").write_text(rss("Named", ("a", 1, "")))
    for content in ("<html><body>Hello</body></html>", str(tmp_path / "feed.xml")):
        (tmp_path / "other").write_text(content)
        assert "not an RSS or Atom feed" in await bench.error("read_feed", url="other")
    (tmp_path / "other").write_text("\n")
    assert "other is empty" in await bench.error("read_feed", url="other")
    assert "outside the workspace" in await bench.error("read_feed", url="../feed.xml")


async def test_a_date_is_read_with_its_zone_or_gives_only_the_day(bench, tmp_path):
    dates = {
        "Sun, 21 Jun 2026 10:00:00 CEST": "2026-06-21T08:00:00Z",
        "Sun, 21 Jun 2026 10:00:00 EST": "2026-06-21T15:00:00Z",
        "Sun, 21 Jun 2026 10:00:00 CST": "2026-06-21T02:00:00Z",  # in a Chinese feed
        "Sun, 21 Jun 2026 10:00:00 IST": "2026-06-21",
        "2026-06-21 10:00 CET": "2026-06-21T09:00:00Z",
        "2026年6月21日 10:00": "2026-06-21T10:00:00Z",
        "2026/06/21 10:00:05 +0800": "2026-06-21T02:00:05Z",
        "2026.6.21": "2026-06-21T00:00:00Z",
    }
    items = "".join(f"<item><pubDate>{date}</pubDate></item>" for date in dates)
    text = f'<rss version="2.0"><channel><language>zh-CN</language>{items}</channel></rss>'
    (tmp_path / "f.xml").write_text(text)
    feed = await bench.output("read_feed", url="f.xml")
    assert [entry["date"] for entry in feed["entries"]] == list(dates.values())
