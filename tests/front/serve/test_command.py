"""`pentabus serve` as a process: its key, `kill -9`, a stop, and a standing fleet."""

import json
import signal

import httpx2
import openai
import pytest

from pentabus.testing import Calls, ScriptedModel, Stream
from tests.front.serve.conftest import REFUND, Shop
from tests.front.serve.test_openai import said
from tests.support.processes import Processes, free_port

TOOLS = """
import os
from pentabus import tool

@tool
def order(item: str) -> str:
    with open("orders", "a") as file:
        file.write(f"{item}\\n")
    return "ordered"

@tool(approval=True)
def refund(eur: int) -> str:
    return f"refunded by process {os.getpid()}."
"""


@pytest.fixture
def shop(tmp_path, configure):
    shop = Shop()
    with ScriptedModel(shop.answer) as model, Processes(tmp_path, PENTABUS_TRUST="yes") as started:
        settings = {
            "redis": configure().redis.model_dump(exclude_unset=True) | {"lease_seconds": 2},
            "models": {"default": model.settings | {"native_tools": True}},
            "toolbox": {"modules": ["shop_tools"]},
            "agents": {"shop": {"strategy": "react", "tools": ["order", "refund"]}},
        }
        (tmp_path / "pentabus.yaml").write_text(json.dumps(settings))
        (tmp_path / "shop_tools.py").write_text(TOOLS)
        shop.processes, shop.port = started, free_port()
        yield shop


def serve(shop):
    server = shop.processes.start("serve", "--port", shop.port).ready()
    (key,) = server.expect(r"the key is (\S+)")
    return server, openai.OpenAI(base_url=f"http://127.0.0.1:{shop.port}/v1", api_key=key)


def chat(client, *texts):
    stream = client.chat.completions.create(model="shop", messages=said(*texts), stream=True)
    return filter(None, (chunk.choices[0].delta.content for chunk in stream))


def test_a_kill_in_mid_reply_and_a_stop_lose_nothing_and_repeat_nothing(shop, tmp_path):
    server, client = serve(shop)
    asked = "".join(chat(client, REFUND))
    halves = [Stream([words, shop.go_on]) for words in ("It is ", "Still not")]
    shop.script = [
        Calls(("order", {"item": "ink"})),
        halves[0],
        "Your ink is on its way.",
        halves[1],
    ]
    pieces = chat(client, "Order ink")
    assert next(pieces) == "It is "
    server.kill()
    with pytest.raises((httpx2.TransportError, openai.APIConnectionError)):
        next(pieces)

    server, _ = serve(shop)  # the old key still works
    assert "".join(chat(client, "Order ink")) == "Your ink is on its way."
    assert (tmp_path / "orders").read_text() == "ink\n"

    pieces = chat(client, "Is it here?")
    assert next(pieces) == "Still not"
    server.send_signal(signal.SIGTERM)
    with pytest.raises((httpx2.TransportError, openai.APIConnectionError)):
        next(pieces)
    shop.go_on.set()
    assert server.exit_code() == 0 and "Traceback" not in server.output

    worker = shop.processes.fleet()["executor"]
    server, _ = serve(shop)
    assert "".join(chat(client, "Is it here?")) == "Still not"
    assert f"process {server.pid}." in "".join(chat(client, REFUND, asked, "approve"))
    asked = "".join(chat(client, REFUND))
    assert f"process {worker.pid}." in "".join(chat(client, REFUND, asked, "approve"))


def test_with_no_keys_it_listens_only_on_loopback(shop):
    done = shop.processes.run(*shop.processes.pentabus, "serve", "--host", "0.0.0.0")
    assert done.returncode == 2 and "serve.keys" in done.stderr
