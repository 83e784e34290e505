"""Whose a job is, and whether two jobs of one id are the same job."""

import json
from hashlib import sha256

from pentabus.shared.errors import IdTakenError
from pentabus.shared.plan import JobSpec
from pentabus.shared.records import JobRecord
from pentabus.shared.values import JsonText, load

LOCAL_USER = "default"  # whom the command line acts for
_MAY_DIFFER = {"secrets", "start_at"}  # a retry may bring a new token, or count from a later now


def is_guest(user: str | None) -> bool:
    """Say whether a job is for somebody other than the operator, so its model is kept apart."""
    return user not in (None, LOCAL_USER)


def digest_of(job: JobSpec) -> str:
    fields = job.model_dump(mode="json", exclude_defaults=True, exclude=_MAY_DIFFER)
    return sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]


def check_same(job: JobSpec, record: JobRecord, spec: JobSpec, inputs: JsonText) -> None:
    """Refuse a job unless it is the one that was stored under its id."""
    if record.digest:
        same = record.digest == digest_of(job)
    else:  # stored by 0.2.0, which knew no job without a user, and kept no plan as it was sent
        first = spec.model_copy(update={"inputs": load(inputs), "user": spec.user or LOCAL_USER})
        again = job.model_copy(update={"plan": [], "user": job.user or LOCAL_USER})
        same = digest_of(first) == digest_of(again)
    if not same:
        raise IdTakenError(record.id)
