"""The transcript across a conversation's jobs, a caller's own messages, and steering."""

from itertools import pairwise

import pytest

from pentabus import InputError
from pentabus.testing import Calls, HttpError, ScriptedModel
from tests.support.tools import Doors, extends, say, solve, texts

ECHO = Calls(("echo", {"value": "x" * 6000}))


def all_extend(model):
    return all(extends(*pair) for pair in pairwise(model.requests))


async def test_errors_refusals_and_feedback_are_appended(staffed):
    replies = [Calls(("boom", {})), Calls(("ehco", {})), "", [say("a", "no")], ECHO, "maybe", "yes"]
    with ScriptedModel(replies) as model:
        result, _ = await solve(await staffed(model), checks=["output == 'yes'"])
    assert (result.output, all_extend(model)) == ("yes", True)


async def test_a_conversation_goes_on_from_each_kind_of_ending(staffed):
    endings = [[ECHO, "one"], [[say("a", "two")]], [ECHO, ECHO, ECHO], ["last"]]
    with ScriptedModel([reply for replies in endings for reply in replies]) as model:
        client = await staffed(model, {"max_steps": 3})
        for number in range(len(endings)):
            await solve(client, f"Goal {number}", conversation="c")
    assert all_extend(model)
    text = model.requests[-1].text
    assert "x" * 6000 in text and "\ntwo\n" in text and "(this ended as escalated)" in text


async def test_a_written_plan_and_a_job_that_got_no_reply_join_the_conversation(staffed):
    with ScriptedModel([HttpError(401), "Seven."]) as model:
        client = await staffed(model)
        await (await client.submit({"plan": [say("a", 7)], "conversation": "c"})).wait()
        for goal in ("Lost", "What was it?"):
            await solve(client, goal, conversation="c")
    roles = [message["role"] for message in model.requests[-1].messages]
    assert roles == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
        "user",
    ]


async def test_a_job_that_is_resumed_late_leaves_every_call_with_its_result(staffed):
    with ScriptedModel([ECHO, "second", "first", "third"]) as model:
        client = await staffed(model, {"max_steps": 1})
        stopped, _ = await solve(client, "One", conversation="c")
        await solve(client, "Two", conversation="c")
        await client.job(stopped.id).resume()
        await client.job(stopped.id).wait()
        await solve(client, "Three", conversation="c")
    messages = model.requests[-1].messages
    asked = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


CALL = {"id": "c1", "type": "function", "function": {"name": "echo", "arguments": '{"value":4}'}}
HISTORY = [
    {"role": "user", "content": "Echo 4"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "4", "tool_call_id": "c1"},
    {"role": "assistant", "content": "It is 4."},
]


async def test_a_callers_own_messages_come_before_the_goal(staffed):
    system = {"role": "system", "content": [{"type": "text", "text": "Be kind."}], "name": "x"}
    with ScriptedModel(["8"]) as model:
        await solve(await staffed(model), "And twice that?", messages=[system, *HISTORY])
    first, *earlier, last = model.requests[0].messages
    assert earlier == HISTORY
    assert "Be kind." in first["content"] and last["content"] == "And twice that?"


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"messages": HISTORY[:2]}, "not followed by its result"),
        ({"messages": HISTORY[2:]}, "result of no call"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text"),
        ({"messages": HISTORY, "conversation": "c"}, "not both"),
    ],
)
async def test_messages_that_no_server_would_take_are_refused(fleet, fields, fault):
    with pytest.raises(InputError, match=fault):
        await (await fleet()).submit({"goal": "Go", **fields})


async def test_a_message_joins_the_next_turn_once(staffed):
    doors = Doors()
    with ScriptedModel([Calls(("hold", {"name": "a"})), ECHO, "好"]) as model:
        job = await (await staffed(model, tools=[doors.tool])).submit("Work")
        await doors.arrival()
        await job.steer("用中文")
        doors.open("a")
        events = [event async for event in job.events()]
    assert (model.requests[1].last, model.requests[2].text.count("用中文")) == ("用中文", 1)
    assert all_extend(model) and texts(events, "job.steered") == ["用中文"]
