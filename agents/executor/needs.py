"""What a call must wait for before it starts: a person's approval, and locks."""

import asyncio
from typing import Any

from pentabus.agents.tools.builtin.shell.bash import approval_reason, bash
from pentabus.agents.tools.toolbox import Tool
from pentabus.shared import expressions
from pentabus.shared.catalog import allows
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Assignment, Claim
from pentabus.shared.plan import Node
from pentabus.shared.plans.references import resolve
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump


async def approval(
    settings: Settings, assignment: Assignment, tool: Tool | None, arguments: dict[str, Any]
) -> str | None:
    """Return why a person must approve the call, or None."""
    if assignment.doubt:
        return assignment.doubt
    if tool is bash and (why := await asyncio.to_thread(approval_reason, settings)):
        return why
    if assignment.node.approval:
        return "the plan asks for approval"
    if tool is None:
        return None
    rules = settings.toolbox.approvals
    matching = (rule for pattern, rule in rules.items() if allows([pattern], tool.name))
    for rule in (tool.options.approval, *matching):
        if rule and (reason := await _rule_reason(rule, tool, arguments, settings.limits)):
            return reason
    return None


async def _rule_reason(
    rule: bool | str, tool: Tool, arguments: dict[str, Any], limits: Limits
) -> str | None:
    if not isinstance(rule, str):
        return f"every call of {tool.name} needs approval"
    values = tool.values(arguments)
    try:
        if await expressions.evaluate(rule, values, limits) is False:
            return None
    except InputError as error:
        return f"the approval rule of {tool.name} could not be evaluated: {error}"
    return f"{tool.name} needs approval when {rule}"


def claims(
    node: Node, scope: dict[str, Json], tool: Tool | None, arguments: dict[str, Any], limits: Limits
) -> list[Claim]:
    """Return the locks of the node and its tool. A lock is shared only if all its uses are."""
    if not node.locks and not (tool and (tool.options.locks or tool.options.concurrency)):
        return []
    asked = tool.claims(arguments) if tool else []
    for lock in node.locks:
        name = resolve(lock.name, scope, limits)
        if type(name) not in (str, int) or name == "":
            raise InputError(f"a lock's name must be text, but {lock.name} is {dump(name)[:40]}")
        asked.append(Claim(str(name), lock.mode == "shared"))
    merged: dict[str, Claim] = {}
    for claim in asked:
        merged.setdefault(claim.name, claim).shared &= claim.shared
    return list(merged.values())
