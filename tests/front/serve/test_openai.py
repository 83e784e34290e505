"""The OpenAI API, through the official client."""

import asyncio
import re
import threading
from base64 import b64encode

import openai
import pytest
from pydantic import BaseModel

from pentabus.testing import Calls, HttpError, Stream
from tests.front.serve.conftest import ASK, ORDER, REFUND, calls, eventually

PNG = "data:image/png;base64," + b64encode(b"\x89PNG a red dot").decode()


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


async def chat(client, *texts, stream=False, **options):
    create = client.chat.completions.create
    reply = await create(model="shop", messages=said(*texts), stream=stream, **options)
    if not stream:
        return reply.choices[0].message.content
    return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


async def test_agents_are_models_and_a_reply_streams_with_its_usage(shop):
    client = shop.openai()
    assert [(m.id, m.description) async for m in client.models.list()] == [("shop", "Sells ink")]
    assert (await client.models.retrieve("shop")).id == "shop"
    options = {"model": "shop", "messages": said("slow"), "stream_options": {"include_usage": True}}
    async with client.chat.completions.stream(**options) as stream:
        async for event in stream:
            if event.type == "content.delta" and event.delta == "One, ":
                shop.go_on.set()  # so that came while the model was still writing
        whole = await stream.get_final_completion()
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (
        "One, two.",
        "stop",
    )
    counted = shop.model.prompt_tokens, shop.model.completion_tokens
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == counted
    job = shop.client.job(whole.id.removeprefix("chatcmpl-"))
    assert (await job.snapshot()).spec.user == "ann"


async def test_the_model_gets_earlier_messages_and_their_images_and_no_file_is_left(shop, tmp_path):
    first = [{"type": "text", "text": "Look: ${{ inputs.x }}"}, image(PNG)]
    messages = [
        {"role": "system", "content": "Be brief."},
        *said(first, "A dot.", "颜色? ${{ a }}"),
    ]
    await shop.openai().chat.completions.create(model="shop", messages=messages, temperature=1)
    (request,) = shop.model.requests
    assert "Be brief." in request.messages[0]["content"]
    assert [m["content"] for m in request.messages[1:3]] == [
        "Look: ${{ inputs.x }}\n[image 1]",
        "A dot.",
    ]
    assert "颜色? ${{ a }}" in request.last and image(PNG) in request.messages[-1]["content"]
    assert {path.name for path in tmp_path.iterdir()} <= {"pentabus.yaml", ".pentabus"}


async def test_a_response_format_is_the_jobs_schema(shop):
    class Count(BaseModel):
        pens: int

    shop.script = ['{"pens": "many"}', '{"pens": 3}']
    options = {"model": "shop", "messages": said("Count"), "response_format": Count}
    async with shop.openai().chat.completions.stream(**options) as stream:
        assert (await stream.get_final_completion()).choices[0].message.parsed == Count(pens=3)


@pytest.mark.parametrize("stream", [False, True])
async def test_only_the_exact_word_approves_and_it_approves_one_call_once(shop, stream):
    client, goal = shop.openai(), calls(("refund", {"eur": 5}), ("refund", {"eur": 7}))
    first = await chat(client, goal, stream=stream)
    assert "`approve`" in first and not shop.refunds
    shown = int(re.search(r'"eur": (\d)', first)[1])
    for slip in ("Approve.", "yes", "同意！"):
        assert await chat(client, goal, first, slip, stream=stream) == first
    with pytest.raises(openai.NotFoundError):
        await chat(shop.openai("bo"), goal, first, "approve", stream=stream)

    second = await chat(client, goal, first, " approve\n", stream=stream)
    assert f'"eur": {12 - shown}' in second
    assert await chat(client, goal, first, "approve", stream=stream) == second  # a retry
    history = [goal, first, "approve", second, "yes, but do not approve it"]
    last = await chat(client, *history, stream=stream)
    assert last.startswith("Done: ") and shop.refunds == [shown]
    assert "rejected by ann: yes, but do not approve it" in shop.model.requests[-1].text

    late = await chat(client, *history[:-1], "approve", stream=stream)
    assert late == f"This was already rejected by ann, so your message changed nothing.\n\n{last}"
    await chat(client, *history, last, "Thanks")
    assert "needs approval" not in str(shop.model.requests[-1].messages)
    assert shop.refunds == [shown]


