"""`Day`: what a user has spent today, and what the user's running model calls have reserved."""

from dataclasses import dataclass, field

from pentabus.shared.messages import Usage
from pentabus.shared.plumbing.codec import Codec


@dataclass(slots=True)
class Day:
    number: int = 0  # of days since the epoch
    used: Usage = field(default_factory=Usage)
    reserved: Usage = field(default_factory=Usage)  # not stored: the jobs' attempts have it


DAY: Codec[Day] = Codec(Day)
