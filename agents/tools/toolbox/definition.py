"""The `@tool` decorator, the `Tool` that it makes, and the options that it takes."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial, update_wrapper
from hashlib import sha256
from secrets import token_hex
from types import MethodType
from typing import Any, Generic, Literal, Self, TypedDict, Unpack, overload

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic_core import to_jsonable_python
from typing_extensions import ParamSpec, TypeVar

from pentabus.agents.tools.toolbox import callables
from pentabus.agents.tools.toolbox.exact import Packer, Readable, canonical
from pentabus.agents.tools.toolbox.signature import Signature, read_signature
from pentabus.shared import expressions
from pentabus.shared.catalog import ISOLATED, ToolSpec
from pentabus.shared.errors import InputError, SettingsError, suggest
from pentabus.shared.messages import ROLES, Claim
from pentabus.shared.plan import Lock, Several
from pentabus.shared.plans.references import Join
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.values import Json, dump, kind_of, shorten

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)

_ARGUMENT = re.compile(r"\{([^{}]*)\}")


class Options(Strict):
    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]{0,63}$")
    description: str | None = None
    returns: dict[str, Json] | None = None  # a JSON Schema, in place of the annotation's
    idempotent: bool = False
    read_only: bool = False
    repeatable: bool = False
    timeout: PositiveFloat | None = None
    retry: NonNegativeInt = 0
    locks: Several[Lock] = Field(default_factory=list)
    approval: bool | str = False  # text is a CEL condition over the arguments
    concurrency: PositiveInt | None = None
    rpm: PositiveInt | None = None
    limit_by: str | None = None  # the argument for each value of which those two hold
    queue: str | None = Field(None, pattern=r"^[\w.-]+$", max_length=64)
    cache: PositiveFloat | None = None  # seconds
    isolation: Literal["process"] | None = None


class Keywords(TypedDict, total=False):
    """The options as `@tool` takes them."""

    name: str
    description: str
    returns: dict[str, Json]
    idempotent: bool
    read_only: bool
    repeatable: bool
    timeout: float
    retry: int
    locks: str | Sequence[str | dict[str, str]]
    approval: bool | str
    concurrency: int
    rpm: int
    limit_by: str
    queue: str
    cache: float
    isolation: Literal["process"]


class Tool(Generic[P, R]):
    """A function with a schema. A direct call skips the checks, so it can be tested and reused."""

    def __init__(
        self,
        function: Callable[P, R],
        signature: Signature | None = None,
        /,
        **options: Unpack[Keywords],
    ) -> None:
        inner = callables.innermost(function)
        name = options.get("name") or getattr(inner, "__name__", type(inner).__name__)
        if name == "<lambda>":
            raise SettingsError('a lambda has no name; write tool(lambda ..., name="...")')
        update_wrapper(self, inner, updated=())
        self.function = function
        self.given = options
        self._bound_signature: Signature | None = None
        self.url = ""  # of the service that it calls, if the settings declare it
        self.code: dict[str, Join] = {}  # code arguments, and how to quote references in each
        try:
            self.options = validate(Options, {**options, "name": name})
            self.signature = signature or read_signature(function, name)
            self.spec = self._build_spec()
            self._check()
        except InputError as error:
            raise SettingsError(f'tool "{name}": {error}') from None
        self.name = name

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if callables.in_workflow() and not (self.spec.idempotent or self.spec.workflow):
            raise InputError(
                f"a workflow would call {self.name} again at each replay. "
                f"Write `await flow.call({self.name}, ...)`"
            )
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> "Tool[..., R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """A tool that is a method is bound to its object, as the method would be."""
        first = next(iter(self.spec.parameters.get("properties", ())), None)
        if instance is None or first not in ("self", "cls"):
            return self
        self.function.__doc__ = self.function.__doc__ or ""  # or inspect would look for it here
        bound = Tool(MethodType(self.function, instance), self._bound_signature, **self.given)
        self._bound_signature = bound.signature
        return bound

    def uses(self) -> list["Tool"]:
        """The other tools that it needs."""
        return []

    def invoke(self, arguments: dict[str, Any]) -> Any:
        if positional := self.signature.positional:
            return callables.call_by_name(self.function, positional, arguments)
        return self.function(**arguments)  # type: ignore[call-arg]

    def values(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments as the function gets them, for its locks and approval rules."""
        bound = callables.bound_keywords(self.function).items()
        plain = {name: value for name, value in bound if isinstance(value, str | int | float)}
        return plain | self.signature.defaults | arguments

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def claims(self, arguments: dict[str, Any]) -> list[Claim]:
        """Return the locks that a call with these validated arguments needs."""

        def fill(found: re.Match[str]) -> str:
            return _as_name(self.values(arguments).get(found[1]))

        claims = [
            Claim(_ARGUMENT.sub(fill, lock.name), lock.mode == "shared")
            for lock in self.options.locks
        ]
        if self.options.concurrency:
            claims.append(Claim(f"tool:{self.limit(arguments)}", capacity=self.options.concurrency))
        return claims

    def limit(self, arguments: dict[str, Any]) -> str:
        """Name the limits of rate and concurrency that a call counts against."""
        if (key := self.options.limit_by) is None:
            return self.name
        return f"{self.name}:{shorten(_as_name(self.values(arguments).get(key)), 200)}"

    def digest(self, arguments: dict[str, Any]) -> str:
        """Identify a call by its validated arguments, however they were written."""
        # An iterator cannot be read without using it up, so it is equal to no other.
        packer = Packer(lambda odd: token_hex() if isinstance(odd, Iterator) else repr(odd))
        packed = packer.pack(self.signature.defaults | arguments)
        readable = Readable(packer.classes)  # in which sets have a fixed order
        values = to_jsonable_python(readable.unpack(packed), fallback=repr, bytes_mode="hex")
        values = [values, canonical(packed)] if readable.lost else values
        text = json.dumps([self.name, values], sort_keys=True)
        alike = json.loads(
            text, parse_float=lambda n: int(n[:-2]) if n.endswith(".0") else float(n)
        )
        return sha256(json.dumps(alike).encode()).hexdigest()[:32]

    def _build_spec(self) -> ToolSpec:
        options, signature = self.options, self.signature
        return ToolSpec(
            options.name,
            options.description or signature.description,
            signature.parameters,
            options.returns or signature.returns,
            idempotent=options.idempotent or options.read_only,
            read_only=options.read_only,
            repeatable=options.repeatable,
            queue=options.queue or (ISOLATED if options.isolation else "executor"),
            threaded=not (options.isolation or callables.is_async(self.function)),
        )

    def _check(self) -> None:
        options, known = self.options, self.values(self.spec.parameters.get("properties", {}))
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise InputError("a tool returns one value; in place of yield, use ctx.progress()")
        if options.retry and not self.spec.idempotent:
            raise InputError(
                "retry is refused: the tool is not idempotent, so a second attempt could repeat "
                "its effect. Say idempotent=True if that is safe"
            )
        if options.queue == ISOLATED:
            raise InputError(f'the queue "{ISOLATED}" is taken; say isolation="process" instead')
        if options.cache and not options.read_only:
            raise InputError(
                "cache is refused: the tool is not read-only, so a cached result would skip "
                "its effect. Say read_only=True if it has none"
            )
        if options.queue != "executor" and options.queue in ROLES:
            raise InputError(f'the queue "{options.queue}" belongs to a role; choose another name')
        used = [name for lock in options.locks for name in _ARGUMENT.findall(lock.name)]
        if isinstance(options.approval, str):
            used += expressions.names(options.approval)
        if options.limit_by and not (options.rpm or options.concurrency):
            raise InputError("limit_by needs a limit: give rpm or concurrency")
        for name in [*used, *filter(None, [options.limit_by])]:
            if name not in known:
                raise InputError(f'it has no argument "{name}"{suggest(name, known)}')


def _as_name(value: Any) -> str:
    return value if type(value) is str else dump(value).strip('"')


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Keywords]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[Keywords]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[Keywords]) -> Any:
    """Make a tool of a `def` or `async def`, with a schema from its signature and docstring."""
    if function is None:
        return partial(tool, **options)
    if isinstance(function, classmethod | staticmethod):
        return type(function)(tool(function.__func__, **options))
    if not callable(function):
        raise SettingsError(f"@tool takes its options by name, as in @tool(name={function!r})")
    return Tool(function.function if isinstance(function, Tool) else function, **options)


def as_tool(function: Callable[..., Any]) -> Tool:
    """Take a Tool as it is. A partial or a method of one keeps its options."""
    if isinstance(function, Tool):
        return function
    if isinstance(function, MethodType) and isinstance(inner := function.__func__, Tool):
        return Tool(MethodType(inner.function, function.__self__), **inner.given)
    if isinstance(function, partial):
        if isinstance(own := function.func, Tool):
            bound = partial(own.function, *function.args, **function.keywords)
            return type(own)(bound, **own.given)
    elif not callable(function):
        raise SettingsError(f"a tool must be a function, got {kind_of(function)}")
    return Tool(function)
