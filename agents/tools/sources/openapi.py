"""Build an HTTP tool for each operation in an OpenAPI 3 document."""

import asyncio
import re
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import get_args
from urllib.parse import unquote, urljoin

from pentabus.agents.tools.sources.choice import in_ascii
from pentabus.agents.tools.sources.http import Method, Request, Style, request_tool
from pentabus.agents.tools.sources.parameters import Builder, schema_of, signature_of
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.documents import parse_document, read_document
from pentabus.shared.errors import InputError, SettingsError, ToolError, describe
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump, load, shorten

_FETCH_SECONDS = 30
_MAX_REF_CHAIN = 32
_FORM = "application/x-www-form-urlencoded"
_RESERVED_HEADERS = ("accept", "authorization", "content-type", "idempotency-key")
_SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "not", "allOf", "anyOf", "oneOf")
_DROPPED = ("example", "examples", "xml", "externalDocs", "discriminator", "nullable", "title")
_CLOSED = (None, False)
_MALFORMED = (AttributeError, LookupError, TypeError, RecursionError)  # raised by a bad document


class Service:
    def __init__(self, source: str, base_url: str | None, settings: Settings) -> None:
        self._settings = settings
        self._source = source
        self._base_url = base_url
        self._remote = source.startswith(("http://", "https://"))
        self._location = source if self._remote else (settings.folder / source).as_uri()
        self._documents: dict[str, Json] = {}
        self._schema_names: dict[str, str] = {}  # by `$ref`

    def builders(self) -> dict[str, Builder]:
        root = self._document(self._location)
        if not isinstance(root, dict) or not str(root.get("openapi")).startswith("3"):
            raise InputError(f"{self._source} is not an OpenAPI 3 document (convert Swagger 2)")
        builders: dict[str, Builder] = {}
        try:
            for path in [path for path in root["paths"] if not path.startswith("x-")]:
                item = self._deref(root["paths"][path])
                for method in [key for key in item if key.upper() in get_args(Method)]:
                    operation = item[method]
                    name = str(operation.get("operationId") or _identifier(f"{method}_{path}"))
                    if name in builders:
                        raise InputError(f'{self._source} has two operations named "{name}"')
                    servers = operation.get("servers") or item.get("servers") or root.get("servers")
                    url = f"{self._base(servers or [{}]).rstrip('/')}/{path.lstrip('/')}"
                    request = Request(method=method, url=url)
                    builders[name] = partial(self._tool, request, item, operation)
        except _MALFORMED as error:
            raise InputError(f"{self._source} has malformed paths ({describe(error)})") from None
        return builders

    def _base(self, servers: Json) -> str:
        if self._base_url:
            return self._base_url
        url = servers[0].get("url", "/")
        for name, variable in servers[0].get("variables", {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        if not (base := str(urljoin(self._location, url))).startswith("http"):
            raise InputError(f"{self._source} names no server; give a base_url")
        return base

    def _tool(
        self, request: Request, item: Json, operation: Json, options: dict[str, Json]
    ) -> Tool:
        try:
            schema = self._arguments(request, item.get("parameters") or [], operation)
            texts = filter(None, (operation.get("summary"), operation.get("description")))
            description = shorten(" ".join(": ".join(texts).split()), 1000)
            signature = signature_of(options["name"], schema, description)
            signature.returns = self._returns(operation.get("responses") or {})
        except _MALFORMED as error:
            raise InputError(f"its operation is malformed ({describe(error)})") from None
        return request_tool(request, signature, options, {})

    def _arguments(self, request: Request, shared: Json, operation: Json) -> dict[str, Json]:
        """Return one flat schema of the arguments, and put a placeholder for each in `request`."""
        properties: dict[str, Json] = {}
        required: list[str] = []
        defs: dict[str, Json] = {}

        def add(name: str, schema: Json, needed: bool, place: str) -> str:
            key = _identifier(name)
            while key in properties or not key:
                key = f"{place}_{key}"
            properties[key] = self._schema(self._deref(schema), defs)
            required.extend([key] if needed else [])
            return f"{{{key}}}"

        listed = map(self._deref, [*shared, *(operation.get("parameters") or ())])
        for (name, place), field in {(p["name"], p["in"]): p for p in listed}.items():
            described = {"description": field["description"]} if field.get("description") else {}
            content = field.get("content") or {}
            schema = next(iter(content.values()), field).get("schema", {}) | described
            needed = field.get("required") is True
            if place == "path":
                request.url = request.url.replace(f"{{{name}}}", add(name, schema, True, place))
            elif place == "query":
                request.query[name] = add(name, schema, needed, place)
                request.styles[name] = style = "json" if _json_type(content) else _style(field)
                request.commas += [name] * (style == "form" and field.get("explode") is False)
            elif place == "header" and not self._is_reserved(name):
                request.headers[name] = add(name, schema, needed, place)
        for name in re.findall(r"\{([^{}]*)\}", request.url):
            if name not in properties:
                raise InputError(f'its path has "{{{name}}}", which is not among its parameters')

        whole: dict[str, Json] = {"properties": properties, "required": required}
        body = self._deref(operation.get("requestBody") or {})
        if content := body.get("content"):
            kind = _json_type(content) or _FORM
            if kind not in content:
                raise InputError(f"its body is {', '.join(content)}, not JSON or a form")
            request.form, request.headers["Content-Type"] = kind == _FORM, kind.replace("*+", "")
            schema = content[kind].get("schema", {})
            fields, needs = self._fields(schema)
            request.optional = body.get("required") is not True
            places = {
                name: add(name, field, name in needs and not request.optional, "body")
                for name, field in fields.items()
                if not (isinstance(field, dict) and field.get("readOnly"))
            }
            request.body = places or add("body", schema, not request.optional, "body")
            keys = {name: place[1:-1] for name, place in places.items()}
            if request.optional and (together := [keys[name] for name in needs if name in keys]):
                whole["dependentRequired"] = dict.fromkeys(keys.values(), together)
            if places and (more := self._deref(schema).get("additionalProperties")) not in _CLOSED:
                request.more, whole["additionalProperties"] = True, self._schema(more, defs) or True
        return schema_of(whole | ({"$defs": defs} if defs else {}))

    def _is_reserved(self, header: str) -> bool:
        secret = (name for host in self._settings.toolbox.hosts.values() for name in host.headers)
        return header.lower() in (*_RESERVED_HEADERS, *map(str.lower, secret))

    def _fields(self, schema: Json) -> tuple[dict[str, Json], list[str]]:
        """Return an object's fields and the required ones; none if it has alternatives."""
        schema = self._deref(schema)
        fields, needs = dict(schema.get("properties", {})), list(schema.get("required", ()))
        for part in schema.get("allOf", ()):
            more, also = self._fields(part)
            fields, needs = fields | more, needs + also
        return ({}, []) if "oneOf" in schema or "anyOf" in schema else (fields, needs)

    def _returns(self, responses: dict[str, Json]) -> dict[str, Json] | None:
        success: Json = next((value for status, value in responses.items() if status[0] == "2"), {})
        content = self._deref(success).get("content") or {}
        defs: dict[str, Json] = {}
        written = content.get(_json_type(content), {}).get("schema", {})
        schema = self._schema(self._deref(written), defs)
        return (schema | {"$defs": defs} if defs else schema) or None

    def _schema(self, given: Json, defs: dict[str, Json]) -> Json:
        """Turn OpenAPI's dialect into JSON Schema, with what it refers to copied into `defs`."""
        if not isinstance(given, dict):
            return [self._schema(s, defs) for s in given] if isinstance(given, list) else given
        schema = {k: v for k, v in given.items() if k not in _DROPPED and not k.startswith("x-")}
        if "$ref" in schema:
            name = self._schema_name(unquote(schema["$ref"]))
            if name not in defs:
                defs[name] = {}  # first, as it may refer to itself
                defs[name] = self._schema(self._deref({"$ref": schema["$ref"]}), defs)
            schema["$ref"] = f"#/$defs/{name}"
        for key in filter(given.__contains__, _SUBSCHEMAS):
            schema[key] = self._schema(schema[key], defs)
        if "properties" in schema:
            fields = {k: self._schema(v, defs) for k, v in schema["properties"].items()}
            omitted = [k for k, v in fields.items() if isinstance(v, dict) and v.get("readOnly")]
            schema["properties"] = fields
            schema["required"] = [k for k in schema.get("required", ()) if k not in omitted]
        if given.get("nullable") and isinstance(schema.get("type"), str):
            schema["type"] = [schema["type"], "null"]
        for bound, strict in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(schema.get(strict), bool) and schema.pop(strict) and bound in schema:
                schema[strict] = schema.pop(bound)
        return schema

    def _schema_name(self, ref: str) -> str:
        """Give each schema a name of its own, in ASCII, since a `$ref` is a URL."""
        if ref not in self._schema_names:
            name = _identifier(in_ascii(ref.rpartition("/")[2])) or "schema"
            while name in self._schema_names.values():
                name += f"_{len(self._schema_names)}"
            self._schema_names[ref] = name
        return self._schema_names[ref]

    def _deref(self, node: Json) -> Json:
        for _ in range(_MAX_REF_CHAIN):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            location, _, pointer = node["$ref"].partition("#")
            target = self._document(location)
            try:
                for step in unquote(pointer).split("/")[1:]:
                    key = step.replace("~1", "/").replace("~0", "~")
                    target = target[int(key) if isinstance(target, list) else key]
            except (LookupError, TypeError, ValueError):
                raise InputError(f'the $ref "#{pointer}" leads nowhere') from None
            node = target | {key: value for key, value in node.items() if key != "$ref"}
        raise InputError(f'the $ref "#{pointer}" leads to itself')

    def _document(self, location: str) -> Json:
        if location not in self._documents:
            limits = self._settings.limits
            if location.startswith("file://") and not self._remote:
                document = read_document(Path(unquote(location.removeprefix("file://"))), limits)
            else:
                with closing(BackgroundLoop()) as background:
                    document = parse_document(background.call(self._fetch(location)), limits)
                document = load(Secrets(self._settings).json(dump(document)))
            self._documents[location] = _absolute(document, location)
        return self._documents[location]

    async def _fetch(self, url: str) -> bytes:
        from pentabus.agents.tools.builtin.web import fetch

        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                page = await fetch.fetch(url, self._settings.toolbox.hosts)
        except ToolError as error:
            raise SettingsError(str(error)) from None
        except TimeoutError:
            raise SettingsError(f"{url} did not answer within {_FETCH_SECONDS} s") from None
        if page.status != 200:
            raise SettingsError(f"{url} answered {page.status}")
        if page.cut:
            raise SettingsError(f"{url} has over {fetch.MAX_BYTES:,} bytes; save it as a file")
        return page.body


def _absolute(node: Json, location: str) -> Json:
    """Make every `$ref` an absolute URL."""
    if isinstance(node, list):
        return [_absolute(child, location) for child in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        node = node | {"$ref": urljoin(location, node["$ref"])}
    return {key: _absolute(child, location) for key, child in node.items()}


def _style(parameter: Json) -> Style:
    style: Style = parameter.get("style", "form")
    if style in ("pipeDelimited", "spaceDelimited") and parameter.get("explode") is True:
        return "form"
    return style if style in get_args(Style) else "form"


def _json_type(content: dict[str, Json]) -> str | None:
    return next((kind for kind in content if kind.partition(";")[0].endswith("json")), None)


def _identifier(text: str) -> str:
    """Make a name of the text's letters and digits, in any script."""
    words = "".join(c if c != "_" and f"_{c}".isidentifier() else " " for c in text).split()
    return re.sub(r"^(?=\d)", "_", "_".join(words))
