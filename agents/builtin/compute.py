"""Tools that work on values alone: `compute` and `template`."""

from pentabus.agents.builtin.quoting import into_jinja
from pentabus.agents.toolbox import Context, tool
from pentabus.shared import confined, expressions
from pentabus.shared.values import Json, dump


@tool(read_only=True)
async def compute(expression: str, values: dict[str, Json] | None = None, *, ctx: Context) -> Json:
    """Evaluate a CEL expression, such as `a * 2` or `sum(rows.map(r, r.price))`.

    Args:
        values: The names that the expression uses
    """
    return await expressions.evaluate(expression, values or {}, ctx.settings.limits)


@tool(read_only=True)
async def template(text: str, values: dict[str, Json] | None = None, *, ctx: Context) -> str:
    """Fill in a Jinja template, such as `Hello {{ name }}`.

    Args:
        values: The names that the template uses
    """
    render = "pentabus.agents.builtin.jinja:render"
    return str(
        await confined.call(render, text, dump(values or {}), ctx.settings.limits, "the template")
    )


template.code["text"] = into_jinja
