import pytest

from pentabus.replay.fork import Fork
from pentabus.replay.recording import Recording
from pentabus.replay.stage import staged

TOOLS = '''
import asyncio, pathlib
from pentabus import Context, ToolError, tool, workflow

def note(value):
    with (pathlib.Path(__file__).parent / "calls").open("a") as calls:
        print(value, file=calls)

@tool(read_only=True)
async def echo(value: object = None) -> object:
    """Return the value."""
    note(value)
    return value

@tool(read_only=True)
async def boom(ctx: Context, after: str = "") -> None:
    """Fail, once a variable is set."""
    while after and not ctx.vars.get(after):
        await asyncio.sleep(0.005)
    raise ToolError("it broke")

@workflow
async def doomed(flow) -> None:
    await flow.call(boom)

@workflow
async def twice(flow, value: int) -> list:
    more = pathlib.Path(__file__).with_name("changed").exists()
    return [await flow.call(echo, value=value), await flow.call(echo, value=value + more)]
'''


class Bench:
    """A fleet whose tools keep a ledger, and ways to replay and fork its jobs."""

    def __init__(self, fleet, configure, folder):
        self._fleet, self._configure, self._ledger = fleet, configure, folder / "calls"
        self._module = f"replayed_{folder.name}".replace("-", "_")
        (folder / f"{self._module}.py").write_text(TOOLS)
        self._ledger.touch()

    async def start(self, model=None, options=None, tools=(), **sections):
        self.sections = {"toolbox": {"modules": [self._module]}, **sections}
        if model:
            self.sections["models"] = {"default": model.settings | (options or {})}
        self.client = await self._fleet(tools=tools, **self.sections)

    def calls(self):
        """The calls since this was last asked."""
        made = self._ledger.read_text().splitlines()
        self._ledger.write_text("")
        return sorted(made)

    async def run(self, **job):
        return await (await self.client.submit({"judge": False, **job})).wait()

    async def recording(self, result):
        return await Recording.read(self.client.settings, self.client, result.id)

    async def replay(self, result, **changes):
        self.calls()
        settings = self._configure(**self.sections | changes)
        async with staged(settings, await self.recording(result)) as stage:
            replayed = await stage.conduct()
        assert self.calls() == []
        return replayed

    async def matches(self, result, **changes):
        replayed = await self.replay(result, **changes)
        assert replayed.divergences == []
        assert ending(replayed) == ending(result)
        assert replayed.usage.tokens == 0

    async def fork(self, result, start, **inputs):
        self.calls()
        fork = Fork(self.client.settings, await self.recording(result), start)
        for name, value in inputs.items():
            fork.change(name, value)
        self.notes = fork.notes
        job = self.client.job(await fork.store(self.client))
        await job.resume()
        return job


def ending(result):
    outputs = {path: node.output for path, node in result.nodes.items()}
    return result.status, result.output, result.error, outputs


@pytest.fixture
def bench(fleet, configure, tmp_path):
    return Bench(fleet, configure, tmp_path)
