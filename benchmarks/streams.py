"""Run goals at once, in alternating rounds with and without a stream each from `pentabus serve`.

The model is a script that writes 50 words a second. It, the fleet, the server and the readers
share the machine. It needs the `serve` extra.
"""

import asyncio
import json
import os
import re
import secrets
import signal
import sys
from argparse import ArgumentParser
from functools import partial
from statistics import median
from time import perf_counter

import uvloop

from benchmarks.processes import BenchmarkError
from benchmarks.systems.pentabus import MEMBERS, Fleet, start
from benchmarks.timing import progress

_MOST_ADDED = 0.2
_WORD_SECONDS = 0.02
_KEY = secrets.token_hex()


async def model(words: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    def send(**choice: object) -> None:
        writer.write(f"data: {json.dumps({'choices': [{'index': 0, **choice}]})}\n\n".encode())

    length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
    await reader.readexactly(int(length[1]) if length else 0)
    writer.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
    started = perf_counter()
    for word in range(words):
        await asyncio.sleep(started + word * _WORD_SECONDS - perf_counter())
        send(delta={"content": "word "})
    send(delta={}, finish_reason="stop")
    writer.close()


async def submitted(fleet: Fleet, goal: str) -> tuple[str, str]:
    result = await fleet.complete({"goal": goal, "user": "ann"})
    return result.id, result.output


async def streamed(port: int, goal: str) -> tuple[str, str]:
    """A bare socket, so that little of the time is the reader's own."""
    messages = [{"role": "user", "content": goal}]
    body = json.dumps({"model": "default", "stream": True, "messages": messages})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"authorization: Bearer {_KEY}\r\ncontent-length: {len(body)}\r\nconnection: close"
    writer.write(f"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\n{head}\r\n\r\n{body}".encode())
    reply = (await reader.read()).decode()
    writer.close()
    if not (id := re.search(r"chatcmpl-(\w+)", reply)):
        raise BenchmarkError(f"the server answered {reply[:500]}")
    return id[1], "".join(re.findall(r'"content":"([^"]*)"', reply))


async def main(jobs: int, words: int, rounds: int) -> None:
    script = await asyncio.start_server(partial(model, words), "127.0.0.1", 0, backlog=jobs)
    url = f"http://127.0.0.1:{script.sockets[0].getsockname()[1]}/v1"
    known = {"server": "other", "context_tokens": 128_000, "native_tools": True, "distils": False}
    async with start(
        models={"default": {"name": "script", "base_url": url, **known}},
        agents={"default": {"strategy": "react", "tools": ["compute"]}},
        serve={"keys": {"ann": _KEY}, "requests_per_minute": 10**6, "open_per_user": 10**6},
    ) as fleet:
        fleet.processes.python("serve", "pentabus", "serve", "--port", "0")
        fleet.processes.expect("serve", "ready (pid")
        (port,) = re.findall(r":(\d+)/v1", (fleet.processes.folder / "serve.log").read_text())
        ways = {"alone": partial(submitted, fleet), "streamed": partial(streamed, int(port))}
        members = [fleet.processes[name] for name in ("redis", "serve", *MEMBERS)]

        def used() -> float:
            return sum(sum(member.cpu_times()[:2]) for member in members)

        async def measure(way: str) -> tuple[float, float]:
            """Return the seconds until the last reply is whole, and the processor's seconds."""
            before, started = used(), perf_counter()
            replies = await asyncio.gather(*(ways[way](secrets.token_hex(8)) for _ in range(jobs)))
            seconds = perf_counter() - started
            for id, text in replies:
                if text.split() != ["word"] * words or not await fleet.client.job(id).archived(60):
                    raise BenchmarkError(f"job {id} replied {text!r}")
            progress(f"{way}: {seconds:.2f} s, and {used() - before:.2f} s of processor time")
            return seconds, used() - before

        await measure("streamed")  # to warm up
        turns = [
            {way: await measure(way) for way in sorted(ways, reverse=bool(turn % 2))}
            for turn in range(rounds)
        ]
    for at, what in ((1, "processor time"), (0, "time")):
        alone, with_streams = (median(turn[way][at] for turn in turns) for way in ways)
        ratio = median(turn["streamed"][at] / turn["alone"][at] for turn in turns)
        print(f"{what}: {alone:.2f} s alone, {with_streams:.2f} s streamed; ratio {ratio:.2f}")
    verdict = "met" if ratio - 1 < _MOST_ADDED else "missed"
    print(f"target: {jobs} streams add under {_MOST_ADDED:.0%} to the time: {verdict}")


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.streams", description=__doc__)
    parser.add_argument("--jobs", type=int, default=200, help="at once (default: 200)")
    parser.add_argument("--words", type=int, default=200, help="in a reply (default: 200)")
    parser.add_argument("--rounds", type=int, default=4, help="of each kind (default: 4)")
    options = parser.parse_args()
    if min(vars(options).values()) < 1:
        parser.error("--jobs, --words and --rounds must be positive")
    for variable in [name for name in os.environ if name.startswith(("PENTABUS_", "OPENAI_"))]:
        del os.environ[variable]
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    uvloop.run(main(options.jobs, options.words, options.rounds))
