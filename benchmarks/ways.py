"""Time the same jobs through each way in, on one fleet, as ratios to the Python client's time."""

import asyncio
import json
import os
import re
import secrets
import signal
import sys
from argparse import ArgumentParser
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Awaitable, Callable, Iterator
from time import perf_counter
from typing import Any

import httpx2
import uvloop

from benchmarks import graphs
from benchmarks.processes import PATIENCE, ROOT, BenchmarkError
from benchmarks.systems.pentabus import Fleet, job_for, start
from pentabus.shared.values import Json
from pentabus.testing import Calls, Request, ScriptedModel, Stream

Job = dict[str, Any]
_KEY = secrets.token_hex(16)
_LONGEST_LINE = 2**28


def cases(scale: int) -> Iterator[tuple[str, Job]]:
    def one(action: str, **fields: Json) -> Job:
        return {"plan": [{"id": "a", "action": action, **fields}]}

    yield f"a plan of {20 * scale:,} nodes", job_for(graphs.fan(20 * scale - 2))
    items = {"for_each": [*map(str, range(50 * scale))], "input": {"name": "${{ item }}"}}
    yield f"for_each over {50 * scale:,}", one("step", **items)
    yield f"a workflow of {10 * scale:,} steps", one("poller", input={"left": 10 * scale})
    size = 50_000 * scale
    yield f"an output of {size:,} bytes", one("bulky_step", input={"name": "a", "size": size})
    rows = "n,kind\n" + "".join(f"{number},k{number % 7}\n" for number in range(2000 * scale))
    saving = one("write_file", input={"path": "rows.csv", "content": rows})["plan"]
    asking = {"id": "q", "action": "query", "input": {"sql": "SELECT sum(n) FROM 'rows.csv'"}}
    yield f"a table of {2000 * scale:,} rows", {"plan": [*saving, asking | {"depends_on": ["a"]}]}
    locked = job_for(graphs.fan(10 * scale - 2), locks=["one"])
    yield f"{10 * scale:,} nodes with one lock", locked
    yield f"an agent's {2 * scale:,} turns", {"goal": f"turns {2 * scale}"}
    yield f"a reply of {100 * scale:,} words", {"goal": f"words {100 * scale}"}
    said = [{"role": role, "content": "word " * 20} for role in ("user", "assistant")] * 5 * scale
    yield f"{len(said):,} earlier messages", {"goal": "words 1", "messages": said}


def answer(request: Request) -> Json:
    kind, count = re.findall(r"(turns|words) (\d+)", request.text)[-1]
    if kind == "words":
        return Stream(["word "] * int(count))
    taken = max(map(int, re.findall(r"turn-(\d+)", request.last)), default=0) + 1
    return Calls(("step", {"name": f"turn-{taken}"})) if taken < int(count) else "Done."


