"""A shop's order service, with made-up orders in memory. It knows nothing of Pentabus."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Reply = tuple[int, dict[str, Any]]

ORDERS: dict[str, dict[str, Any]] = {
    "A100": {"item": "kettle", "total_eur": 40, "status": "delivered", "shipment_id": "S1"},
    "A200": {"item": "desk lamp", "total_eur": 65, "status": "shipped", "shipment_id": "S2"},
    "A300": {"item": "office chair", "total_eur": 240, "status": "delivered", "shipment_id": "S3"},
}
SHIPMENTS = {
    "S1": {"location": "delivered to the door", "days_to_delivery": 0},
    "S2": {"location": "sorting centre, Leipzig", "days_to_delivery": 2},
    "S3": {"location": "delivered to the door", "days_to_delivery": 0},
}


class Shop(ThreadingHTTPServer):
    def __init__(self, port: int, token: str) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.token = token
        self.refunds: dict[str, dict[str, Any]] = {}  # by idempotency key
        self._lock = threading.Lock()

    def order(self, id: str) -> Reply:
        if id not in ORDERS:
            return 404, {"error": f"there is no order {id}"}
        paid = [r["amount_eur"] for r in list(self.refunds.values()) if r["order_id"] == id]
        return 200, {"order_id": id, **ORDERS[id], "refunded_eur": sum(paid)}

    def refund(self, id: str, amount: object, key: str) -> Reply:
        with self._lock:
            status, order = self.order(id)
            if status != 200:
                return status, order
            if key not in self.refunds:
                left = order["total_eur"] - order["refunded_eur"]
                if not isinstance(amount, int | float) or not 0 < amount <= left:
                    return 422, {"error": f"amount_eur must be above 0 and at most {left}"}
                number = f"R{len(self.refunds) + 1}"
                self.refunds[key] = {"refund_id": number, "order_id": id, "amount_eur": amount}
            return 201, self.refunds[key]


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        status, answer = self._route()
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def _route(self) -> Reply:
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            return 401, {"error": "wrong token"}
        match self.command, self.path.strip("/").split("/"):
            case "GET", ["orders", id]:
                return self.server.order(id)
            case "GET", ["shipments", id] if id in SHIPMENTS:
                return 200, SHIPMENTS[id]
            case "POST", ["orders", id, "refunds"]:
                try:
                    body = self.rfile.read(int(self.headers["Content-Length"]))
                    amount, key = json.loads(body)["amount_eur"], self.headers["Idempotency-Key"]
                except (ValueError, LookupError, TypeError):
                    key = None
                if not key:
                    return 400, {"error": "send amount_eur as JSON, and an Idempotency-Key"}
                return self.server.refund(id, amount, key)
        return 404, {"error": f"there is nothing at {self.path}"}

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    port = int(os.environ.get("SHOP_PORT", 8765))
    Shop(port, os.environ.get("SHOP_TOKEN", "example-token")).serve_forever()
