"""A web server on loopback that serves a table of pages."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, body=body
        )
        self.server.requests.append(request)
        page = self.server.pages.get(self.path.partition("?")[0], (404, "text/plain", "gone"))
        status, media_type, content = page(request) if callable(page) else page
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Set-Cookie", "session=1")
        self.end_headers()
        self.wfile.write(content.encode() if isinstance(content, str) else content)

    do_POST = do_GET

    def log_message(self, *_): ...


@contextmanager
def serving(pages):
    """A page is (status, media type, content), or a function from the request to that."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.pages, server.requests = pages, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def rss(title, *entries):
    """Write a feed of (title, age in days, summary)."""
    items = "".join(
        f"<item><title>{escape(name)}</title><link>/{number}</link>"
        f"<pubDate>{format_datetime(datetime.now(UTC) - timedelta(age))}</pubDate>"
        f"<description>{escape(summary)}</description></item>"
        for number, (name, age, summary) in enumerate(entries)
    )
    return f'<rss version="2.0"><channel><title>{title}</title>{items}</channel></rss>'
