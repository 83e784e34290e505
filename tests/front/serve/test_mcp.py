"""MCP over streamable HTTP, through the official client, with sessions and without."""

import asyncio

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from pentabus.testing import Calls, Stream
from tests.front.serve.conftest import ASK, ORDER, REFUND, eventually

pytestmark = pytest.mark.parametrize("mode", ["auto", "legacy"])


def connect(shop, mode, user="ann", **options):
    transport = streamable_http_client(f"{shop.url}/mcp", http_client=shop.http(user))
    return Client(transport, mode=mode, read_timeout_seconds=60, **options)


async def test_a_call_is_a_job_of_the_keys_user_and_a_dropped_one_runs_once(shop, mode):
    async def has_ordered():
        return shop.orders

    shop.script = [Calls(("order", {"item": "ink"})), Stream([shop.go_on, "Done."])]
    async with connect(shop, mode) as client:
        assert [(t.name, t.description) for t in (await client.list_tools()).tools] == [
            ("shop", "Sells ink")
        ]
        call = asyncio.create_task(client.call_tool("shop", {"goal": ORDER}))
        await eventually(has_ordered)
        call.cancel()
    shop.go_on.set()
    async with connect(shop, mode) as client:
        result = await client.call_tool("shop", {"goal": ORDER})
        assert result.content[0].text == "Done." and shop.orders == ["ink"]
        assert (
            await shop.client.job(result.structured_content["id"]).snapshot()
        ).spec.user == "ann"
        await client.call_tool("shop", {"goal": ORDER})
        assert shop.orders == ["ink", "ink"]
        assert (await client.call_tool("shop", {"goal": "Hello", "user": "bo"})).is_error


async def test_an_approver_is_asked_and_anyone_else_waits_for_an_operator(shop, mode):
    asked = []

    async def agree(context, params):
        asked.append(params.message)
        return ElicitResult(action="accept", content={"approve": True})

    async with connect(shop, mode, elicitation_callback=agree) as client:
        assert "refunded 5" in (await client.call_tool("shop", {"goal": REFUND})).content[0].text
    async with connect(shop, mode, "bo", elicitation_callback=agree) as client:
        result = await client.call_tool("shop", {"goal": REFUND})
        assert result.structured_content["status"] == "waiting"
    assert len(asked) == 1 and '"eur": 5' in asked[0] and shop.refunds == [5]


async def test_a_client_that_cannot_ask_answers_a_question_but_never_approves(shop, mode):
    async with connect(shop, mode) as client, connect(shop, mode, "bo") as other:

        async def reply(result, text, client=client):
            arguments = {"goal": text, "reply_to": result.structured_content["reply_to"]}
            return await client.call_tool("shop", arguments)

        asked = await client.call_tool("shop", {"goal": ASK})
        assert (await reply(asked, "red", other)).is_error
        assert "blue" in (await reply(asked, "blue")).content[0].text
        asked = await client.call_tool("shop", {"goal": REFUND})
        assert (await reply(asked, "approve")).content == asked.content and not shop.refunds
        job = shop.client.job(asked.structured_content["id"])
        await job.approve((await job.status()).waiting[0].node)
        assert "refunded 5" in (await reply(asked, "any news?")).content[0].text
