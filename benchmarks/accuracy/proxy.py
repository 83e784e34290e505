"""Stands between one run and the model: counts, records, and applies the caps."""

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

from benchmarks.accuracy.transcript import Reply, Transcript

_GONE = 410  # a status that no client tries again


@dataclass(frozen=True)
class Caps:
    calls: int = 8
    seconds: float = 240
    tokens: int = 512  # of one reply


class Proxy(ThreadingHTTPServer):
    daemon_threads = False  # so that closing waits for the last reply to be recorded

    def __init__(self, upstream: str, caps: Caps, transcript: Transcript) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.caps, self.transcript = urlsplit(upstream), caps, transcript
        self.replies: list[Reply] = []
        self.stopped: str | None = None  # why no more requests are served
        self.unreachable: str | None = None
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

    def _chat(self, body: dict[str, Any]) -> None:
        proxy, reply, began = self.server, Reply(), time.monotonic()
        key = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        body[key] = min(body.get(key) or proxy.caps.tokens, proxy.caps.tokens)
        with proxy.lock:
            if len(proxy.replies) >= proxy.caps.calls:
                proxy.stop(f"over the cap of {proxy.caps.calls} model calls")
            if proxy.stopped:
                return self._send(_GONE, json.dumps({"error": {"message": proxy.stopped}}).encode())
            proxy.replies.append(reply)
            proxy.transcript.request(len(proxy.replies), body)
        try:
            with (
                closing(proxy.connect()) as connection,
                self._forward(connection, json.dumps(body).encode()) as response,
            ):
                return self._relay(response, reply)
        finally:
            proxy.transcript.reply(reply, time.monotonic() - began)

    def _relay(self, response: HTTPResponse, reply: Reply) -> None:
        if response.status != 200:
            reply.error = response.read().decode(errors="replace")
            return self._send(response.status, reply.error.encode())
        self._send(200, b"", "text/event-stream")
        for line in response:
            reply.add(line)
            self.wfile.write(line)
        return None

    def _forward(self, connection: HTTPConnection, data: bytes) -> HTTPResponse:
        key = os.environ.get("OPENAI_API_KEY") or "none"
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        connection.request(self.command, self.path, data, headers)
        return connection.getresponse()

    def _send(self, status: int, data: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(data)
