"""A user's own tools, and the tables that they change."""

from benchmarks.accuracy.case import Row, Toolkit
from benchmarks.accuracy.everyday.making import one_of
from pentabus import ToolError, tool


def mailboxes() -> Toolkit:
    boxes: list[Row] = [
        {"mailbox": "sales", "used_gb": 19, "quota_gb": 25},
        {"mailbox": "press", "used_gb": 6, "quota_gb": 15},
        {"mailbox": "careers", "used_gb": 11, "quota_gb": 12},
    ]

    @tool(read_only=True)
    def space_used(mailbox: str) -> int:
        """Say how many GB a mailbox is using."""
        return int(one_of(boxes, "mailbox", mailbox)["used_gb"])

    @tool(read_only=True)
    def current_quota(mailbox: str) -> int:
        """Say how many GB a mailbox is allowed."""
        return int(one_of(boxes, "mailbox", mailbox)["quota_gb"])

    @tool
    def set_quota(mailbox: str, gb: int) -> str:
        """Set the number of GB that a mailbox is allowed."""
        if gb < 1:
            raise ToolError("the quota must be at least 1 GB")
        one_of(boxes, "mailbox", mailbox)["quota_gb"] = gb
        return f"{mailbox} is allowed {gb} GB"

    return Toolkit([space_used, current_quota, set_quota], {"mailboxes": boxes})


def cameras() -> Toolkit:
    charge = {"porch": 72, "carport": 11, "shed": 38, "gate": 6, "patio": 90}
    rows: list[Row] = [{"camera": name, "power_saving": False} for name in charge]

    @tool(read_only=True)
    def list_cameras() -> list[str]:
        """Name the security cameras."""
        return list(charge)

    @tool(read_only=True)
    def battery_level(camera: str) -> int:
        """Say how full a camera's battery is, in percent."""
        return charge[one_of(rows, "camera", camera)["camera"]]

    @tool
    def start_power_saving(camera: str) -> str:
        """Put a camera into power saving."""
        one_of(rows, "camera", camera)["power_saving"] = True
        return f"{camera} is saving power"

    return Toolkit([list_cameras, battery_level, start_power_saving], {"cameras": rows})


def pipeline() -> Toolkit:
    deals: list[Row] = [
        dict(zip(("deal_id", "company", "owner", "value"), row, strict=True))
        for row in [
            ("DL-206", "Sample Dental", "Marisol", 4300),
            ("DL-211", "Example Freight", "Kenji", 12800),
            ("DL-218", "Demo Florists", "Marisol", 1750),
            ("DL-224", "Example Optics", "Thandi", 6900),
            ("DL-237", "Sample Joinery", "Marisol", 8250),
            ("DL-243", "Demo Travel", "Kenji", 3100),
            ("DL-259", "Example Tiles", "Marisol", 2600),
        ]
    ]

    @tool(read_only=True)
    def deals_of(owner: str) -> list[Row]:
        """Give the deals of Marisol, Kenji or Thandi: deal_id, company, owner and value."""
        name = one_of(owners, "owner", owner)["owner"]
        return [dict(deal) for deal in deals if deal["owner"] == name]

    @tool(read_only=True)
    def deal_with(company: str) -> str:
        """Give the id of our deal with a company."""
        return str(one_of(deals, "company", company)["deal_id"])

    @tool
    def reassign_deal(deal_id: str, owner: str) -> str:
        """Give a deal a new owner."""
        deal = one_of(deals, "deal_id", deal_id)
        deal["owner"] = one_of(owners, "owner", owner)["owner"]
        return f"{deal['company']} belongs to {deal['owner']}"

    owners = [{"owner": name} for name in ("Marisol", "Kenji", "Thandi")]
    return Toolkit([deals_of, deal_with, reassign_deal], {"deals": deals})


def venues() -> Toolkit:
    halls: list[Row] = [
        dict(zip(("hall_id", "event", "capacity", "stage"), row, strict=True))
        for row in [
            ("HL-14", "Quiz Night", 85, "none"),
            ("HL-27", "Winter Ball", 340, "fixed"),
            ("HL-63", "Craft Fair", 215, "movable"),
        ]
    ]

    @tool(read_only=True)
    def hall_booked_for(event: str) -> str:
        """Give the id of the hall that is booked for an event."""
        return str(one_of(halls, "event", event)["hall_id"])

    @tool(read_only=True)
    def hall_details(hall_id: str) -> Row:
        """Given a hall's id, give its hall_id, event, capacity and stage."""
        return dict(one_of(halls, "hall_id", hall_id))

    return Toolkit([hall_booked_for, hall_details])