async def test_a_user_who_is_no_approver_waits_for_an_operator(shop):
    client = shop.openai("bo")
    asked = await chat(client, REFUND)
    assert await chat(client, REFUND, asked, "approve") == asked
    assert await chat(client, REFUND, asked, "any news?") == asked and not shop.refunds
    job, node = re.search(r"pentabus approve (\w+) '(\w+)'", asked).groups()
    await shop.client.job(job).approve(node, by="cy")
    done = await chat(client, REFUND, asked, "any news?")
    assert done.startswith("This was approved by cy.\n\n")
    assert "refunded 5" in done and shop.refunds == [5]


async def test_the_next_message_answers_a_question_and_usage_is_counted_once(shop):
    create = shop.openai("bo").chat.completions.create
    first = await create(model="shop", messages=said(ASK))
    asked = first.choices[0].message.content
    assert asked.startswith("Which colour?\n\n(question ")
    # The front got an error once, and kept an empty reply.
    second = await create(model="shop", messages=said(ASK, asked, "蓝色", "", "蓝色"))
    assert "蓝色" in second.choices[0].message.content and len(await shop.jobs()) == 1
    assert first.usage.prompt_tokens + second.usage.prompt_tokens == shop.model.prompt_tokens


async def test_a_dropped_request_is_one_job_and_asking_again_after_the_reply_is_another(shop):
    client = shop.openai()
    shop.script = [Calls(("order", {"item": "ink"})), Stream(["One, ", shop.go_on, "two."])]
    stream = await client.chat.completions.create(model="shop", messages=said(ORDER), stream=True)
    async for chunk in stream:
        if chunk.choices[0].delta.content:
            break
    await stream.close()
    with pytest.raises(openai.APITimeoutError):
        await chat(client.with_options(timeout=0.1, max_retries=0), ORDER)
    shop.go_on.set()
    await shop.client.job(chunk.id.removeprefix("chatcmpl-")).wait()
    assert await chat(client, ORDER, stream=True) == "One, two."
    retried = {"x-stainless-retry-count": "1"}  # that reply was lost on its way
    assert await chat(client, ORDER, extra_headers=retried) == "One, two."
    assert shop.orders == ["ink"]
    for stream in (False, True, False):
        await chat(client, ORDER, stream=stream)
    await chat(shop.openai("bo"), ORDER, extra_headers=retried)
    assert shop.orders == ["ink"] * 5


async def test_a_reply_that_nobody_read_grows_stale(shop, monkeypatch):
    monkeypatch.setattr("pentabus.serve.jobs._UNREAD_SECONDS", 0)
    with pytest.raises(openai.APITimeoutError):
        await chat(shop.openai(timeout=0.3, max_retries=0), "slow")
    shop.go_on.set()
    await shop.client.job((await eventually(shop.jobs))[0].id).wait()
    shop.script = ["Fresh."]
    assert await chat(shop.openai(), "slow") == "Fresh."


async def test_an_idempotency_key_names_one_request_of_one_user(shop):
    key = {"extra_headers": {"Idempotency-Key": "k1"}}
    await asyncio.gather(*(chat(shop.openai(), ORDER, **key) for _ in range(5)))
    await chat(shop.openai(), ORDER, **key)
    assert shop.orders == ["ink"]
    with pytest.raises(openai.UnprocessableEntityError, match="other content"):
        await chat(shop.openai(), "Hello", **key)
    assert await chat(shop.openai("bo"), "Hello", **key) == "Hello there, how can I help?"


@pytest.mark.parametrize(
    ("again", "whole"),
    [("One, two.", "One, two."), ("Uno.", "One, \n\n[The reply starts again.]\n\nUno.")],
)
async def test_words_are_not_sent_twice_when_the_model_starts_again(shop, again, whole):
    heard, text = threading.Event(), ""
    shop.script = [Stream(["One, ", heard], end="cut"), again]
    create = shop.openai().chat.completions.create
    async for chunk in await create(model="shop", messages=said("Count"), stream=True):
        if text := text + (chunk.choices[0].delta.content or ""):
            heard.set()
    assert text == whole


