"""`http_request` and `search_web`, against mocks on loopback."""

import json

import pytest

from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import InputError
from tests.support.bench import Bench
from tests.support.site import serving

KEY = "key-12345678"


def reply(value, status=200):
    return status, "application/json", json.dumps(value)


async def test_a_request_sends_the_hosts_key_and_never_shows_it(tmp_path):
    bench = Bench(tmp_path, toolbox={"hosts": {"127.0.0.1": {"headers": {"X-Key": KEY}}}})
    with serving({"/": lambda request: reply([request.headers["X-Key"]], 409)}) as site:
        parts = {"query": {"q": "a&b"}, "headers": {"x-key": "mine"}, "body": {"n": 1}}
        response = await bench.output("http_request", url=site.url, method="POST", **parts)
    [request] = site.requests
    assert (request.method, request.path, request.body) == ("POST", "/?q=a%26b", b'{"n":1}')
    assert request.headers.get_all("X-Key") == [KEY]
    headers = {"content-type": "application/json"}
    assert response == {"status": 409, "headers": headers, "body": ["[secret]"]}
    assert not bench.starts[0].idempotent


async def test_an_odd_body_is_still_a_result(tmp_path):
    bench = Bench(tmp_path, toolbox={"hosts": {"127.0.0.1": {}}})
    pages = {
        "/long": reply("x" * 200_000),
        "/deep": (200, "application/json", "[" * 99 + "]" * 99),
        "/broken": (200, "application/json", "{"),
        "/image": (200, "image/png", b"\x89"),
    }
    with serving(pages) as site:
        long, deep, broken, image = [
            await bench.output("http_request", url=site.url + p) for p in pages
        ]
    assert len(long["body"]) == 100_000 and "first 100,000" in long["cut"]
    assert (deep["body"], broken["body"], image["body"]) == (pages["/deep"][2], "{", None)
    assert "image/png" in image["cut"]


def test_search_is_offered_only_when_it_is_configured(tmp_path):
    def tools(**toolbox):
        return Toolbox(settings_from({"toolbox": toolbox}, tmp_path)).tools

    assert "search_web" not in tools()
    assert "search_web" in tools(search={"url": "http://search.test"})
    with pytest.raises(InputError, match="brave needs its api_key"):
        tools(search={"provider": "brave"})


async def test_searxng_is_searched_and_stays_closed_to_other_tools(tmp_path):
    results = [{"title": f"a <{n}>", "url": f"http://a.test/{n}", "content": "b\nc"} for n in "12"]
    with serving({"/search": reply({"results": results})}) as site:
        bench = Bench(tmp_path, toolbox={"search": {"url": site.url}})
        hits = await bench.output("search_web", query="a&format=csv", count=1)
        assert hits == [{"title": "a <1>", "url": "http://a.test/1", "snippet": "b c"}]
        for name in ("read_url", "read_feed", "http_request"):
            assert "toolbox.hosts" in await bench.error(name, url=site.url)
        assert [request.path for request in site.requests] == [
            "/search?q=a%26format%3Dcsv&format=json"
        ]
        for why, site.pages["/search"] in {
            "search.formats": reply("", 403),
            "not searxng's JSON": (200, "text/html", "<html>"),
            "CAPTCHA": reply({"results": [], "unresponsive_engines": [["one", "CAPTCHA"]]}),
        }.items():
            assert why in await bench.error("search_web", query="a")


async def test_brave_gets_its_key_which_stays_secret(tmp_path):
    result = {
        "title": "A &amp; B",
        "url": "http://a.test",
        "description": f"<strong>{KEY}</strong>",
    }
    with serving({"/": reply({"web": {"results": [result]}})}) as site:
        search = {"provider": "brave", "api_key": KEY, "url": site.url}
        bench = Bench(tmp_path, toolbox={"search": search})
        hits = await bench.output("search_web", query="a")
        site.pages["/"] = reply({"type": "search"})
        assert await bench.output("search_web", query="a") == []
    assert hits == [{"title": "A & B", "url": "http://a.test", "snippet": "[secret]"}]
    request = site.requests[0]
    assert (request.path, request.headers["X-Subscription-Token"]) == ("/?q=a&count=5", KEY)
    assert KEY not in repr(bench.settings)
