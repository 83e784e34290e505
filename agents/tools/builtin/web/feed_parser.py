"""Parse a feed for `read_feed`. It runs in a child process, as XML entities can expand hugely."""

import io
import re
from base64 import b64decode
from xml.sax import SAXParseException

import feedparser  # type: ignore[import-untyped]
from feedparser.datetimes import _parse_date  # type: ignore[import-untyped]

from pentabus.agents.tools.builtin.web.markup import one_line
from pentabus.shared.errors import InputError
from pentabus.shared.values import Json

_YEAR_FIRST = re.compile(r"^(\d{4}) ?[/.年] ?(\d\d?) ?[/.月] ?(\d\d?) ?日? ?")
_ZONE = re.compile(r"(?<=:\d\d )[A-Z]{3,5}$")
_HOURS = {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_HOURS |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_HOURS |= {"UTC": 0, "GMT": 0, "AST": -4, "ADT": -3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5}
_HOURS |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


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
    hours = _HOURS | ({"CST": 8} if feed.feed.get("language", "").lower().startswith("zh") else {})
    entries = [
        {
            "id": one_line(entry.get("id") or entry.get("link", "")),
            "title": _text(entry.get("title_detail")),
            "link": one_line(entry.get("link", "")),
            "date": _date(entry, hours),
            "summary": _text(entry.get("summary_detail") or entry.get("content", [None])[0]),
        }
        for entry in feed.entries
    ]
    return {"title": _text(feed.feed.get("title_detail")), "entries": entries, "broken": broken}


def _text(detail: Json) -> str:
    return one_line(detail["value"][:20_000], html="html" in detail["type"]) if detail else ""


def _date(entry: Json, hours: dict[str, int]) -> str | None:
    """feedparser reads only the year of 2026/10/12, and takes a zone that RSS lacks for UTC."""
    for written in (entry[kind] for kind in ("published", "updated") if kind in entry):
        text = _YEAR_FIRST.sub(r"\1-\2-\3 ", written).strip()
        zone = found[0] if (found := _ZONE.search(text)) else "UTC"
        if parts := _parse_date(_ZONE.sub(f"{hours.get(zone, 0):+03}00", text)):
            # Hugo dates an undated page in the year 0001, which feedparser reads as 2001.
            year = 1 if " 0001 " in text else parts.tm_year
            moment = "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(year, *parts[1:6])
            return moment if zone in hours else moment[:10]
    return None
