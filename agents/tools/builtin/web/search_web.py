"""The `search_web` tool, through SearXNG or the Brave Search API."""

import asyncio
from importlib import import_module
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.web.markup import clip, one_line
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.settings import Host
from pentabus.shared.values import dump, load, shorten

_BRAVE = "https://api.search.brave.com/res/v1/web/search"
_ADVICE = {
    ("searxng", 403): "; add json to search.formats in its settings.yml",
    **{("brave", status): "; check toolbox.search.api_key" for status in (401, 403, 422)},
}


class Hit(TypedDict):
    title: str
    url: str
    snippet: str


@tool(read_only=True)
async def search_web(
    query: Annotated[str, Field(min_length=1, max_length=400)],
    count: Annotated[int, Field(ge=1, le=20)] = 5,
    *,
    ctx: Context,
) -> list[Hit]:
    """Search the web."""
    web = await asyncio.to_thread(import_module, "pentabus.agents.tools.builtin.web.fetch")
    search = ctx.settings.toolbox.search
    assert search, "the tool is offered only when it is configured"
    if brave := search.provider == "brave":
        url, params = search.url or _BRAVE, {"q": query, "count": count}
        headers = {"X-Subscription-Token": search.api_key}
    else:
        url = (search.url or "").rstrip("/").removesuffix("/search") + "/search"
        params, headers = {"q": query, "format": "json"}, {}
    # The operator chose this server, so this tool alone may reach it at a private address.
    server, hosts = web.httpx2.URL(url), ctx.settings.toolbox.hosts
    hosts = hosts if web.named(server, hosts) else {**hosts, server.host: Host()}
    page = await web.fetch(
        url, hosts, query=params, headers={"Accept": "application/json", **headers}
    )
    if page.status >= 300:
        advice = _ADVICE.get((search.provider, page.status), "")
        raise ToolError(f"{search.provider} answered with HTTP status {page.status}{advice}")

    def clean(text: str | None) -> str:
        return clip(ctx.secrets.text(one_line((text or "")[:5000], html=brave)), 500)

    try:
        reply = load(page.body)
        results = reply.get("web", {}).get("results", []) if brave else reply["results"]
        if not results and (down := reply.get("unresponsive_engines")):
            raise ToolError(f"no results, and these engines failed: {shorten(dump(down), 300)}")
        hits: list[Hit] = [
            {
                "title": clean(result.get("title")),
                "url": result["url"],
                "snippet": clean(result.get("description" if brave else "content")),
            }
            for result in results
            if 0 < len(result.get("url") or "") <= 2000
        ]
        return hits[:count]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError(
            f"the reply is not {search.provider}'s JSON; check toolbox.search"
        ) from None
