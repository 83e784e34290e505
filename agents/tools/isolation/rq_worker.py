"""An RQ worker that runs a call at most once, only with a valid token, and can always kill it.

If RQ ran the job itself, the job could swallow its timeout and leave child processes behind. So RQ
only queues and delivers, and this class forks and supervises.
"""

import multiprocessing
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import redis
from redis.crc import key_slot
from rq import Queue
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.worker import BaseWorker, WorkerStatus

from pentabus.agents.tools.isolation import KEY_TTL_SECONDS, ORDER, Order, child
from pentabus.agents.tools.toolbox import Tool
from pentabus.shared.errors import describe
from pentabus.shared.keys import Keys
from pentabus.shared.messages import MESSAGE, Failed, Outcome, Report
from pentabus.shared.redis.connection import (
    FAULTS,
    Word,
    check_format,
    copied_reply,
    log,
    open_client,
    read_script,
    waiting_for_replicas,
)
from pentabus.shared.settings import Settings

T = TypeVar("T")

_POLL_SECONDS = 0.1  # how often a running call's token is checked
_DEQUEUE_SECONDS = 2
_SOCKET_SECONDS = _DEQUEUE_SECONDS + 10  # as RQ sets it, but only on later connections
# Reads the running call's process group, and kills it if this worker dies and so closes the pipe.
_WATCHDOG = 'while read -r line; do group=$line; done; [ -z "$group" ] || kill -KILL "-$group"'
_STOPPED = Failed("stopped before it ended", cause="stopped")


