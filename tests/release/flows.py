"""A workflow whose history is in the stored data. Changing its calls would break that."""

from pentabus import Flow, workflow


@workflow
async def collect(flow: Flow) -> list:
    answer = await flow.call("compute", expression="6 * 7")
    await flow.sleep(0)
    return [answer, await flow.event("first"), await flow.event("second")]
