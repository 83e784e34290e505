"""WorkBench's analytics of a web site."""

from collections import defaultdict
from collections.abc import Callable
from statistics import mean

from benchmarks.accuracy.outcomes.case import Row
from benchmarks.accuracy.outcomes.sets.workbench.office import (
    Office,
    load,
    unlisted,
    within,
)
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool

_SOURCES = ("direct", "referral", "search_engine", "social_media")
_CHOICES = {
    "value_to_plot": [
        "total_visits",
        "session_duration_seconds",
        "user_engaged",
        *(f"visits_{source}" for source in _SOURCES),
    ],
    "plot_type": ["bar", "line", "scatter", "histogram"],
}


def tools(office: Office) -> list[Tool]:
    visits = load(office.folder / "analytics_data.csv")

    def daily(
        low: str | None, high: str | None, value: Callable[[Row], int]
    ) -> dict[str, list[int]]:
        days = defaultdict(list)
        for visit in visits:
            if within(visit["date_of_visit"], low, high):
                days[visit["date_of_visit"]].append(value(visit))
        return dict(sorted(days.items()))

    @tool(read_only=True)
    def total_visits_count(
        time_min: str | None = None, time_max: str | None = None
    ) -> dict[str, int]:
        """Count the visits of each day between two dates (YYYY-MM-DD)."""
        return traffic_source_count(time_min, time_max)

    @tool(read_only=True)
    def engaged_users_count(
        time_min: str | None = None, time_max: str | None = None
    ) -> dict[str, int]:
        """Count the engaged users of each day."""
        days = daily(time_min, time_max, lambda visit: visit["user_engaged"] == "True")
        return {day: sum(values) for day, values in days.items()}

    @tool(read_only=True)
    def traffic_source_count(
        time_min: str | None = None, time_max: str | None = None, traffic_source: str | None = None
    ) -> dict[str, int]:
        """Count each day's visits from: direct, referral, search engine or social media."""
        days = daily(
            time_min, time_max, lambda v: traffic_source in (None, "", v["traffic_source"])
        )
        return {day: sum(values) for day, values in days.items()}

    @tool(read_only=True)
    def get_average_session_duration(
        time_min: str | None = None, time_max: str | None = None
    ) -> dict[str, float]:
        """Give each day's mean session duration in seconds."""
        days = daily(time_min, time_max, lambda visit: int(visit["session_duration_seconds"]))
        return {day: mean(values) for day, values in days.items()}

    @tool(read_only=True)
    def get_visitor_information_by_id(visitor_id: str) -> list[Row]:
        """Get the visits of one visitor."""
        return [visit for visit in visits if visit["visitor_id"] == visitor_id]

    def create_plot(time_min: str, time_max: str, value_to_plot: str, plot_type: str) -> str:
        if fault := unlisted({"value_to_plot": value_to_plot, "plot_type": plot_type}, _CHOICES):
            return fault
        path = f"plots/{time_min}_{time_max}_{value_to_plot}_{plot_type}.png"
        office.tables["plot"].append({"file_path": path})
        return path

    choices = " ".join(f"{name}: {', '.join(values)}." for name, values in _CHOICES.items())
    return [
        total_visits_count,
        engaged_users_count,
        traffic_source_count,
        get_average_session_duration,
        get_visitor_information_by_id,
        tool(create_plot, description=f"Plot a value between two dates (YYYY-MM-DD). {choices}"),
    ]
