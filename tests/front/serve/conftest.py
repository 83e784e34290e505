"""A shop behind `pentabus.serve.app`, on a real port, with a scripted model."""

import asyncio
import json
import socket
import threading
from contextlib import AsyncExitStack

import httpx2
import openai
import pytest
import uvicorn

import pentabus
from pentabus import Agent, tool
from pentabus.testing import Calls, ScriptedModel, Stream

KEYS = {"ann": "ann-key", "bo": "bo-key"}


class Shop:
    """Its model makes the calls that the goal holds as JSON, then says the last result."""

    def __init__(self):
        self.orders, self.refunds = [], []
        self.go_on = threading.Event()  # lets the reply to "slow" end
        self.script = []  # replies that come before its own

    def answer(self, request):
        if self.script:
            return self.script.pop(0)
        if request.messages[-1]["role"] == "tool":
            return f"Done: {request.last}"
        goal = request.last.splitlines()[-1].removeprefix("Goal: ")
        if goal == "slow":
            return Stream(["One, ", self.go_on, "two."])
        return Calls(*json.loads(goal)) if goal.startswith("[[") else "Hello there, how can I help?"

    def tools(self):
        async def order(item: str) -> str:
            self.orders.append(item)
            return f"ordered {item}"

        @tool(approval=True)
        async def refund(eur: int) -> str:
            self.refunds.append(eur)
            return f"refunded {eur}"

        return [order, refund, "ask_human"]

    def http(self, user="ann"):
        client = httpx2.AsyncClient(base_url=self.url, headers=self.bearer(user), timeout=60)
        self.stack.push_async_callback(client.aclose)
        return client

    def bearer(self, user):
        return {"authorization": f"Bearer {KEYS.get(user, user)}"}

    def openai(self, user="ann", **options):
        key = KEYS.get(user, user)
        client = openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key=key, **options)
        self.stack.push_async_callback(client.close)
        return client

    async def jobs(self):
        return await self.client.jobs()


def calls(*named):
    return json.dumps(named)


REFUND = calls(("refund", {"eur": 5}))
ORDER = calls(("order", {"item": "ink"}))
ASK = calls(("ask_human", {"question": "Which colour?"}))


@pytest.fixture
async def open_shop(configure, tmp_path):
    async with AsyncExitStack() as stack:

        async def open_shop(host=lambda app: app, sections=None, options=None, tools=(), **serve):
            shop, redis = Shop(), configure().redis.model_dump(exclude_unset=True)
            shop.stack, shop.model = stack, stack.enter_context(ScriptedModel(shop.answer))
            settings = {"redis": redis, "memory": {"top_k": 0}, **(sections or {})}
            (tmp_path / "pentabus.yaml").write_text(json.dumps(settings))
            model = shop.model.settings | {"native_tools": True}
            own = {"name": "shop", "description": "Sells ink", "strategy": "react"} | (
                options or {}
            )
            agent = Agent([*shop.tools(), *tools], settings_path=tmp_path, model=model, **own)
            app = pentabus.serve.app(agent, **{"keys": KEYS, "approvers": ["ann"]} | serve)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            shop.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = uvicorn.Server(uvicorn.Config(host(app), log_config=None, ws="none"))
            server.config.load()
            server.lifespan = server.config.lifespan_class(server.config)
            await server.startup([listener])
            stack.push_async_callback(server.shutdown)
            stack.callback(shop.go_on.set)
            client = pentabus.AsyncClient(settings=agent.settings)
            shop.client = await stack.enter_async_context(client)
            return shop

        yield open_shop


@pytest.fixture
async def shop(open_shop):
    return await open_shop()


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (value := await condition()):
            await asyncio.sleep(0.01)
    return value
