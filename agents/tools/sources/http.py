"""Build a tool that makes one HTTP request, filling in and escaping each `{argument}`."""

import asyncio
import re
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote, urlencode

from pydantic import BeforeValidator, Field

from pentabus.agents.tools.sources.parameters import CONTEXT, schema_of, signature_of
from pentabus.agents.tools.toolbox.context import Context
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.agents.tools.toolbox.signature import Signature
from pentabus.shared.errors import InputError, ToolError, UnknownOutcomeError, suggest
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.values import Json, dump, load, shorten

if TYPE_CHECKING:
    from pentabus.agents.tools.builtin.web.fetch import Page

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
Style = Literal["form", "pipeDelimited", "spaceDelimited", "deepObject", "json"]

_ARGUMENT = re.compile(r"\{((?![0-9-])[\w\x80-\U0010ffff-]+)\}")  # a name in any script
_URL = re.compile(r"(?i)https?://[^/?#{}\s]+([/?][^#]*)?")
_LONGEST_TEXT = 100_000
_JOINTS = {"pipeDelimited": "|", "spaceDelimited": " "}


class Request(Strict):
    method: Annotated[Method, BeforeValidator(lambda given: str(given).upper())] = "GET"
    url: str
    query: dict[str, Json] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    body: Json = None
    form: bool = False  # the body goes as a form, not as JSON
    commas: list[str] = Field(default_factory=list)  # query names whose lists go as a,b
    styles: dict[str, Style] = Field(default_factory=dict)  # of other query names
    more: bool = False  # arguments that no placeholder names go in the body too
    optional: bool = False  # with none of its arguments, there is no body

    @property
    def reads(self) -> bool:
        return self.method in ("GET", "HEAD")


def http_tool(written: Json, parameters: dict[str, Json], options: dict[str, Json]) -> Tool:
    request = validate(Request, written, "http")
    signature = signature_of(options["name"], schema_of(parameters))
    known = signature.parameters.get("properties", {})
    templates = dump([request.url, request.query, request.headers, request.body])
    for key in known:
        if f'{{"{key}":null}}' in templates:  # how YAML reads a bare {key}
            raise InputError(f'http: put quotes around "{{{key}}}"')
    used = _ARGUMENT.findall(templates)
    for key in used:
        if key not in known:
            raise InputError(f'http: there is no parameter "{key}"{suggest(key, known)}')
    if isinstance(request.body, str) and not _ARGUMENT.fullmatch(request.body):
        raise InputError('http.body must be an object, a list, or one "{argument}"')
    rest = {key: f"{{{key}}}" for key in known if key not in used}
    if rest and request.body is None and request.method in ("POST", "PUT", "PATCH"):
        request.body = rest
        request.more = bool(signature.parameters.get("additionalProperties"))
    else:
        request.query = rest | request.query
    return request_tool(request, signature, options, signature.defaults)


def request_tool(
    request: Request, signature: Signature, options: dict[str, Json], defaults: dict[str, Json]
) -> Tool:
    if not _URL.fullmatch(request.url):
        raise InputError(
            f'"{request.url}" must be an http:// or https:// address, with no argument in its host'
        )
    check = signature.bind

    def bind(given: dict[str, Json]) -> dict[str, Json]:
        arguments = defaults | check(given)
        _address(request, arguments)  # refused now, before anybody is asked to approve it
        _headers(request, arguments)
        return arguments

    async def call(**arguments: Json) -> Json:
        return await _send(request, arguments.pop(CONTEXT), arguments)

    signature.bind, signature.context = bind, CONTEXT
    read_only = request.reads and options.get("idempotent", True)
    tool = Tool(call, signature, **{"read_only": read_only, **options})
    tool.url = request.url
    return tool


async def _send(request: Request, ctx: Context, arguments: dict[str, Json]) -> Json:
    web = await asyncio.to_thread(import_module, "pentabus.agents.tools.builtin.web.fetch")
    headers = _headers(request, arguments)
    body = None if request.body is None else _fill({"": request.body}, arguments).get("")
    if request.more and body is not None:
        used = _ARGUMENT.findall(dump([request.url, request.query, request.headers, request.body]))
        body |= {key: value for key, value in arguments.items() if key not in used}
    if request.optional and body == {}:
        body = None
    if not request.reads:
        headers["Idempotency-Key"] = quote(ctx.idempotency_key, safe=":[]#")
    if body is not None:
        body = urlencode(_pairs(body)) if request.form else dump(body)
        kind = "application/x-www-form-urlencoded" if request.form else "application/json"
        headers = {"Content-Type": kind} | headers
    address, hosts = _address(request, arguments), ctx.settings.toolbox.hosts
    page = await web.fetch(address, hosts, method=request.method, headers=headers, body=body)
    return _output(page, ctx)


