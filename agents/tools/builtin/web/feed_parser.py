"""Parse a feed for `read_feed`. It runs in a child process, as XML entities can expand hugely."""

import io
import re
from base64 import b64decode
from datetime import datetime, timedelta
from xml.sax import SAXParseException

import feedparser  # type: ignore[import-untyped]

from pentabus.agents.tools.builtin.web.markup import one_line
from pentabus.shared.errors import InputError
from pentabus.shared.values import Json

_OTHER_ZONE = re.compile(r":\d\d (?!GMT|UTC|[AECMP][SD]T\b)([A-Z]{3,5})$")
_HOURS = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_HOURS |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}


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
            moment = datetime(year, *parts[1:6])
            # It takes a zone that RSS does not define for UTC.
            if named := _OTHER_ZONE.search(entry[kind]):
                if named[1] not in _HOURS:
                    return moment.date().isoformat()
                moment -= timedelta(hours=_HOURS[named[1]] if year > 1 else 0)
            return f"{moment.isoformat()}Z"
    return None
