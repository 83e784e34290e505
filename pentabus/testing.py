"""For tests: `skipping_time`, and a scripted model, which speaks the chat protocol on loopback.

    with ScriptedModel([plan, "yes"]) as model:
        ...  # settings: {"models": {"default": model.settings}}

It is a real server, so it serves fleets in other processes too. Leaving the block fails if a call
came that had no reply, or if a reply was never used.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self

from pentabus.client.time_skipping import skipping_time
from pentabus.shared.values import Json, dump, load, shorten

__all__ = ["Calls", "HttpError", "Request", "ScriptedModel", "Stream", "skipping_time"]

_KEEP_ALIVE_SECONDS = 0.02


@dataclass(frozen=True)
class Request:
    """One call that the model received."""

    body: dict[str, Json]
    headers: dict[str, str]  # with names in lower case
    path: str = ""  # with its query

    @property
    def messages(self) -> list[dict[str, Json]]:
        return list(self.body["messages"])

    @property
    def text(self) -> str:
        """All that the model gets to read: its tools, and the messages with their calls."""
        parts = [dump(self.body["tools"])] if "tools" in self.body else []
        for message in self.messages:
            parts.append(str(message.get("content")))
            parts += [dump(call["function"]) for call in message.get("tool_calls", ())]
        return "\n".join(parts)

    @property
    def last(self) -> str:
        """The last message's text."""
        return str(self.messages[-1].get("content"))


@dataclass(frozen=True)
class HttpError:
    """A reply that is an error. `body` is its message, or the whole JSON body."""

    status: int
    body: Json = "a scripted error"
    retry_after: float | str | None = None


@dataclass(frozen=True)
class Stream:
    """A reply sent piece by piece.

    A piece is text, a chunk to send as it is, or an Event to wait for. At the end, `cut` closes the
    connection without a finish reason, and `stall` sends only keep-alives from then on.
    """

    pieces: Sequence[str | dict[str, Json] | threading.Event] = ()
    end: Literal["stop", "length", "content_filter", "cut", "stall"] = "stop"
    usage: bool = True


class Calls:
    """A reply that calls tools: `Calls(("add", {"a": 1, "b": 2}), ...)`.

    The calls are native if the request offers tools, and in JSON if not.
    """

    def __init__(self, *calls: tuple[str, Json]) -> None:
        self.calls = [{"name": name, "arguments": arguments} for name, arguments in calls]

    def stream(self, number: int) -> Stream:
        pieces = []
        for at, call in enumerate(self.calls):
            function = {"name": call["name"], "arguments": dump(call["arguments"])}
            piece = {"index": at, "id": f"call_{number}_{at}", "function": function}
            pieces.append({"choices": [{"index": 0, "delta": {"tool_calls": [piece]}}]})
        return Stream(pieces)


class ScriptedModel:
    """Answer each call with the next of `replies`, or every call with one function.

    A reply is text, a JSON value, Calls, an HttpError, a Stream, or a function from the Request to
    any of those. A token is counted for every four characters.
    """

    def __init__(self, replies: Iterable[Json] | Callable[[Request], Json] = ()) -> None:
        self.requests: list[Request] = []
        self.prompt_tokens = 0
        self.completion_tokens = 0
        self._responder = replies if callable(replies) else None
        self._replies = deque(() if callable(replies) else replies)
        self._faults: list[str] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def settings(self) -> dict[str, Json]:
        """An entry for `models` in the settings."""
        return {"name": "scripted", "base_url": self.base_url, "distils": False}

    def __enter__(self) -> Self:
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        if error is not None:
            for fault in self._faults:
                error.add_note(fault)
        elif self._faults:
            raise AssertionError("\n".join(self._faults))
        elif self._replies:
            unused = shorten(repr(list(self._replies)), 500)
            raise AssertionError(f"the scripted model has unused replies: {unused}")

    def _answer(self, request: Request) -> HttpError | Stream:
        with self._lock:
            self.requests.append(request)
            if not self._responder and not self._replies:
                return self._fault(f"got an unexpected call: {shorten(request.last, 500)}")
            reply = self._responder or self._replies.popleft()
        try:
            reply = reply(request) if callable(reply) else reply
        except Exception as error:
            return self._fault(f"has a reply that raised {error!r}")
        native = "tools" in request.body
        if isinstance(reply, Calls):
            reply = reply.stream(len(self.requests)) if native else {"next": {"calls": reply.calls}}
        elif native and isinstance(reply, dict) and reply.keys() == {"reply"}:
            reply = reply["reply"]  # an agent's reply, in the form of the other wire
        if isinstance(reply, HttpError | Stream):
            return reply
        text = reply if isinstance(reply, str) else dump(reply)
        size = max(16, len(text) // 50)
        return Stream([text[at : at + size] for at in range(0, len(text), size)])

    def _fault(self, what: str) -> HttpError:
        self._faults.append(f"the scripted model {what}")
        return HttpError(410, self._faults[-1])  # a status that no client retries

    def _count(self, request: Request, text: str) -> dict[str, int]:
        prompt, completion = len(request.text) // 4 + 1, len(text) // 4 + 1
        with self._lock:
            self.prompt_tokens += prompt
            self.completion_tokens += completion
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        }


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = load(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(body, headers, self.path)
        reply = self.server.model._answer(request)
        with suppress(ConnectionError):  # a client may hang up at any moment
            if isinstance(reply, HttpError):
                self._refuse(reply)
            else:
                self._reply(request, reply, streamed=bool(body.get("stream")))

    def log_message(self, format: str, *args: object) -> None:
        """Keep the tests' output clean."""

    def _refuse(self, error: HttpError) -> None:
        self.send_response(error.status)
        self.send_header("Content-Type", "application/json")
        if error.retry_after is not None:
            self.send_header("Retry-After", str(error.retry_after))
        self.end_headers()
        body = {"error": {"message": error.body}} if isinstance(error.body, str) else error.body
        self.wfile.write(dump(body).encode())

    def _reply(self, request: Request, reply: Stream, streamed: bool) -> None:
        model = self.server.model
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        text = ""
        for piece in [*reply.pieces, *([model._closed] if reply.end == "stall" else [])]:
            if isinstance(piece, threading.Event):
                while not piece.wait(_KEEP_ALIVE_SECONDS) and not model._closed.is_set():
                    self.wfile.write(b": keep-alive\n\n" if streamed else b" ")
            elif isinstance(piece, str):
                text += piece
                if streamed:
                    self._chunk({"choices": [{"index": 0, "delta": {"content": piece}}]})
            elif streamed:
                self._chunk(piece)
        if reply.end in ("cut", "stall"):
            return
        usage = model._count(request, text) if reply.usage else None
        choice = {"index": 0, "finish_reason": reply.end}
        if not streamed:
            choices = [{**choice, "message": {"role": "assistant", "content": text}}]
            whole = {**_header("chat.completion"), "choices": choices, "usage": usage}
            self.wfile.write(dump(whole).encode())
            return
        self._chunk({"choices": [{**choice, "delta": {}}]})
        if usage and request.body.get("stream_options", {}).get("include_usage"):
            self._chunk({"choices": [], "usage": usage})
        self.wfile.write(b"data: [DONE]\n\n")

    def _chunk(self, fields: dict[str, Json]) -> None:
        self.wfile.write(f"data: {dump(_header('chat.completion.chunk') | fields)}\n\n".encode())


def _header(kind: str) -> dict[str, Json]:
    return {"id": "scripted", "object": kind, "created": 0, "model": "scripted"}
