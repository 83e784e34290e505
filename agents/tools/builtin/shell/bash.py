"""The `bash` tool: run a shell command in the workspace. It is off unless in `toolbox.allow`."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from select import select
from subprocess import DEVNULL, PIPE, Popen
from typing import NotRequired

from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.quoting import into_shell
from pentabus.agents.tools.builtin.shell import sandbox
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.settings import Settings

_HEAD, _TAIL = 10_000, 20_000  # bytes kept of each output; a summary is usually at the end
_LONGEST_COMMAND = 128_000  # Linux's limit on the length of one argument
_INHERITED_ENV = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "HOME", "USER", "VIRTUAL_ENV", "CONDA_PREFIX")
_NO_SANDBOX = "bubblewrap is not installed, or cannot make namespaces here"


class Ran(TypedDict):
    exit_code: int
    stdout: str
    stderr: str
    warning: NotRequired[str]


@tool(isolation="process", repeatable=True)
def bash(command: str, ctx: Context) -> Ran:
    """Run a shell command in the workspace. A non-zero exit_code is a result, not a failure."""
    if "\0" in command or len(command.encode()) > _LONGEST_COMMAND:
        raise ToolError(f"a command has at most {_LONGEST_COMMAND:,} bytes, and no NUL")
    sandboxed = bool(sandbox.bubblewrap())
    if not sandboxed and ctx.settings.toolbox.bash.require_sandbox:
        raise ToolError(
            f"toolbox.bash.require_sandbox is set, but {_NO_SANDBOX}; "
            "set it to false only if a command may read your secrets and reach Redis"
        )
    if approval_reason(ctx.settings) and not ctx.attempt.assignment.approved:
        raise ToolError(  # the Executor, which asks, has a sandbox, and this worker has none
            f"nobody approved the command, and {_NO_SANDBOX}; install it for the isolated "
            "workers too, or set toolbox.approvals: {bash: true}"
        )
    workspace = Workspace(ctx)
    folder = workspace.own or workspace.locate(".", writing=True)
    folder.mkdir(parents=True, exist_ok=True)
    environment = {name: os.environ[name] for name in _INHERITED_ENV if name in os.environ}
    active, path = sandbox.active_environment(), os.environ.get("PATH", os.defpath)
    environment["PATH"] = f"{active / 'bin' if active else Path(sys.executable).parent}:{path}"
    with ExitStack() as stack:
        prefix, fds = sandbox.prefix(workspace, ctx.settings, stack) if sandboxed else ([], [])
        process = Popen(
            [*prefix, "bash", "-c", "--", command],
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            cwd=folder,
            env=environment,
            pass_fds=fds,
        )
        stdout, stderr = _read_output(process)
        code = process.wait()
    ran = Ran(exit_code=code if code >= 0 else 128 - code, stdout=stdout, stderr=stderr)
    if not sandboxed:
        ran["warning"] = f"not sandboxed: {_NO_SANDBOX}"
        ran["warning"] += f"; the team's files are in {workspace.root}" * bool(workspace.own)
    return ran


bash.code["command"] = into_shell


def approval_reason(settings: Settings) -> str | None:
    """Say why a person must approve each command, if there is no sandbox."""
    options = settings.toolbox.bash
    if options.require_sandbox or options.allow_unsandboxed or sandbox.bubblewrap():
        return None
    return (
        "bash has no sandbox here, so the command can do all that you can "
        "(setting toolbox.bash.allow_unsandboxed)"
    )


def _read_output(process: Popen[bytes]) -> list[str]:
    """Read both outputs until the shell exits: a background process may keep them open."""
    kept = {pipe.fileno(): bytearray() for pipe in (process.stdout, process.stderr) if pipe}
    cut, unclosed, running = dict.fromkeys(kept, 0), list(kept), True
    while unclosed and running:
        running = process.poll() is None
        for pipe in select(unclosed, [], [], 0.02 if running else 0)[0]:
            if not (data := os.read(pipe, 1 << 20)):
                unclosed.remove(pipe)
            kept[pipe] += data
            cut[pipe] += max(0, len(kept[pipe]) - _HEAD - _TAIL)
            del kept[pipe][_HEAD:-_TAIL]
    for pipe in filter(cut.get, kept):
        kept[pipe][_HEAD:_HEAD] = f"\n[cut: {cut[pipe]:,} bytes left out here]\n".encode()
    return [data.decode(errors="replace") for data in kept.values()]
