"""`Client` and `Job`: blocking wrappers that run the async API on a background event loop."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Self

from pentabus.client.async_client import AsyncClient, Submission
from pentabus.client.async_job import AsyncJob
from pentabus.shared.catalog import Catalog
from pentabus.shared.events import Event
from pentabus.shared.messages import WorkerInfo
from pentabus.shared.plan import Node
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.records import Exchange, Schedule
from pentabus.shared.result import Erased, Result
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json


class Client:
    """`AsyncClient` for code that blocks."""

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._client = AsyncClient(url, namespace=namespace, settings=settings)
        self._background = BackgroundLoop()
        self._finalizer = weakref.finalize(self, _close, self._background, self._client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._finalizer()

    def submit(self, job: Submission, *, dry_run: bool = False) -> "Job":
        return Job(self, self._background.call(self._client.submit(job, dry_run=dry_run)))

    def job(self, id: str) -> "Job":
        return Job(self, self._client.job(id))

    def jobs(self) -> list[Result]:
        return self._background.call(self._client.jobs())

    def delete(self, id: str) -> Erased:
        return self._background.call(self._client.delete(id))

    def forget(self, user: str) -> Erased:
        return self._background.call(self._client.forget(user))

    def watch(self) -> Iterator[Event]:
        yield from self._background.iterate(self._client.watch())

    def tools(self) -> Catalog:
        return self._background.call(self._client.tools())

    def workers(self) -> list[WorkerInfo]:
        return self._background.call(self._client.workers())

    def standing(self) -> bool:
        return self._background.call(self._client.standing())

    def variables(self, job: str | None = None) -> dict[str, Json]:
        return self._background.call(self._client.variables(job))

    def set_variable(self, name: str, value: Json) -> None:
        self._background.call(self._client.set_variable(name, value))

    def unset_variable(self, name: str) -> None:
        self._background.call(self._client.unset_variable(name))

    def schedules(self) -> list[Schedule]:
        return self._background.call(self._client.schedules())

    def add_schedule(
        self, name: str, cron: str, job: Submission, *, timezone: str = "UTC", replace: bool = False
    ) -> None:
        adding = self._client.add_schedule(name, cron, job, timezone=timezone, replace=replace)
        self._background.call(adding)

    def pause_schedule(self, name: str) -> None:
        self._background.call(self._client.pause_schedule(name))

    def resume_schedule(self, name: str) -> None:
        self._background.call(self._client.resume_schedule(name))

    def remove_schedule(self, name: str) -> None:
        self._background.call(self._client.remove_schedule(name))


class Job:
    """`AsyncJob` for code that blocks."""

    def __init__(self, client: Client, job: AsyncJob) -> None:
        self.id = job.id
        self._client = client  # keeps its loop running
        self._background = client._background
        self._job = job

    def status(self) -> Result:
        return self._background.call(self._job.status())

    def wait(self, timeout: float | None = None) -> Result:
        return self._background.call(self._job.wait(timeout))

    def events(self, after: str | None = None) -> Iterator[Event]:
        yield from self._background.iterate(self._job.events(after))

    def archived(self, timeout: float | None = None) -> bool:
        return self._background.call(self._job.archived(timeout))

    def plan(self) -> list[Node]:
        return self._background.call(self._job.plan())

    def published(self) -> dict[str, Json]:
        return self._background.call(self._job.published())

    def cancel(self, by: str | None = None, *, force: bool = False) -> None:
        self._background.call(self._job.cancel(by, force=force))

    def resume(
        self,
        budget: Mapping[str, float] | None = None,
        *,
        secrets: Mapping[str, str] | None = None,
        failed: bool = False,
    ) -> None:
        self._background.call(self._job.resume(budget, secrets=secrets, failed=failed))

    def signal(self, name: str, value: Json = None, *, id: str | None = None) -> None:
        self._background.call(self._job.signal(name, value, id=id))

    def exchanges(self) -> list[Exchange]:
        return self._background.call(self._job.exchanges())

    def steer(self, text: str) -> None:
        self._background.call(self._job.steer(text))

    def approve(
        self,
        node: str,
        by: str | None = None,
        *,
        input: Mapping[str, Json] | None = None,
        since: float | None = None,
    ) -> None:
        self._background.call(self._job.approve(node, by, input=input, since=since))

    def reject(
        self,
        node: str,
        reason: str | None = None,
        by: str | None = None,
        *,
        since: float | None = None,
    ) -> None:
        self._background.call(self._job.reject(node, reason, by, since=since))

    def answer(
        self, node: str, text: str, by: str | None = None, *, since: float | None = None
    ) -> None:
        self._background.call(self._job.answer(node, text, by, since=since))


def _close(background: BackgroundLoop, client: AsyncClient) -> None:
    background.close(client.close())
