"""`AgentJob`: a blocking handle on one of an Agent's jobs, whose results have its `output_type`."""

from collections.abc import Callable
from typing import Generic

from pentabus.client.blocking import Job
from pentabus.shared.result import Output, Result


class AgentJob(Job, Generic[Output]):
    def __init__(self, job: Job, typed: Callable[[Result], Result[Output]]) -> None:
        super().__init__(job._client, job._job)
        self._typed = typed

    def wait(self, timeout: float | None = None) -> Result[Output]:
        return self._typed(super().wait(timeout))
