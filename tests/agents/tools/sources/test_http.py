import json
import logging
from urllib.parse import quote

import pytest
import redis

from pentabus.agents.tools.builtin.web import fetch
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import SettingsError
from pentabus.testing import ScriptedModel

AWKWARD = 'a&b=c#d?e "f" {id} %2F é'


def declare(url, parameters, **http):
    return [{"name": "it", "parameters": parameters, "http": {"url": url, **http}}]


async def test_arguments_are_escaped_for_where_they_land(fleet, call, service):
    parameters = {"id": "string", "n": {"type": "integer", "default": 5}, "tags": "array"}
    tools = declare(
        service.url + "/things/{id}/notes?own={id}",
        parameters | {"absent": "string"},
        method="post",
        query={"q": "in {id}", "tag": "{tags}", "absent": "{absent}"},
        body={"text": "{id}", "deep": [{"n": "{n}", "absent": "{absent}"}]},
    )
    client = await fleet(declared=tools, toolbox=service.toolbox)
    assert (await call(client, "it", id=AWKWARD, tags=["x", 2])).output == {"ok": True}
    [seen] = service.seen
    escaped = quote(AWKWARD, safe="")
    query = f"own={escaped}&q=in+{escaped.replace('%20', '+')}&tag=x&tag=2"
    assert seen.line == f"POST /things/{escaped}/notes?{query}"
    assert json.loads(seen.body) == {"text": AWKWARD, "deep": [{"n": 5}]}
    assert seen.headers["Idempotency-Key"].endswith("it")


async def test_an_argument_cannot_change_the_route_or_add_a_header(fleet, call, service):
    parameters = {"id": "string", "h": "string", "page": "integer"}
    tools = declare(service.url + "/a/{id}", parameters, headers={"X-Note": "{h}"})
    client = await fleet(declared=tools, toolbox=service.toolbox)
    for id in ("..", ".", "", "../admin", "a/b", "a\\b", "//other.example"):
        assert "is part of a path" in (await call(client, "it", id=id)).error
    assert "one line" in (await call(client, "it", id="1", h="a\r\nX-Admin: 1")).error
    await call(client, "it", id="%2e%2e", page=2)
    assert [seen.line for seen in service.seen] == ["GET /a/%252e%252e?page=2"]
    assert "Idempotency-Key" not in service.seen[0].headers
    assert (await client.tools())["it"].read_only


async def test_a_private_address_must_be_named(fleet, call, service, monkeypatch):
    async def resolve(_):
        return ["127.0.0.1"]

    monkeypatch.setattr(fetch, "look_up", resolve)
    client = await fleet(declared=declare(f"http://crm.test:{service.server_port}/", {}))
    assert "toolbox.hosts" in (await call(client, "it")).error
    assert not service.seen


@pytest.mark.parametrize(
    ("http", "message"),
    [
        ({"url": "http://{id}/a"}, "no argument in its host"),
        ({"url": "http://example.com{id}"}, "no argument in its host"),
        ({"url": "http://example.com/{idd}"}, 'no parameter "idd"; did you mean "id"'),
        ({"url": "http://example.com", "query": {"q": {"id": None}}}, "put quotes around"),
        ({"url": "http://example.com", "body": '{"a": "{id}"}'}, "must be an object"),
    ],
)
def test_a_wrong_request_says_why(tmp_path, http, message):
    with pytest.raises(SettingsError, match=message):
        Toolbox(settings_from({"tools": declare(parameters={"id": "string"}, **http)}, tmp_path))


@pytest.mark.parametrize("answer", [None, (504, "text/plain", "timed out")])
async def test_a_write_whose_answer_is_lost_is_not_repeated_unasked(fleet, service, answer):
    service.answer = lambda _: answer
    plans = [[{"id": id, "action": "it"}] for id in ("first", "second")]
    with ScriptedModel(plans) as model:
        client = await fleet(
            declared=declare(service.url, {}, method="POST"),
            toolbox=service.toolbox,
            models={"default": model.settings},
        )
        job = await client.submit({"goal": "Pay", "judge": False})
        async for event in job.events():
            if event.type == "node.waiting":
                break
    assert (event.node, len(service.seen)) == ("second", 1)
    assert "unknown outcome" in event.text


async def test_an_echoed_secret_reaches_nothing(fleet, service, redis_url, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    secret = "k9Qz7vXw/3Lm+Tt5Rb=="

    def echo(seen):
        sent = seen.headers["Authorization"]
        return {
            "GET /json": (200, "application/json", {sent: [sent, quote(sent, safe="")]}),
            "GET /text": (200, "text/plain", "x" * 99_980 + json.dumps(sent).replace("/", "\\/")),
            "GET /error": (401, "text/plain", "x" * 1980 + sent),
        }[seen.line]

    service.answer = echo
    first = [{"id": id, "action": "it", "input": {"id": id}} for id in ("json", "text", "error")]
    first[2]["depends_on"] = ["json", "text"]
    replan = [{"id": "say", "action": "ask", "input": {"prompt": "Say ${{ json }}"}}]
    with ScriptedModel([first, replan, "done"]) as model:
        client = await fleet(
            declared=declare(service.url + "/{id}", {"id": "string"}),
            toolbox={"hosts": {service.host: {"headers": {"Authorization": f"Bearer {secret}"}}}},
            models={"default": model.settings},
        )
        job = await client.submit({"goal": "Echo", "judge": False})
        assert (await job.wait()).status == "done"
        assert await job.archived(30)
    assert [seen.headers["Authorization"] for seen in service.seen] == [f"Bearer {secret}"] * 3
    with redis.Redis.from_url(redis_url) as server:
        folder = server.config_get("dir")["dir"]  # its append-only file holds every write
    stored = {"redis": type(tmp_path)(folder).rglob("*.aof"), "archive": tmp_path.rglob("*.*")}
    places = {
        name: b"".join(file.read_bytes() for file in files if file.is_file()).decode("latin-1")
        for name, files in stored.items()
    }
    places["model"] = str([request.body for request in model.requests])
    places["events"] = str([event async for event in job.events()])
    for name, text in places.items():
        assert "[secret]" in text, name
        assert secret[:8] not in text, name
    assert secret[:8] not in caplog.text


async def test_a_key_in_the_entry_is_hidden(fleet, call, service):
    service.answer = lambda seen: (401, "text/plain", f"{seen.line} {seen.headers['X-Token']}")
    http = {"query": {"api_key": "key-in-query"}, "headers": {"X-Token": "key-in-header"}}
    tools = declare(f"{service.url}/?token=key-in-address", {}, **http)
    error = (await call(await fleet(declared=tools, toolbox=service.toolbox), "it")).error
    assert error.count("[secret]") == 3 and "key-in" not in error


async def test_http_request_does_not_get_round_an_approval(fleet, call, service):
    tools = declare(f"{service.url}/refunds", {}, method="POST")
    toolbox = service.toolbox | {"approvals": {"it": True}}
    client = await fleet(declared=tools, toolbox=toolbox)
    refused = await call(client, "http_request", url=f"{service.url}/refunds", method="POST")
    assert "need approval" in refused.error and not service.seen
    assert (await call(client, "http_request", url=service.url)).status == "done"
