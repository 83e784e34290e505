"""Settings of the jobs that the Coordinator submits on a cron schedule."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pentabus.shared.errors import InputError
from pentabus.shared.plan import Arguments
from pentabus.shared.plans.cron import following
from pentabus.shared.plumbing.validation import Strict


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):  # it begins the ids of its jobs
        raise ValueError("a schedule's name is up to 100 letters, digits and _ . -")
    return name


ScheduleName = Annotated[str, AfterValidator(_checked_name)]


class Timing(Strict):
    cron: str = Field(max_length=500)
    timezone: str = "UTC"

    @model_validator(mode="after")
    def _comes_due(self) -> Self:
        self.cron = " ".join(self.cron.split())
        try:
            following(self.cron, self.timezone, 0)
        except InputError as error:
            raise ValueError(str(error)) from None
        return self


class ScheduleSettings(Timing):
    job: Path | None = None  # a job's file, from beside the settings
    goal: str | None = None
    inputs: Arguments = Field(default_factory=dict)  # on top of the job's own

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.job is None) == (self.goal is None):
            raise ValueError("give either a job's file in `job`, or a `goal`")
        return self
