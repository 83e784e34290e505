"""The `ask` tool: send one prompt to a model."""

from pydantic import PositiveInt

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.values import Json

_DAY = 24 * 3600  # the model call has its own timeouts, and may first wait for a rate limit


@tool(read_only=True, timeout=_DAY)
async def ask(
    prompt: str,
    ctx: Context,
    schema: dict[str, Json] | None = None,
    model: str | None = None,
    max_tokens: PositiveInt | None = None,
) -> Json:
    """Ask a language model, which sees only the prompt. Gives text, or JSON that fits `schema`."""
    from pentabus.agents.models.question import answer
    from pentabus.agents.planner.turns.hooks import filtered

    [prompt] = await filtered(ctx.attempt, ctx.settings, prompt)
    agent = ctx.settings.agent(ctx.attempt.assignment.agent)
    return await answer(ctx.attempt, ctx.settings, agent, prompt, schema, model, max_tokens)
