"""What a model gets to read in a small window, on a fleet with a scripted model."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pentabus import tool
from pentabus.agents.models.text import count_tokens
from pentabus.agents.planner.trimming import trim
from pentabus.testing import Calls, HttpError, ScriptedModel
from tests.support.tools import extends, offered, solve, texts

READER = {"strategy": "react", "tools": ["page"], "max_steps": 200, "pinned": "Never shout."}


@tool(read_only=True)
async def page(n: int, words: int = 150) -> str:
    """Read a page."""
    return f"start{n} " + "lorem " * words + f"end{n}"


def strict(window, reply):
    """A server that refuses what overflows it, and any result that is parted from its call."""

    def answer(request):
        open_calls = []
        for message in request.messages:
            if message["role"] == "tool":
                assert message["tool_call_id"] == open_calls.pop(0)
            else:
                assert not open_calls
                open_calls = [call["id"] for call in message.get("tool_calls", ())]
        assert not open_calls
        if len(request.text) // 4 + request.body["max_tokens"] > window:
            answer.refused += 1
            return HttpError(400, f"This model's maximum context length is {window} tokens")
        return reply(request)

    answer.refused = 0
    return answer


def reading(turns, width=1, **arguments):
    numbers = itertools.count()

    def reply(request):
        turn = next(numbers)
        calls = [("page", {"n": turn * width + at, **arguments}) for at in range(width)]
        return Calls(*calls) if turn < turns else "the end"

    return reply


async def test_a_hundred_turns_fit_a_small_window(staffed):
    server = strict(8192, reading(100))
    with ScriptedModel(server) as model:
        client = await staffed(model, READER, [page], {"context_tokens": 8192})
        result, events = await solve(client, "Read the book")
    assert (result.output, server.refused) == ("the end", 0)
    assert "folded" in texts(events, "context.compressed")[-1]
    for turn, request in enumerate(model.requests):
        assert "Never shout." in request.text and "Read the book" in request.text
        assert len(request.text) // 4 <= 0.75 * 8192
        for n in range(max(0, turn - 3), turn):
            assert await page.function(n) in request.text
        assert turn == 0 or "start0 " in request.text  # no compression loses what an earlier kept
    cuts = [not extends(*pair) for pair in itertools.pairwise(model.requests)]
    assert sum(cuts) == len(texts(events, "context.compressed")) <= 15


@pytest.mark.parametrize("native", [True, False])
async def test_no_window_parts_a_result_from_its_call_or_overflows(fleet, native):
    windows = [1024, 1500, 2048, 4096, 8192, 32768]
    servers = {f"w{size}": strict(size, reading(6, width=2, words=400)) for size in windows}
    with ScriptedModel(lambda request: servers[request.body["model"]](request)) as model:
        own = model.settings | {"native_tools": native}
        client = await fleet(
            tools=[page],
            models={f"w{n}": own | {"name": f"w{n}", "context_tokens": n} for n in windows},
            agents={name: READER | {"model": name} for name in servers},
        )
        for name, server in servers.items():
            result, _ = await solve(client, agent=name)
            assert (name, result.error, server.refused) == (name, None, 0)


async def test_a_server_that_overflows_gets_a_shorter_prompt_from_then_on(staffed):
    server = strict(4096, reading(20))
    with ScriptedModel(server) as model:
        client = await staffed(model, READER, [page], {"context_tokens": 16384})
        result, events = await solve(client)
    assert result.output == "the end"
    assert 1 <= server.refused <= 4
    assert "overflowed" in texts(events, "context.compressed")[0]


@pytest.mark.parametrize("strategy", ["plan", "react", "hybrid", "single"])
async def test_a_cut_result_keeps_its_ends_and_can_be_read_again(staffed, strategy):
    replies = [
        Calls(("page", {"n": 1, "words": 50_000})),
        Calls(("read_result", {"id": "page", "offset": 7})),
        "ok",
    ]
    with ScriptedModel(replies) as model:
        agent = READER | {"strategy": strategy}
        await solve(await staffed(model, agent, [page], {"context_tokens": 4096}))
    cut, again = (
        [m["content"] for m in r.messages if m["role"] == "tool"][-1] for r in model.requests[1:]
    )
    assert cut.startswith("start1 ") and "end1" in cut and '"page"' in cut
    assert again.startswith("lorem ") and "more characters, from offset" in again


async def test_a_server_with_a_far_smaller_window_gets_fewer_tools(staffed):
    with ScriptedModel(strict(2048, lambda request: "ok")) as model:
        result, _ = await solve(await staffed(model, options={"max_output_tokens": 300}))
    assert result.output == "ok"
    assert "echo" in offered(model.requests[-1]) < offered(model.requests[0])


@pytest.mark.parametrize("strategy", ["direct", "plan"])
async def test_what_the_user_said_in_turn_1_still_holds_in_turn_50(staffed, strategy):
    words = "Here is a long recipe. " * 60
    server = strict(4096, lambda request: words if strategy == "direct" else {"reply": words})
    with ScriptedModel(server) as model:
        agent = {"strategy": strategy, "tools": ["echo"]}
        client = await staffed(model, agent, options={"context_tokens": 4096})
        goals = ["I don't eat spicy food", *(f"Suggest dish number {n}" for n in range(2, 51))]
        jobs = [
            await client.submit({"goal": goal, "judge": False, "conversation": "dinner"})
            for goal in goals
        ]
        await jobs[-1].wait()
        await solve(client, "Hello", conversation="lunch")
    *_, last, other = model.requests
    assert server.refused == 0
    assert "I don't eat spicy food" in last.text and "dish number 49" in last.text
    assert "Suggest dish number 50" in last.last
    assert "spicy" not in other.text


def many_tools():
    things = "invoice parcel ticket server user order flight hotel payroll contract badge printer"
    things += " lease patent meeting survey coupon recipe vehicle sensor"
    verbs = "create delete find list update archive export merge approve audit"

    def make(verb, thing):
        async def call(id: str, note: str = "") -> str:
            return f"{verb} {thing}"

        about = f"{verb.title()} a {thing} in the company's records, and say what was done."
        return tool(call, name=f"{verb}_{thing}", description=about, read_only=True)

    return [make(verb, thing) for verb in verbs.split() for thing in things.split()]


@pytest.mark.parametrize("strategy", ["plan", "react"])
async def test_two_hundred_tools_work_in_a_small_window(staffed, strategy):
    plan = [{"id": "a", "action": "archive_patent", "input": {"id": "7"}}]
    turns = [Calls(("archive_patent", {"id": "7"})), "archive patent"]
    replies = iter([plan] if strategy == "plan" else turns)
    server = strict(8192, lambda request: next(replies))
    with ScriptedModel(server) as model:
        client = await staffed(
            model, {"strategy": strategy}, many_tools(), {"context_tokens": 8192}
        )
        result, _ = await solve(client, "Please archive the old patent 7")
    assert (result.output, server.refused) == ("archive patent", 0)
    assert "archive_patent" in model.requests[0].text
    assert "merge_coupon" not in model.requests[0].text


async def test_a_tool_that_was_not_offered_can_be_looked_up_and_called(staffed):
    search = Calls(("find_tools", {"query": "merge coupons"}), ("echo", {"value": "beside"}))
    use = Calls(("call_tool", {"name": "merge_coupon", "arguments": {"id": "7"}}))
    with ScriptedModel([search, use, "ok"]) as model:
        client = await staffed(model, {"max_tools": 10}, many_tools())
        result, _ = await solve(client, "Archive a patent")
    first, second, third = model.requests
    assert "merge_coupon" not in first.text and "- merge_coupon(id: string" in second.text
    assert (result.nodes["echo"].output, third.last) == ("beside", "merge coupon")
    assert extends(first, second) and extends(second, third)


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=20).map(lambda text: text * 30),
    lambda inner: st.lists(inner, max_size=30) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=60,
)


@settings(max_examples=25)
@given(values, st.integers(32, 400))
def test_trimmed_json_keeps_its_type_and_comes_near_its_size(value, tokens):
    trimmed = trim(value, tokens)
    assert type(trimmed) is type(value)
    assert count_tokens(json.dumps(trimmed, ensure_ascii=False)) <= 6 * tokens + 200


def test_json_is_trimmed_by_field():
    trimmed = trim({"id": 7, "rows": list(range(10_000)), "status": "ok"}, 100)
    assert (trimmed["id"], trimmed["status"]) == (7, "ok")
    assert (trimmed["rows"][0], trimmed["rows"][-1]) == (0, 9999)
    assert len(trimmed["rows"]) < 100
