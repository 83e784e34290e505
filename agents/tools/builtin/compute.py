"""The `compute` and `template` tools: evaluate a CEL expression or a Jinja template."""

from pentabus.agents.tools.builtin.division import with_true_division
from pentabus.agents.tools.builtin.numbers import int_if_whole
from pentabus.agents.tools.builtin.quoting import into_jinja
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared import expressions
from pentabus.shared.plumbing import confined
from pentabus.shared.values import Json, dump


@tool(read_only=True)
async def compute(
    expression: str,
    values: dict[str, Json] | None = None,
    true_division: bool = False,
    *,
    ctx: Context,
) -> Json:
    """Work out arithmetic in CEL, with each number written out."""
    if not true_division:
        return await expressions.evaluate(expression, values or {}, ctx.settings.limits)
    expressions.names(expression)  # parse it first, so that errors quote the original text
    result = await expressions.evaluate(
        with_true_division(expression), values or {}, ctx.settings.limits
    )
    return int_if_whole(result) if isinstance(result, float) else result


@tool(read_only=True)
async def template(text: str, values: dict[str, Json] | None = None, *, ctx: Context) -> str:
    """Fill in a Jinja template, such as `Hello {{ name }}`.

    Args:
        values: The names that the template uses
    """
    render = "pentabus.agents.tools.builtin.jinja:render"
    return str(
        await confined.call(render, text, dump(values or {}), ctx.settings.limits, "the template")
    )


template.code["text"] = into_jinja
