"""A user's own tools, for goals to tune on: invoices, a stockroom and a home."""

from benchmarks.accuracy.outcomes.case import Row, Toolkit
from benchmarks.accuracy.outcomes.sets.everyday.making import one_of
from pentabus import ToolError, tool


def billing() -> Toolkit:
    columns = ("id", "supplier", "amount", "due", "status")
    invoices = [
        dict(zip(columns, row, strict=True))
        for row in [
            ("INV-301", "Sample Paper", 120.5, "2025-03-02", "paid"),
            ("INV-302", "Example Power", 310.25, "2025-03-18", "unpaid"),
            ("INV-303", "Sample Paper", 89.9, "2025-04-05", "unpaid"),
            ("INV-304", "Demo Cleaning", 240.0, "2025-02-27", "paid"),
            ("INV-305", "Demo Cleaning", 265.4, "2025-03-09", "unpaid"),
            ("INV-306", "Example Power", 298.75, "2025-02-18", "paid"),
        ]
    ]

    @tool(read_only=True)
    def list_invoices() -> list[Row]:
        """List my invoices, each with id, supplier, amount, due and status (paid or unpaid)."""
        return [dict(invoice) for invoice in invoices]

    @tool
    def pay_invoice(invoice_id: str) -> str:
        """Pay one invoice."""
        invoice = one_of(invoices, "id", invoice_id)
        payments.append({"invoice": invoice["id"]})
        invoice["status"] = "paid"
        return f"paid {invoice['id']}"

    payments: list[Row] = []
    return Toolkit([list_invoices, pay_invoice], {"payments": payments})


def stockroom() -> Toolkit:
    stock = {"toner": 3, "envelopes": 140, "staples": 6, "labels": 55, "folders": 31}
    items = [{"item": item, "in_stock": count} for item, count in stock.items()]
    orders: list[Row] = []

    @tool(read_only=True)
    def list_items() -> list[str]:
        """List the names of the items that the stockroom keeps."""
        return list(stock)

    @tool(read_only=True)
    def stock_level(item: str) -> int:
        """Say how many of an item are in stock."""
        return stock[one_of(items, "item", item)["item"]]

    @tool
    def order_more(item: str, quantity: int) -> str:
        """Order an item from the supplier."""
        if quantity < 1:
            raise ToolError("the quantity must be at least 1")
        orders.append({"item": one_of(items, "item", item)["item"], "quantity": quantity})
        return f"ordered {quantity} of {item}"

    return Toolkit([list_items, stock_level, order_more], {"orders": orders})


def home() -> Toolkit:
    rooms: list[Row] = [
        {"room": "kitchen", "temperature": 21.5, "target": 20},
        {"room": "bedroom", "temperature": 19.5, "target": 18},
        {"room": "study", "temperature": 16.0, "target": 17},
    ]

    @tool(read_only=True)
    def get_temperature(room: str) -> float:
        """Read a room's temperature in Celsius. The rooms are kitchen, bedroom and study."""
        return float(one_of(rooms, "room", room)["temperature"])

    @tool
    def set_heating(room: str, degrees: float) -> str:
        """Set a room's target temperature."""
        one_of(rooms, "room", room)["target"] = degrees
        return f"the {room} is set to {degrees}"

    return Toolkit([get_temperature, set_heating], {"rooms": rooms})
