"""WorkBench's calendar."""

from datetime import datetime

from benchmarks.accuracy.outcomes.case import Row
from benchmarks.accuracy.outcomes.sets.workbench.office import (
    MOST_FOUND,
    Office,
    within,
)
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool


def tools(office: Office) -> list[Tool]:
    @tool(read_only=True)
    def search_events(
        query: str = "", time_min: str | None = None, time_max: str | None = None
    ) -> list[Row] | str:
        """Find up to 5 events by name or participant, and start (YYYY-MM-DD HH:MM:SS)."""
        try:
            low, high = (t and str(datetime.fromisoformat(t))[:19] for t in (time_min, time_max))
        except ValueError:
            return "Times must be YYYY-MM-DD HH:MM:SS."
        return [
            dict(event)
            for event in office.tables["event"]
            if any(query.lower() in event[c].lower() for c in ("event_name", "participant_email"))
            and within(event["event_start"], low, high)
        ][:MOST_FOUND]

    @tool(read_only=True)
    def get_event_information_by_id(event_id: str, field: str) -> Row | str:
        """Get one field of an event."""
        return office.get("event", event_id, field)

    @tool
    def create_event(
        event_name: str, participant_email: str, event_start: str, duration: str
    ) -> str:
        """Create an event. event_start is YYYY-MM-DD HH:MM:SS, and duration is in minutes."""
        cells = {
            "event_name": event_name,
            "participant_email": participant_email,
            "event_start": event_start,
            "duration": duration,
        }
        return office.add("event", **cells) if all(cells.values()) else "An argument is empty."

    @tool
    def update_event(event_id: str, field: str, new_value: str) -> str:
        """Set an event's event_name, participant_email, event_start or duration."""
        return office.update("event", event_id, field, new_value, {})

    @tool
    def delete_event(event_id: str) -> str:
        """Delete an event."""
        return office.delete("event", event_id)

    return [search_events, get_event_information_by_id, create_event, update_event, delete_event]
