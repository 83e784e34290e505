"""`Recording`: a job's nodes, model exchanges and events, read from Redis or the archive."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from pentabus.client import AsyncClient
from pentabus.client.job_reader import JobReader
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.events import Event
from pentabus.shared.records import Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import Json, shorten


@dataclass
class Recording:
    snapshot: Snapshot
    exchanges: list[Exchange]
    events: list[Event]  # none while the job runs
    earlier: list[Json] = field(default_factory=list)  # its conversation, up to this job

    @classmethod
    async def read(cls, settings: Settings, client: AsyncClient | None, id: str) -> "Recording":
        job = client.job(id) if client else None
        reader = JobReader(settings, client.records if client else None, id)
        snapshot, earlier = await reader.snapshot(), []
        if job is None:
            events = await reader.archived_events()
        else:
            events = [event async for event in job.events()] if snapshot.record.ended_at else []
        if client and (name := snapshot.spec.conversation):
            turns = await client.records.conversation(snapshot.spec.user, name)
            jobs = [turn["job"] for turn in turns]
            earlier = turns[: jobs.index(id)] if id in jobs else []
        return cls(snapshot, await reader.exchanges(), events, earlier)

    def check_ended(self) -> None:
        record = self.snapshot.record
        if record.refused:
            raise InputError(f"job {record.id} was refused, so nothing ran: {record.error}")
        if record.dry_run:
            raise InputError(f"job {record.id} was a dry run, so nothing ran")
        if record.ended_at is None:
            raise InputError(f"job {record.id} has not ended; wait for it, or cancel it")

    def node(self, path: str) -> StoredNode:
        if path not in (nodes := self.snapshot.nodes):
            raise InputError(f'the job has no node "{shorten(path, 80)}"{suggest(path, nodes)}')
        return nodes[path]

    @cached_property
    def children(self) -> defaultdict[str, list[StoredNode]]:
        found = defaultdict(list)
        for node in self.snapshot.nodes.values():
            found[node.definition.parent].append(node)
        return found

    @cached_property
    def asked(self) -> defaultdict[str, list[Exchange]]:
        found = defaultdict(list)
        for exchange in self.exchanges:
            found[exchange.node].append(exchange)
        return found

    def below(self, path: str) -> list[str]:
        paths = [child.definition.path for child in self.children[path]]
        return [inner for child in paths for inner in (child, *self.below(child))]

    def work(self, parent: str, round: int) -> list[StoredNode]:
        """The nodes that were written or planned for one round, without the runtime's own."""
        return [
            node
            for node in self.children[parent]
            if node.definition.round == round and node.kind == "work"
        ]
