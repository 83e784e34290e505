"""A2A, through the official client."""

from dataclasses import dataclass
from uuid import uuid4

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, ClientFactory
from a2a.utils import errors

from tests.front.serve.conftest import ASK, ORDER, calls

State = types.TaskState


async def connect(shop, user="ann", **config):
    http = httpx.AsyncClient(headers=shop.bearer(user), timeout=60)
    shop.stack.push_async_callback(http.aclose)
    return await ClientFactory(ClientConfig(httpx_client=http, **config)).create_from_url(shop.url)


def message(text, id=None, **fields):
    own = types.Message(message_id=id or uuid4().hex, role="ROLE_USER", **fields)
    own.parts.add(text=text)
    return types.SendMessageRequest(message=own)


async def send(client, *arguments, **fields):
    (response,) = [one async for one in client.send_message(message(*arguments, **fields))]
    return response.task


def text_of(task):
    return (task.artifacts[0] if task.artifacts else task.status.message).parts[0].text


async def test_a_task_runs_once_and_its_context_is_one_users_conversation(shop):
    card = (await shop.http("none").get("/.well-known/agent-card.json")).json()
    assert (card["name"], card["description"]) == ("shop", "Sells ink")
    ann, bo = [await connect(shop, user, streaming=False) for user in ("ann", "bo")]
    task = await send(ann, ORDER, "m1")
    assert task.status.state == State.TASK_STATE_COMPLETED and "ordered ink" in text_of(task)
    assert await send(ann, ORDER, "m1") == task and shop.orders == ["ink"]
    assert await ann.get_task(types.GetTaskRequest(id=task.id)) == task
    with pytest.raises(errors.UnsupportedOperationError):
        await send(ann, "More", task_id=task.id)
    with pytest.raises(errors.TaskNotCancelableError):
        await ann.cancel_task(types.CancelTaskRequest(id=task.id))
    with pytest.raises(errors.InvalidParamsError):
        await send(ann, " ")

    await send(ann, "Thanks", context_id=task.context_id)
    assert "ordered ink" in shop.model.requests[-1].text
    await send(bo, "Thanks", "m1", context_id=task.context_id)
    assert "ordered ink" not in shop.model.requests[-1].text


async def test_input_required_is_answered_by_its_own_user_and_a_copy_decides_nothing(shop):
    ann, bo = [await connect(shop, user, streaming=False) for user in ("ann", "bo")]
    task = await send(ann, calls(("refund", {"eur": 5}), ("refund", {"eur": 7})))
    assert task.status.state == State.TASK_STATE_INPUT_REQUIRED and "`approve`" in text_of(task)
    for attempt in (
        send(bo, "approve", task_id=task.id),
        bo.get_task(types.GetTaskRequest(id=task.id)),
        bo.cancel_task(types.CancelTaskRequest(id=task.id)),
        anext((await connect(shop, "bo")).subscribe(types.SubscribeToTaskRequest(id=task.id))),
    ):
        with pytest.raises(errors.TaskNotFoundError):
            await attempt
    second = await send(ann, "approve", "m2", task_id=task.id)
    assert second.status.state == State.TASK_STATE_INPUT_REQUIRED and second != task
    assert await send(ann, "approve", "m2", task_id=task.id) == second
    done = await send(ann, "no", task_id=task.id)
    assert done.status.state == State.TASK_STATE_COMPLETED and len(shop.refunds) == 1

    task = await send(ann, ASK)
    assert text_of(task) == "Which colour?"
    assert "blue" in text_of(await send(ann, "blue", task_id=task.id))
    task = await ann.cancel_task(types.CancelTaskRequest(id=(await send(ann, ASK)).id))
    assert task.status.state == State.TASK_STATE_CANCELED


async def test_a_caller_that_drops_its_stream_subscribes_and_misses_nothing(shop):
    client = await connect(shop)
    stream = client.send_message(message("slow"))
    task = (await anext(stream)).task
    assert (await anext(stream)).artifact_update.artifact.parts[0].text == "One, "
    await stream.aclose()
    stream = client.subscribe(types.SubscribeToTaskRequest(id=task.id))
    assert (await anext(stream)).task.status.state == State.TASK_STATE_WORKING
    shop.go_on.set()
    *pieces, whole, last = [one async for one in stream]
    texts = [one.artifact_update.artifact.parts[0].text for one in (*pieces, whole)]
    assert "".join(texts[:-1]) == texts[-1] == "One, two." and not whole.artifact_update.append
    assert last.status_update.status.state == State.TASK_STATE_COMPLETED


async def test_a_message_to_a_working_task_steers_it_once(shop):
    client = await connect(shop, streaming=False, polling=True)
    task = await send(client, "slow")
    for _ in range(2):
        await send(client, "In French", "m2", task_id=task.id)
    shop.go_on.set()
    await shop.client.job(task.id).wait()
    assert shop.model.requests[-1].text.count("In French") == 1


async def test_an_agents_output_type_gives_data_and_exact_text(open_shop):
    @dataclass
    class Order:
        id: int

    shop = await open_shop(options={"output_type": Order})
    shop.script = ['{"id": 9007199254740993}']
    text, data = (await send(await connect(shop, streaming=False), "Order")).artifacts[0].parts
    assert text.text == '{"id":9007199254740993}' and "id" in data.data.struct_value


async def test_it_speaks_version_0_3_too(shop):
    said = {"messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "Hello"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": said}}
    task = (await shop.http().post("/a2a/shop", json=call)).json()["result"]
    assert task["status"]["state"] == "completed"
