"""An MCP server for the tests: on stdio, or on the port that is its argument."""

import os
import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.types import ResourceLink
from pydantic import Field

server = MCPServer("test")


@server.tool()
def echo(ctx: Context) -> dict[str, str]:
    sent = ctx.headers["authorization"] if ctx.headers else os.environ["API_TOKEN"]
    print(sent, file=sys.stderr, flush=True)
    return {"sent": sent, "length": str(len(sent))}


@server.tool(structured_output=False)
def shoot(name: Annotated[str, Field(pattern=r"^\p{L}+$")]) -> list:
    link = ResourceLink(type="resource_link", name=name, uri="file:///page.html")
    return [link, Image(data=b"\x89PNG and so on", format="png")]


@server.tool()
def die() -> None:
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
