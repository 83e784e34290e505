"""Share with the other workers what one has learnt of a server from its refusals."""

from hashlib import sha256

from pentabus.agents.models.account import Account
from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json, dump, load

_KEPT_SECONDS = 3600  # so that a server that has been put right gets another try
# Fields of Dialect. Not `images` or `pdfs`: those fail a job, so a new worker must try for itself.
_SHARED = (
    *("api", "structure", "tools", "limit_field", "temperature", "reasoning", "caching"),
    *("stream", "stream_options", "takes_thoughts", "opens_in_thought"),
    *("needed_output", "most_output", "modest_output"),
)
# Settings that change what a server is sent. After a change of one, all is learnt anew.
_SETTINGS = {"name", "base_url", "server", "api", "structured_output", "native_tools", "options"}


async def fetch(account: Account, model: ModelSettings) -> None:
    stored = load(await account.read_lessons(_name(model)) or "{}")
    model.learnt.update(_shareable(stored) | model.learnt)


async def publish(account: Account, model: ModelSettings, before: dict[str, Json]) -> None:
    """Store the lessons if there are more than `before`."""
    if not account.stand_in and (lessons := _shareable(model.learnt)) != _shareable(before):
        await account.write_lessons(_name(model), dump(lessons), _KEPT_SECONDS)


def _shareable(learnt: dict[str, Json]) -> dict[str, Json]:
    return {field: learnt[field] for field in _SHARED if field in learnt}


def _name(model: ModelSettings) -> str:
    return sha256(model.model_dump_json(include=_SETTINGS).encode()).hexdigest()[:32]
