"""Run cases one at a time, on a fleet that shares no variable, lock or job with any other."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from pentabus.evals.cases import Case
from pentabus.evals.journal import Journal, digest
from pentabus.evals.scores import Score, call_faults, calls_made, ending_faults
from pentabus.fleet import Fleet, open_fleet
from pentabus.shared.errors import ModelError
from pentabus.shared.plan import JobSpec
from pentabus.shared.settings import Settings


async def run_cases(
    cases: Sequence[Case], settings: Settings, journal: Journal, agent: str
) -> AsyncGenerator[Score]:
    """Yield each case's score: from the journal, if it has one for this case and these settings."""
    setup = digest(str(settings.folder), settings.model_dump_json(), agent)
    settings = settings.model_copy(deep=True)
    settings.redis.use_memory()
    settings.schedules = {}
    async with open_fleet(settings, alone=True) as fleet:
        catalog = await fleet.catalog() or {}
        for case in cases:
            case.check_tools(catalog)
        for case in cases:
            key = digest(setup, case.model_dump_json(exclude_unset=True))
            if key not in journal.scores:
                journal.add(key, await _run(fleet, case, agent))
            yield journal.scores[key]


async def _run(fleet: Fleet, case: Case, agent: str) -> Score:
    began = time.monotonic()
    spec = JobSpec(goal=case.goal, inputs=case.inputs, agent=agent, judge=False, archive=False)
    job = await fleet.submit(spec)
    async with aclosing(job.events()) as events:  # type: ignore[type-var]
        async for event in events:
            if event.type == "job.waiting":
                break
    seconds = round(time.monotonic() - began, 3)
    snapshot, exchanges = await job.snapshot(), await job.exchanges()
    await fleet.abandon(job)  # nobody is there to approve or answer
    result, made = snapshot.result(), calls_made(snapshot)
    if result.status == "failed" and exchanges and exchanges[-1].error:
        # A failed model call says nothing about the agent, so it must not be saved as a score.
        raise ModelError(f'case "{case.name}": {exchanges[-1].error}')
    faults = call_faults(case, made)
    faults["wrong_endings"] = await ending_faults(case, result, fleet.settings.limits)
    return Score(
        name=case.name,
        status=result.status,
        output=result.output,
        error=result.error,
        calls=[call.model_dump() for call in made],
        model_calls=len(exchanges),
        prompt_tokens=result.usage.prompt_tokens,
        completion_tokens=result.usage.completion_tokens,
        usd=result.usage.usd,
        seconds=seconds,
        faults={kind: found for kind, found in faults.items() if found},
        unpriced=result.usage.unpriced,
    )
