"""Any ordinary callable is a tool, and any ordinary result comes back."""

from __future__ import annotations

import functools
import inspect
import math
import socket
from collections import Counter, deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from pentabus import tool
from pentabus.agents.tools.toolbox.definition import as_tool
from pentabus.agents.tools.toolbox.results import encode
from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.limits import Limits
from pentabus.shared.values import load
from tests.support.bench import Bench

if TYPE_CHECKING:
    from fractions import Fraction

    from pentabus import Context


class Store:
    stock = 3

    @tool(read_only=True)
    async def count(self: Store, extra: int = 0) -> int:
        """Count the stock."""
        return self.stock + extra

    @tool
    @classmethod
    def usual(cls) -> int:
        return cls.stock


async def test_a_method_keeps_its_object_and_its_options(tmp_path):
    store = Store()
    store.stock = 5
    bench = Bench(tmp_path, [store.count, store.usual])
    assert (await bench.output("count", extra=1), await bench.output("usual")) == (6, 3)
    assert (await store.count(), store.count.spec.read_only) == (5, True)


@pytest.mark.parametrize("wrap", [lambda f: f, tool(locks="shop:{shop}")])
async def test_what_a_partial_binds_is_neither_shown_nor_settable(tmp_path, wrap):
    def orders(day: str, token: str, shop: str, **more: int) -> str:
        """List the orders."""
        return f"{day} {len(token)}"

    bound = as_tool(functools.partial(wrap(orders), token="hush-hush", shop="tea"))
    assert (bound.name, bound.spec.description) == ("orders", "List the orders.")
    assert list(bound.spec.parameters["properties"]) == ["day"] and "hush" not in repr(bound.spec)
    assert [claim.name for claim in bound.claims({})] == ["shop:tea"] * (wrap(orders) != orders)
    assert bound.invoke(bound.signature.bind({"day": "x"})) == "x 9"
    assert 'no argument "token"' in await Bench(tmp_path, [bound]).error(
        "orders", day="x", token=""
    )


async def test_annotations_may_be_text_local_or_described(tmp_path):
    class Item(BaseModel):
        name: str

    @tool
    def pack(
        items: list[Item],
        box: Annotated[str, "Where they go"],
        ctx: Context,
        line: socket.socket | None = None,
    ) -> Fraction:
        return [box, items[0].name, ctx.inputs]

    assert list(fields := pack.spec.parameters["properties"]) == ["items", "box"]
    assert fields["box"]["description"] == "Where they go"
    output = await Bench(tmp_path, [pack]).output("pack", items=[{"name": "a"}], box="b")
    assert output == ["b", "a", {}]


def test_a_type_that_cannot_be_found_and_a_lambda_are_named():
    def scale(by: Fraction) -> None: ...

    with pytest.raises(SettingsError, match=r'the type of "by" cannot be found: .*Fraction'):
        tool(scale)
    with pytest.raises(SettingsError, match="a lambda has no name"):
        tool(lambda: 1)


def wrapped(function):
    return functools.wraps(function)(lambda *listed, **named: function(*listed, **named))


def as_object(function):
    call = functools.wraps(function)(lambda self, *listed, **named: function(*listed, **named))
    del call.__wrapped__
    signature = inspect.signature(function)
    own = inspect.Parameter("self", 0)
    call.__signature__ = signature.replace(parameters=[own, *signature.parameters.values()])
    return type("f", (), {"__call__": call})()


VALUES = {
    "int": 3,
    "str": "a",
    "list[int]": [1],
    "'float | None'": 0.5,
    "Annotated[bool, 'b']": True,
}
WRAPPERS = [wrapped, functools.partial, as_object, tool, staticmethod]


@settings(max_examples=60)
@given(
    types=st.lists(st.sampled_from([*VALUES]), min_size=1, max_size=4),
    mark=st.sampled_from(["", "/", "*", "*rest: int"]),
    place=st.integers(1, 4),
    is_async=st.booleans(),
    wrappers=st.lists(st.sampled_from(WRAPPERS), max_size=2),
)
async def test_any_signature_under_any_wrapper_gets_its_arguments(
    tmp_path_factory, types, mark, place, is_async, wrappers
):
    names = [f"a{number}" for number in range(len(types))]
    parameters = [f"{name}: {kind}" for name, kind in zip(names, types, strict=True)]
    parameters[place:place] = [mark] * bool(mark)
    space = {"Annotated": Annotated}
    head = f"{'async ' * is_async}def f({', '.join(parameters)}, last: int = 7)"
    exec(f"{head}: return [{', '.join(names)}, last]", space)
    function = functools.reduce(lambda inner, wrap: wrap(inner), wrappers, space["f"])
    values = [VALUES[kind] for kind in types]
    bench = Bench(tmp_path_factory.getbasetemp(), [function], toolbox={"allow": ["f"]})
    assert await bench.output("f", **dict(zip(names, values, strict=True))) == [*values, 7]


@dataclass
class Point:
    x: object


TABLE = pd.DataFrame({"day": pd.to_datetime(["2024-01-02", None]), "n": pd.array([1, None])})
RESULTS = [
    (np.int64(3), 3),
    (np.float32(0.5), 0.5),
    (np.bool_(True), True),
    (np.array([[1.0, np.nan]]), [[1.0, None]]),
    (np.datetime64("2024-01-02", "ns"), "2024-01-02T00:00:00"),
    ({np.int64(1): np.str_("a")}, {"1": "a"}),
    (TABLE, [{"day": "2024-01-02T00:00:00", "n": 1}, {"day": None, "n": None}]),
    (pd.DataFrame({"k": ["a"], "v": [1]}).groupby("k").sum(), [{"k": "a", "v": 1}]),
    (pd.Series([1, 2]), [1, 2]),
    (pd.Series(["a", "a"]).value_counts(), {"a": 2}),
    ([pd.NaT, pd.NA], [None, None]),
    (Point(np.int8(1)), {"x": 1}),
    (MappingProxyType({"a": range(2)}), {"a": [0, 1]}),
    ({"a": 1}.keys(), ["a"]),
    (deque([date(2024, 1, 2), Decimal("1.50")]), ["2024-01-02", "1.50"]),
    (Counter("aa"), {"a": 2}),
    (math.factorial(1000), math.factorial(1000)),
]


def nested(inner):
    listed = st.lists(inner, max_size=3).map(lambda ps: ([p[0] for p in ps], [p[1] for p in ps]))
    return listed | inner.map(lambda pair: ({"k": pair[0]}, {"k": pair[1]}))


@given(st.recursive(st.integers(0, len(RESULTS) - 1).map(RESULTS.__getitem__), nested))
def test_an_ordinary_result_is_json_at_any_depth(pair):
    assert load(encode(pair[0], Limits())) == pair[1]


@pytest.mark.parametrize(
    ("value", "message"),
    [([math.factorial(2000)], "4,300 digits"), (object(), "not JSON")],
    ids=["a long number", "an object"],
)
def test_a_result_that_could_not_be_read_back_fails(value, message):
    with pytest.raises(InputError, match=message):
        encode(value, Limits())
