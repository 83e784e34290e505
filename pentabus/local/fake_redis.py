"""Serve fakeredis on a loopback port, for a machine with no Redis and for `redis.url: memory`.

Any local user can reach such a port, so the URL carries a random password.
"""

import os
import secrets
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler
from typing import Any


def new_password() -> str:
    return secrets.token_hex(16)


def listen(port: int, password: str) -> tuple[socket.socket, str]:
    """Open `port`, or any port if that one is taken. Return the socket and its URL."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    return listener, f"redis://default:{password}@127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def serve_in_memory() -> Iterator[str]:
    """Serve from threads of this process, and write nothing to disk."""
    password = new_password()
    listener, url = listen(0, password)
    with _server(listener, password) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


def _server(listener: socket.socket, password: str) -> Any:
    from fakeredis import TcpFakeServer

    server = TcpFakeServer(listener.getsockname(), bind_and_activate=False, server_version=(7, 0))
    server.socket.close()
    server.socket = listener
    server.daemon_threads = True
    server.RequestHandlerClass = _Connection
    server.fake_server.config[b"requirepass"] = password.encode()
    return server


class _Connection(BaseRequestHandler):
    """Blocks on both directions. fakeredis's own handler polls, and cuts long replies short."""

    server: Any

    def handle(self) -> None:
        from fakeredis import FakeRedisConnection

        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection: Any = FakeRedisConnection(server=self.server.fake_server, protocol=2)
        fake = connection._connect()
        replies = fake.responses
        threading.Thread(target=self._reply, args=[fake, replies], daemon=True).start()
        try:
            with suppress(OSError):
                # fakeredis answers AUTH but never requires it; clients send it first, in one piece.
                data = self.request.recv(1024)
                if self.server.fake_server.config[b"requirepass"] not in data:
                    self.request.sendall(b"-NOAUTH Authentication required.\r\n")
                    return
                while data:
                    fake.sendall(data)
                    data = self.request.recv(1 << 20)
        finally:
            fake.close()
            replies.put(self)

    def _reply(self, fake: Any, replies: Any) -> None:
        from fakeredis._clients._tcp_server import encode_reply

        with suppress(OSError):
            while (reply := replies.get()) is not self:
                self.request.sendall(encode_reply(reply, fake._client_info.protocol_version))


if __name__ == "__main__":
    _listener = socket.socket(fileno=int(sys.argv[1]))
    _server(_listener, os.environ["PENTABUS_FALLBACK_PASSWORD"]).serve_forever()
