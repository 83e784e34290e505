"""Store large outputs beside their job, in Redis or outside it, and fill in their handles.

Each Redis call moves one output, so none grows with the job.
"""

import asyncio
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from secrets import token_hex
from typing import Any, TypeVar

from pentabus.shared.errors import BusError, PentabusError, SettingsError, UnknownJobError, describe
from pentabus.shared.handles import Handle, filled, handles_in, has_handles
from pentabus.shared.redis import bus
from pentabus.shared.redis.connection import Connection
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import JsonText

T = TypeVar("T")

LARGEST_INLINE = 64 * 1024  # characters of an output that travels through the Coordinator
_START = 200
_AT_ONCE = 2  # Redis would serve hundreds of these in one go, and everybody else after them
_FOLDER = re.compile(r"\d+-\d+~.+")  # a job's inbox entry and its id
_JOBS_PER_READ = 256


class StoreError(PentabusError):
    """The store that `outputs.url` names cannot be used, or lacks an output."""


class Outputs:
    def __init__(self, redis: Connection, settings: Settings) -> None:
        self._redis = redis
        self._settings = settings
        self._sending = asyncio.Semaphore(_AT_ONCE)

    async def put(self, job: str, entry: str, output: JsonText) -> JsonText:
        """Store an output, and return its handle. It is safe to call again."""
        data, config, keys = output.encode(), self._settings.outputs, self._redis.keys
        digest = sha256(data).hexdigest()
        outside = bool(config.url) and len(data) > config.redis_bytes
        if outside:
            await self._own([f"{entry}~{job}"])
            await self._use(self._write, f"{entry}~{job}", digest, data)
        else:
            where = [keys.job(job), keys.outputs(job)]
            async with self._sending:
                await self._redis.copied_script("store", where, [digest, data])
        start = output[:_START].replace("\n", " ")
        return str(Handle("store" if outside else "redis", digest, len(data), start))

    async def mend(self, job: str, entry: str, text: JsonText, output: JsonText) -> None:
        """Store an output again if a failover lost it before its handle was reported."""
        key = self._redis.keys.outputs(job)
        for handle in handles_in(text):
            if handle.place == "redis" and not await self._redis.call(
                "HEXISTS", key, handle.digest
            ):
                await self.put(job, entry, output)

    async def fill(self, job: str, entry: str, text: JsonText) -> JsonText:
        if not has_handles(text):
            return text
        return filled(text, {h: await self._get(job, entry, h) for h in set(handles_in(text))})

    async def fill_snapshot(self, snapshot: Snapshot) -> Snapshot:
        for node in snapshot.nodes.values():
            if node.output and has_handles(node.output):
                node.output = await self.fill(
                    snapshot.record.id, snapshot.record.entry, node.output
                )
        return snapshot

    async def remove_orphans(self) -> None:
        """Delete the outputs of our jobs that have left Redis. Other fleets may share the store."""
        if not self._settings.outputs.url:
            return
        key, listed = self._redis.keys.output_folders, await self._use(self._list)
        own = {folder.decode() for folder in await self._redis.call("SMEMBERS", key)}
        folders = sorted(own.union(listed))
        for start in range(0, len(folders), _JOBS_PER_READ):
            page = folders[start : start + _JOBS_PER_READ]
            records = await bus.read_records(self._redis, [f.partition("~")[2] for f in page])
            live = {f"{record.entry}~{record.id}" for record in records if record}
            await self._own(live - own)  # written by 0.2.0, or while Redis was full
            for folder in own.intersection(page) - live:
                await self._use(self._remove, folder)
                await self._redis.call("SREM", key, folder)

    async def _own(self, folders: Collection[str]) -> None:
        if folders:
            with suppress(BusError):  # the next sweep tries again
                await self._redis.call("SADD", self._redis.keys.output_folders, *folders)

    async def _get(self, job: str, entry: str, handle: Handle) -> JsonText:
        data: bytes | None
        if handle.place == "store":
            data = await self._use(self._read, f"{entry}~{job}", handle.digest)
        else:
            data = await self._redis.call("HGET", self._redis.keys.outputs(job), handle.digest)
        if data is None and await self._redis.call("EXISTS", self._redis.keys.job(job)):
            raise StoreError(f'a large output of the job "{job}" has been deleted')
        if data is None:
            raise UnknownJobError(f'the job "{job}" left Redis while it was being read')
        return data.decode()

    async def _use(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await asyncio.to_thread(function, *arguments)
        except PentabusError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise StoreError(f"cannot use the store of outputs.url: {describe(error)}") from error

    def _write(self, folder: str, digest: str, data: bytes) -> None:
        files, root = self._store
        path = f"{root}/{folder}/{digest}"
        if "file" not in files.protocol:
            files.pipe_file(path, data)
            return
        files.makedirs(f"{root}/{folder}", exist_ok=True)
        # Another node with the same output may be reading it, so never show half a file.
        files.pipe_file(partial := f"{path}.{token_hex(8)}", data)
        _sync(partial)
        files.mv(partial, path)
        _sync(f"{root}/{folder}")

    def _read(self, folder: str, digest: str) -> bytes | None:
        files, root = self._store
        try:
            return bytes(files.cat_file(f"{root}/{folder}/{digest}"))
        except FileNotFoundError:
            return None

    def _list(self) -> list[str]:
        files, root = self._store
        files.invalidate_cache()
        folders = files.ls(root, detail=False) if files.exists(root) else []
        return list(filter(_FOLDER.fullmatch, (path.rpartition("/")[2] for path in folders)))

    def _remove(self, folder: str) -> None:
        files, root = self._store
        with suppress(FileNotFoundError):
            files.rm(f"{root}/{folder}", recursive=True)

    @cached_property
    def _store(self) -> tuple[Any, str]:
        """The file system, and the namespace's folder in it."""
        config = self._settings.outputs
        if not (url := config.url):
            raise SettingsError(
                "this job has outputs outside Redis; set outputs.url as its fleet does"
            )
        try:
            from fsspec.core import url_to_fs

            where = url if "://" in url else str(self._settings.folder / url)
            files, root = url_to_fs(where, **config.options)
        except ImportError as error:
            raise SettingsError(
                f"outputs.url needs a library ({error}); pip install '.[s3]'"
            ) from None
        return files, f"{root.rstrip('/')}/{self._redis.settings.namespace}.outputs"


def _sync(path: str) -> None:
    """An output must be on disk before Redis has its handle there."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
