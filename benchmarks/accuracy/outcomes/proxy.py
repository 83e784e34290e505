"""Stands between one run and the model: counts, records, and applies the caps.

Every request goes to the server as a stream, so that all systems are counted alike and a closed
connection stops the model. A system that asked for a whole reply gets it put together.
"""

import json
import os
import socket
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from benchmarks.accuracy.outcomes.reply import Reply
from benchmarks.accuracy.outcomes.transcript import Transcript

_GONE = 410  # a status that no client tries again


@dataclass(frozen=True)
class Caps:
    calls: int = 8
    seconds: float = 240
    tokens: int = 512  # of one reply


class Proxy(ThreadingHTTPServer):
    daemon_threads = False  # so that closing waits for the last reply to be recorded

    def __init__(self, upstream: str, caps: Caps, transcript: Transcript, *, lift: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.caps, self.transcript = urlsplit(upstream), caps, transcript
        self.lift = lift
        self.replies: list[Reply] = []
        self.stopped: str | None = None  # why no more requests are served
        self.unreachable: str | None = None
        self.lifted: dict[str, str] = {}  # by a lifted call's id, the text that the model wrote
        self.lock = threading.RLock()
        self._sockets: list[socket.socket] = []

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}{self.upstream.path}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("the run has ended")
        self.shutdown()
        self.server_close()

    def stop(self, reason: str) -> None:
        """Close the requests that are under way, and refuse any more."""
        with self.lock:
            self.stopped = self.stopped or reason
            for open_socket in self._sockets:
                with suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)

    def connect(self) -> HTTPConnection:
        kind = HTTPSConnection if self.upstream.scheme == "https" else HTTPConnection
        connection = kind(self.upstream.netloc)
        try:
            connection.connect()
        except OSError as error:
            self.unreachable = str(error)
            self.stop("the model's server cannot be reached")
            raise
        with self.lock:
            self._sockets.append(connection.sock)
            if self.stopped:
                self.stop(self.stopped)
        return connection

    def prepared(self, body: dict[str, Any]) -> dict[str, Any]:
        """The request as the server gets it: streamed, capped, with lifted calls as written."""
        key = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        messages = []
        for message in body["messages"]:
            text = self.lifted.get((message.get("tool_calls") or [{}])[0].get("id", ""))
            messages.append({"role": "assistant", "content": text} if text else message)
        return body | {
            "messages": messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            key: min(body.get(key) or self.caps.tokens, self.caps.tokens),
        }


class _Handler(BaseHTTPRequestHandler):
    server: Proxy

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(OSError, HTTPException):  # either side may hang up at any moment
            if self.path.endswith("/chat/completions"):
                self._chat(json.loads(data))
            else:
                with closing(self.server.connect()) as connection:
                    response = self._forward(connection, data)
                    self._send(response.status, response.read())

    do_GET = do_POST

    def log_message(self, format: str, *args: object) -> None:
        """The transcript is the log."""

    def _chat(self, asked: dict[str, Any]) -> None:
        proxy, reply, began = self.server, Reply(), time.monotonic()
        body = proxy.prepared(asked)
        with proxy.lock:
            if len(proxy.replies) >= proxy.caps.calls:
                proxy.stop(f"over the cap of {proxy.caps.calls} model calls")
            if proxy.stopped:
                return self._refuse(_GONE, proxy.stopped)
            proxy.replies.append(reply)
            proxy.transcript.request(len(proxy.replies), body)
        try:
            with (
                closing(proxy.connect()) as connection,
                self._forward(connection, json.dumps(body).encode()) as response,
            ):
                return self._relay(response, reply, asked)
        finally:
            proxy.transcript.reply(reply, time.monotonic() - began)

    def _relay(self, response: HTTPResponse, reply: Reply, asked: dict[str, Any]) -> None:
        if response.status != 200:
            reply.error = response.read().decode(errors="replace")
            return self._send(response.status, reply.error.encode())
        if streamed := asked.get("stream"):
            self._send(200, b"", "text/event-stream")
        for line in response:
            reply.add(line)
            if streamed:
                self.wfile.write(line)
        if streamed:
            return None
        if reply.error or not reply.finish:
            return self._refuse(500, reply.error or "the reply broke off")
        given = reply.lifted() if self.server.lift else reply
        if given is not reply:
            self.server.lifted[given.calls[0]["id"]] = reply.text
        return self._send(200, json.dumps(given.completion(asked["model"])).encode())

    def _forward(self, connection: HTTPConnection, data: bytes) -> HTTPResponse:
        key = os.environ.get("OPENAI_API_KEY") or "none"
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        connection.request(self.command, self.path, data, headers)
        return connection.getresponse()

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, json.dumps({"error": {"message": message}}).encode())

    def _send(self, status: int, data: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(data)
