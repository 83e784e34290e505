"""Keys, limits, and the app inside another one."""

import asyncio

import httpx2
import openai
import pytest
from fastapi import FastAPI

import pentabus
from pentabus import Agent, InputError
from tests.front.serve.conftest import KEYS, REFUND, eventually
from tests.front.serve.test_openai import chat, said

PATHS = ("/v1/chat/completions", "/ag-ui/shop", "/a2a/shop", "/mcp")


def message_of(response, path):
    """Check that an error has its protocol's form."""
    body = response.json()
    is_rpc = path in PATHS[2:]
    assert ("jsonrpc" in body) == is_rpc and isinstance(body["error"]["code"], int) == is_rpc
    return body["error"]["message"]


async def test_every_protocol_needs_a_key_and_has_limits(open_shop):
    shop = await open_shop(sections={"limits": {"job_bytes": 2000}}, requests_per_minute=4)
    ann, stranger = shop.http(), shop.http("ann-ke")

    async def endless():
        for _ in range(10):
            yield b" " * 1000

    for path in PATHS:
        response = await stranger.post(path, json={})
        assert response.status_code == 401 and "Bearer KEY" in message_of(response, path)
        response = await ann.post(path, content=endless())
        assert response.status_code == 413 and "limits.job_bytes" in message_of(response, path)
    for path in PATHS:
        response = await ann.post(path, json={})
        assert response.status_code == 429 and 1 <= int(response.headers["retry-after"]) <= 60
        assert "serve.requests_per_minute" in message_of(response, path)
    assert (await shop.http("bo").get("/v1/models")).status_code == 200
    assert (await shop.http("bo").get("/v1/chat/completions")).status_code == 405
    assert "/v1/models" in (await shop.http("bo").get("/models")).text
    assert (await stranger.get("/v1/models/.well-known/agent-card.json")).status_code == 401


async def test_open_requests_are_limited_and_a_hang_up_frees_its_place(open_shop):
    shop = await open_shop(open_per_user=1, open_requests=2, keys=KEYS | {"cy": "cy"})
    ann, bo, cy = (shop.openai(user, max_retries=0) for user in ("ann", "bo", "cy"))
    waiting = asyncio.create_task(chat(ann, "slow"))
    await eventually(shop.jobs)
    with pytest.raises(openai.RateLimitError, match=r"serve\.open_per_user"):
        await ann.models.list()
    stream = await bo.chat.completions.create(model="shop", messages=said("slow"), stream=True)
    with pytest.raises(openai.RateLimitError, match=r"serve\.open_requests"):
        await cy.models.list()
    waiting.cancel()
    await stream.close()
    for http in map(shop.http, ("ann", "bo")):

        async def is_let_in(http=http):
            return (await http.get("/v1/models")).is_success

        await eventually(is_let_in)


async def test_only_the_key_that_the_settings_trust_names_its_user_in_a_header(open_shop):
    shop = await open_shop(user_headers={"bo": "X-User"}, approvers=["*@boss"])

    async def ask(key, name):
        body = {"model": "shop", "messages": said(REFUND)}
        reply = await shop.http(key).post(PATHS[0], json=body, headers={"X-User": name.encode()})
        job = shop.client.job(reply.json()["id"].removeprefix("chatcmpl-"))
        return (await job.snapshot()).spec.user, "Reply `approve`" in reply.text

    assert await ask("bo", "李@boss") == ("李@boss", True)
    assert await ask("bo", "cy") == ("cy", False)
    assert await ask("ann", "李@boss") == ("ann", False)
    assert (await shop.http("bo").get("/v1/models")).is_success
    as_operator = await shop.http("bo").get("/v1/models", headers={"X-User": "default"})
    assert as_operator.status_code == 403
    with pytest.raises(openai.BadRequestError, match="X-User"):
        await chat(shop.openai("bo"), "Hello")


@pytest.mark.parametrize("with_lifespan", [True, False])
async def test_it_can_be_mounted(open_shop, with_lifespan):
    def host(app):
        outer = FastAPI(lifespan=app.lifespan if with_lifespan else None)
        outer.mount("/agents", app)
        mounted.append(app)
        return outer

    mounted = []
    shop = await open_shop(host, origins=["https://app.example"])
    shop.url += "/agents"
    assert await chat(shop.openai(), "Hello", stream=True) == "Hello there, how can I help?"
    card = (await shop.http().get("/a2a/shop/.well-known/agent-card.json")).json()
    assert card["supportedInterfaces"][0]["url"] == f"{shop.url}/a2a/shop"
    for origin, status in (("https://app.example", 200), ("https://other.example", 400)):
        asking = {"origin": origin, "access-control-request-method": "POST"}
        assert (
            await shop.http("none").options("/ag-ui/shop", headers=asking)
        ).status_code == status
    async with mounted[0].lifespan():  # to close it
        pass


async def test_a_protocol_whose_package_is_missing_names_its_extra(open_shop, monkeypatch):
    monkeypatch.setattr("pentabus.serve.application.find_spec", lambda name: name == "starlette")
    http = (await open_shop()).http()
    for path, extra in zip(PATHS[1:], ("ag-ui", "a2a", "mcp"), strict=True):
        response = await http.post(path, json={})
        assert response.status_code == 501 and f"[{extra}]" in message_of(response, path)


async def test_with_no_keys_it_prints_one_that_works_only_on_this_machine(open_shop, capsys):
    apps = []
    shop = await open_shop(lambda app: apps.append(app) or app, keys={}, approvers=[])
    key = capsys.readouterr().err.split()[-1]
    assert "Reply `approve`" in await chat(shop.openai(key), REFUND)
    afar = httpx2.ASGITransport(apps[0], client=("192.0.2.1", 1))  # it opens no socket
    async with httpx2.AsyncClient(transport=afar, headers=shop.bearer(key)) as http:
        assert (await http.get(f"{shop.url}/v1/models")).status_code == 403


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"keys": {"ann": "secret", "bo": "secret"}}, '"ann" and "bo" have the same key'),
        ({"keys": {"ann": ""}}, "not empty"),
        ({"keys": {"ann": "secret two"}}, "no spaces"),
        ({"keys": {"webui": "secret"}, "user_headers": {"web": "X"}}, 'did you mean "webui"'),
    ],
)
def test_bad_keys_are_refused_and_not_shown(tmp_path, settings, words):
    with pytest.raises(InputError, match=words) as caught:
        pentabus.serve.app(Agent(settings_path=tmp_path), **settings)
    assert "secret" not in str(caught.value)
