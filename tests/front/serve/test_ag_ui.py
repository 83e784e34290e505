"""AG-UI. Its Python package has no client, so requests and events go through its models."""

import json

from ag_ui import core
from pydantic import TypeAdapter

from pentabus.testing import HttpError
from tests.front.serve.conftest import ASK, ORDER, REFUND
from tests.front.serve.test_openai import PNG, image

EVENT = TypeAdapter(core.Event)


async def post(shop, run_id, goal, user="ann", earlier=(), **fields):
    messages = [*earlier, core.UserMessage(id="m", content=goal)]
    asked = core.RunAgentInput(thread_id="t", run_id=run_id, messages=messages, **fields)
    return await shop.http(user).post("/ag-ui/shop", content=asked.model_dump_json(by_alias=True))


async def run(*arguments, **options):
    lines = (await post(*arguments, **options)).raise_for_status().text.splitlines()
    return [EVENT.validate_json(line[6:]) for line in lines if line.startswith("data: ")]


def resuming(events, payload, status="resolved"):
    (interrupt,) = events[-1].outcome.interrupts
    return [core.ResumeEntry(interrupt_id=interrupt.id, status=status, payload=payload)]


async def test_a_run_tells_its_calls_and_its_text_and_runs_once(shop):
    events = await run(shop, "r1", ORDER)
    assert list(dict.fromkeys(event.type.value for event in events)) == [
        "RUN_STARTED",
        *(f"TOOL_CALL_{step}" for step in ("START", "ARGS", "END", "RESULT")),
        *(f"TEXT_MESSAGE_{step}" for step in ("START", "CONTENT", "END")),
        "RUN_FINISHED",
    ]
    assert (events[1].tool_call_name, json.loads(events[2].delta)) == ("order", {"item": "ink"})
    text = "".join(e.delta for e in events if isinstance(e, core.TextMessageContentEvent))
    assert text == events[-1].result and "ordered ink" in text
    assert events[-1].usage[0].input_tokens == shop.model.prompt_tokens
    assert (await run(shop, "r1", ORDER))[:6] == events[:6] and shop.orders == ["ink"]
    assert (await post(shop, "r1", "Hello")).status_code == 422

    id = events[1].tool_call_id
    call = core.ToolCall(id=id, function=core.FunctionCall(name="order", arguments=events[2].delta))
    earlier = [
        core.UserMessage(id="1", content="Ink, please"),
        core.AssistantMessage(id="2", tool_calls=[call]),
        core.ToolMessage(id="3", tool_call_id=id, content=events[4].content),
        core.AssistantMessage(id="4", content="Done."),
    ]
    source = core.DataSource(value=PNG.partition(",")[2], mime_type="image/png")
    goal = [core.TextPart(text="And this?"), core.ImagePart(source=source)]
    context = [core.Context(description="The open page", value="pens")]
    await run(shop, "r2", goal, earlier=earlier, context=context)
    request = shop.model.requests[-1]
    assert "ordered ink" in request.text and "The open page: pens" in request.text
    assert image(PNG) in request.messages[-1]["content"]


async def test_an_approval_or_a_question_interrupts_the_run(shop):
    asked = await run(shop, "r1", REFUND)
    assert asked[-1].outcome.interrupts[0].metadata == {"action": "refund", "input": {"eur": 5}}
    yes = resuming(asked, {"approved": True})
    assert (await post(shop, "r2", REFUND, "bo", resume=yes)).status_code == 404
    vague = resuming(asked, {"approved": "no"})
    assert (await post(shop, "r2", REFUND, resume=vague)).status_code == 400 and not shop.refunds
    for _ in range(2):
        assert "refunded 5" in (await run(shop, "r2", REFUND, resume=yes))[-1].result

    asked = await run(shop, "r1", REFUND, "bo")
    again = await run(shop, "r2", REFUND, "bo", resume=resuming(asked, {"approved": True}))
    assert again[-1].outcome == asked[-1].outcome  # bo is no approver
    dropped = await run(shop, "r3", REFUND, "bo", resume=resuming(asked, None, "cancelled"))
    assert "rejected by bo" in dropped[-1].result and shop.refunds == [5]

    blue = resuming(await run(shop, "r4", ASK), {"answer": "blue"})
    assert "blue" in (await run(shop, "r5", ASK, resume=blue))[-1].result


async def test_a_failed_job_is_a_run_error(shop):
    shop.script = [HttpError(410, "no such model")]
    _, error = await run(shop, "r1", "Hello")
    assert isinstance(error, core.RunErrorEvent) and "no such model" in error.message
