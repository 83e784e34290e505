"""Preview a goal's files before its first turn, so that the Planner does not have to guess.

It runs as the node `look#1`, on an Executor, since only Executors need access to the workspace.
It shows nothing that the agent's tools could not read without a person's approval.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath

from pentabus.agents.memory.text.words import rank, spaced, words
from pentabus.agents.planner.turns.findings import Findings, SeenFile
from pentabus.agents.tools.builtin.files.documents import read_document
from pentabus.agents.tools.builtin.files.search import walk
from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.quoting import identifier
from pentabus.agents.tools.builtin.tables.preview import preview
from pentabus.agents.tools.builtin.tables.table_files import is_table
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.limits import MIB
from pentabus.shared.plumbing.media import LARGEST, PDF, Media, is_data_url
from pentabus.shared.values import Json, shorten

MOST_FILES = 8
MOST_ROWS = 40
MOST_CHARACTERS = 16_000
MOST_LISTED = 50

_MOST_SEARCHED = 2000
_MOST_UNNAMED = 4  # with no more tables than this, a goal that names none gets to see them all
_LARGEST_UNNAMED = 8 * MIB
_LARGEST_UNNAMED_TEXT = 4000
_LONGEST_CELL = 200
_PASSAGE = 400  # characters
_MOST_PASSAGES = 3
_SEARCHED_CHARACTERS = 1_000_000
# A paragraph if that is short, else as many whole lines as fit, else a piece of a line.
_PASSAGES = re.compile(
    rf"(?s)\S.{{0,{_PASSAGE}}}?(?=\n\n|\Z)|\S.{{0,{_PASSAGE}}}(?=\n)|\S.{{0,{_PASSAGE}}}"
)
_URL = re.compile(r"(?a)\b\w{1,20}://[!-~]+")
_PATH = re.compile(r"(?<![\w./-])(?:[\w./-]{1,300}\.\w{1,8}|\.[a-z]{3,20})\b")
_BARE_NAME = re.compile(r"[A-Z][a-z]+file|[A-Z]{4,}")  # as Makefile and LICENSE
_TEXT = re.compile(r".+\.(txt|md|rst|ini|cfg|conf|toml|ya?ml|json)", re.IGNORECASE)
# A dotted word is reported as a missing file only if it has one of these extensions.
_FILE = re.compile(
    r".+\.(csv|tsv|xlsx?|ods|parquet|jsonl?|txt|md|ya?ml|toml|ini|xml|html|log|pdf|docx|py|sh|sql)"
    r"|\.\w+(ignore|rc|config|attributes)",
    re.IGNORECASE,
)


@tool(read_only=True, returns={"type": "object"})
def look(text: str, tools: list[str], files: list[str], *, ctx: Context) -> Findings:
    """Describe the files that `text` names, or else the workspace, as far as `tools` could.

    `files` are those that the job gives, which are shown whatever the tools.
    """
    workspace, (text, addresses) = Workspace(ctx), _URL.subn(" ", text)
    can_list = "ls" in tools or "find" in tools
    present: list[str] = []
    if can_list or "query" in tools:
        with suppress(ToolError):
            found = (name for name, _ in islice(walk(workspace, ".", "*"), _MOST_SEARCHED))
            visible = (name for name in found if not re.search(r"(^|/)\.", name))
            allowed = (name for name in visible if can_list or is_table(name))
            present = sorted(allowed, key=lambda name: name.count("/"))
    images = [Media.from_url(f"image {n}", u) for n, u in enumerate(filter(is_data_url, files), 1)]
    files = [path for path in files if not is_data_url(path)]
    given = [workspace.name(workspace.file(path, workspace.limits.query_bytes)) for path in files]
    named, missing = _files_named(workspace, text, present) if tools else ([], [])
    named = list(dict.fromkeys(given + named))
    tables = [name for name in present if is_table(name) and name not in named]
    mentioned = set(words(text))
    # A path names only its file.
    prose = set(words(_PATH.sub(" ", spaced(text)))) if named else mentioned
    likely = [t for t in tables if prose >= set(words(PurePosixPath(t).stem) or [""])]
    if not named and len(tables) <= _MOST_UNNAMED:
        likely = tables
    if not named and not missing and "read_file" in tools and len(present) <= MOST_FILES:
        likely = likely + [name for name in present if _matches(workspace, name, mentioned)]
    findings = Findings(
        looked=bool(tools), missing=missing[:MOST_FILES], has_addresses=addresses > 0
    )
    ctx.media.extend(images)
    findings.files += [SeenFile(image.name, True, is_image=True) for image in images]
    for name in [*named, *likely][: max(MOST_FILES, len(given))]:
        readers = ["read_file"] if name in given else tools
        seen, media = _preview_file(workspace, name, name in named, readers, text)
        if seen and seen.error and name in given:
            raise ToolError(seen.error)
        findings.files += [seen] if seen else []
        if media and (name in given or _fits(media, ctx.media)):
            ctx.media.append(replace(media, needed=name in given))
    _keep_names_apart(findings.tables)
    if not named:
        others = [name for name in present if all(name != f.path for f in findings.files)]
        findings.listed, findings.more = others[:MOST_LISTED], len(others) > MOST_LISTED
    return findings


def _keep_names_apart(tables: list[dict[str, Json]]) -> None:
    """Show a column by its title, in quotes, if its safe name is another table's title.

    SQL runs as written, so in a subquery that name would mean the other table's column.
    """
    columns = [column for table in tables for column in table["columns"]]
    titles = {column["title"].lower() for column in columns}
    for column in columns:
        if column["name"] in titles and column["name"] != column["title"].lower():
            column["name"] = identifier(column["title"])


def _fits(media: Media, others: list[Media]) -> bool:
    return sum(len(one.data) for one in (media, *others)) * 3 // 4 <= LARGEST


def _files_named(
    workspace: Workspace, text: str, present: list[str]
) -> tuple[list[str], list[str]]:
    """Return the files that a text names: those that exist, and those that do not."""
    named: dict[str, None] = {}
    missing: dict[str, None] = {}
    # _PATH needs an extension and clear ends, so look for each known name that may lack them.
    for name in sorted(present, key=lambda name: -len(PurePosixPath(name).name)):
        last = PurePosixPath(name).name
        if (" " in last or not last.isascii()) and last in text:
            named[name], text = None, text.replace(name if name in text else last, " ")
        elif _BARE_NAME.fullmatch(last) and re.search(rf"(?a)(?<![\w.]){last}(?!\w|\.\w)", text):
            named[name] = None
    apart = _PATH.findall(spaced(text))
    for path in islice(dict.fromkeys([*apart, *_PATH.findall(text)]), 10 * MOST_FILES):
        try:
            real = workspace.locate(path)
            exists = real.is_file()
        except (ToolError, OSError):
            continue
        if exists:
            named[workspace.name(real)] = None
        elif matches := [name for name in present if _ends_in(name, path)]:
            named.update(dict.fromkeys(matches))
        elif path in apart and _FILE.fullmatch(path):
            missing[path] = None
    return list(named), list(missing)


def _matches(workspace: Workspace, path: str, mentioned: set[str]) -> bool:
    """Say whether a file is a short text that has at least half of the goal's words."""
    with suppress(ToolError):
        if _TEXT.fullmatch(path) and workspace.file(path).stat().st_size <= _LARGEST_UNNAMED_TEXT:
            found = mentioned.intersection(words(f"{path} {workspace.read(path)}"))
            return len(found) >= max(len(mentioned) / 2, 2)
    return False


