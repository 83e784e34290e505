"""Write to the Coordinator's inbox: submit jobs, send commands, and wait for their receipts."""

from contextlib import suppress

from pentabus.shared.documents import parse_document
from pentabus.shared.errors import BusError, IdTakenError, InputError
from pentabus.shared.jobs import claimed_id
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Private
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.batcher import Batcher
from pentabus.shared.records import PRIVATE
from pentabus.shared.redis.bus import read_snapshots
from pentabus.shared.redis.connection import Connection, Word
from pentabus.shared.users import check_same, digest_of
from pentabus.shared.values import JsonText

_RECEIPT_SECONDS = 15
_PAGE = 1000
_TAKEN, _UNSURE = b"taken", b"unsure"  # see submit.lua


class Inbox:
    def __init__(self, redis: Connection, limits: Limits) -> None:
        self._redis = redis
        self._limits = limits
        self._submissions = Batcher(self._send)
        self._checked = False

    def close(self) -> None:
        self._submissions.close()

    async def check(self) -> None:
        """Make sure, once, that Redis is there and holds a format that this version knows."""
        if not self._checked:
            await self._redis.check()
            self._checked = True

    async def leader(self) -> str | None:
        await self.check()
        name = await self._redis.script("leader", [self._redis.keys.leader])
        return name.decode() if name else None

    async def is_full(self) -> bool:
        return bool(await self._redis.script("full", [self._redis.keys.format]))

    async def submit(
        self, spec: JobSpec, job: JsonText, private: Private | None, dry_run: bool
    ) -> str:
        """Add a job, and return its id. A different job under a taken id is refused."""
        id = spec.id or ""
        fields: list[Word] = ["job", job, "id", id]
        fields += ("private", PRIVATE.encode(private)) if private else ()
        fields += ("dry_run", 1) if dry_run else ()
        await self.check()
        named = self._redis.keys.of_job(id) if id else []
        words = [len(fields), *fields, len(named), *named]
        entry = await self._submissions.add([id and digest_of(spec), *words], len(job))
        if entry == _UNSURE:
            if first := (await read_snapshots(self._redis, [id]))[0]:
                check_same(spec, first.record, first.spec, first.inputs)
            entry = await self._submissions.add(["", *words], len(job))
        if entry == _TAKEN:
            raise IdTakenError(id)
        if entry is None:
            full = "the inbox holds too many entries"
            raise BusError(self._limits.exceeded(full, "inbox_backlog"))
        return id or entry.decode()

    async def command(self, **fields: Word | None) -> str | None:
        """Send a command, and raise if it is refused. If no leader answers, return its entry."""
        redis = self._redis
        words = [word for name, v in fields.items() if v is not None for word in (name, v)]
        await self.check()
        words += "receipt", 1
        if "cancel" in fields or "erase" in fields:  # these free memory
            entry = await redis.copied_script(
                "cancel", [redis.keys.inbox, redis.keys.leader], words
            )
        else:
            entry = await redis.call("XADD", redis.keys.inbox, "*", *words, copied=True)
        key = redis.keys.receipt(entry.decode())
        for _ in range(_RECEIPT_SECONDS):
            for _, receipt in (await redis.retry(redis.read, {key: 0}, 1, 1)).get(key, ()):
                if b"error" in receipt:
                    raise InputError(receipt[b"error"].decode())
                return None
            if await redis.retry(self.leader) is None:
                break
        return str(entry.decode())

    async def receipt(self, entry: str) -> tuple[bool, str | None]:
        """Say whether a command is still in the inbox, and why it was refused, if it was."""
        redis = self._redis
        if await redis.call("XRANGE", redis.keys.inbox, entry, entry):
            return True, None
        found = await redis.call("XRANGE", redis.keys.receipt(entry), "-", "+")
        error = found[0][1].get(b"error") if found else None
        return False, error and error.decode()

    async def holds(self, id: str) -> bool:
        """Say whether a job is still waiting in the inbox."""
        redis, start, wanted = self._redis, "-", id.encode()
        while entries := await redis.call("XRANGE", redis.keys.inbox, start, "+", "COUNT", _PAGE):
            for entry, fields in entries:
                if wanted in (entry, fields.get(b"id")):
                    return True
                if b"id" not in fields and (text := fields.get(b"job")):  # sent with redis-cli
                    document = None
                    with suppress(InputError):
                        document = parse_document(text, self._limits)
                    if claimed_id(document, text) == id:
                        return True
            start = f"({entries[-1][0].decode()}"
        return False

    async def _send(self, jobs: list[list[Word]]) -> list[bytes | None]:
        words = [self._limits.inbox_backlog, *(word for job in jobs for word in job)]
        return list(await self._redis.copied_script("submit", [self._redis.keys.inbox], words))
