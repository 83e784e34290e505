"""The one task that every system is given. It imports nothing, since a script's start is timed."""

MODEL = "gpt-4o-mini"  # a name with a price, so that usage is priced as for a hosted model
REPLY = "It has reached zero."


def goal_of(calls: int) -> str:
    return f"Count down to zero from {calls}"


async def step(number: int) -> int:
    """Return the number below this one."""
    return number - 1
