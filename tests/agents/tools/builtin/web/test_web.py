"""Every name here resolves through a fake resolver, and every connection goes to our own server."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from pentabus.agents.tools.builtin.web import fetch
from pentabus.shared.errors import ToolError
from pentabus.shared.settings import Host
from tests.support.bench import Bench

STORY = "The café by the harbour opened again on Monday, after a long winter of repairs. " * 5
PAGE = f"""<html><body><nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>
<article><h1>News</h1><p>{STORY}</p></article><footer>Imprint</footer></body></html>"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.headers["Host"].split(":")[0], self.headers["Authorization"]))
        content = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        sent = {name.lower(): self.headers.get_all(name) for name in self.headers}
        mirror = {"method": self.command, "path": self.path, "headers": sent, "body": content}
        path, _, target = self.path.partition("?")
        status, headers, body = {
            "/": (200, {"Content-Type": "text/html; charset=latin-1"}, PAGE.encode("latin-1")),
            "/go": (302, {"Location": target or "/go"}, b""),
            "/again": (307, {"Location": target}, b""),
            "/mirror": (200, {"Content-Type": "application/json"}, json.dumps(mirror).encode()),
            "/echo": (200, {}, str(self.headers["Authorization"]).encode()),
            "/huge": (200, {"Content-Encoding": "gzip"}, self.server.huge),
            "/image": (200, {"Content-Type": "image/png"}, b"x"),
        }.get(path, (404, {}, b""))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def log_message(self, *_): ...


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.seen, server.huge = [], gzip.compress(b"x" * 2 * fetch.MAX_BYTES, 1)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def resolving_to(*addresses):
    async def resolve(host):
        return list(addresses)

    return resolve


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.0.0.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1",
     "fe80::1", "fd00::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"],
)  # fmt: skip
async def test_a_name_with_any_address_that_is_not_public_is_refused(address):
    with pytest.raises(ToolError, match=r"toolbox\.hosts"):
        await fetch.checked_addresses(
            httpx2.URL("http://a.test"), {}, resolving_to("1.2.3.4", address)
        )


async def test_public_addresses_pass_the_check():
    public = ["1.2.3.4", "2a00::1"]
    url = httpx2.URL("https://a.test")
    assert await fetch.checked_addresses(url, {}, resolving_to(*public)) == public


@pytest.mark.parametrize(
    ("key", "matches"),
    [("A.test", True), ("a.test:80", True), ("a.test:81", False), ("https://a.test", False)],
)
def test_a_host_entry_can_fix_the_port_and_the_scheme(key, matches):
    assert (fetch.named(httpx2.URL("http://a.test/"), {key: Host()}) is not None) == matches


async def test_headers_go_to_their_own_host_and_a_redirect_is_checked_again(site):
    hosts = {"a.test": Host(headers={"Authorization": "key"}), "b.test": Host()}
    a, b, c = (f"http://{name}.test:{site.server_port}" for name in "abc")
    page = await fetch.fetch(f"{a}/go?{b}/", hosts, resolving_to("127.0.0.1"))
    assert (page.url, page.status) == (f"{b}/", 200)
    for target, message in {c: "private", "file:///a": "not an http", "": "more than 10"}.items():
        with pytest.raises(ToolError, match=message):
            await fetch.fetch(f"{a}/go?{target}", hosts, resolving_to("127.0.0.1"))
    assert set(site.seen) == {("a.test", "key"), ("b.test", None)}


async def test_read_url_refuses_loopback_unless_it_is_named(site, tmp_path):
    error = await Bench(tmp_path).error("read_url", url=f"http://127.0.0.1:{site.server_port}/")
    assert "toolbox.hosts" in error and not site.seen


async def test_read_url_gives_the_main_text_within_bounds(site, tmp_path):
    hosts = {"127.0.0.1": {"headers": {"Authorization": "Bearer 12345678"}}}
    bench, url = Bench(tmp_path, toolbox={"hosts": hosts}), f"http://127.0.0.1:{site.server_port}"
    text = await bench.output("read_url", url=url)
    assert STORY.strip() in text and "Shop" not in text and "Imprint" not in text
    assert await bench.output("read_url", url=f"{url}/echo", max_characters=12) == "[secret]"
    huge = await bench.output("read_url", url=f"{url}/huge", max_characters=3)
    assert huge == "xxx\n[cut: 3 of 5,242,880 characters]"
    assert "image/png" in await bench.error("read_url", url=f"{url}/image")
    assert "HTTP status 404" in await bench.error("read_url", url=f"{url}/absent")


async def test_a_request_carries_its_parts_and_cannot_replace_a_hosts_headers(site):
    hosts = {"a.test": Host(headers={"Authorization": "key"})}
    url = f"http://me:mine@a.test:{site.server_port}/mirror?a=%2F"
    parts = {"query": {"a": ["x&y", True], "b": None}, "body": {"é": 1}}
    headers = {"authorization": "mine", "X-Own": "1"}
    resolver = resolving_to("127.0.0.1")
    got = json.loads(
        (await fetch.fetch(url, hosts, resolver, method="put", headers=headers, **parts)).text
    )
    assert (got["method"], got["body"]) == ("PUT", '{"é":1}')
    assert got["path"] == "/mirror?a=%2F&a=x%26y&a=true"
    wanted = {"authorization": ["key"], "x-own": ["1"], "content-type": ["application/json"]}
    assert wanted.items() <= got["headers"].items()
    for bad in ({"Host": "b.test"}, {"X": "1\r\nY: 2"}):
        with pytest.raises(ToolError, match="header"):
            await fetch.fetch(url, hosts, resolver, headers=bad)
    assert len(site.seen) == 1


async def test_headers_and_a_body_never_follow_a_redirect_to_another_origin(site):
    hosts = {"a.test": Host(), "b.test": Host()}
    a, b = (f"http://{name}.test:{site.server_port}" for name in "ab")

    async def send(method, path):
        parts = {"method": method, "headers": {"X-Own": "1"}, "body": "text"}
        page = await fetch.fetch(a + path, hosts, resolving_to("127.0.0.1"), **parts)
        got = page.body and json.loads(page.text)
        return (got["method"], got["body"], "x-own" in got["headers"]) if got else page.status

    assert await send("POST", "/again?/mirror") == ("POST", "text", True)
    assert await send("POST", "/go?/mirror") == ("GET", "", True)
    assert await send("POST", f"/again?{b}/mirror") == 307
    assert await send("GET", f"/again?{b}/mirror") == ("GET", "", False)
