"""Fleet-wide rate limits: a sliding window of the last minute's calls and tokens."""

from dataclasses import dataclass, field

from pentabus.shared.messages import Reserve
from pentabus.shared.plumbing.codec import Codec

_MINUTE = 61  # a call may have come at the very end of its second


@dataclass(slots=True)
class Rate:
    sent: dict[int, tuple[int, int]] = field(default_factory=dict)  # second -> calls, tokens
    paused_until: float = 0

    def has_room(self, reserve: Reserve, now: float) -> bool:
        self.sent = {second: sent for second, sent in self.sent.items() if second + _MINUTE > now}
        calls = sum(calls for calls, _ in self.sent.values())
        tokens = sum(tokens for _, tokens in self.sent.values())
        if now < self.paused_until or (reserve.rpm and calls >= reserve.rpm):
            return False
        # A call larger than the limit would wait for ever, so it gets a minute to itself.
        return not (reserve.tpm and tokens and tokens + reserve.most.tokens > reserve.tpm)

    def rests(self, now: float) -> bool:
        return all(second + _MINUTE <= now for second in self.sent)

    def count(self, second: int, calls: int, tokens: int) -> None:
        """Add a call or, with no calls, correct the tokens of an earlier one."""
        if calls or second in self.sent:
            earlier = self.sent.get(second, (0, 0))
            self.sent[second] = (earlier[0] + calls, earlier[1] + tokens)


RATE: Codec[Rate] = Codec(Rate)
