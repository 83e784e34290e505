"""Turn what the user typed after `run` or `submit` into settings and a job."""

# Path's methods raise on a goal that is too long to be a file's name, so this uses os.path.
# ruff: noqa: PTH112, PTH113, PTH110, PTH118

import io
import json
import os
import re
import select
import sys
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from pentabus.shared.catalog import allows
from pentabus.shared.configuration import load_settings
from pentabus.shared.documents import parse_document
from pentabus.shared.errors import InputError
from pentabus.shared.jobs import check_job, parse_job, read_job
from pentabus.shared.limits import Limits
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.settings import Settings
from pentabus.shared.users import LOCAL_USER
from pentabus.shared.values import Json
from pentabus.terminal.io import warn

_SUFFIXES = (".yaml", ".yml", ".json")
_SETTINGS = ("pentabus.yaml", "pentabus.yml")
_GOAL_STDIN_SECONDS, _FILE_STDIN_SECONDS = 5, 0.5  # the wait for the first byte of piped input
_PATH = re.compile(r"[ -~]*[/\\_.][ -~]*[\w/]|[\w.-]+/", re.ASCII)


def settings_for(target: str, config: Path | None) -> Settings:
    """Use a target folder's settings, or those beside a job file if the current folder has none."""
    if config is None and os.path.isdir(target):
        return load_settings(target)
    settings = load_settings(config)
    if config is None and settings.file is None and os.path.isfile(target):
        beside = Path(target).parent
        if any((beside / name).exists() for name in _SETTINGS):
            return load_settings(beside)
    return settings


def job_from(
    target: str,
    limits: Limits,
    inputs: list[str] | None,
    tools: str | None,
    stdin: bool | None = False,
    secrets: list[str] | None = None,
    files: list[str] | None = None,
    **fields: str | None,
) -> JobSpec:
    """Read the job, apply the options, and check all that needs no fleet.

    Standard input is added to the goal if `stdin` is true, or if it is None and input is piped.
    """
    job = _read(target, limits).model_copy(update=job_fields(**fields))
    job.user = job.user or LOCAL_USER
    given = edits_from(inputs, job.inputs, limits)
    for name in given:
        if name not in job.inputs and (near := get_close_matches(name, job.inputs, 1, 0.7)):
            warn(f'the job declares no input "{name}"; did you mean "{near[0]}"?')
    if files and not job.goal:
        raise InputError("--file shows a file with the goal, so it needs a job that has one")
    job.inputs, job.files = job.inputs | given, [*job.files, *(files or ())]
    job.secrets = job.secrets | secrets_from(secrets)
    if tools is not None:
        named = [name.strip() for name in _require_utf8(tools).split(",") if name.strip()]
        both = [name for name in named if allows(job.tools, name)]
        job.tools = both + [name for name in job.tools or () if allows(named, name)]
    check_job(job, limits)
    if stdin and (target == "-" or not job.goal):
        raise InputError("--stdin adds to a goal, so it needs a job that has one and is not piped")
    if stdin or (stdin is None and job.goal and target != "-" and _is_piped(target)):
        job.goal = "\n\n".join(filter(None, (job.goal, _piped_text(limits))))
    return job


def secrets_from(pairs: list[str] | None) -> dict[str, str]:
    """Read each secret from the environment, since anybody can list a process's arguments."""
    secrets = {}
    for name, _, variable in (pair.partition("=") for pair in pairs or ()):
        if not (value := os.environ.get(variable or name)):
            raise InputError(f"--secret {name}: that environment variable is not set")
        secrets[name] = value
    return validate(JobSpec, {"secrets": secrets}).secrets


def edits_from(pairs: list[str] | None, current: Json, limits: Limits) -> dict[str, Json]:
    """Read NAME=VALUE pairs. A value that is text now stays text."""
    return {
        name: text if isinstance(current.get(name), str) else value_of(text, limits)
        for name, text in map(split_input, pairs or ())
    }


def split_input(pair: str) -> tuple[str, str]:
    name, equals, text = _require_utf8(pair).partition("=")
    if not name or not equals:
        raise InputError(f'--input takes NAME=VALUE, got "{pair}"')
    return name, text


def job_fields(**fields: str | None) -> dict[str, str]:
    """Validate the options that set a job's fields, such as `--agent`, and return those given."""
    given = {name: _require_utf8(value) for name, value in fields.items() if value is not None}
    try:
        validate(JobSpec, given)
    except InputError as error:
        raise InputError(f"--{error}") from None
    return given


