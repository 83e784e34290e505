"""Give users the files that their jobs wrote: over OpenAI's Files API, or by signed links."""

import hmac
import os
import re
import stat
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import BufferedReader
from itertools import islice
from pathlib import Path
from time import time
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from pentabus.serve.errors import RefusedError
from pentabus.serve.gate import visitor_of
from pentabus.shared.errors import InputError
from pentabus.shared.limits import MIB
from pentabus.shared.own_files import is_placeholder, own_folder
from pentabus.shared.values import Json, dump, load, shorten
from pentabus.terminal.io import one_line

LINK = re.compile(r"/files/[\w=-]+\.[0-9a-f]{32}", re.ASCII)
_LINK_SECONDS = 7 * 86_400
_MOST_LINKS = 20
_MOST_LISTED = 10_000


def routes(workspace: Path, front_keys: list[str]) -> list[BaseRoute]:
    def folder(request: Request) -> Path:
        visitor = visitor_of(request)
        if not visitor.has_own_files:
            raise InputError("your jobs write to the server's workspace, which is not served")
        return workspace / own_folder(visitor.named)

    def listing(request: Request) -> Response:
        files = sorted(_files(folder(request)), key=lambda file: -file["created_at"])
        if after := request.query_params.get("after"):
            ids = [file["id"] for file in files]
            files = files[ids.index(after) + 1 :] if after in ids else []
        more = len(files) > _MOST_LISTED
        return JSONResponse({"object": "list", "data": files[:_MOST_LISTED], "has_more": more})

    def about(request: Request) -> Response:
        path = _path(request.path_params["id"])
        with _open(folder(request), path) as file:
            return JSONResponse(_described(path, os.fstat(file.fileno())))

    def content(request: Request) -> Response:
        return _download(folder(request), _path(request.path_params["id"]))

    def linked(request: Request) -> Response:
        signed, _, signature = request.path_params["link"].rpartition(".")
        expected = (_signature(key, signed).encode() for key in front_keys)
        if any(hmac.compare_digest(one, signature.encode()) for one in expected):
            user, id, until = load(urlsafe_b64decode(signed))
            if time() < until:
                return _download(workspace / own_folder(user), _path(id))
        raise RefusedError(404, "not_found", "this link is wrong, or has expired")

    return [
        Route("/v1/files", listing),
        Route("/v1/files/{id:path}/content", content),
        Route("/v1/files/{id:path}", about),
        Route("/files/{link}", linked),
    ]


def links(workspace: Path, request: Request, since: float) -> str:
    """Markdown for the files written since then. A chat front's users have no key to fetch them."""
    visitor = visitor_of(request)
    files = _files(workspace / own_folder(visitor.user), since)
    base = request.url.replace(path=f"{request.scope.get('root_path', '')}/files/", query="")
    lines = []
    for file in islice(files, _MOST_LINKS):
        fields = visitor.user, file["id"], int(time()) + _LINK_SECONDS
        signed = urlsafe_b64encode(dump(fields).encode()).decode()
        name = re.sub(r"([!-/:-@[-`{-~])", r"\\\1", one_line(file["filename"]))
        lines.append(f"- [{name}]({base}{signed}.{_signature(visitor.front_key, signed)})")
    return "\n\n" + "\n".join(lines) if lines else ""


def _signature(key: str, text: str) -> str:
    return hmac.new(key.encode(), f"file {text}".encode(), "sha256").hexdigest()[:32]


def _download(top: Path, path: str) -> Response:
    name = quote(os.fsencode(Path(path).name))
    headers = {
        "content-type": "application/octet-stream",  # a page that a model wrote must not run
        "content-disposition": f"attachment; filename*=UTF-8''{name}",
        "x-content-type-options": "nosniff",
    }
    return StreamingResponse(_pieces(_open(top, path)), headers=headers)


def _files(top: Path, since: float = 0) -> Iterator[Json]:
    with suppress(FileNotFoundError):  # no job has written one yet
        for folder, _, names, opened in os.fwalk(top):
            for path in (Path(folder, name) for name in sorted(names)):
                with suppress(OSError):  # it has just been deleted
                    status = os.stat(path.name, dir_fd=opened, follow_symlinks=False)
                    is_ours = path.name.startswith(".pentabus-") or is_placeholder(path)
                    if stat.S_ISREG(status.st_mode) and not is_ours and status.st_mtime >= since:
                        yield _described(str(path.relative_to(top)), status)


def _described(path: str, status: os.stat_result) -> Json:
    return {
        "id": f"file-{urlsafe_b64encode(os.fsencode(path)).decode().rstrip('=')}",
        "object": "file",
        "filename": os.fsencode(path).decode(errors="replace"),
        "bytes": status.st_size,
        "created_at": int(status.st_mtime),
        "purpose": "assistants_output",
        "status": "processed",
    }


def _path(id: str) -> str:
    """A reply names a file by its path, so that serves as an id too."""
    with suppress(ValueError):
        if id.startswith("file-") and "." not in id and "/" not in id:
            return os.fsdecode(urlsafe_b64decode(id.removeprefix("file-") + "=="))
    return id


def _open(top: Path, path: str) -> BufferedReader:
    """Follow no link on the way: the user's commands can make one at any moment."""
    with suppress(OSError, ValueError), ExitStack() as stack:
        opened, parts = None, path.split("/")
        for name in (str(top), *parts) if ".." not in parts else ():
            opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=opened)
            stack.callback(os.close, opened)
        if opened and stat.S_ISREG(os.fstat(opened).st_mode) and not is_placeholder(top / path):
            return os.fdopen(os.dup(opened), "rb")
    shown = os.fsencode(path).decode(errors="replace")
    raise RefusedError(404, "not_found", f'you have no file "{shorten(shown, 200)}"')


def _pieces(file: BufferedReader) -> Iterator[bytes]:
    with file:
        while piece := file.read(MIB):
            yield piece
