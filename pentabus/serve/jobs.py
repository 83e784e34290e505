"""What every protocol does with jobs: start one once, find a user's own, and answer it."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from time import monotonic

from pentabus.client.erasure import ERASED
from pentabus.client.requests import Requests
from pentabus.fleet import Fleet
from pentabus.serve.errors import RefusedError
from pentabus.serve.keys import Keys, Visitor
from pentabus.serve.questions import DECIDED, REFERENCE, Decision, Question
from pentabus.serve.replies import Reply, is_out_of_budget
from pentabus.shared.errors import InputError, UnknownJobError, suggest
from pentabus.shared.events import Event
from pentabus.shared.jobs import parse_job
from pentabus.shared.messages import ROLES, Private
from pentabus.shared.own_files import own_folder
from pentabus.shared.plan import JobSpec
from pentabus.shared.values import Json, dump, shorten

_UNREAD_SECONDS = 3600  # after this, a reply that nobody has read is too old to give


@dataclass(frozen=True)
class Served:
    agents: dict[str, str]  # a name that callers use -> its name in the settings
    output_schema: Json = None
    prefers_fleet: bool = False  # while a standing fleet runs, new jobs go to that


class Jobs:
    def __init__(self, fleet: Fleet, served: Served, keys: Keys) -> None:
        self.client, self.settings, self.keys = fleet.client, fleet.settings, keys
        self.agents = {name: self.settings.agent(key) for name, key in served.agents.items()}
        self.requests = Requests(fleet.client.redis)
        self._fleet, self._served = fleet, served
        self._has_workers, self._looked_at = False, -1.0

    def agent(self, name: str) -> str:
        """Return the settings' name for an agent that a caller names."""
        if name not in self.agents:
            unknown = f'there is no agent "{shorten(name, 80)}"{suggest(name, self.agents)}'
            raise RefusedError(404, "model_not_found", unknown)
        return self._served.agents[name]

    async def start(
        self,
        visitor: Visitor,
        agent: str,
        fields: dict[str, Json],
        key: str | None = None,
        *,
        is_retry: bool = False,
    ) -> Reply:
        """Start a job, or join the one that an earlier copy of this request started.

        Requests with one `key` are copies. Without a key, equal requests are copies until one has
        had its reply, and after that only if the caller says that it retries.
        """
        fields = fields | {"agent": self.agent(agent), "user": visitor.named}
        if visitor.has_own_files:
            fields["workspace"] = own_folder(visitor.user)
        if self._served.output_schema:
            fields["output_schema"] = self._served.output_schema
        spec = parse_job(fields, self.settings.limits)
        content, own = digest(fields), secrets.token_hex(8)
        request = digest([agent, key]) if key else content
        while True:
            mine = f"{own} {content}"
            held = await self.requests.claim(
                visitor.user, request, mine, even_replied=bool(key) or is_retry
            )
            if held == ERASED:
                gone = "the job of this request has been erased; give a new request a new id"
                raise RefusedError(410, "job_erased", gone)
            spec.id, _, first_content = held.partition(" ")
            if first_content != content:
                other = "an earlier request had this id, and other content; give each its own id"
                raise RefusedError(422, "idempotency_key_reused", other)
            job, earlier = self.client.job(spec.id), None
            if held != mine:
                with suppress(UnknownJobError):  # a server died between the claim and the job
                    earlier = await job.status()
            replied = None if key else partial(self.requests.replied, visitor.user, request, held)
            ended_at = earlier.ended_at if earlier else None
            if (
                replied
                and ended_at
                and await self.client.records.now() > ended_at + _UNREAD_SECONDS
            ):
                replied()
                is_retry = False
                continue
            if earlier is None or earlier.refused:
                job = await self.client.submit(spec, private=await self._private(spec))
            elif key and is_out_of_budget(earlier):  # its caller was told to come back
                with suppress(InputError):  # another copy has resumed it
                    await job.resume(private=await self._private(spec))
            return Reply(visitor, job, spec, is_repeat=bool(earlier), on_delivery=replied)

    async def find(self, visitor: Visitor, agent: str, id: str) -> Reply:
        """Another user's job looks the same as none."""
        wanted = self.agent(agent), visitor.named
        with suppress(UnknownJobError):
            job = self.client.job(id)
            async for _ in job.events():  # it may still be in the inbox
                break
            spec = (await job.snapshot()).spec
            if (spec.agent, spec.user) == wanted:
                return Reply(visitor, job, spec, is_repeat=True)
        raise UnknownJobError(f'you have no job "{shorten(id, 80)}" of the agent "{agent}"')

    async def answer(
        self,
        visitor: Visitor,
        agent: str,
        reference: str,
        read: Callable[[Question], Decision | None],
    ) -> Reply:
        """Decide the question that `reference` names, if it is still open, and go on from it."""
        unknown = InputError(f'"{shorten(reference, 80)}" names no question')
        if not (found := REFERENCE.fullmatch(reference)):
            raise unknown
        reply = await self.find(visitor, agent, found[1])
        job, reply.after = reply.job, found[2]
        asked = [event async for event in job.events(wait=False) if event.id == reply.after]
        if not (asked and Question.is_asked_by(asked[0])):
            raise unknown
        question = Question(asked[0], visitor.may_approve)
        decision = read(question)
        if not (outcome := await question.outcome(job)):
            if decision is None or (decision.verdict == "approve" and not visitor.may_approve):
                reply.question = question
                return reply
            try:
                await _decide(reply, question, decision)
                return reply
            except InputError:
                if not (outcome := await question.outcome(job)):  # nobody was quicker
                    raise
        if decision is None and outcome.type in DECIDED:  # it only asks to go on
            reply.notice = f"This was {_verdict(outcome)}.\n\n"
        elif not _is_outcome_of(outcome, decision, visitor):
            reply.notice = f"{_describe(outcome)}, so your message changed nothing.\n\n"
        return reply

    async def _private(self, spec: JobSpec) -> Private | None:
        """Check a job, and choose who serves it: this process, or else a standing fleet."""
        if self._served.prefers_fleet and monotonic() > self._looked_at + 1:
            roles = {r for w in await self.client.workers() if not w.private for r in w.roles}
            self._has_workers, self._looked_at = roles >= {*ROLES}, monotonic()
        if self._has_workers:
            return None
        await self._fleet.check(spec)
        return self._fleet.private


def digest(value: Json) -> str:
    return sha256(dump(value).encode()).hexdigest()[:32]


async def _decide(reply: Reply, question: Question, decision: Decision) -> None:
    job, node, user = reply.job, question.event.node or "", reply.visitor.user
    since = question.event.at
    if decision.verdict == "approve":
        await job.approve(node, by=user, since=since)
    elif decision.verdict == "answer":
        await job.answer(node, decision.text or "", by=user, since=since)
    else:
        await job.reject(node, decision.text, by=user, since=since)


def _is_outcome_of(event: Event, decision: Decision | None, visitor: Visitor) -> bool:
    """Say whether an earlier copy of this request made the decision."""
    if decision is None or DECIDED.get(event.type) != decision.verdict:
        return False
    return bool(event.data["by"] == visitor.user and event.text == decision.text)


def _verdict(outcome: Event) -> str:
    return f"{outcome.type.removeprefix('node.')} by {outcome.data['by']}"


def _describe(outcome: Event) -> str:
    if outcome.type in DECIDED:
        return f"This was already {_verdict(outcome)}"
    return "The job no longer waits for this"
