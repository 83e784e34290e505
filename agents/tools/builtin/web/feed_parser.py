"""Parse a feed for `read_feed`. It runs in a child process, as XML entities can expand hugely."""

import io
from base64 import b64decode
from xml.sax import SAXParseException

import feedparser  # type: ignore[import-untyped]

from pentabus.agents.tools.builtin.web.markup import one_line
from pentabus.shared.errors import InputError
from pentabus.shared.values import Json


def parse(data: str, request: Json) -> Json:
    """Return the title and the entries of a feed given in base 64, and its XML error, if any."""
    # Pass a stream: given bytes that spell a file's name, feedparser would open that file.
    stream = io.BytesIO(b64decode(data).lstrip())
    feed = feedparser.parse(stream, response_headers=request["headers"], sanitize_html=False)
    if not stream.getvalue():
        raise InputError(f"{request['name']} is empty")
    if not feed.get("version") and not feed.entries:
        raise InputError(f"{request['name']} is not an RSS or Atom feed; for a page, use read_url")
    fault = feed.get("bozo_exception")
    broken = isinstance(fault, SAXParseException) and fault.getMessage()
    if broken and not feed.entries:
        raise InputError(f"{request['name']} is not valid XML: {broken}")
    entries = [
        {
            "id": one_line(entry.get("id") or entry.get("link", "")),
            "title": _text(entry.get("title_detail")),
            "link": one_line(entry.get("link", "")),
            "date": _date(entry),
            "summary": _text(entry.get("summary_detail") or entry.get("content", [None])[0]),
        }
        for entry in feed.entries
    ]
    return {"title": _text(feed.feed.get("title_detail")), "entries": entries, "broken": broken}


def _text(detail: Json) -> str:
    return one_line(detail["value"][:20_000], html="html" in detail["type"]) if detail else ""


def _date(entry: Json) -> str | None:
    for kind in ("published", "updated"):
        if kind in entry and (parts := entry.get(f"{kind}_parsed")):
            # Hugo dates an undated page in the year 0001, which feedparser reads as 2001.
            year = 1 if " 0001 " in entry[kind] else parts.tm_year
            return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(year, *parts[1:6])
    return None
