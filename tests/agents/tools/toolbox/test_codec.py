"""A value arrives as it was sent, or is refused."""

import asyncio
import functools
import math
import os
import re
import subprocess
import sys
import threading
from collections import Counter, OrderedDict, deque
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Generic, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    RootModel,
    Secret,
    SecretStr,
    computed_field,
    model_validator,
)

from pentabus import tool
from pentabus.agents.tools.toolbox.codec import UNTYPED, ValueCodec, same_arguments, send
from pentabus.agents.tools.toolbox.exact import identity
from pentabus.output_type import OutputType
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Failed
from pentabus.shared.values import dump, edited, load, preview, shown
from tests.support.bench import Bench
from tests.support.processes import ROOT

T = TypeVar("T")
LIMITS = Limits()


class Money(BaseModel):
    cents: int = Field(0, serialization_alias="amountCents")


class Login(BaseModel):
    password: SecretStr | None = None
    pin: int = Field(0, exclude=True)


class Booking(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    day: date


class Reading(BaseModel):
    value: float | None = None
    _seen: int = PrivateAttr(0)


class Doubled(BaseModel):
    model_config = ConfigDict(extra="forbid")
    n: Annotated[int, AfterValidator(lambda n: n * 2)]

    @computed_field
    def half(self) -> int:
        return self.n // 2


class Taxed(BaseModel):
    cents: int

    @model_validator(mode="after")
    def add_tax(self):
        self.cents += 19
        return self


class Tip(Money):
    waiter: str


class Fee(BaseModel):
    cents: int = Field(0, validation_alias="fee")


class Box(BaseModel, Generic[T], extra="allow"):
    item: T


class Vector(BaseModel):
    xs: Annotated[Any, PlainValidator(np.array), PlainSerializer(lambda xs: xs.tolist())]
    name: str = ""


@dataclass(frozen=True, slots=True)
class Spot:
    x: Decimal
    tags: frozenset[str] = frozenset()


class Pair(NamedTuple):
    left: int
    right: date


Color = Enum("Color", {"RED": "red", "BLUE": "blue"}, module=__name__)
Rights = Flag("Rights", ["READ", "WRITE"], module=__name__)
SEEN = Reading(value=1.0)
SEEN._seen = 3

VALUES = [
    (Money, Money(cents=500)),
    (Money, Tip(cents=1, waiter="Li")),
    (Fee | Money, Money(cents=5)),
    (Fee, Fee(fee=7)),
    (Login, Login(pin=4)),
    (Booking, Booking(day=date(2027, 1, 2))),
    (Reading, Reading(value=math.nan)),
    (Reading, Reading()),
    (Reading, SEEN),
    (Doubled, Doubled(n=2)),
    (Taxed, Taxed(cents=100)),
    (Box[Spot], Box[Spot](item=Spot(Decimal("1.50")), more=(1, 2))),
    (RootModel[set[int]], RootModel[set[int]]({1})),
    (Vector, Vector(xs=[1, 2])),
    (Spot, Spot(Decimal("0.10"), frozenset("a"))),
    (Pair, Pair(1, date(2027, 1, 2))),
    (Color | str, Color.RED),
    (Color | str, "red"),
    (Rights, Rights.READ | Rights.WRITE),
    (date | str, date(2027, 1, 2)),
    (datetime, datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))),
    (time, time(1, 2, 3, 4)),
    (timedelta, timedelta(days=-400, microseconds=1)),
    (float, -math.inf),
    (float, -0.0),
    (int, 2**200),
    (str, "half \ud83d"),
    (bytes, b"\xff\x00"),
    (Decimal | float, Decimal("1.10")),
    (UUID, UUID(int=5)),
    (Path, Path("a/中.csv")),
    (HttpUrl, HttpUrl("http://shop.example/a")),
    (re.Pattern, re.compile("a", re.I)),
    (dict, {1: "a", (2, 3): None, "\udc00": 1}),
    (dict, {"$decimal:Decimal": "1"}),
    (dict, {"$value": 1, "$exact": [{"$decimal:Decimal": "1"}]}),
    (tuple[int, int] | list[int], [1, 2]),
    (Any, (ip_address("192.0.2.1"), 1j, deque([1]), Counter("aa"), OrderedDict(b=1, a=2))),
    (Any, None),
]


