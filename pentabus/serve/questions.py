"""An approval or a question as a caller sees it, and what a person's message says to it."""

import re
from dataclasses import dataclass
from typing import Literal

from pentabus.client.async_job import AsyncJob
from pentabus.shared.events import ENDINGS, Event
from pentabus.shared.values import Json
from pentabus.terminal.io import one_line
from pentabus.terminal.report import answering_command, pretty

APPROVE, REJECT = "approve", "reject"
_SHORTEST_REASON = 5  # letters; a shorter reply may well mean yes, as "ok" and "同意" do
REFERENCE = re.compile(r"([\w.@=+-]{1,200})/([0-9]{1,19}-[0-9]{1,19})")  # a job, and its event
DECIDED = {"node.approved": "approve", "node.rejected": "reject", "node.answered": "answer"}


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Literal["approve", "reject", "answer"]
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Question:
    """One wait of a node for a person. If the node waits again, that is another question."""

    event: Event
    may_approve: bool

    @staticmethod
    def is_asked_by(event: Event) -> bool:
        return event.type == "node.waiting" and "needs" in (event.data or ())

    @property
    def reference(self) -> str:
        return f"{self.event.job}/{self.event.id}"

    @property
    def is_approval(self) -> bool:
        return bool(self.event.data["needs"] == "approval")

    @property
    def is_for_operator(self) -> bool:
        return self.is_approval and not self.may_approve

    @property
    def reason(self) -> str:
        return (self.event.text or "").partition(": ")[2]

    @property
    def input(self) -> Json:
        return self.event.data["input"]

    @property
    def action(self) -> str:
        return self.event.action or self.event.node or ""

    @property
    def command(self) -> str:
        """What an operator types to approve it."""
        return answering_command(self.event.job or "", self.event.node or "", "approval")

    @property
    def subject(self) -> str:
        """The question, or the call as Markdown that its arguments cannot break out of."""
        if not self.is_approval:
            return self.reason
        call = f"{self.action} {pretty(self.input)}\nWhy: {one_line(self.reason)}"
        subject = f"This call needs approval:\n\n```text\n{call}\n```"
        if self.is_for_operator:
            subject += "\n\nYou may not approve your own calls (setting `serve.approvers`). "
            subject += f"An operator can, on the dashboard or with `{self.command}`."
        return subject

    @property
    def text(self) -> str:
        """The subject, and how to answer it in a message."""
        if self.is_for_operator:
            return f"{self.subject} Then send any message to go on, or `{REJECT}` to drop the call."
        if self.is_approval:
            return f"{self.subject}\n\nReply `{APPROVE}` to run it, or `{REJECT}` or say why not."
        return self.subject

    def read(self, message: str) -> Decision | None:
        """What a message decides. After None, the question is asked again."""
        word = message.strip()
        if not self.is_approval:
            return Decision("answer", message)
        if word == APPROVE:
            return Decision("approve")
        if word.casefold() == REJECT:
            return Decision("reject")
        letters = re.sub(r"\W", "", word).casefold()
        is_slip = letters == APPROVE or (len(letters) < _SHORTEST_REASON and letters != "no")
        return None if is_slip or self.is_for_operator else Decision("reject", word)

    async def outcome(self, job: AsyncJob) -> Event | None:
        """The event that ended the wait, if one has."""
        async for event in job.events(self.event.id, wait=False):
            if event.type in ENDINGS or (
                event.node == self.event.node
                and event.type in (*DECIDED, "node.failed", "node.cancelled", "node.skipped")
            ):
                return event
        return None
