"""The `remember` and `recall` tools, for long-term memory. They run on the Memory worker."""

import asyncio
from typing import Annotated

from pydantic import Field

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.settings.memory import Category
from pentabus.shared.values import Json


@tool(idempotent=True)
async def remember(
    text: str, ctx: Context, category: Category | None = None, topic: str | None = None
) -> dict[str, Json]:
    """Keep one sentence about the user for later jobs.

    Args:
        topic: What it settles, such as "home city". It replaces an older memory on that topic.
    """
    from pentabus.agents.memory.facts import new_fact
    from pentabus.agents.memory.library import Library, scope_of
    from pentabus.agents.memory.sources import Sources

    scope, writable = await scope_of(ctx.attempt)
    if scope is None or not writable:
        reason = "the job has archive: false" if scope else "the job has no user"
        return {"remembered": False, "reason": reason}
    text, topic = ctx.secrets.text(text), topic and ctx.secrets.text(topic)
    sources = await Sources.of(ctx.attempt, ctx.settings)
    source = await asyncio.to_thread(sources.source_of, text) if sources.read else "person"
    fact = new_fact(scope, text, category, topic, ctx.attempt.assignment.job, source=source)
    await Library.of(ctx.settings).add([fact])
    return {"remembered": True, "id": fact.id, "category": fact.category, "source": source}


@tool(read_only=True)
async def recall(
    query: str, ctx: Context, limit: Annotated[int, Field(ge=1, le=100)] = 5
) -> list[dict[str, Json]]:
    """Search what earlier jobs remembered. Gives a list of {text, date, category}."""
    from pentabus.agents.memory.library import Library, scope_of

    scope, _ = await scope_of(ctx.attempt)
    found = await Library.of(ctx.settings).search(scope, query, limit) if scope else []
    return [fact.brief() for fact in found]


remember.spec.queue = recall.spec.queue = "memory"  # @tool(queue=...) refuses a role's queue
