"""The Coordinator's process: stand by, take the lead, then read, decide and commit in batches."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from pentabus.coordinator.inbox import Command, Resume, Submit
from pentabus.coordinator.scheduler.core import Scheduler
from pentabus.coordinator.scheduler.effects import Effects
from pentabus.coordinator.scheduler.runs import break_cycles
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.storage.intake import Arrival, Intake
from pentabus.coordinator.storage.lease_renewer import LeaseRenewer
from pentabus.coordinator.storage.store import DeposedError, LeaderStore
from pentabus.coordinator.storage.writes import commands_for
from pentabus.shared.errors import BusError, describe
from pentabus.shared.events import Event
from pentabus.shared.messages import MESSAGES, PRIVATE_LEADER, Failed, Message, Report
from pentabus.shared.plans.schedules import declared
from pentabus.shared.redis.bus import process_name, read_catalog, spread
from pentabus.shared.redis.connection import Connection, Entry, log
from pentabus.shared.settings import Settings
from pentabus.shared.settings.telemetry import telemetry_imports

if TYPE_CHECKING:
    from pentabus.coordinator.telemetry.metrics import Metrics
    from pentabus.coordinator.telemetry.traces import Traces

_STATUS_SECONDS = 5  # between `fleet.status` events, while their figures change
_QUIET_STATUS_SECONDS = 60
_JOBS_PER_LOAD = 100


class _PoisonError(Exception):
    """A message or a job broke the scheduler, whose state can no longer be trusted."""


class Coordinator:
    def __init__(
        self,
        settings: Settings,
        on_events: Callable[[list[Event]], None] | None = None,
        *,
        standing: bool = True,
    ) -> None:
        self.name = process_name("coordinator" if standing else PRIVATE_LEADER + "coordinator")
        self._settings = settings
        self._on_events = on_events or (lambda events: None)
        self._standing = standing
        self._declared = declared(settings) if standing else []
        self._store = LeaderStore(Connection(settings.redis), self.name)
        self._tick = min(settings.redis.lease_seconds / 8, 1)
        self._poison: dict[str, str] = {}  # inbox entries and tokens that broke the scheduler
        self._broken: dict[str, list[str]] = {}  # by job: the errors that it has caused there
        self._stopped = threading.Event()
        self._interrupt: Callable[[], object] = lambda: None
        self._metrics: Metrics | None = None
        self._observers: list[Metrics | Traces] = []
        with telemetry_imports():
            if standing and settings.telemetry.metrics_port:
                from pentabus.coordinator.telemetry import metrics

                self._metrics = metrics.Metrics(settings)
                self._observers.append(self._metrics)
            if settings.telemetry.otlp_endpoint:
                from pentabus.coordinator.telemetry import traces

                self._observers.append(traces.Traces(settings))

    def stop(self) -> None:
        """Resign, and make `run` or `take_part` return. Any thread may call it."""
        self._stopped.set()
        with suppress(RuntimeError):  # the event loop has already closed
            self._interrupt()

    async def run(self, ready: Callable[[], None] = lambda: None) -> None:
        """Lead or stand by until stopped. `ready` is called once Redis has accepted us."""
        try:
            await self.take_part(ready)
        finally:
            await self.close()

    async def take_part(self, ready: Callable[[], None] = lambda: None) -> None:
        """As `run`, but keep the connections. It may be called again on the same event loop."""
        loop = asyncio.get_running_loop()
        serving = asyncio.create_task(self._serve(ready))
        self._interrupt = lambda: loop.call_soon_threadsafe(serving.cancel)
        try:
            if not self._stopped.is_set():
                await serving
        except asyncio.CancelledError:
            if not self._stopped.is_set():
                raise
        finally:
            serving.cancel()
            with suppress(BusError, TimeoutError):
                async with asyncio.timeout(1):
                    await self._store.resign()
            self._stopped.clear()

    async def close(self) -> None:
        if "_renewer" in vars(self):
            self._renewer.close()
        await self._store.redis.close()
        for observer in self._observers:
            await asyncio.to_thread(observer.close)

    @cached_property
    def _renewer(self) -> LeaseRenewer:
        return LeaseRenewer(self._store)

    async def _serve(self, ready: Callable[[], None]) -> None:
        store, redis = self._store, self._store.redis
        if not store.epoch:  # it has been checked if we have led before
            await redis.retry(redis.check)
        for risk in await redis.risks() if self._standing else ():
            log.warning(risk)
        ready()
        if self._standing:
            await store.declare(self._declared)
        while True:
            if not await store.lead():
                self._announce_role(None)
                self._notice(f"{self.name} stands by: another Coordinator leads")
                while not await store.lead():
                    await asyncio.sleep(min(self._tick / 2, 0.2))
            try:
                await self._lead(await self._rebuild())
            except DeposedError:
                log.warning(
                    "Redis does not hold this Coordinator's last commit: another one has taken "
                    "over, or Redis has lost data. Going on from what Redis holds"
                )
            except _PoisonError:
                log.exception("a message or a job broke the scheduler; it alone fails")
                await asyncio.sleep(self._tick / 4)

    async def _rebuild(self) -> Scheduler:
        store = self._store
        scheduler = Scheduler(self._settings, store.epoch)
        # A job that breaks the scheduler even as it fails is left out, and stays in Redis.
        shut_out = {job for job, errors in self._broken.items() if len(errors) > 1}
        holds, variables, fleet = await store.fleet()
        scheduler.restore_fleet([h for h in holds if h.job not in shut_out], variables, fleet)
        scheduler.restore_schedules(*await store.schedules())
        if self._declared and not any(one.declared for one in scheduler.state.schedules.values()):
            await store.declare(self._declared)  # Redis may have come back empty
        ids, snapshots = [id for id in await store.live_jobs() if id not in shut_out], []
        for start in range(0, len(ids), _JOBS_PER_LOAD):
            with self._renewer.busy():
                snapshots += await store.snapshots(ids[start : start + _JOBS_PER_LOAD])
            await store.sweep()  # renew the leader's lease during a long load
        snapshots.sort(key=lambda snapshot: snapshot.record.submitted_at)
        with self._deciding(scheduler):
            for snapshot in snapshots:
                scheduler.restore_job(snapshot)
            for job, errors in self._broken.items():
                scheduler.give_up(job, errors[0], store.now)
        scheduler.state.heard_until = 0
        await self._refresh_fleet(scheduler)
        self._announce_role(scheduler.state)
        self._notice(f"{self.name} leads, with {scheduler.state.unfinished} unfinished jobs")
        return scheduler

    async def _lead(self, scheduler: Scheduler) -> None:
        """The leader's loop: run the periodic checks, commit the effects, read the next batch."""
        store, keys = self._store, self._store.keys
        swept_at, status_at, figures = store.now, store.now - _STATUS_SECONDS + self._tick, None
        intake = Intake(self._settings.limits, self._poison, scheduler.state.jobs)
        arrivals: list[Arrival] = []
        reports: list[Entry] = []
        while True:
            if not swept_at <= store.now < swept_at + self._tick:
                workers, swept_at = await store.sweep(), store.now
                with self._deciding(scheduler):
                    scheduler.set_workers(workers)
                    scheduler.review(swept_at)
                    # The Coordinator inside a run fires schedules only if standing workers exist.
                    if self._standing or not all(worker.private for worker in workers):
                        scheduler.fire(swept_at)
                if self._metrics:
                    self._metrics.gauge(scheduler.state, scheduler.status())
                if swept_at >= status_at + _STATUS_SECONDS:
                    latest = scheduler.status()
                    if latest != figures or swept_at >= status_at + _QUIET_STATUS_SECONDS:
                        status_at, figures = swept_at, latest
                        scheduler.state.emit("fleet.status", None, data=figures)

            with self._deciding(scheduler):
                effects = scheduler.flush(store.now)
                writes = [
                    *commands_for(effects, keys, self._settings, store.now, store.full),
                    *spread("XDEL", keys.inbox, [arrival.entry for arrival in arrivals]),
                    *spread("XDEL", keys.reports, [id for id, _ in reports]),
                ]
            await store.commit(writes, effects.revoked)
            if self._observers:
                self._observe(scheduler.state, effects)
            for job in effects.retired:
                break_cycles(job)
                self._broken.pop(job.id, None)
            if effects.events:
                self._show(effects.events)

            due = min(swept_at + self._tick, scheduler.next_timer() or swept_at + self._tick)
            busy = bool(scheduler.state.attempts)
            block = min(due - store.now, intake.patience())
            inbox, reports = await store.read(
                block, after=intake.after, expectant=scheduler.expects_outcomes()
            )
            with self._renewer.busy():
                arrivals = intake.take(inbox, store.now, busy)
                await self._apply_batch(scheduler, arrivals, reports)
            sent = [int(arrival.entry.partition("-")[0]) / 1000 for arrival in arrivals]
            scheduler.state.heard_until = max(sent, default=0) if inbox else store.now

    @contextmanager
    def _deciding(self, scheduler: Scheduler) -> Iterator[None]:
        """Keep the lease while the scheduler works, and blame an error on the job in hand."""
        try:
            with self._renewer.busy():
                yield
        except Exception as error:
            if job := scheduler.state.suspect:
                fault = f"the Coordinator could not handle it: {describe(error)}"
                self._broken.setdefault(job, []).append(fault)
            raise _PoisonError from error

    async def _apply_batch(
        self, scheduler: Scheduler, arrivals: list[Arrival], reports: list[Entry]
    ) -> None:
        store, state = self._store, scheduler.state
        commands = {arrival.entry: arrival.command for arrival in arrivals}
        new_worker = any(_may_bring_worker(state, *pair) for pair in commands.items())
        if new_worker or any(b"roster" in fields for _, fields in reports):
            await self._refresh_fleet(scheduler)
        # A job that has left memory may still be in Redis, and then its id is taken.
        named = {command.job for entry, command in commands.items() if command.job != entry}
        absent = [job for job in named if job and job not in state.jobs]
        retired = {s.record.id: s for s in await store.snapshots(absent)} if absent else {}
        if retired:
            await store.sweep()  # raises if deposed: these may be the new leader's live jobs

        suspect = ""
        try:
            for arrival in arrivals:
                suspect, command = arrival.entry, arrival.command
                job, receipt = retired.get(command.job), arrival.receipt
                scheduler.command(suspect, command, store.now, retired=job, receipt=receipt)
            for id, fields in reports:
                worker, at, messages = _decode(id, fields)
                for message in messages:
                    suspect = message.token
                    if self._poison and (error := self._poison.get(suspect)):
                        message = Report(suspect, Failed(error))
                    scheduler.receive(worker, message, at)
        except Exception as error:
            await store.sweep()  # raises if deposed: then stale state is at fault, not a message
            self._poison[suspect] = f"the Coordinator could not handle it: {describe(error)}"
            raise _PoisonError from error

    async def _refresh_fleet(self, scheduler: Scheduler) -> None:
        redis = self._store.redis
        scheduler.set_catalog(await redis.retry(read_catalog, redis))
        scheduler.set_workers(await self._store.sweep())

    def _announce_role(self, state: State | None) -> None:
        """Tell telemetry that this Coordinator leads, with this state, or stands by."""
        for observer in self._observers:
            observer.lead(state)
        try:
            if self._metrics:
                self._metrics.listen()
        except OSError as error:  # a standby on the leader's host gets the port when it takes over
            config = self._settings.telemetry
            log.warning("no metrics at %s:%s: %s", config.metrics_host, config.metrics_port, error)

    def _observe(self, state: State, effects: Effects) -> None:
        for observer in self._observers:
            try:
                observer.observe(state, effects)
            except Exception:
                log.exception("events were committed, but telemetry could not take them")

    def _show(self, events: list[Event]) -> None:
        try:
            self._on_events(events)
        except Exception:
            log.exception("events were committed, but could not be shown")

    def _notice(self, text: str) -> None:
        if self._standing:
            self._show([Event("fleet.notice", self._store.now, text=text)])


def _may_bring_worker(state: State, entry: str, command: Command) -> bool:
    """A job with an id of its own may also be taking over from a worker that has died."""
    if not (isinstance(command, Submit | Resume) and (private := command.private)):
        return False
    return command.job != entry or all(worker.name != private.queue for worker in state.workers)


def _decode(id: bytes, fields: dict[bytes, bytes]) -> tuple[str, float, list[Message]]:
    try:
        worker, at = fields[b"worker"].decode(), float(fields[b"at"])
        return worker, at, MESSAGES.decode(fields[b"messages"])
    except (KeyError, ValueError):
        if b"roster" not in fields:
            log.warning("entry %s of the reports is not from a worker; skipped", id.decode())
        return "", 0, []
