"""Check an approver's changes against the tool's whole schema, while the call can still wait."""

from collections.abc import Mapping

from pentabus.client.records import Records
from pentabus.shared.errors import InputError
from pentabus.shared.json_schema import misfit
from pentabus.shared.values import Json, JsonText, dump, kind_of, load


async def checked_edit(records: Records, job: str, node: str, changes: Json) -> JsonText:
    if not isinstance(changes, Mapping):
        raise InputError(f"input must be an object, of the arguments to change: {kind_of(changes)}")
    try:
        text = dump(dict(changes))
    except ValueError as error:
        raise InputError(f"input is not JSON: {error}") from None
    if tool := await records.tool_of(job, node):  # the Coordinator refuses any other node
        schema = {k: v for k, v in tool.parameters.items() if k in ("properties", "$defs")}
        if fault := misfit(load(text), schema):
            raise InputError(f"input does not fit {tool.name}: {fault}")
    return text
