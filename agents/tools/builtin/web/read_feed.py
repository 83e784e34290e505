"""The `read_feed` tool: the entries of an RSS or Atom feed."""

import asyncio
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.web.markup import clip
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.plumbing import confined
from pentabus.shared.values import dump, shorten

MAX_ENTRIES = 100

_LONGEST = {"id": 2000, "title": 300, "link": 2000, "summary": 500}


class Entry(TypedDict):
    id: str
    title: str
    link: str
    date: str | None
    summary: str


class Feed(TypedDict):
    title: str
    entries: list[Entry]
    cut: NotRequired[str]


@tool(read_only=True)
async def read_feed(
    url: str, days: Annotated[float, Field(gt=0, le=36_500)] | None = None, *, ctx: Context
) -> Feed:
    """Read an RSS or Atom feed from a URL or a file. `days` keeps only the last days' entries."""
    data, headers, cuts = await _load(url, ctx)
    limits = ctx.settings.limits
    feed = await confined.call(
        "pentabus.agents.tools.builtin.web.feed_parser:parse",
        b64encode(data).decode(),
        dump({"name": shorten(url, 200), "headers": headers}),
        limits.model_copy(update={"expression_seconds": limits.expression_seconds * 10}),
        "the feed",
    )
    entries = feed["entries"]
    if feed["broken"] and not cuts:
        cuts.append(f"the XML is broken ({feed['broken']}), so entries may be missing")
    if days:
        if undated := sum(entry["date"] is None for entry in entries):
            cuts.append(f"entries with no readable date were left out: {undated:,}")
        since = f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}"
        entries = [entry for entry in entries if (entry["date"] or "") >= since]
    if len(entries) > MAX_ENTRIES:
        cuts.append(f"the newest {MAX_ENTRIES} of {len(entries):,} entries")
        entries = sorted(entries, key=lambda entry: entry["date"] or "", reverse=True)[:MAX_ENTRIES]

    redact = ctx.secrets.text  # before truncating, which could split a secret
    for entry in entries:
        entry.update({key: clip(redact(entry[key]), longest) for key, longest in _LONGEST.items()})
    result: Feed = {"title": clip(redact(feed["title"]), _LONGEST["title"]), "entries": entries}
    if cuts:
        result["cut"] = "; ".join(cuts)
    return result


async def _load(url: str, ctx: Context) -> tuple[bytes, dict[str, str], list[str]]:
    """Return a feed's bytes, the headers that say how to read them, and whether they were cut."""
    if "://" not in url:
        return await asyncio.to_thread(Workspace(ctx).read_bytes, url), {}, []
    web = await asyncio.to_thread(import_module, "pentabus.agents.tools.builtin.web.fetch")
    page = await web.fetch(url, ctx.settings.toolbox.hosts)
    page.require_success()
    media = "application/xml" + (f"; charset={page.charset}" if page.charset else "")
    cuts = [f"only the first {web.MAX_BYTES:,} bytes were read"] * page.cut
    return page.body, {"content-type": media, "content-location": page.url}, cuts