def _output(page: "Page", ctx: Context) -> Json:
    # Redact before truncating, which could split a secret.
    text = ctx.secrets.text(page.text)
    if page.status >= 300:
        # A gateway's error does not say what the service behind it did.
        kind = UnknownOutcomeError if page.status in (502, 504) else ToolError
        raise kind(f"the service answered {page.status}: {shorten(text.strip(), 2000)}")
    if not page.body:
        return {"status": page.status}
    if page.media_type.endswith("json"):
        with suppress(ValueError):
            return load(page.body)
    if len(text) > _LONGEST_TEXT:
        return f"{text[:_LONGEST_TEXT]}\n[cut: the first {_LONGEST_TEXT:,} characters]"
    return text


def _address(request: Request, arguments: dict[str, Json]) -> str:
    def in_path(found: re.Match[str]) -> str:
        text = _text(arguments.get(found[1]))
        # Escaping a slash is not enough: many servers decode a path before they route it.
        if not text.strip(".") or "/" in text or "\\" in text:
            raise InputError(
                f"input.{found[1]} is part of a path, so it cannot be empty, be only dots "
                f"or hold a slash; got {shorten(dump(text), 80)}"
            )
        return quote(text, safe="")

    path, _, written = request.url.partition("?")
    written = _ARGUMENT.sub(lambda found: quote(_text(arguments.get(found[1])), safe=""), written)
    fields = _fill(request.query, arguments).items()
    added = urlencode([pair for name, value in fields for pair in _styled(request, name, value)])
    query = "&".join(filter(None, (written, added)))
    return _ARGUMENT.sub(in_path, path) + (f"?{query}" if query else "")


def _headers(request: Request, arguments: dict[str, Json]) -> dict[str, str]:
    filled = _fill(request.headers, arguments)
    headers = {name.title(): _text(value).strip(" ") for name, value in filled.items()}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"the header {name} takes one line of ASCII text")
    return headers


def _fill(template: Json, arguments: dict[str, Json]) -> Json:
    """Fill placeholders. A lone `{argument}` keeps its type, and is dropped if it is not given."""

    def present(child: Json) -> bool:
        lone = isinstance(child, str) and _ARGUMENT.fullmatch(child)
        return not lone or lone[1] in arguments

    if isinstance(template, dict):
        return {key: _fill(child, arguments) for key, child in template.items() if present(child)}
    if isinstance(template, list):
        return [_fill(child, arguments) for child in template if present(child)]
    if not isinstance(template, str):
        return template
    if lone := _ARGUMENT.fullmatch(template):
        return arguments[lone[1]]
    return _ARGUMENT.sub(lambda found: _text(arguments.get(found[1])), template)


def _styled(request: Request, name: str, value: Json) -> list[tuple[str, str]]:
    """Write one query parameter in the style that OpenAPI names for it."""
    style = request.styles.get(name)
    if style == "json":
        return [(name, dump(value))]
    if isinstance(value, dict) and style == "form" and name not in request.commas:
        return _pairs(value)
    joint = "," if name in request.commas else _JOINTS.get(style or "")
    if isinstance(value, dict) and joint and style:
        value = [part for pair in value.items() for part in pair]
    if isinstance(value, list) and joint:
        return [(name, joint.join(map(_text, value)))]
    return _pairs({name: value})


def _pairs(fields: dict[str, Json]) -> list[tuple[str, str]]:
    """Flatten fields for a query or a form: a list repeats its name, an object uses `a[b]`."""
    pairs = []
    for name, value in fields.items():
        if isinstance(value, dict):
            pairs += _pairs({f"{name}[{key}]": child for key, child in value.items()})
        elif value is not None:
            pairs += [(name, _text(v)) for v in (value if isinstance(value, list) else [value])]
    return pairs


def _text(value: Json) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return "" if value is None else value if isinstance(value, str) else dump(value)