class RqWorker(BaseWorker):
    def __init__(self, settings: Settings, tools: Mapping[str, Tool], queues: Sequence[str]):
        self._settings, self._tools, self._pool_pid = settings, tools, os.getpid()
        self._keys = Keys(settings.redis.namespace)
        self._lease = settings.redis.lease_seconds
        super().__init__(
            queues,
            connection=self._connect(),
            serializer=JSONSerializer,
            worker_ttl=_DEQUEUE_SECONDS + 15,  # from which RQ derives how long a read blocks
            prepare_for_work=False,
        )

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # until RQ sets its own handler
        self.hostname, self.pid = os.uname().nodename, os.getpid()
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG], bufsize=0, stdin=subprocess.PIPE, start_new_session=True
        )
        assert watchdog.stdin
        self._watchdog = watchdog.stdin
        with suppress(StopRequested):  # a signal that arrived as it was exiting
            self.work(logging_level="ERROR")

    def subscribe(self) -> None:
        """Skip RQ's pub/sub commands: a stop is stored in Redis, so that it cannot be missed."""

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        self._retry(self._send_heartbeat)

    def execute_job(self, job: Job, queue: Queue) -> None:
        self._retry(lambda: self.set_state(WorkerStatus.BUSY))
        self._retry(lambda: self.connection.lrem(queue.intermediate_queue_key, 1, job.id))
        order = ORDER.decode(job.args[0])
        token = order.assignment.token
        start = [order.worker, round(self._lease * 1000), token, MESSAGE.encode(order.started)]
        tool = self._tools.get(job.func_name or "")
        outcome: Outcome = _STOPPED
        if self._retry(lambda: self._relay(order, b"")):
            if tool is None:
                outcome = Failed(f'the isolated worker has no tool "{job.func_name}"; restart it')
            elif self._retry(lambda: self._start(start)):
                outcome = self._run(tool, order)
        self._retry(lambda: self._relay(order, MESSAGE.encode(Report(token, outcome))))

    def _start(self, arguments: Sequence[Any]) -> bool:
        keys, settings = [self._keys.leases, self._keys.reports], self._settings.redis
        if not settings.replicas:
            return bool(self._script("start", keys, arguments)[0])
        pipeline: Any = self.connection.pipeline(transaction=False)
        pipeline.eval(read_script("start")[0].decode(), len(keys), *keys, *arguments)
        for words in waiting_for_replicas(settings):
            pipeline.execute_command(*words)
        return bool(copied_reply(pipeline.execute(raise_on_error=False), settings)[0])

    def _run(self, tool: Tool, order: Order) -> Outcome:
        reading, writing = os.pipe()
        process = multiprocessing.get_context("fork").Process(
            target=child.run_call,
            args=(self._settings, tool, order, self.connection, writing, self._watchdog),
        )
        process.start()
        os.close(writing)
        deadline = time.monotonic() + order.seconds

        def kill(*_: object) -> None:
            process.kill()  # first, as it may not have made its group yet
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid or 0, signal.SIGKILL)

        signal.signal(signal.SIGALRM, kill)  # on time, even while a call to Redis hangs
        signal.setitimer(signal.ITIMER_REAL, min(order.seconds, 1e8))
        try:
            outcome = self._watch(order, reading, process.is_alive)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            kill()
            process.join()
            self._watchdog.write(b"\n")
            os.close(reading)
        if outcome:
            return outcome
        if time.monotonic() >= deadline:
            return Failed(f"{tool.name} timed out after {order.seconds:g} s", True, "timeout")
        code = process.exitcode or 0
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return Failed(f"the process of {tool.name} {how}; its outcome is unknown", True, "timeout")

    def _watch(self, order: Order, pipe: int, alive: Callable[[], bool]) -> Outcome | None:
        """Relay the call's messages until it ends or is stopped. None if its process dies first."""
        pending, beat_at = bytearray(), time.monotonic()
        while True:
            running, notes = alive(), []
            ready = select.select([pipe], [], [], _POLL_SECONDS if running else 0)[0]
            data = os.read(pipe, 1 << 20) if ready else b""
            if not data and not running:
                return None
            pending += data
            if b"\n" in data:
                *notes, pending = pending.split(b"\n")
                if isinstance(last := MESSAGE.decode(bytes(notes[-1])), Report):
                    with suppress(*FAULTS):
                        for note in notes[-2:-1]:  # the last report of progress
                            self._relay(order, bytes(note))
                    return last.outcome
            elif data:
                continue
            elif ready:  # it has closed the pipe, and is probably exiting
                time.sleep(_POLL_SECONDS / 10)
            try:
                message = bytes(notes[-1]) if notes else None
                if time.monotonic() > beat_at + self._lease / 4:
                    self._send_heartbeat()
                    message, beat_at = message or b"", time.monotonic()
                if not self._relay(order, message):
                    return _STOPPED
            except FAULTS:  # an outage must not end the call
                self._reconnect()

    def _relay(self, order: Order, message: bytes | None) -> bool:
        token, keys = order.assignment.token, self._keys
        arguments: list[Word] = [self.name, token, order.worker, KEY_TTL_SECONDS]
        arguments += [] if message is None else [message]
        where = [keys.rq_job(token), keys.call(token), keys.leases]
        return bool(self._script("relay", where, arguments))

    def _send_heartbeat(self) -> None:
        if os.getppid() != self._pool_pid:  # the pool has died
            raise SystemExit
        super().heartbeat()
        ttl_ms = round((self._lease + _DEQUEUE_SECONDS) * 1000)
        for name in self.queue_names():
            self.connection.set(self._keys.rq_served(name), 1, px=ttl_ms)

    def _script(self, name: str, keys: list[str], arguments: Sequence[Any]) -> Any:
        return self.connection.eval(read_script(name)[0].decode(), len(keys), *keys, *arguments)

    def _retry(self, call: Callable[[], T]) -> T:
        warned = False
        while True:
            try:
                return call()
            except FAULTS as error:
                if not warned:
                    log.warning("an isolated worker waits for Redis: %s", describe(error))
                warned = True
                time.sleep(min(self._lease / 10, 1))
                self._reconnect()

    def _reconnect(self) -> None:
        if os.getppid() != self._pool_pid:
            raise SystemExit
        with suppress(*FAULTS):
            self.connection = self._connect()

    def _connect(self) -> redis.Redis:
        """Connect to one server, as RQ needs: on a Cluster, the one that holds the namespace."""
        url = self._settings.redis.url or ""
        client = open_client(url, blocking_seconds=_SOCKET_SECONDS)
        try:
            client.exists(self._keys.format)
        except redis.exceptions.MovedError:
            url = url.replace("://", "+cluster://", 1)
            client = open_client(url, blocking_seconds=_SOCKET_SECONDS)
        if isinstance(client, redis.RedisCluster):
            node = client.nodes_manager.get_node_from_slot(key_slot(self._keys.format.encode()))
            client = client.get_redis_connection(node)
        check_format(client.get(self._keys.format), "Redis")
        return client  # type: ignore[no-any-return]
