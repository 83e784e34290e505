"""A workflow that reads sets in many ways. Run as a program, it prints its result."""

import asyncio
from dataclasses import dataclass
from enum import Enum
from itertools import chain

from pentabus import Flow, workflow
from pentabus.agents.workflows.instance import Instance
from pentabus.shared.limits import Limits
from pentabus.shared.plans.workflows import FlowState

REGIONS = frozenset({"north", "south", "east", "west"})
Size = Enum("Size", "SMALL MEDIUM LARGE HUGE")


@dataclass(frozen=True)
class Shelf:
    name: str

    def labels(self, tags):
        return [f"{self.name}/{tag}" for tag in tags]


def each(tags):
    yield from tags


def extend(tags):
    tags.add("added")


@workflow
async def main(flow: Flow, tags: set[str]) -> list:
    read, left = [], set(tags)
    for region in REGIONS | {"centre"}:
        read += [region]
    read += tags
    one, *rest = tags
    extend(left)
    read += [left.pop(), left.pop(), len(left), one, rest, [*tags], list(each(tags)), f"{tags}"]
    read += [",".join(tags), list(dict.fromkeys(tags)), next(iter(tags)), max(tags, key=len)]
    read += [list(zip(tags, chain(REGIONS, tags), strict=False)), Shelf("a").labels(tags)]
    read += [[size.name for size in set(Size)], [shelf.name for shelf in set(map(Shelf, tags))]]
    read += [list(dict.fromkeys(tags, 1).keys() - {"a"}), max(tags, set(), key=len) is tags]
    return [*read, await asyncio.gather(*(asyncio.sleep(0, tag) for tag in tags))]


if __name__ == "__main__":
    state = FlowState(9, "seed", upgraded_at=0)
    instance = Instance("j", main, {"tags": list("fedcba")}, state, {}, Limits())
    print(instance.turn(state, [], []).ending.text)
