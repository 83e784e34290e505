"""The HTTP front door: the OpenAI API, AG-UI, A2A and MCP. It may import any front end but `cli`.

`gate.py` admits a request, a protocol's adapter translates it, `jobs.py` starts or answers a job,
and `replies.py` follows that job until it ends or asks a person.
"""

from typing import TYPE_CHECKING, Any

from pentabus.shared.errors import InputError
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.settings.serve import ServeSettings
from pentabus.shared.values import Json

if TYPE_CHECKING:
    from pentabus.agent import Agent
    from pentabus.serve.application import Application

__all__ = ["app"]


def app(agent: "Agent[Any]", **settings: Json) -> "Application":
    """Serve one Agent as an ASGI app. Keywords replace the keys under `serve` in its settings."""
    check_extra()
    from pentabus.serve.application import Application
    from pentabus.serve.jobs import Served

    own = agent.settings.model_copy()
    own.serve = validate(ServeSettings, own.serve.model_dump() | settings, "serve")
    name = agent.name or "default"
    served = Served({name: "default"}, agent.output_schema)
    return Application(own, served, lambda: agent.open_fleet(service=f"serve.{name}"))


def check_extra(name: str = "serve") -> None:
    from importlib.util import find_spec

    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise InputError(f"serving over HTTP needs its extra; type: pip install '.[{name}]'")
