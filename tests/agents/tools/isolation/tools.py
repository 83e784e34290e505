import os
import signal
import subprocess
import time

from pentabus import Context, tool
from pentabus.agents.tools.toolbox.calls import WaitingError
from pentabus.shared.messages import Wait


@tool(isolation="process")
async def whose(size: int = 0):
    return {"pid": os.getpid(), "text": "é" * size}


def _hold(ctx):
    """Ignore polite signals, start a child, and run until the file `go` exists."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "100"])
    with (ctx.workspace / "starts").open("a") as starts:
        starts.write(f"{os.getppid()} {os.getpid()} {child.pid}\n")
    while not (ctx.workspace / "go").exists():
        time.sleep(0.01)
    return "went"


@tool(isolation="process", locks=["door"])
def hold(ctx: Context):
    return _hold(ctx)


@tool(isolation="process", idempotent=True)
def hold_safely(ctx: Context):
    return _hold(ctx)


@tool(isolation="process")
def crash():
    os._exit(7)


@tool(isolation="process")
def counted(ctx: Context):
    ctx.vars.incr("count", ctx.inputs["by"])
    ctx.progress("half", 1, 2)
    ctx.progress("all", 2, 2)
    ctx.details({"key": ctx.idempotency_key})
    return ctx.vars.get("count")


@tool(isolation="process")
def swap(ctx: Context):
    return ctx.vars.compare_and_set("owner", None, "me")


@tool(isolation="process", idempotent=True)
def question(text: str, ctx: Context):
    if (answer := ctx.attempt.assignment.answer) is None:
        raise WaitingError(Wait(message=text))
    return answer
