"""A user's own tools, for goals to tune on: music, feature flags, certificates and a courier."""

from benchmarks.accuracy.outcomes.case import Row, Toolkit
from benchmarks.accuracy.outcomes.sets.everyday.making import one_of
from pentabus import ToolError, tool


def music() -> Toolkit:
    tracks: list[Row] = [
        dict(zip(("track_id", "title", "plays"), row, strict=True))
        for row in [
            ("TR-18", "Glass Meadow", 214),
            ("TR-25", "Low Tide Waltz", 187),
            ("TR-31", "Slow Orbit", 263),
            ("TR-44", "Copper Rain", 305),
            ("TR-52", "Tin Parade", 172),
            ("TR-67", "Fast Lane Home", 238),
        ]
    ]
    held = {"Focus": ["TR-18", "TR-25", "TR-44", "TR-52"], "Workout": ["TR-52", "TR-67"]}
    playlists = [{"playlist": name} for name in held]
    entries: list[Row] = [{"playlist": name, "track_id": t} for name in held for t in held[name]]

    @tool(read_only=True)
    def playlist_tracks(playlist: str) -> list[Row]:
        """Give the tracks of a playlist, Focus or Workout: track_id, title and plays."""
        name = one_of(playlists, "playlist", playlist)["playlist"]
        ids = [entry["track_id"] for entry in entries if entry["playlist"] == name]
        return [dict(one_of(tracks, "track_id", track_id)) for track_id in ids]

    @tool(read_only=True)
    def find_track(title: str) -> str:
        """Give the id of the track with this title."""
        return str(one_of(tracks, "title", title)["track_id"])

    @tool
    def add_to_playlist(playlist: str, track_id: str) -> str:
        """Put a track at the end of a playlist."""
        name = one_of(playlists, "playlist", playlist)["playlist"]
        track = one_of(tracks, "track_id", track_id)
        entries.append({"playlist": name, "track_id": track["track_id"]})
        return f"added {track['title']} to {name}"

    return Toolkit([playlist_tracks, find_track, add_to_playlist], {"entries": entries})


def feature_flags() -> Toolkit:
    flags: list[Row] = [
        {"flag": "dark-sidebar", "rollout": 15, "errors": 0.3},
        {"flag": "quick-search", "rollout": 20, "errors": 0.8},
        {"flag": "bulk-edit", "rollout": 40, "errors": 3.6},
    ]

    @tool(read_only=True)
    def get_rollout(flag: str) -> int:
        """Say what percentage of users have a feature flag turned on."""
        return int(one_of(flags, "flag", flag)["rollout"])

    @tool(read_only=True)
    def error_rate(flag: str) -> float:
        """Say what percentage of requests fail for the users who have a feature flag."""
        return float(one_of(flags, "flag", flag)["errors"])

    @tool
    def set_rollout(flag: str, percent: int) -> str:
        """Turn a feature flag on for this percentage of users."""
        if not 0 <= percent <= 100:
            raise ToolError("the percentage must be from 0 to 100")
        one_of(flags, "flag", flag)["rollout"] = percent
        return f"{flag} is at {percent}%"

    return Toolkit([get_rollout, error_rate, set_rollout], {"flags": flags})


def certificates() -> Toolkit:
    left = {"www.example": 64, "blog.example": 9, "forum.example": 41, "status.example": 17}
    sites = [{"site": site} for site in left]
    issued: list[Row] = []

    @tool(read_only=True)
    def our_sites() -> list[str]:
        """Name the sites that we have certificates for."""
        return list(left)

    @tool(read_only=True)
    def days_to_expiry(site: str) -> int:
        """Say in how many days a site's certificate expires."""
        return left[one_of(sites, "site", site)["site"]]

    @tool
    def reissue_certificate(site: str) -> str:
        """Give a site a new certificate, good for 90 days."""
        name = one_of(sites, "site", site)["site"]
        issued.append({"site": name})
        left[name] = 90
        return f"{name} has a new certificate"

    return Toolkit([our_sites, days_to_expiry, reissue_certificate], {"issued": issued})


def courier() -> Toolkit:
    parcels: list[Row] = [
        dict(zip(("code", "recipient", "grams", "status"), row, strict=True))
        for row in [
            ("PK-4417", "Odalys", 1340, "in transit"),
            ("PK-4452", "Brannock", 620, "delivered"),
            ("PK-4489", "Ysolde", 2875, "in transit"),
        ]
    ]

    @tool(read_only=True)
    def tracking_code(recipient: str) -> str:
        """Give the tracking code of the parcel that we sent to someone."""
        return str(one_of(parcels, "recipient", recipient)["code"])

    @tool(read_only=True)
    def parcel_details(code: str) -> Row:
        """Given a tracking code, give the parcel's code, recipient, grams and status."""
        return dict(one_of(parcels, "code", code))

    return Toolkit([tracking_code, parcel_details])
