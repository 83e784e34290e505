"""The parameters of the commands to a job, shared by JSON-RPC and the dashboard's API."""

from typing import Any

from pydantic import Field, create_model

from pentabus.shared.plan import Budget, Secrets
from pentabus.shared.plumbing.validation import Strict


def command_models(base: type[Strict], by: tuple[Any, Any]) -> dict[str, type[Strict]]:
    """Return a subclass of `base` for each command. `by` is that field's type and default."""
    text = (str | None, None)
    decision = {"by": by, "node": str, "since": (float | None, None)}
    fields: dict[str, dict[str, Any]] = {
        "approve": {**decision, "input": (dict[str, Any] | None, None)},
        "reject": {**decision, "reason": text},
        "answer": {**decision, "text": str},
        "cancel": {"by": by, "force": (bool, False)},
        "resume": {
            "budget": (Budget, Field(default_factory=Budget)),
            "secrets": (Secrets, Field(default_factory=dict)),
            "failed": (bool, False),
            "key": text,
        },
        "signal": {"name": str, "value": (Any, None), "key": text},
        "steer": {"text": str, "key": text},
    }
    return {name: create_model(name, __base__=base, **own) for name, own in fields.items()}
