"""Reserve tokens and money before a model call, and settle what it really used after it."""

from dataclasses import asdict, replace

from pentabus.coordinator.scheduler import endings
from pentabus.coordinator.scheduler.resources.days import DAY, Day
from pentabus.coordinator.scheduler.resources.rate_limits import RATE, Rate
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError
from pentabus.shared.keys import tag_of
from pentabus.shared.messages import Reserve, Settle, Usage
from pentabus.shared.plan import Budget
from pentabus.shared.records import AttemptRecord, Reservation, Unreported, Waited
from pentabus.shared.settings import BudgetSettings, DailyBudget

_ROUNDING = 1e-9
_DAY_SECONDS = 86_400
_DAY_FIELD = "day:"  # starts the names of users' days in the fleet's hash


def allowed(
    settings: BudgetSettings, asked: Budget | None, base: Budget | None = None
) -> Budget | None:
    """Fill in the defaults of a job's budget, and refuse one that exceeds `budget.max`."""
    if not (asked or base or settings.model_fields_set):
        return None
    most = settings.max.model_dump(exclude_none=True)
    requested = asked.model_dump(exclude_none=True) if asked else {}
    for name, amount in requested.items():
        if amount > most.get(name, amount):
            raise InputError(f"budget.{name} may be at most {most[name]:g} (setting budget.max)")
    amounts = most | (base or settings.default).model_dump(exclude_none=True) | requested
    return Budget(**{name: min(amount, most.get(name, amount)) for name, amount in amounts.items()})


def reserve(state: State, node: NodeRun, attempt: AttemptRecord, request: Reserve) -> bool:
    """Make the reservation if there is room now. If there never will be, the job escalates."""
    job = node.job
    job.spenders.discard(attempt.token)
    day = _today(state, job.spec.user) if job.spec.user else None
    if spent := _exceeded(state, job, day, request.most, request.most):
        if node.definition.role == "memory":  # the job has its result, and can do without
            raise InputError(spent)
        if not job.spenders:  # first let attempts report the replies that were already paid for
            endings.finish(state, job, "escalate", spent)
        return False
    rate = state.rates.setdefault(request.model, Rate())
    by_user = day.reserved if day else Usage()
    if _exceeded(state, job, day, request.most + job.reserved, request.most + by_user):
        return False
    if not rate.has_room(request, state.now):
        if attempt.token not in state.reserving:
            wait = _rate_wait(state, request.model)
            node.state.note_wait(wait)
            state.touch(node)
            state.emit(
                "node.progress", node, worker=attempt.worker, text=f"waits for {wait.reason}"
            )
        return False
    grant(state, node, attempt, request)
    return True


def grant(state: State, node: NodeRun, attempt: AttemptRecord, request: Reserve) -> None:
    job = node.job
    state.touch(node)
    node.state.close_wait(state.now)
    job.spenders.add(attempt.token)
    attempt.reserved = Reservation(request.model, request.most, int(state.now), state.now)
    hold(state, job, request.most)
    if request.rpm or request.tpm:
        state.rates[request.model].count(int(state.now), 1, request.most.tokens)
        _store_rate(state, request.model)


def settle(state: State, node: NodeRun, attempt: AttemptRecord, told: Settle | None = None) -> None:
    """Charge a call. If its usage is unknown, charge the whole reservation as an estimate."""
    if (reservation := attempt.reserved) is None:
        return
    job, most = node.job, reservation.most
    own, pause = node.state, told.pause if told else 0
    if (used := told.used if told else None) is None:
        used = replace(most, estimated=True)
        lost = Unreported(own.attempts, reservation.model, used, bool(told and told.exchange))
        own.unreported = [*(own.unreported or ()), lost]
    state.touch(node)
    attempt.reserved = None
    hold(state, job, Usage(-most.prompt_tokens, -most.completion_tokens, -most.usd))
    if user := job.spec.user:
        day = _today(state, user)
        day.used += used
        state.out.fleet[_DAY_FIELD + tag_of(user)] = DAY.encode(Day(day.number, day.used)).decode()
    job.record.usage = (job.record.usage or Usage()) + used
    state.spent += used
    state.touch_job(job)
    rate = state.rates.setdefault(reservation.model, Rate())
    rate.count(reservation.second, 0, used.tokens - most.tokens)
    if pause:
        rate.paused_until = max(rate.paused_until, state.now + pause)
        state.wake(job.root, rate.paused_until)
        own.note_wait(_rate_wait(state, reservation.model, state.now + pause))
    if pause or rate.sent:
        _store_rate(state, reservation.model)
    state.emit(
        "model.used",
        node,
        attempt=node.state.attempts,
        worker=attempt.worker,
        seconds=reservation.since and round(state.now - reservation.since, 6),
        text=reservation.model,
        data=asdict(used),
    )


def hold(state: State, job: JobRun, most: Usage) -> None:
    """Count a reservation against the job, and against its user's day."""
    job.reserved += most
    if job.spec.user:
        _today(state, job.spec.user).reserved += most


def restore_days(state: State, fleet: dict[str, str]) -> None:
    stored = {name: text for name, text in fleet.items() if name.startswith(_DAY_FIELD)}
    state.days = {name.removeprefix(_DAY_FIELD): DAY.decode(text) for name, text in stored.items()}


def drop_past_days(state: State) -> None:
    for tag, day in list(state.days.items()):
        if day.number < state.now // _DAY_SECONDS and not day.reserved.tokens:
            del state.days[tag]
            state.out.fleet[_DAY_FIELD + tag] = None


def _today(state: State, user: str) -> Day:
    day = state.days.setdefault(tag_of(user), Day())
    if day.number < (number := int(state.now // _DAY_SECONDS)):
        day.number, day.used = number, Usage()
    return day


def _rate_wait(state: State, model: str, until: float | None = None) -> Waited:
    return Waited("rate", f'the rate limit of the model "{model}"', state.now, until)


def _store_rate(state: State, model: str) -> None:
    state.out.fleet[f"rate:{model}"] = RATE.encode(state.rates[model]).decode()


def _exceeded(
    state: State, job: JobRun, day: Day | None, of_job: Usage, of_day: Usage
) -> str | None:
    """Say which budget has no room for that much more: the job's, or that of its user's day."""
    if fault := _no_room(job.record.budget or Budget(), job.record.usage or Usage(), of_job):
        return f"the budget of {fault}"
    if day and (short := _no_room(state.settings.budget.per_user, day.used, of_day)):
        return f"the user's daily budget of {short} (setting budget.per_user)"
    return None


def _no_room(budget: Budget | DailyBudget, used: Usage, most: Usage) -> str | None:
    if budget.tokens is not None and used.tokens + most.tokens > budget.tokens:
        return (
            f"{budget.tokens:,} tokens has no room for a model call of up to "
            f"{most.tokens:,}, with {used.tokens:,} spent"
        )
    if budget.usd is not None and used.usd + most.usd > budget.usd + _ROUNDING:
        return (
            f"${budget.usd:g} has no room for a model call of up to "
            f"${most.usd:.4f}, with ${used.usd:.4f} spent"
        )
    return None
