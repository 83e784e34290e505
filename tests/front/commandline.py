"""Run the real `pentabus` command in a folder of its own."""

import json
import os
import socket
import subprocess
import sys
import time

TOOLS = '''
import asyncio, os, pathlib
from pentabus import Context, tool

@tool(read_only=True)
async def echo(value: object = None) -> object:
    """Return the value."""
    return value

@tool
def noisy() -> str:
    """Print, as Python and as a child process would."""
    print("from Python")
    os.write(1, b"from below\\n")
    return "quiet"

@tool(idempotent=True)
async def gate(name: str) -> str:
    """Wait until a file exists."""
    pathlib.Path(name + ".reached").touch()
    while not os.path.exists(name):
        await asyncio.sleep(0.02)
    return name

@tool
def count(ctx: Context) -> None:
    """Count the calls."""
    ctx.vars.incr("calls", scope="fleet")

@tool
def fail(message: str) -> None:
    """Fail."""
    raise ValueError(message)
'''


def until(condition, seconds=60):
    """Wait for something in another process that sends no event."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def node(id, action="echo", **input):
    return {"id": id, "action": action, "input": input}


class CommandLine:
    def __init__(self, folder):
        self.folder = folder
        self._started = []
        self._closed_port = socket.socket()  # stands for compose's port, with nothing listening
        self._closed_port.bind(("127.0.0.1", 0))
        ours = ("PENTABUS_", "OPENAI_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self.environment["PENTABUS_REDIS_PORT"] = str(self._closed_port.getsockname()[1])
        self.write("tools.py", TOOLS)
        self.settings()

    def write(self, name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        (self.folder / name).write_text(text, encoding="utf-8")
        return name

    def settings(self, **sections):
        self.write("pentabus.yaml", {"toolbox": {"modules": ["tools"]}, **sections})

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [sys.executable, "-Pm", "pentabus", *arguments],
            **{"cwd": self.folder, "env": self.environment, "encoding": "utf-8"} | pipes | options,
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, code=0):
        process = self.start(*arguments)
        out, err = process.communicate(timeout=90)
        assert "Traceback" not in err, err
        assert process.returncode == code, out + err
        return subprocess.CompletedProcess(arguments, code, out, err)

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)

    def close(self):
        for process in self._started:
            with process:
                process.kill()
        self._closed_port.close()
