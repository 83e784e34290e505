"""Find the replies of a job's agent that a user's message kept from being its output."""

from dataclasses import dataclass

from pentabus.shared.events import Event
from pentabus.shared.messages import kind_at


def is_own_turn(path: str | None) -> bool:
    """Say whether a node is a turn of the job's own agent, and not of one that it started."""
    return path is not None and "." not in path and kind_at(path) == "plan"


@dataclass(slots=True)
class Replies:
    """What the agent's latest turn has said."""

    streamed: str = ""
    preview: str = ""  # the start of its output, as JSON
    replied: bool = True  # it has made no call, and was not refused
    steered: bool = False

    def overtaken(self, event: Event) -> str | None:
        """Take the next event. If it adds a turn for a message, return the reply before that."""
        if event.type == "job.steered":
            self.steered = True
        elif event.type == "guard.refused":
            self.replied = False
        elif event.type == "plan.added":
            if any(is_own_turn(node["node"]) for node in event.data or ()):
                return self._next_turn()
            self.replied &= all(kind_at(node["node"]) != "work" for node in event.data or ())
        elif not is_own_turn(event.node):
            pass
        elif event.type == "node.started":
            self.streamed = ""
        elif event.type == "text.delta":  # data means that the reply restarted
            self.streamed = ("" if event.data else self.streamed) + (event.text or "")
        elif event.type == "node.done":
            self.preview = event.preview or ""
        return None

    def _next_turn(self) -> str | None:
        # A turn whose calls were all refused has an empty list as its output.
        reply = self.streamed.strip() or ("" if self.preview == "[]" else self.preview)
        overtaken = self.steered and self.replied and self.preview
        self.streamed, self.preview, self.replied, self.steered = "", "", True, False
        return reply if overtaken and reply else None