def picture(value):
    """All that code can see of a value."""
    if isinstance(value, BaseModel):
        parts = [dict(value), value.__pydantic_private__, sorted(value.model_fields_set)]
        return type(value).__name__.partition("[")[0], picture(parts)
    if isinstance(value, list | tuple):
        return type(value), [picture(item) for item in value]
    if isinstance(value, dict):
        return type(value), picture(list(value.items()))
    return repr(value)


def containers(inner):
    return inner.flatmap(
        lambda one: st.sampled_from(
            [
                (list[one[0]], [one[1]]),
                (dict[int, one[0]], {1: one[1]}),
                (tuple[one[0], date], (one[1], date(2027, 1, 1))),
                (one[0] | None, one[1]),
                (dict, {"k": one[1]}),
                (Any, one[1]),
            ]
        )
    )


def echo_tool(shape):
    def echo(value):
        return value

    echo.__annotations__ = {"value": shape, "return": shape}
    return tool(echo)


async def through_a_step(folder, shape, value):
    echo = echo_tool(shape)
    node = {"action": "echo", "input": echo.signature.send({"value": value}, LIMITS)}
    bench = Bench(folder, [echo], toolbox={"allow": ["echo"]})
    outcome = await bench.handle(node, trusted=True)
    assert not isinstance(outcome, Failed), outcome
    return echo.signature.result.read(load(outcome.output))


@pytest.mark.parametrize(("shape", "value"), VALUES, ids=map(str, range(len(VALUES))))
async def test_a_value_goes_to_a_step_and_back(tmp_path, shape, value):
    assert picture(await through_a_step(tmp_path, shape, value)) == picture(value)


@settings(max_examples=150, deadline=None)
@given(
    st.recursive(st.integers(0, len(VALUES) - 1).map(VALUES.__getitem__), containers, max_leaves=3)
)
def test_so_does_any_nesting_of_them(pair):
    signature, value = echo_tool(pair[0]).signature, pair[1]
    got = signature.receive(signature.send({"value": value}, LIMITS), True)["value"]
    back = signature.result.read(load(signature.result.write(value, LIMITS)))
    assert picture(got) == picture(back) == picture(value)


