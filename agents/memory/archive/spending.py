"""What jobs have spent, by day, user, agent and model. It is written as a job is archived."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from pentabus.agents.memory.archive.escaping import plain
from pentabus.shared.events import EVENT
from pentabus.shared.messages import Usage
from pentabus.shared.records import EXCHANGE, ROOT
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json

By: TypeAlias = Literal["user", "agent", "model", "day"]

AMOUNTS = ("prompt_tokens", "completion_tokens", "cached_tokens", "usd")
FLAGS = ("estimated", "unpriced")


@dataclass(slots=True)
class Spent:
    name: str | None  # none for jobs with no user, or for calls whose model was not recorded
    usage: Usage

    def as_json(self, by: By) -> dict[str, Json]:
        amounts = {name: getattr(self.usage, name) for name in ("tokens", *AMOUNTS, *FLAGS)}
        return {by: self.name, **amounts}


def spending_rows(
    namespace: str, job: Snapshot, events: Iterable[bytes], exchanges: Iterable[bytes]
) -> Iterator[dict[str, Json]]:
    record, user = job.record, job.spec.user
    if (total := record.usage) is None:
        return
    used: defaultdict[tuple[str, str, str | None], Usage] = defaultdict(Usage)
    for event in (EVENT.decode(text) for text in events if b'"model.used"' in text):
        if event.type == "model.used" and event.seconds is not None:  # and not a tool's own event
            used[_day(event.at), _agent(job, event.node), event.text] += Usage(**event.data)
    counted = sum(used.values(), Usage())
    if total.tokens > counted.tokens:  # a long workflow keeps only its latest events
        rest = {name: getattr(total, name) - getattr(counted, name) for name in AMOUNTS}
        flags = {name: getattr(total, name) for name in FLAGS}
        used[_day(record.ended_at or 0), job.spec.agent, None] = Usage(**rest, **flags)
    names = _model_names({key for *_, key in used if key}, exchanges)
    for (day, agent, key), usage in used.items():
        yield {
            "namespace": namespace,
            "entry": record.entry,
            "day": day,
            "user_name": user and plain(user),
            "agent": plain(agent),
            "model": key and plain(names.get(key, key)),
            **{name: getattr(usage, name) for name in AMOUNTS},
            **{name: int(getattr(usage, name)) for name in FLAGS},
        }


def _day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def _agent(job: Snapshot, path: str | None) -> str:
    owner = job.nodes.get(job.owner_of(path) if path and path in job.nodes else ROOT) or job.root
    agents = owner and owner.state.group and owner.state.group.agents
    return agents[-1] if agents else job.spec.agent


def _model_names(keys: set[str], exchanges: Iterable[bytes]) -> dict[str, str]:
    """Find what the keys of `models` stood for. Most jobs' first exchange says it all."""
    names: dict[str, str] = {}
    for exchange in map(EXCHANGE.decode, exchanges):
        names.setdefault(exchange.model, str(exchange.request.get("model", exchange.model)))
        if keys <= names.keys():
            break
    return names
