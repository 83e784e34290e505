"""A workflow for a real fleet, with a set, a race and an object."""

import asyncio

from pentabus import Flow, tool, workflow


class Slot:
    def __init__(self, number):
        self.number = number


@tool(idempotent=True)
def ship(region: str, slot: int) -> str:
    return f"{region}{slot}"


async def labelled(flow, name):
    return name, await flow.event(name)


@workflow
async def shop(flow: Flow, regions: set[str]) -> list:
    shipped = []
    for region in regions:
        racers = {asyncio.create_task(labelled(flow, name)) for name in "ab"}
        [winner], [loser] = await asyncio.wait(racers, return_when="FIRST_COMPLETED")
        slot = await flow.once(getattr, Slot(winner.result()[1]), "number")
        shipped.append(await flow.call(ship, region=region, slot=slot))
        flow.publish("shipped", len(shipped))
        await flow.event("next")
        loser.cancel()
    return shipped
