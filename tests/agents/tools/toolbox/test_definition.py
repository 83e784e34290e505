import socket

import pytest
from pydantic import BaseModel, Field

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import SettingsError


class Order(BaseModel):
    title: str


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool(read_only=True, queue="gpu")
    def find(title: str, ctx: Context, limit: int = 5, schema: int = Field(1, ge=0)) -> Order:
        """Find an order.

        Args:
            title: What it is called
        """
        return Order(title=title)

    assert find("a", None) == Order(title="a")
    assert find.spec.parameters == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "description": "What it is called"},
            "limit": {"type": "integer", "default": 5},
            "schema": {"type": "integer", "default": 1, "minimum": 0},
        },
        "required": ["title"],
        "additionalProperties": False,
    }
    assert find.spec.returns["properties"] == {"title": {"type": "string"}}
    assert (find.spec.description, find.spec.queue) == ("Find an order.", "gpu")
    assert find.spec.idempotent and find.spec.threaded


def test_one_function_can_be_two_tools():
    async def wait() -> None: ...

    first, second = tool(name="a")(wait), tool(name="b", idempotent=True)(wait)
    assert [(t.name, t.spec.idempotent) for t in (first, second)] == [("a", False), ("b", True)]
    assert not first.spec.threaded


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retry": 2}, "retry is refused: the tool is not idempotent"),
        ({"cache": 60}, "cache is refused: the tool is not read-only"),
        ({"isolation": "thread"}, "isolation.*process"),
        ({"timeot": 1}, 'did you mean "timeout"'),
        ({"locks": ["account:{nmae}"]}, 'no argument "nmae"; did you mean "name"'),
        ({"approval": "amount > 1"}, 'no argument "amount"'),
        ({"queue": "planner"}, "belongs to a role"),
    ],
)
def test_a_wrong_option_is_refused_where_the_tool_is_defined(options, message):
    def pay(name: str): ...

    with pytest.raises(SettingsError, match=f'tool "pay": .*{message}'):
        tool(**options)(pay)


def test_a_function_that_cannot_be_a_tool_is_refused():
    def opaque(connection: socket.socket): ...
    def stream():
        yield 1

    for function, message in {opaque: "must be JSON", stream: "yield"}.items():
        with pytest.raises(SettingsError, match=message):
            tool(function)