@pytest.mark.parametrize(
    ("shape", "value", "plain"),
    [
        (Money, Money(cents=5), {"amountCents": 5}),
        (set[str], {"b", "a"}, ["a", "b"]),
        (datetime, datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00Z"),
        (str, Path("a"), "a"),
        (list[int], (1, 2), [1, 2]),
        (Any, np.array([1]), [1]),
    ],
)
def test_json_goes_alone_where_the_declared_type_is_enough(shape, value, plain):
    signature = echo_tool(shape).signature
    assert signature.send({"value": value}, LIMITS) == {"value": plain}
    assert load(signature.result.write(value, LIMITS)) == plain


def test_a_class_that_is_defined_in_a_function_must_be_declared():
    class Local(BaseModel):
        x: float

    value, codec = Local(x=math.inf), ValueCodec(Local)
    assert codec.read(load(codec.write(value, LIMITS))) == value
    with pytest.raises(InputError, match=r"Local cannot be found\. Name it in the annotation"):
        UNTYPED.write(value, LIMITS)


async def test_what_cannot_be_carried_is_refused_and_the_effect_is_told(tmp_path):
    for value, why in {threading.Lock(): "the class lock", SecretStr("a"): "a secret"}.items():
        with pytest.raises(InputError, match=rf"cannot be carried: .*{why}"):
            send({"x": value}, None, LIMITS, "the input")
    bench = Bench(tmp_path, [tool(name="pay")(lambda: object())])
    assert (await bench.handle({"action": "pay"}, trusted=True)).cause == "timeout"


@pytest.mark.parametrize("shape", [Any, Login, str])
def test_a_secret_is_never_written_for_a_step(shape):
    signature, private = echo_tool(shape).signature, Reading()
    private._seen = SecretStr("a")
    for value in (SecretStr("a"), Login(password="a"), {"in": [Secret(1)]}, private):
        with pytest.raises(InputError, match="it holds a secret"):
            signature.send({"value": value}, LIMITS)
        with pytest.raises(InputError, match="it holds a secret"):
            signature.result.write(value, LIMITS)


async def test_a_plan_passes_one_result_to_the_next_tool(tmp_path):
    async def passed(shape, value):
        tools = [tool(name="give")(lambda: value), echo_tool(shape)]
        bench = Bench(tmp_path, tools)
        node = {"action": "echo", "input": {"value": await bench.output("give")}}
        outcome = await bench.handle(node)
        return outcome.error if isinstance(outcome, Failed) else load(outcome.output)

    assert await passed(list[Money], [Money(cents=500)]) == [{"amountCents": 500}]
    assert await passed(Fee, Fee(fee=7)) == {"cents": 7}
    assert await passed(Booking, {"day": "2027-01-02"}) == {"day": "2027-01-02"}
    assert await passed(str, "好\ud83d") == "好\ufffd"
    assert "arrived as its mask" in await passed(Login, Login(password="hunter2"))
    assert OutputType(Money).fault({"amountCents": "x"})


async def test_only_a_workflow_can_send_exact_values(tmp_path):
    def take(**anything): ...

    given = echo_tool(Any).signature.send({"value": Doubled(n=1)}, LIMITS)
    assert "cannot be the name" in await Bench(tmp_path, [take]).error("take", **given)


def test_a_step_is_known_by_its_exact_values_and_shown_without_them():
    signature = echo_tool(Login).signature
    a, b = (signature.send({"value": Login(pin=pin)}, LIMITS) for pin in (1, 2))
    assert shown(a) == {"value": {"password": None}}
    assert same_arguments(a, a) and same_arguments(shown(a), a) and not same_arguments(a, b)
    assert preview(dump(a), 200) == '{"value":{"password":null}}'
    assert preview(signature.result.write(Login(pin=1), LIMITS), 200) == '{"password":null}'
    assert edited(a, shown(a) | {"$exact": 1}) == a and edited(a, {"value": "c"}) == {"value": "c"}
    assert identity([SecretStr("a")]) != identity([SecretStr("b")])
    assert identity(range(2)) != identity(range(3))
    digest = echo_tool(SecretStr).digest
    assert digest({"value": SecretStr("a")}) != digest({"value": SecretStr("b")})


def test_the_hash_seed_changes_no_input():
    code = """
from pydantic import BaseModel
from pentabus.agents.tools.toolbox import codec, exact, tool
from pentabus.shared.limits import Limits
class Tags(BaseModel):
    tags: set[str]
value = [set("abcdef"), Tags(tags=set("abcdef")), {frozenset("xyz"), (1, "a"), 2}]
print(codec.send({"x": value}, {}, Limits(), ""), exact.identity({(k,): 1 for k in set("abc")}))
print(tool(lambda x: x, name="f").digest({"x": value}))
"""
    run = functools.partial(subprocess.check_output, [sys.executable, "-c", code], cwd=ROOT)
    assert run(env=os.environ | {"PYTHONHASHSEED": "1"}) == run(
        env=os.environ | {"PYTHONHASHSEED": "2"}
    )


async def test_an_async_def_behind_a_plain_decorator_runs_on_the_workers_loop(tmp_path):
    loop, who, ended = asyncio.get_running_loop(), ContextVar("who"), asyncio.Event()

    def logged(function):
        def wrapper(**arguments):
            who.set("wrapper")
            return function(**arguments)

        return functools.wraps(function)(wrapper)

    @logged
    async def fetch(stall: bool):
        if stall:
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()
        return [asyncio.get_running_loop() is loop, who.get()]

    bench = Bench(tmp_path, [fetch])
    assert await bench.output("fetch", stall=False) == [True, "wrapper"]
    late = await bench.handle({"action": "fetch", "input": {"stall": True}, "timeout": 0.5})
    assert late.cause == "timeout" and ended.is_set()
