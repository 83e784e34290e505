"""Generate the JSON Schemas of jobs and settings, for editors, from their pydantic models."""

import inspect
import json
import re
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from pentabus.shared.plan import Check, JobSpec, Lock, Node
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json

# The extra JSON types that each "before" validator accepts, by the validator's name.
_EXTRA_TYPES = {"_listed": ["string", "null"], "_mapped": ["null"], "_condition": ["boolean"]}
_SHORT_FORMS = {Lock: ["string"], Check: ["string", "boolean"]}
_REMARK = re.compile(r"(?m)^    (\w+): .*  # (.*)$")


class _AsWritten(GenerateJsonSchema):
    """Describes documents as people write them, with their short forms."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: Any) -> Json:
        also = _EXTRA_TYPES.get(schema["function"]["function"].__name__)
        written = super().function_before_schema(schema)
        return {"anyOf": [written, {"type": also}]} if also else written

    def str_schema(self, schema: Any) -> Json:
        numbers = {"type": ["string", "number"]} if schema.get("coerce_numbers_to_str") else {}
        return super().str_schema(schema) | numbers

    def model_schema(self, schema: Any) -> Json:
        written, model = super().model_schema(schema), schema["cls"]
        for name, remark in _REMARK.findall(inspect.getsource(model)):
            if name in written["properties"]:
                written["properties"][name].setdefault("description", remark)
        if model in _SHORT_FORMS:
            written["type"] = ["object", *_SHORT_FORMS[model]]
        return written


def job_schema() -> Json:
    job = JobSpec.model_json_schema(schema_generator=_AsWritten)
    plan = {"type": "array", "items": {"$ref": f"#/$defs/{Node.__name__}"}}
    job["properties"]["nodes"] = plan | {"description": "`plan`, in a document with no other key"}
    return job | plan | {"type": ["object", "array"]}


def settings_schema() -> Json:
    settings = _with_placeholders(Settings.model_json_schema(schema_generator=_AsWritten))
    for name, section in settings["properties"].items():  # a commented-out section reads as null
        settings["properties"][name] = {"anyOf": [section, {"type": "null"}]}
    return settings


def _with_placeholders(schema: Json) -> Json:
    """Let `${NAME}` stand for any single value."""
    if isinstance(schema, list):
        return [_with_placeholders(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    narrow = "type" in schema and ("enum" in schema or "pattern" in schema)
    if narrow or schema.get("type") in ("integer", "number", "boolean"):
        about = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return about | {"anyOf": [schema, {"type": "string", "pattern": r"\$\{"}]}
    return {key: _with_placeholders(part) for key, part in schema.items()}


SCHEMAS = {"job.schema.json": job_schema, "settings.schema.json": settings_schema}


def write_schemas(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in SCHEMAS.items():
        document = {"$schema": GenerateJsonSchema.schema_dialect, **build()}
        (folder / name).write_text(json.dumps(document, indent=2) + "\n")
