"""Follow a job until it ends or asks a person, and turn its model's words into one text."""

import logging
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from pentabus.client.async_job import AsyncJob
from pentabus.serve.keys import Visitor
from pentabus.serve.questions import Question
from pentabus.shared.events import Event
from pentabus.shared.messages import Usage
from pentabus.shared.plan import JobSpec
from pentabus.shared.result import Result
from pentabus.shared.values import dump
from pentabus.terminal.replies import is_own_turn

_MODELS_ADDRESS = re.compile(r'(?<=") at https?://\S+')  # for the operator, who has it in the log
_RESTARTED = "\n\n[The reply starts again.]\n\n"
_log = logging.getLogger("pentabus")


def is_out_of_budget(result: Result) -> bool:
    """Say whether the job stopped because its user has spent the day's budget."""
    return result.status == "escalated" and "(setting budget.per_user)" in (result.error or "")


@dataclass
class Reply:
    """What one request gets. Once it has been followed, it has a `question` or a `result`."""

    visitor: Visitor
    job: AsyncJob
    spec: JobSpec
    after: str | None = None  # the event that the last reply ended with
    is_repeat: bool = False  # what the job has said so far may be of an attempt that has died
    notice: str = ""  # why the request's message had no effect
    on_delivery: Callable[[], None] | None = None
    question: Question | None = None
    result: Result | None = None
    usage: Usage = field(default_factory=Usage)

    @property
    def output(self) -> str:
        output = self.result.output if self.result else ""
        return output if isinstance(output, str) else dump(output)

    @property
    def error(self) -> str | None:
        if (result := self.result) is None or result.status == "done":
            return None
        return f"job {result.id} {result.status}: {result.error or 'no reason was given'}"

    async def follow(self, *, wait: bool = True) -> AsyncIterator[str | Event]:
        """Yield the pieces of the text, and the job's other events."""
        if self.question:
            return
        job, text, backlog = self.job, _Text(), set()
        if self.is_repeat:
            backlog = {event.id async for event in job.events(self.after, wait=False)}
        if self.notice:
            yield self.notice
        async for event in job.events(self.after, wait=wait):
            if is_own_turn(event.node) and self.spec.output_schema is None:
                text.hear(event)
                is_over = event.type == "node.done"
                is_fresh = event.type == "text.delta" and event.id not in backlog
                if (is_over or is_fresh) and (piece := text.catch_up(is_over)):
                    yield piece
            if event.type == "model.used":
                self.usage += Usage(**event.data)
            elif Question.is_asked_by(event):
                question = Question(event, self.visitor.may_approve)
                if not await question.outcome(job):
                    self.question = question
                    if question.is_for_operator:
                        _log.info("a call waits for an operator: %s", question.command)
                    return
            if event.type != "text.delta":
                yield event
        result = await job.status()
        result.error = result.error and _MODELS_ADDRESS.sub("", result.error)
        self.result = result if result.ended or wait else None
        if self.result and not self.error and (piece := text.end_with(self.output)):
            yield piece

    async def complete(self, *, wait: bool = True) -> "Reply":
        async for _ in self.follow(wait=wait):
            pass
        return self

    def delivered(self) -> None:
        """The caller has the whole reply. If it sends the same again, it wants a new one."""
        if self.on_delivery and not self.visitor.gone:
            self.on_delivery()


class _Text:
    """A stream cannot take words back, so a turn that starts again skips those already sent."""

    def __init__(self) -> None:
        self._turn: str | None = None
        self._said = ""  # by the turn's latest attempt
        self._sent = ""  # of this turn
        self._gap = ""  # what parts this turn's text from the last one's

    def hear(self, event: Event) -> None:
        if event.type not in ("node.started", "text.delta"):
            return
        if event.node != self._turn:
            self._next_turn(event.node)
        if event.type == "node.started" or event.data:  # a delta's data means a restart
            self._said = ""
        if event.type == "text.delta":
            self._said = (self._said + (event.text or "")).lstrip()

    def catch_up(self, is_over: bool) -> str:
        said, sent = self._said, self._sent
        if not said or said == sent or (sent.startswith(said) and not is_over):
            return ""
        piece = said[len(sent) :] if said.startswith(sent) else _RESTARTED + said
        piece, self._sent, self._gap = self._gap + piece, said, ""
        return piece

    def end_with(self, output: str) -> str:
        """The output need not be the model's words: it may be the result of a plan."""
        if output.strip() == self._sent.strip():
            return ""
        if not output.startswith(self._sent):
            self._next_turn(None)
        self._said = output
        return self.catch_up(is_over=True)

    def _next_turn(self, node: str | None) -> None:
        self._gap = "\n\n" if self._sent else self._gap
        self._turn, self._said, self._sent = node, "", ""
