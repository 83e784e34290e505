"""The `read_url` tool: the main text of a web page."""

import asyncio
import warnings
from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.values import shorten

if TYPE_CHECKING:
    from pentabus.agents.tools.builtin.web.fetch import Page


@tool(read_only=True)
async def read_url(url: str, max_characters: PositiveInt = 100_000, *, ctx: Context) -> str:
    """Read the main text of a web page, without its navigation."""
    web = await asyncio.to_thread(import_module, "pentabus.agents.tools.builtin.web.fetch")
    page: Page = await web.fetch(url, ctx.settings.toolbox.hosts)
    page.require_success()
    # Redact before truncating, which could split a secret.
    text = ctx.secrets.text(await asyncio.to_thread(_main_text, page))
    if len(text) > max_characters:
        return f"{text[:max_characters]}\n[cut: {max_characters:,} of {len(text):,} characters]"
    return f"{text}\n[cut: the page is over {web.MAX_BYTES:,} bytes]" if page.cut else text


def _main_text(page: "Page") -> str:
    if not page.is_text:
        raise ToolError(f"{shorten(page.url, 200)} is {page.media_type}, not a page or text")
    text = page.text
    if "html" not in (page.media_type or text[:200].lower()):
        return text

    warnings.filterwarnings("ignore", "SOCKS support")  # importing trafilatura may warn of this
    import trafilatura

    source = text if page.charset else page.body  # given bytes, it reads the page's own charset
    main = trafilatura.extract(source, page.url, output_format="markdown", include_comments=False)
    if main := main or trafilatura.html2txt(source):
        return main
    raise ToolError(f"{shorten(page.url, 200)} has no text; it may need JavaScript to show any")