def text_of(data: bytes, limits: Limits, what: str = "the piped input") -> str:
    """Decode text that may have a BOM or CRLF line endings, or be in UTF-16."""
    if len(data) > limits.job_bytes:
        raise InputError(limits.exceeded(f"{what} has too many bytes", "job_bytes"))
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{what} is not UTF-8 text; convert it, or let a tool read the file")
    return text.rstrip()


def _is_piped(target: str) -> bool:
    """Wait with a timeout: a parent process may leave us a pipe that it never writes or closes."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    seconds = _FILE_STDIN_SECONDS if os.path.exists(target) else _GOAL_STDIN_SECONDS
    if not (ready := bool(select.select([0], [], [], seconds)[0])):
        warn(f"nothing was piped in {seconds:g} s; --stdin waits for it, and --no-stdin does not")
    return ready


def _piped_text(limits: Limits) -> str:
    try:
        data = io.FileIO(0, closefd=False)
        text = text_of(io.BufferedReader(data).read(limits.job_bytes + 1), limits)
    except OSError:  # under nohup, standard input cannot be read
        return ""
    if text and os.isatty(2):  # reopen the terminal as standard input, to ask for approvals
        with suppress(OSError), Path("/dev/tty").open() as terminal:
            os.dup2(terminal.fileno(), 0)
    return text


def value_of(text: str, limits: Limits) -> Json:
    """Read a value typed on the command line: JSON if it is that, and text if not."""
    try:
        json.loads(text, parse_constant=int)  # NaN and Infinity are words, not numbers
    except ValueError:
        if not re.match(r'\s*[\[{]+\s*"', text):  # if it looks like JSON, report its error below
            return _require_utf8(text)
    except RecursionError:
        pass
    return parse_document(b"[%s]" % os.fsencode(text), limits)[0]


def _read(target: str, limits: Limits) -> JobSpec:
    if target == "-":
        piped = sys.stdin.buffer.read(limits.job_bytes + 1)
        return parse_job(parse_document(piped, limits), limits)
    if os.path.isdir(target):
        return read_job(_job_file(Path(target)), limits)
    if os.path.exists(target):
        if Path(target).name in _SETTINGS:
            raise InputError(f"{target} holds settings; name a job's file, or a goal in quotes")
        return read_job(Path(target), limits)
    if re.match(r'\s*\[?\s*\{\s*"', target):
        return parse_job(parse_document(os.fsencode(target), limits), limits)
    _refuse_mistyped(target)
    return parse_job({"goal": _require_utf8(target)}, limits)


def _job_file(folder: Path) -> Path:
    found = [path for suffix in _SUFFIXES if (path := folder / f"job{suffix}").exists()]
    if not found:
        raise InputError(f"{folder} holds no job.yaml or job.json")
    if len(found) > 1:
        raise InputError(f"{folder} holds {' and '.join(p.name for p in found)}; name one of them")
    return found[0]


def _refuse_mistyped(target: str) -> None:
    """Refuse what looks like a mistyped path, so that it is not sent to a model as a goal."""
    folder, name = os.path.split(target.rstrip("/"))
    words = len(target.split())
    suffixed = name.lower().endswith(_SUFFIXES)
    try:
        entries = [
            entry.name
            for entry in os.scandir(folder or ".")
            if (entry.is_dir() or entry.name.lower().endswith(_SUFFIXES))
            and entry.name.count(" ") == name.count(" ")
        ]
    except OSError:
        entries = []
    spellings = {Path(e).stem.lower(): e for e in entries} | {e.lower(): e for e in entries}
    may_be_path = words == 1 or suffixed
    if may_be_path and (near := get_close_matches(name[:255].lower(), spellings, 1, 0.75)):
        meant = os.path.join(folder, spellings[near[0]])
        raise InputError(f'there is no file "{target}"; did you mean "{meant}"?')
    rooted = target.startswith(("/", "./", "../", "~/")) or os.path.isdir(folder)
    if (suffixed and (words == 1 or rooted)) or (words == 1 and _PATH.fullmatch(target)):
        raise InputError(f'there is no file or folder "{target}"; a goal is a sentence in quotes')


def _require_utf8(argument: str) -> str:
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise InputError(f"the argument {argument!a} is not UTF-8 text") from None
    return argument