def _ends_in(name: str, path: str) -> bool:
    return f"/{name}".lower().endswith(f"/{path}".lower())


def _preview_file(
    workspace: Workspace, path: str, named: bool, tools: Collection[str], goal: str
) -> tuple[SeenFile | None, Media | None]:
    seen, media = SeenFile(path, named), None
    try:
        if is_table(path) and ("query" in tools or "read_file" in tools):
            if not named and workspace.file(path).stat().st_size > _LARGEST_UNNAMED:
                return None, None
            seen.tables = preview(workspace, path, MOST_ROWS, goal[:MOST_CHARACTERS])
            for table in seen.tables:
                table["rows"] = [[_shorten_cell(cell) for cell in row] for row in table["rows"]]
        elif "read_file" in tools:
            text, media = read_document(workspace, path) or (workspace.read(path), None)
            seen.is_image = bool(media and media.type != PDF)
            seen.text, seen.characters = text[:MOST_CHARACTERS], len(text)
            seen.passages = _passages(text, goal.replace(PurePosixPath(path).name, " "))
    except ToolError as error:
        seen.error = str(error)
    return seen, media


def _passages(text: str, goal: str) -> list[str]:
    """Return the few passages of a long text that best match the goal's words."""
    if len(text) < 4 * _PASSAGE:
        return []
    passages: list[str] = []
    for found in _PASSAGES.finditer(text[:_SEARCHED_CHARACTERS]):
        piece = found[0].strip()
        if passages and _continues_section(passages[-1], piece):
            passages[-1] += f"\n{piece}"
        else:
            passages.append(piece)
    asked = set(words(goal))
    best = (passages[at] for at in rank(goal, passages)[:_MOST_PASSAGES])
    return [passage for passage in best if not asked.isdisjoint(words(passage))]


def _continues_section(passage: str, piece: str) -> bool:
    """A heading matches a goal best, but the answer is in the paragraphs under it."""
    return passage.startswith("#") and not piece.startswith("#") and len(passage) < _PASSAGE // 2


def _shorten_cell(value: object) -> object:
    return shorten(value, _LONGEST_CELL) if isinstance(value, str) else value
