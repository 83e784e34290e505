"""Run `many` in alternating rounds with and without the dashboard open, and print what it costs.

The page is the list of jobs, the one that a flood of jobs changes most. The server and the browser
share the machine with the fleet. It needs `chromium` on PATH and the `test` extra.
"""

import os
import re
import secrets
import shutil
import signal
import sys
from argparse import ArgumentParser
from statistics import median
from time import perf_counter

import uvloop
from playwright.async_api import async_playwright, expect

from benchmarks.processes import PATIENCE
from benchmarks.systems.pentabus import Fleet, start
from benchmarks.timing import number, progress, time_once
from benchmarks.workloads import FULL, Workload, many

_MOST_LOST = 0.15


async def rate(fleet: Fleet, workload: Workload, seconds: float) -> float:
    """Repeat the workload for this long: one run is shorter than the page's time between reads."""
    times, end = [], perf_counter() + seconds
    while perf_counter() < end:
        times.append(await time_once(fleet, workload))
    return workload.figure(sum(times) / len(times))


async def main(chromium: str, rounds: int, seconds: float) -> None:
    workload, token = many(FULL), secrets.token_hex()
    os.environ["PENTABUS_DASHBOARD_TOKEN"] = token
    async with start() as fleet, async_playwright() as playwright:
        fleet.processes.python("dashboard", "pentabus", "dashboard", "--port", "0")
        fleet.processes.expect("dashboard", "open http")
        (url,) = re.findall(r"http://\S+", (fleet.processes.folder / "dashboard.log").read_text())
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = await playwright.chromium.launch(executable_path=chromium, args=offline)
        page = await browser.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        await time_once(fleet, workload)

        async def watched(seconds: float = seconds) -> float:
            await page.goto(f"{url}#token={token}")
            newest = page.locator("tbody a").first
            before = await newest.inner_text()
            figure = await rate(fleet, workload, seconds)
            await expect(newest).not_to_have_text(before, timeout=60_000)  # it was really watching
            await page.goto("about:blank")
            return figure

        await watched(0.1)  # to warm up
        pairs = []
        for turn in range(rounds):  # each goes first in turn, so that drift treats both alike
            if turn % 2:
                seen, alone = await watched(), await rate(fleet, workload, seconds)
            else:
                alone, seen = await rate(fleet, workload, seconds), await watched()
            progress(f"many: {number(alone)} {workload.unit} alone, {number(seen)} watched")
            pairs.append((alone, seen))
        await browser.close()

    ratios = sorted(seen / alone for alone, seen in pairs)
    alone, seen = (number(median(figures)) for figures in zip(*pairs, strict=True))
    ratio = median(ratios)
    print(f"many: {alone} {workload.unit} alone, {seen} with the dashboard open (medians)")
    print(f"ratio {ratio:.2f} (median of {rounds} rounds; {ratios[0]:.2f} to {ratios[-1]:.2f})")
    print(
        f"target: at most {_MOST_LOST:.0%} lost: {'met' if 1 - ratio <= _MOST_LOST else 'missed'}"
    )


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.watched", description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="of each kind (default: 4)")
    parser.add_argument("--seconds", type=float, default=4.5, help="in a round (default: 4.5)")
    options = parser.parse_args()
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be positive")
    if not ((program := shutil.which("chromium")) and shutil.which("redis-server")):
        parser.error("it needs chromium and redis-server on PATH; install them with apt")
    for variable in [name for name in os.environ if name.startswith(("PENTABUS_", "OPENAI_"))]:
        del os.environ[variable]
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    uvloop.run(main(program, options.rounds, options.seconds))
