import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def call():
    """Run one tool as a job, and return its node."""

    async def call(client, action, /, **input):
        job = await client.submit({"plan": [{"id": "it", "action": action, "input": input}]})
        result = await job.wait()
        return result.nodes.get("it") or result

    return call


@pytest.fixture
def service():
    """A server on loopback that records requests. `answer` gives (status, type, body) or None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
            seen = SimpleNamespace(
                line=f"{self.command} {self.path}", headers=self.headers, body=body
            )
            server.seen.append(seen)
            if answer := server.answer(seen):
                status, kind, body = answer
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer = [], lambda _: (200, "application/json", {"ok": True})
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        server.toolbox = {"hosts": {server.host: {}}}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