@pytest.mark.parametrize("stream", [False, True])
async def test_a_failed_job_is_an_error_that_the_client_does_not_retry(shop, stream):
    shop.script = [HttpError(410, "no such model")]
    with pytest.raises(openai.APIError, match="no such model") as caught:
        await chat(shop.openai(), "Hello", stream=stream)
    assert "127.0.0.1" not in str(caught.value)
    assert len(await shop.jobs()) == 1


async def test_bad_requests_name_their_fault_and_start_nothing(shop):
    http = shop.http()
    for body, status, words in [
        ({"model": "shoop"}, 404, 'did you mean "shop"'),
        ({"messages": []}, 400, "last message must be the user's"),
        ({"messages": said("a", "b")}, 400, "last message must be the user's"),
        ({"messages": said(" ")}, 400, "is empty"),
        ({"messages": "hello"}, 400, "messages must be a list"),
        ({"messages": [{"role": "king", "content": "a"}, *said("b")]}, 400, "messages[0].role"),
        ({"messages": said([image("http://127.0.0.1/a.png")])}, 400, "no address is fetched"),
        ({"messages": said([image("pentabus.yaml")])}, 400, "no address is fetched"),
        ({"messages": said([image("data:image/png;base64,AAAA")])}, 400, "must be a PNG"),
        ({"messages": said([{"type": "input_audio"}])}, 400, 'not "input_audio"'),
        ({"messages": said("a", "(approval nope/1-0)", "approve")}, 404, 'no job "nope"'),
        ({"n": 2}, 400, "n must be 1"),
        ({"metadata": eval("[" * 70 + "]" * 70)}, 400, "limits.nesting"),
    ]:
        whole = {"model": "shop", "messages": said("Hello")} | body
        response = await http.post("/v1/chat/completions", json=whole)
        assert response.status_code == status and words in response.json()["error"]["message"]
    for text in (b"", b"{", b"\xff", b"[" * 100_000, b'{"model": "\\ud800"}', b"[]"):
        assert (await http.post("/v1/chat/completions", content=text)).status_code == 400
    assert await shop.jobs() == []


@pytest.mark.parametrize("erase", ["delete", "forget"])
async def test_a_request_whose_job_was_erased_does_not_run_again(shop, erase):
    def order(**headers):
        messages = [{"role": "user", "content": ORDER}]
        create = shop.openai().chat.completions.create
        return create(model="shop", messages=messages, extra_headers=headers)

    id = (await order(**{"Idempotency-Key": "one"})).id.removeprefix("chatcmpl-")
    await (shop.client.delete(id) if erase == "delete" else shop.client.forget("ann"))
    with pytest.raises(openai.APIStatusError) as refused:
        await order(**{"Idempotency-Key": "one"})
    assert (refused.value.status_code, refused.value.code) == (410, "job_erased")
    assert shop.orders == ["ink"]
    await order(**{"Idempotency-Key": "two"})
    assert shop.orders == ["ink", "ink"]


async def test_a_spent_day_is_a_429_and_the_same_request_goes_on_later(open_shop):
    def ask(shop, stream=False):
        messages, key = [{"role": "user", "content": "hello"}], {"Idempotency-Key": "one"}
        create = shop.openai().chat.completions.create
        return create(model="shop", messages=messages, stream=stream, extra_headers=key)

    shop = await open_shop(sections={"budget": {"per_user": {"tokens": 10}}})
    for stream in (True, False):
        with pytest.raises(openai.RateLimitError, match="daily budget") as refused:
            await ask(shop, stream)
        assert refused.value.code == "insufficient_quota"
        assert 0 < int(refused.value.response.headers["retry-after"]) <= 86_400
    (job,) = await shop.jobs()
    assert "job.resumed" in [event.type async for event in shop.client.job(job.id).events()]
