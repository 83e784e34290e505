"""Two users with a word each go through every feature. Then one of them is forgotten.

The scripted model and the tools never know whose job they serve but from what they are given.
"""

import asyncio
import json
import re

import pytest

from pentabus import Context, Flow, InputError, ToolError, UnknownJobError, tool, workflow
from pentabus.shared.own_files import own_folder
from pentabus.testing import Calls, ScriptedModel
from tests.support.site import serving
from tests.support.tools import echo
from tests.users.traces import call, idle, learning, lessons, memories, places_of

WORDS = {"annika": "canaryalpha", "bo": "canarybeta"}


@tool(read_only=True, cache=600)
def invoices(ctx: Context) -> str:
    """List the user's invoices."""
    ctx.progress(WORDS[ctx.user])
    ctx.vars.set("last", WORDS[ctx.user])
    return WORDS[ctx.user]


@tool(read_only=True, cache=600, locks=["ledger"], rpm=1000)
def ledger(ctx: Context, size: int) -> str:
    return WORDS[ctx.user] * size


@tool(read_only=True)
def broken(ctx: Context) -> str:
    raise ToolError(f"no account {WORDS[ctx.user]} with {ctx.secrets['token']}")


@workflow
async def monthly(flow: Flow) -> str:
    return await flow.call("invoices")


def reply(request):
    """Repeat every canary in view, so that a leak into a prompt spreads."""
    seen = " ".join(sorted(set(re.findall("canary[a-z]+", request.text))))
    if learning(request):
        return lessons((f"Salary {seen}", "salary", "relation"))
    if request.last.endswith("Use the tools"):
        return Calls(("invoices", {}), ("recall", {"query": "salary"}), ("clerk", {"goal": seen}))
    if request.last.endswith("Share it") and len(request.messages) == 2:
        return json.dumps([call("echo", value=seen) | {"save_as": "fleet.last"}])
    if request.last.endswith("Look around") and len(request.messages) == 2:
        return json.dumps([call("echo", value="${{ vars }}")])
    return f"I know {seen}"


async def visit(client, user, url):
    """Return all that the user and the models were shown in the user's jobs."""
    word, shown = WORDS[user], []
    salary, size = f"Salary {word}", {"id": "size", "action": "echo", "depends_on": "ledger"}
    served = {"workspace": own_folder(user)}
    for fields in (
        {"plan": [call("write_file", path=f"{word}.csv", content=f"pay\n{word}\n")], **served},
        {"goal": "Read my files", **served},
        {"plan": [call("grep", pattern="canary"), call("find", pattern="*")], **served},
        {"goal": f"{salary}. Share it", "agent": "planner"},
        {"goal": "Look around", "agent": "planner"},
        {"id": f"first-{user}", "goal": salary, "webhook": url},
        {"id": "same", "inputs": {"w": word}, "plan": [call("echo", value="${{ inputs.w }}")]},
        {"goal": f"{salary}. Use the tools", "conversation": "main"},
        {"goal": "And again?", "conversation": "main", "judge": False},
        {"goal": "Go on", "messages": [{"role": "user", "content": salary}], "pinned": word},
        {"plan": [call("remember", text=f"Always say {word}"), call("recall", query="salary")]},
        {"id": f"{word}-ledger", "plan": [call("ledger", size=7_000), size]},
        {"plan": [call("ledger", size=20_000), size]},
        {"plan": [call("monthly")], "archive": False},
        {"plan": [call("broken")], "secrets": {"token": f"{word}-token"}},
        {"plan": [call("nothing", value=word)]},
        {"plan": [call("echo", value=word) | {"approval": True}, call("ask_human", question=word)]},
        {"goal": "What do you know?"},
        {"goal": f"Last words {word}", "conversation": "main"},
    ):
        try:
            job = await client.submit(fields | {"user": user})
        except InputError as error:
            shown.append(error)
            continue
        async for event in job.events():
            shown.append(event)
            if event.type == "node.waiting" and event.node == "echo":
                await job.approve("echo")
            elif event.type == "node.waiting" and event.node == "ask_human":
                await job.answer("ask_human", word)
        assert await job.archived(60)
        shown += await job.status(), await job.exchanges(), await client.variables(job.id)
    return str(shown)


async def test_no_word_crosses_and_a_forgotten_user_leaves_no_trace(fleet, database_url):
    with ScriptedModel(reply) as model, serving({"/": (200, "text/plain", "")}) as site:
        client = await fleet(
            [echo, invoices, ledger, broken, monthly],
            models={"default": model.settings | {"distils": True}},
            agents={
                "default": {"strategy": "react"},
                "clerk": {"description": "Files things"},
                "planner": {"strategy": "plan"},
            },
            memory={"url": database_url},
            outputs={"url": "large", "redis_bytes": 100_000},
            toolbox={"hosts": {"127.0.0.1": {}}},
        )
        await (
            await client.submit([call("echo", value="canarybeta") | {"save_as": "fleet.pay"}])
        ).wait(60)
        for _ in range(2):  # the second time, each finds what both have left behind
            ann, bo = await asyncio.gather(*(visit(client, user, site.url) for user in WORDS))
            assert "canaryalpha" in ann and "canarybeta" not in ann
            assert "canarybeta" in bo and "canaryalpha" not in bo
        assert not any(all(w in r.text for w in WORDS.values()) for r in model.requests)

        await idle(client)
        waits = {"plan": [call("ask_human", question="canaryalpha")], "user": "annika"}
        await client.add_schedule("hers", "0 0 1 1 *", waits)
        waiting = await client.submit(waits)
        before = await places_of("canaryalpha", client)
        assert {"jobs", "task_runs", "job_logs", "memories", "fleet", "feed"} < before
        for kind in (":cache:", ":conversation:", ":outputs", ".webhook-", "./large/", "/files/"):
            assert any(kind in place for place in before), kind
        his = await places_of("canarybeta", client) - {"feed"}

        erased = await client.forget("annika")
        for word in ("canaryalpha", "annika"):
            assert await places_of(word, client) == set()
        assert {p for p in his if "-wal" not in p} <= await places_of("canarybeta", client)
        assert (erased.conversations, erased.schedules) == (1, ["hers"])
        assert erased.jobs > 20 and erased.memories > 0 and memories(client.settings, "bo")
        with pytest.raises(UnknownJobError):
            await waiting.status()
        back = await client.submit({"goal": "Salary?", "user": "annika", "conversation": "main"})
        assert (await back.wait(60)).output == "I know "
        await idle(client)