class Ways:
    """Each way runs a job, and returns its output."""

    def __init__(self, fleet: Fleet, http: httpx2.AsyncClient) -> None:
        self._fleet, self._http, self._folder = fleet, http, fleet.processes.folder

    async def open(self) -> dict[str, Callable[[Job], Awaitable[Json]]]:
        os.environ["PENTABUS_DASHBOARD_TOKEN"], os.environ["PYTHONPATH"] = _KEY, str(ROOT)
        os.environ["PENTABUS_REDIS_URL"] = self._fleet.client.settings.redis.url or ""
        self._urls = {}
        for name in ("serve", "dashboard"):
            self._fleet.processes.python(name, "pentabus", name, "--port", "0")
        self.server = await self._start(sys.executable, "-m", "pentabus", "rpc")
        for name in ("serve", "dashboard"):
            self._fleet.processes.expect(name, "ready (pid")
            self._fleet.processes.expect(name, "http://")
            log = (self._folder / f"{name}.log").read_text()
            self._urls[name] = re.findall(r"http://[\d.:]+", log)[0]
        names = "python", "rpc", "dashboard", "serve", "script", "cli"
        return {name: getattr(self, name) for name in names}

    async def python(self, job: Job) -> Json:
        return (await self._fleet.complete(job)).output

    async def rpc(self, job: Job) -> Json:
        assert self.server.stdin and self.server.stdout
        request = {"jsonrpc": "2.0", "id": 1, "method": "run", "params": {"job": job}}
        self.server.stdin.write(json.dumps(request).encode() + b"\n")
        while b'"method":"event"' in (line := await self.server.stdout.readline())[:40]:
            pass
        return json.loads(line)["result"]["output"]

    async def dashboard(self, job: Job) -> Json:
        url = f"{self._urls['dashboard']}/api/jobs"
        url += f"/{(await self._http.post(url, json=job)).json()['id']}"
        await self._http.get(f"{url}/events")
        return (await self._http.get(url)).json()["output"]

    async def serve(self, job: Job) -> Json:
        messages = [*job.get("messages", ()), {"role": "user", "content": job["goal"]}]
        url, body = f"{self._urls['serve']}/v1/chat/completions", {"messages": messages}
        reply = await self._http.post(url, json=body | {"model": "default"})
        return reply.json()["choices"][0]["message"]["content"]

    async def script(self, job: Job) -> Json:
        return await self._piped(job, "sh", str(ROOT / "scripts/submit.sh"), "--wait", "-")

    async def cli(self, job: Job) -> Json:
        return await self._piped(job, sys.executable, "-m", "pentabus", "run", "-", "--json")

    async def _piped(self, job: Job, *command: str) -> Json:
        printed, _ = await (await self._start(*command)).communicate(json.dumps(job).encode())
        return json.loads(printed)["output"]

    async def _start(self, *command: str) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *command, cwd=self._folder, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, limit=_LONGEST_LINE
        )


async def main(model: ScriptedModel, scales: list[int], rounds: int) -> None:
    known = {"context_tokens": 1_000_000, "native_tools": True, "distils": False}
    async with (
        httpx2.AsyncClient(
            headers={"authorization": f"Bearer {_KEY}"}, timeout=PATIENCE, trust_env=False
        ) as http,
        start(
            models={"default": model.settings | known},
            agents={"default": {"strategy": "react", "max_steps": 10_000}},
            serve={"keys": {"ann": _KEY}},
        ) as fleet,
    ):
        ways = await (opened := Ways(fleet, http)).open()
        try:
            for run in ways.values():  # to warm up
                await run({"goal": "turns 2"})
            print(f"{'':32}" + "".join(f"{name:>11}" for name in ways))
            for title, job in (case for scale in scales for case in cases(scale)):
                best = await fastest(ways, job | {"user": "ann"}, rounds)
                cells = [f"{best[n] / best['python']:.1f}" if n in best else "-" for n in ways]
                cells[0] = f"{1000 * best['python']:,.0f} ms"
                print(f"{title:32}" + "".join(f"{cell:>11}" for cell in cells), flush=True)
        finally:
            opened.server.kill()
            await opened.server.wait()


async def fastest(ways: dict[str, Any], job: Job, rounds: int) -> dict[str, float]:
    best: dict[str, float] = {}
    outputs = []
    for name in [name for name in ways if "goal" in job or name != "serve"] * rounds:
        started = perf_counter()
        outputs.append(await ways[name](job))
        best[name] = min(best.get(name, PATIENCE), perf_counter() - started)
        if outputs[0] is None or outputs[-1] != outputs[0]:
            raise BenchmarkError(f"{name} gave {str(outputs[-1])[:200]}")
    return best


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.ways", description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], help="(default: 1 10)")
    parser.add_argument("--rounds", type=int, default=2, help="of which the best counts (2)")
    options = parser.parse_args()
    if min(options.rounds, *options.scales) < 1:
        parser.error("--scales and --rounds must be positive")
    for variable in [name for name in os.environ if name.startswith(("PENTABUS_", "OPENAI_"))]:
        del os.environ[variable]
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with ScriptedModel(answer) as scripted:
        uvloop.run(main(scripted, options.scales, options.rounds))
