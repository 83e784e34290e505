"""A user's own tools, for goals to tune on: job queues, a chat, a sprint board and vans."""

from benchmarks.accuracy.outcomes.case import Row, Toolkit
from benchmarks.accuracy.outcomes.sets.everyday.making import one_of
from pentabus import ToolError, tool


def job_queues() -> Toolkit:
    queues: list[Row] = [
        {"queue": "emails", "waiting": 184, "workers": 4},
        {"queue": "exports", "waiting": 637, "workers": 5},
        {"queue": "webhooks", "waiting": 92, "workers": 2},
    ]

    @tool(read_only=True)
    def jobs_waiting(queue: str) -> int:
        """Say how many jobs are waiting in a queue."""
        return int(one_of(queues, "queue", queue)["waiting"])

    @tool(read_only=True)
    def worker_count(queue: str) -> int:
        """Say how many workers a queue has."""
        return int(one_of(queues, "queue", queue)["workers"])

    @tool
    def scale_workers(queue: str, workers: int) -> str:
        """Set the number of workers that a queue has."""
        if workers < 0:
            raise ToolError("the number of workers cannot be negative")
        one_of(queues, "queue", queue)["workers"] = workers
        return f"{queue} has {workers} workers"

    return Toolkit([jobs_waiting, worker_count, scale_workers], {"queues": queues})


def chat() -> Toolkit:
    quiet = {"general": 1, "offsite": 143, "design": 12, "hackday": 208, "hiring": 55}
    channels: list[Row] = [{"channel": name, "archived": False} for name in quiet]

    @tool(read_only=True)
    def open_channels() -> list[str]:
        """Name the chat channels that are not archived."""
        return [row["channel"] for row in channels if not row["archived"]]

    @tool(read_only=True)
    def days_since_last_post(channel: str) -> int:
        """Say how many days ago someone last posted in a channel."""
        return quiet[one_of(channels, "channel", channel)["channel"]]

    @tool
    def archive_channel(channel: str) -> str:
        """Archive a chat channel."""
        one_of(channels, "channel", channel)["archived"] = True
        return f"archived {channel}"

    return Toolkit([open_channels, days_since_last_post, archive_channel], {"channels": channels})


def sprint_board() -> Toolkit:
    cards: list[Row] = [
        dict(zip(("card_id", "title", "column", "estimate"), row, strict=True))
        for row in [
            ("CD-12", "Password reset", "Doing", 8),
            ("CD-19", "Cookie banner", "Review", 2),
            ("CD-23", "Audit trail", "Backlog", 13),
            ("CD-27", "Onboarding tour", "Backlog", 5),
            ("CD-34", "Usage chart", "Backlog", 8),
            ("CD-38", "Footer links", "Done", 1),
            ("CD-41", "Profile photos", "Backlog", 3),
        ]
    ]
    columns = [{"column": name} for name in ("Backlog", "Doing", "Review", "Done")]

    @tool(read_only=True)
    def cards_in(column: str) -> list[Row]:
        """Give the cards in Backlog, Doing, Review or Done: card_id, title, column and estimate."""
        name = one_of(columns, "column", column)["column"]
        return [dict(card) for card in cards if card["column"] == name]

    @tool(read_only=True)
    def look_up_card(title: str) -> str:
        """Give the id of the card with this title."""
        return str(one_of(cards, "title", title)["card_id"])

    @tool
    def move_card(card_id: str, column: str) -> str:
        """Move a card to a column of the board."""
        card = one_of(cards, "card_id", card_id)
        card["column"] = one_of(columns, "column", column)["column"]
        return f"{card['title']} is in {card['column']}"

    return Toolkit([cards_in, look_up_card, move_card], {"cards": cards})


def fleet() -> Toolkit:
    vans: list[Row] = [
        dict(zip(("van", "route", "odometer_km", "fuel"), row, strict=True))
        for row in [
            ("VN-204", "Airport", 81460, "diesel"),
            ("VN-317", "Riverside", 46925, "electric"),
            ("VN-358", "Hillside", 120370, "diesel"),
        ]
    ]

    @tool(read_only=True)
    def van_on_route(route: str) -> str:
        """Give the id of the van that drives a route."""
        return str(one_of(vans, "route", route)["van"])

    @tool(read_only=True)
    def van_record(van: str) -> Row:
        """Given a van's id, give its van, route, odometer_km and fuel."""
        return dict(one_of(vans, "van", van))

    return Toolkit([van_on_route, van_record])
