import runpy
import shutil
import sys
import threading

import pytest

from pentabus import Client
from pentabus.testing import Calls, ScriptedModel
from tests.front.commandline import node
from tests.support.processes import ROOT, Processes, until

SCENARIO = ROOT / "scenarios/support_desk"
Shop = runpy.run_path(str(SCENARIO / "shop.py"))["Shop"]


class SlowShop(Shop):
    """Pays a refund of order A100, and then keeps its answer back."""

    answering = threading.Event()

    def refund(self, id, amount, key):
        reply = super().refund(id, amount, key)
        if id == "A100":
            self.answering.wait()
        return reply


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SCENARIO, tmp_path / "desk", ignore=shutil.ignore_patterns(".*"))


def test_one_command_starts_the_shop_and_runs_the_desk(folder):
    with Processes(folder.parent) as processes:
        ran = processes.run(sys.executable, "desk/desk.py", "--input", "order=A100")
    assert ran.stdout.endswith("The kettle is delivered; 40 EUR have been refunded.\n"), ran.stderr
    assert "[{'refund_id': 'R1', 'order_id': 'A100', 'amount_eur': 40}]" in ran.stderr


def test_a_request_in_words_is_carried_out(folder):
    refund = Calls(("refund", {"order_id": "A300", "amount_eur": 100}))
    with (
        ScriptedModel([refund, "Refunded.", {"lasting": False}]) as model,
        Processes(folder, OPENAI_BASE_URL=model.base_url, PENTABUS_MODEL="scripted") as processes,
    ):
        ran = processes.run(sys.executable, "desk.py", "Refund 100 EUR of order A300")
    assert ran.stdout == "Refunded.\n", ran.stderr
    assert "[{'refund_id': 'R1', 'order_id': 'A300', 'amount_eur': 100}]" in ran.stderr


def test_on_a_fleet_large_refunds_wait_and_a_killed_one_is_not_repeated(folder, redis_url):
    with (folder / "pentabus.yaml").open("a") as settings:
        settings.write(f"redis: {{url: '{redis_url}', namespace: desk, lease_seconds: 3}}\n")
    replies = [
        [
            node("order", "order_status", order_id="A300"),
            node("parcel", "track_shipment", shipment_id="${{ order.shipment_id }}"),
            node("pay", "refund", order_id="A300", amount_eur="${{ order.total_eur }}"),
        ],
        [node("pay", "refund", order_id="A100", amount_eur=15)],
        [node("again", "refund", order_id="A100", amount_eur=15)],
        [node("check", "order_status", order_id="A100")],
    ]
    with (
        SlowShop(0, "a-test-token") as shop,
        ScriptedModel(replies) as model,
        Processes(folder, SHOP_PORT=str(shop.server_port), SHOP_TOKEN=shop.token) as processes,
        Client(redis_url, namespace="desk") as client,
    ):
        threading.Thread(target=shop.serve_forever, args=(0.01,), daemon=True).start()
        processes.environment |= {"OPENAI_BASE_URL": model.base_url, "PENTABUS_MODEL": "scripted"}
        fleet = processes.fleet(["planner", "executor"])

        large = client.submit({"goal": "Refund order A300", "judge": False})
        [waiting] = until(lambda: large.status().waiting)
        assert (waiting.input, shop.refunds) == ({"order_id": "A300", "amount_eur": 240}, {})
        large.approve("pay")
        assert large.wait(60).output["amount_eur"] == 240

        small = client.submit({"goal": "Refund 15 EUR of order A100", "judge": False})
        until(lambda: len(shop.refunds) == 2)
        fleet["executor"].kill()
        processes.start("worker", "--role", "executor")
        [waiting] = until(lambda: small.status().waiting)
        shop.answering.set()
        assert (waiting.node, small.status().nodes["pay"].status) == ("again", "interrupted")
        small.reject("again", "The first refund went through")
        assert small.wait(60).output["refunded_eur"] == 15
        assert "The first refund went through" in model.requests[-1].text
        shop.shutdown()
    assert [refund["amount_eur"] for refund in shop.refunds.values()] == [240, 15]
