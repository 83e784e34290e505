"""A scripted model on loopback. It calls `step` with each result, and replies once that is zero."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import uvloop
from msgspec import Raw, Struct, json

from benchmarks.agents.task import MODEL, REPLY

_LISTING = {"data": [{"id": MODEL, "context_length": 128_000}]}


class _Request(Struct):
    messages: list[Raw]  # only the last ones are parsed, so that a long request costs no more
    stream: bool = False


def _answer(request: _Request, size: int) -> tuple[str, bytes]:
    contents = (str(json.decode(message).get("content")) for message in request.messages[::-1])
    left = int(next(found for text in contents if (found := re.search(r"\b\d+$", text)))[0])
    message: dict[str, Any] = {"role": "assistant", "content": None if left else REPLY}
    if left:
        call = {"name": "step", "arguments": f'{{"number":{left}}}'}
        message["tool_calls"] = [
            {"index": 0, "id": f"call_{left}", "type": "function", "function": call}
        ]
    finish = "tool_calls" if left else "stop"
    usage = {"prompt_tokens": size // 4, "completion_tokens": 10, "total_tokens": size // 4 + 10}
    choice = {
        "index": 0,
        "finish_reason": finish,
        "delta" if request.stream else "message": message,
    }
    reply = {"id": "1", "object": "chat.completion", "created": 1, "model": MODEL, "usage": usage}
    body = json.encode(reply | {"choices": [choice]})
    if request.stream:
        return "text/event-stream", b"data: %s\n\ndata: [DONE]\n\n" % body
    return "application/json", body


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            status, kind, body = 200, "application/json", json.encode(_LISTING)
            if length := re.search(rb"(?i)content-length: (\d+)", head):
                sent = await reader.readexactly(int(length[1]))
                kind, body = _answer(json.decode(sent, type=_Request), len(sent))
            elif not head.startswith(b"GET /v1/models "):
                status, body = 404, b"{}"
            lines = f"HTTP/1.1 {status} -", f"Content-Type: {kind}", f"Content-Length: {len(body)}"
            writer.write("\r\n".join(lines).encode() + b"\r\n\r\n" + body)
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
