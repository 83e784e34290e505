"""`AgentState`: the goal, settings and past of the agent that a node belongs to."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeVar

from pentabus.agents.attempt import Attempt
from pentabus.agents.planner.turns.memo import Memo, Observation
from pentabus.agents.planner.turns.past import EarlierJob, Past, Round
from pentabus.shared.catalog import Catalog
from pentabus.shared.errors import SettingsError
from pentabus.shared.group import Group
from pentabus.shared.plans.chat import ChatMessage
from pentabus.shared.records import ROOT
from pentabus.shared.settings import ModelSettings, Settings
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json, load

T = TypeVar("T")


@dataclass
class AgentState:
    attempt: Attempt
    settings: Settings
    snapshot: Snapshot
    owner: str  # the path of the agent's node; ROOT for the job's own
    agent: AgentSettings
    rounds: list[Round]
    memo: Memo  # of the turn that is being taken
    notes: dict[type, Any]
    catalog: Catalog = field(default_factory=dict)  # the tools that it may call
    additions: list[str] = field(default_factory=list)  # instructions that its route adds

    @classmethod
    async def of(cls, attempt: Attempt, settings: Settings) -> Self:
        assignment = attempt.assignment
        job = await attempt.link.jobs.get(assignment.job)
        snapshot = job.snapshot
        owner = snapshot.owner_of(assignment.path)
        notes = job.notes.setdefault(owner, {Past: Past()})
        past: Past = notes[Past]
        if past.earlier is None:
            past.begin_with(await _earlier_jobs(attempt, snapshot) if owner == ROOT else [])
        rounds = past.read(snapshot, owner)
        memo = past.latest.passed_on()
        memo.steering = assignment.steering or []
        agent = settings.agent(assignment.agent)
        return cls(attempt, settings, snapshot, owner, agent, rounds, memo, notes)

    def kept(self, kind: type[T]) -> T:
        """This worker's one `kind()` for the agent, to hold what follows from its final rounds."""
        if kind not in self.notes:
            self.notes[kind] = kind()
        kept: T = self.notes[kind]
        return kept

    @property
    def past(self) -> Past:
        return self.kept(Past)

    @property
    def earlier(self) -> list[EarlierJob]:
        """The conversation before this job."""
        return self.past.earlier or []

    @property
    def group(self) -> Group:
        node = self.snapshot.nodes.get(self.owner) or self.snapshot.root
        return (node and node.state.group) or Group()

    @property
    def goal(self) -> str:
        return self.group.goal or self.snapshot.spec.goal or ""

    @property
    def request(self) -> dict[str, Json]:
        """This round's `cause` and `feedback`, if something went wrong in the one before."""
        path = f"{self.owner}.plan#{self.group.round + 1}".lstrip(".")
        return node.definition.node.input if (node := self.snapshot.nodes.get(path)) else {}

    @property
    def model(self) -> ModelSettings:
        return self.settings.model(self.agent.model)

    @property
    def window(self) -> int:
        return min(self.memo.window or self.model.context_tokens, self.model.context_tokens)

    @property
    def room(self) -> int:
        """The tokens that a prompt may take."""
        return self.window - self.model.output_within(self.window)

    @property
    def aim(self) -> int:
        """The tokens past which a prompt is compacted."""
        return min(self.room, int(self.window * self.settings.context.compress_at))

    @property
    def has_own_tools(self) -> bool:
        return any(not tool.built_in for tool in self.catalog.values())

    @property
    def inputs(self) -> dict[str, Json]:
        """A sub-agent gets only what its goal says."""
        return load(self.snapshot.inputs) if self.owner == ROOT else {}

    @property
    def messages(self) -> list[ChatMessage]:
        return self.snapshot.spec.messages if self.owner == ROOT else []

    @property
    def output_schema(self) -> dict[str, Json] | None:
        return self.snapshot.spec.output_schema if self.owner == ROOT else None

    @property
    def memories(self) -> list[Json]:
        node = self.snapshot.opening(self.owner, "recall")
        return (node and node.output and load(node.output)) or []

    @cached_property
    def calls(self) -> list[Observation]:
        """The calls that have ended, and those that the Planner has refused."""
        latest = self.rounds[-1].nodes if self.rounds else {}
        open = {id for id, node in latest.items() if node.state.ended_at is None}
        return [
            call
            for round in self.rounds
            for call in round.calls
            if not (round.nodes is latest and call.id in open)
        ]

    @property
    def memos(self) -> list[Memo]:
        """Those of all turns so far, the conversation's first."""
        return self.past.memos + [round.memo for round in self.rounds[-1:]]

    @property
    def steering(self) -> list[str]:
        """All that the user has said since the goal."""
        return [text for m in (*(r.memo for r in self.rounds), self.memo) for text in m.steering]

    @property
    def conversation(self) -> list[tuple[str, str]]:
        """What the user said before this job, each with the reply to it."""
        pairs = [(job.goal, job.reply) for job in self.earlier]
        for message in self.messages:
            if message.role == "user":
                pairs.append((message.text, ""))
            elif message.role == "assistant" and message.text:
                pairs[-1:] = [(pairs[-1][0] if pairs else "", message.text)]
        return pairs

    def instructions(self) -> list[str]:
        """The user's part of the system prompt. It is never truncated."""
        parts = [self.read(self.agent.prompt)] if self.agent.prompt else []
        parts += [*filter(None, [self.agent.instructions]), *self.additions]
        parts += [m.text for m in self.messages if m.role in ("system", "developer")]
        if pinned := [*self.agent.pinned, *self.snapshot.spec.pinned]:
            parts.append("Always holds:\n" + "\n".join(f"- {fact}" for fact in pinned))
        return parts

    def read(self, file: Path) -> str:
        path = self.settings.folder / file
        try:
            return path.read_text("utf-8-sig").strip()
        except OSError as error:
            raise SettingsError(f"the agent's file {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise SettingsError(f"the agent's file {path} is not UTF-8 text") from None


async def _earlier_jobs(attempt: Attempt, snapshot: Snapshot) -> list[EarlierJob]:
    """A job that was resumed is stored again. The latest counts, in the place of the first."""
    if not (name := snapshot.spec.conversation):
        return []
    stored = await attempt.link.conversations.get(
        snapshot.spec.user, name, lambda text: EarlierJob(load(text))
    )
    jobs = {job.id: job for job in stored}.values()
    return list(takewhile(lambda job: job.id != snapshot.record.id, jobs))
