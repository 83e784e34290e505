"""Read and check what a program submits. Many jobs share one plan, which is checked once."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from pentabus.shared.errors import InputError
from pentabus.shared.jobs import check_job, parse_job, read_job, take_job
from pentabus.shared.limits import Limits
from pentabus.shared.plan import JobSpec
from pentabus.shared.plans.graph import CheckedNode, check_plan
from pentabus.shared.values import Json, JsonText, dump, load

Submission: TypeAlias = JobSpec | Mapping[str, Json] | list[Json] | Path | str

_MOST_PLANS = 32
_LONGEST_PLAN = 100_000  # characters


class Submissions:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._checked = lru_cache(_MOST_PLANS)(self._check)

    def take(self, job: Submission) -> tuple[JobSpec, JsonText]:
        """Return the job and its document, or raise an InputError that names its first fault."""
        if isinstance(job, Path):
            job = read_job(job, self._limits)
        if isinstance(job, str | list):
            job = {"goal" if isinstance(job, str) else "plan": job}
        checked = None
        if not isinstance(job, JobSpec) and isinstance(job.get("plan"), list):
            with suppress(ValueError, InputError):  # `check_job` names the fault
                if len(plan := dump(job["plan"])) <= _LONGEST_PLAN:
                    checked = self._checked(plan)
        spec, text = take_job(job, self._limits, [one.node for one in checked or ()])
        check_job(spec, self._limits, checked=checked)
        return spec, text

    def _check(self, plan: JsonText) -> list[CheckedNode]:
        return check_plan(parse_job(load(plan), self._limits).plan)
