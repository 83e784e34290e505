"""The Planner in a real fleet, with a scripted model."""

import json
import threading

import pytest

from pentabus.agents.models.text import prompt_tokens
from pentabus.agents.tools.toolbox import tool
from pentabus.shared.errors import ToolError
from pentabus.testing import Calls, HttpError, ScriptedModel, Stream


class Shop:
    """Tools that note their calls."""

    def __init__(self):
        self.calls = []
        self.looked = threading.Event()

        @tool(read_only=True, returns={"type": "object", "properties": {"eur": {}}})
        async def price(name: str) -> dict:
            """Look up a price."""
            self.calls.append("price")
            self.looked.set()
            return {"eur": len(name)}

        @tool
        async def order(eur: int) -> int:
            """Place an order."""
            self.calls.append("order")
            if eur > 100:
                raise ToolError("too dear: ${{ limit }} is 100")
            return eur

        self.tools = [price, order]


PRICE = {"id": "look", "action": "price", "input": {"name": "tea"}}
ORDER = {"id": "buy", "action": "order", "input": {"eur": "${{ look.eur }}"}}
GOAL = {"goal": "Buy tea"}
both_ways = pytest.mark.parametrize("native", [True, False], ids=["native", "json"])


def whole(plan):
    """A reply that arrives at once, so that no node starts early."""
    return Stream([plan if isinstance(plan, str) else json.dumps(plan)])


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def run(fleet, shop):
    async def run(model, job=GOAL, options=None, **sections):
        models = {"default": model.settings | (options or {})}
        client = await fleet(tools=shop.tools, models=models, **sections)
        return await (await client.submit(job)).wait(30)

    return run


@pytest.mark.parametrize(
    "reply",
    [
        [PRICE, ORDER],
        {"nodes": [PRICE | {"when": None, "retry": 1, "timeout": 5, "locks": ["a"]}, ORDER]},
        f"```json\n{json.dumps([PRICE, ORDER], indent=2)}\n```",
        f"<think>{json.dumps([PRICE | {'id': 'draft'}])}</think>{json.dumps([PRICE, ORDER])}",
    ],
    ids=["array", "object", "fence", "thought"],
)
@both_ways
async def test_a_goal_is_planned_in_one_request(run, shop, reply, native):
    with ScriptedModel([reply]) as model:
        result = await run(model, options={"native_tools": native})
    assert (result.status, result.output, shop.calls) == ("done", 3, ["price", "order"])
    assert result.usage.prompt_tokens == model.prompt_tokens
    assert "Look up a price." in model.requests[0].text
    assert model.requests[0].body["temperature"] == 0.2


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ([PRICE | {"action": "prize"}], 'did you mean "price"'),
        ([PRICE | {"input": {}}], 'node "look": input.name is missing'),
        ([PRICE | {"depends_on": ["buy"]}, ORDER], "look -> buy -> look"),
        ([PRICE, ORDER | {"input": {"eur": "${{ look.euro }}"}}], 'no key "euro"'),
        ([PRICE | {"input": {"name": "${{ inputs.name }}"}}], 'inputs has no key "name"'),
        ([PRICE, PRICE | {"input": {"name": "rum"}}, ORDER], 'two nodes have the id "look"'),
        ('[{"id": "look" "action"', "broken JSON"),
    ],
)
async def test_an_invalid_plan_goes_back_with_its_fault(run, shop, bad, fault):
    with ScriptedModel([whole(bad), [PRICE, ORDER]]) as model:
        result = await run(model)
    assert (result.status, shop.calls) == ("done", ["price", "order"])
    assert fault in model.requests[1].last


def planning(*nodes):
    return Calls(("plan", {"nodes": list(nodes)}))


@both_ways
async def test_a_call_of_plan_runs_its_graph_and_the_model_sees_each_result(run, shop, native):
    each = ORDER | {"id": "more", "for_each": [1, 2], "input": {"eur": "${{ item }}"}}
    with ScriptedModel([planning(PRICE, ORDER, each), {"reply": "Bought."}]) as model:
        result = await run(model, options={"native_tools": native})
    assert (result.output, sorted(shop.calls)) == ("Bought.", ["order"] * 3 + ["price"])
    assert 'look: {"eur":3}\nbuy: 3\nmore: [1,2]' in model.requests[1].last


async def test_a_call_of_plan_starts_while_its_arguments_stream(run, shop):
    def piece(text, **function):
        call = {"index": 0, "id": "a", "function": {"arguments": text, **function}}
        return {"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}

    first, rest = f'{{"nodes": [{json.dumps(PRICE)}', f", {json.dumps(ORDER)}]}}"
    with ScriptedModel([Stream([piece(first, name="plan"), shop.looked, piece(rest)]), "ok"]) as m:
        assert ((await run(m)).output, shop.calls) == ("ok", ["price", "order"])


async def test_on_the_json_wire_too(run, shop):
    move = {"thought": "Go", "next": {"calls": planning(PRICE, ORDER).calls}}
    first, mark, rest = json.dumps(move).partition('{"id": "buy"')
    with ScriptedModel([Stream([first, shop.looked, mark + rest]), "ok"]) as model:
        result = await run(model, options={"native_tools": False})
    assert (result.output, shop.calls) == ("ok", ["price", "order"])


async def test_a_later_plan_may_refer_to_an_earlier_call_or_use_its_id_again(run, shop):
    again = PRICE | {"input": {"name": "coffee"}}
    with ScriptedModel([planning(PRICE), planning(ORDER), planning(again, ORDER), "ok"]) as model:
        result = await run(model)
    assert (result.nodes["buy"].output, result.nodes["buy~2"].output) == (3, 6)


async def test_a_failed_for_each_tells_which_calls_it_made(run):
    each = ORDER | {"for_each": [1, 500], "concurrency": 1, "input": {"eur": "${{ item }}"}}
    with ScriptedModel([planning(each), "Half."]) as model:
        await run(model)
    assert '- order {"eur":1} gave 1' in model.requests[1].text


@pytest.mark.parametrize(
    "text",
    [
        "python: ${{ matrix.python }}",
        "if: ${{ !cancelled() && github.ref == 'main' }}",
        "name: ${{ inputs.name }} on ${{ vars.HOST }} is ${{ job.status }}, ${{ item }}",
    ],
)
async def test_what_names_nothing_in_a_plan_is_text(run, tmp_path, text):
    write = {"id": "w", "action": "write_file", "input": {"path": "ci.yml"}}
    write["input"]["content"] = text + " ${{ look.eur }}"
    with ScriptedModel([planning(PRICE, write), "ok"]) as model:
        await run(model)
    assert (tmp_path / "ci.yml").read_text() == f"{text} 3"


async def test_a_misspelt_reference_is_refused_and_not_written(run, tmp_path):
    write = {"id": "w", "action": "write_file", "input": {"path": "a", "content": "= ${{ lok }}"}}
    with ScriptedModel([planning(PRICE, write), "no"]) as model:
        await run(model)
    assert 'did you mean "look"' in model.requests[1].last and not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    "text",
    [
        f"I could run {json.dumps([PRICE, ORDER])}, if you agree.",
        f"The plan:\n```json\n{json.dumps([PRICE, ORDER])}\n```\nShall I?",
        '[{"id": 1, "action": "call the plumber"}]',
        '{"reply": "a field that the user asked for"}',
    ],
)
async def test_other_text_is_the_answer(run, shop, text):
    with ScriptedModel([text]) as model:
        assert ((await run(model)).output, shop.calls) == (text, [])


QUOTED = '{"next": {"calls": [{"name": "order", "arguments": {"eur": 1}}]}}'


@pytest.mark.parametrize(
    "replies",
    [
        [f'I could say {QUOTED}, but no. {{"next": {{"reply": "No."}}}}'],
        [f'Not this:\n```json\n{QUOTED}\n```\nBut:\n```json\n{{"reply": "No."}}\n```\nThanks'],
        [f"I will not say {QUOTED} yet.", {"reply": "No."}],
        [f'Not\n{QUOTED}\nbut {{"next": {{"reply": "No" "."}}}}', {"reply": "No."}],
    ],
    ids=["before", "fenced", "alone", "before a broken move"],
)
async def test_on_the_json_wire_a_quoted_call_does_not_run(run, shop, replies):
    with ScriptedModel(replies) as model:
        result = await run(model, options={"native_tools": False})
    assert (result.output, shop.calls) == ("No.", [])


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


async def test_calls_with_no_id_are_named_for_their_tools(run):
    calls = [call("price", name="tea"), call("price", name="coffee")]
    with ScriptedModel([{"calls": [*calls, call("order", eur="${{ price_2.eur }}")]}]) as model:
        result = await run(model)
    assert {"price", "price_2", "order"} <= result.nodes.keys()
    assert result.output == len("coffee")


async def test_a_call_with_no_id_keeps_its_name_when_it_starts_early(run, shop):
    tea, coffee = (json.dumps(call("price", name=name)) for name in ("tea", "coffee"))
    early = json.dumps(call("order", eur=1))
    pieces = ['{"calls": [', early, ",", tea, ",", coffee, shop.looked, "]}"]
    with ScriptedModel([Stream(pieces)]) as model:
        result = await run(model)
    assert (result.output, shop.calls) == ({"eur": 6}, ["price", "price", "order"])


async def test_a_replan_that_repeats_a_call_with_no_id_does_not_make_it_again(run, shop):
    paid, dear = call("order", eur=1), call("order", eur=500) | {"depends_on": ["order"]}
    with ScriptedModel([{"calls": [paid, dear]}, {"calls": [paid, call("order", eur=2)]}]) as model:
        result = await run(model)
    assert (result.output, shop.calls) == (2, ["order"] * 3)


async def test_an_agents_jobs_share_all_but_the_last_message(run):
    with ScriptedModel([[PRICE], [PRICE]]) as model:
        await run(model)
        await run(model, GOAL | {"goal": "Buy coffee"})
    tea, coffee = model.requests
    assert tea.messages[:-1] == coffee.messages[:-1]
    assert coffee.last.startswith("Goal: Buy coffee")


async def test_the_prompt_has_no_example_to_copy(run):
    with ScriptedModel([[PRICE]]) as model:
        await run(model)
    assert [message["role"] for message in model.requests[0].messages] == ["system", "user"]


async def test_repairs_are_bounded(run):
    with ScriptedModel(["{no}"] * 4) as model:
        result = await run(model, options={"native_tools": False})
    assert result.status == "escalated"
    assert "cannot be read" in result.error


async def test_a_plan_cut_off_by_the_output_limit_names_the_setting(run):
    with ScriptedModel([Stream(['[{"id": "lo'], end="length")] * 4) as model:
        result = await run(model, options={"native_tools": False})
    assert "models.default.max_output_tokens" in result.error


async def test_a_read_only_node_runs_while_the_plan_streams(run, shop):
    pieces = ["[" + json.dumps(PRICE), shop.looked, "," + json.dumps(ORDER), "]"]
    with ScriptedModel([Stream(pieces)]) as model:
        result = await run(model)
    assert (result.output, shop.calls) == (3, ["price", "order"])


async def test_a_node_with_an_effect_waits_for_the_whole_plan(run, shop):
    half = Stream(["[" + json.dumps(ORDER | {"input": {"eur": 1}}) + ","], end="cut")
    with ScriptedModel([half, [PRICE]]) as model:
        result = await run(model)
    assert (result.status, shop.calls) == ("done", ["price"])


@pytest.mark.parametrize(("rest", "end"), [("", "stall"), ("", "cut")])
async def test_half_a_plan_becomes_a_replan_and_no_node_runs_twice(run, shop, rest, end):
    half = Stream(["[" + json.dumps(PRICE), shop.looked, rest], end=end)
    with ScriptedModel([half, [PRICE, ORDER]]) as model:
        result = await run(model, options={"stall_seconds": 1.5})
    assert (result.status, result.output, shop.calls) == ("done", 3, ["price", "order"])
    assert '{"eur":3}' in model.requests[1].text


async def test_the_model_sees_what_had_started_of_a_plan_that_proves_invalid(run, shop):
    half = Stream(["[" + json.dumps(PRICE), shop.looked, ',{"id": 1}]'])
    with ScriptedModel([half, [ORDER]]) as model:
        result = await run(model)
    assert (result.output, shop.calls) == (3, ["price", "order"])
    assert model.requests[1].last == 'look: {"eur":3}'


async def test_a_replan_gets_the_error_word_for_word_and_keeps_what_finished(run, shop):
    dear = ORDER | {"input": {"eur": 500}, "depends_on": ["look"]}
    with ScriptedModel([[PRICE, dear], [PRICE, ORDER]]) as model:
        result = await run(model)
    assert (result.output, shop.calls) == (3, ["price", "order", "order"])
    assert "too dear: ${{ limit }} is 100" in model.requests[1].last


async def test_large_outputs_and_inputs_are_clipped_to_the_context(run):
    big = {"id": "big", "action": "template", "input": {"text": "{{ '1234 ' * 50000 }}"}}
    dear = ORDER | {"input": {"eur": 500}, "depends_on": ["big"]}
    job = GOAL | {"plan": [big, dear], "inputs": {"rows": list(range(9000))}}
    with ScriptedModel([whole([PRICE | {"action": "no " * 9000}]), [PRICE]]) as model:
        result = await run(model, job, {"context_tokens": 4096})
    assert result.status == "done"
    assert "too dear" in model.requests[0].last
    for request in model.requests:
        assert (
            prompt_tokens(request.messages, request.body["tools"]) + request.body["max_tokens"]
            <= 4096
        )


async def test_the_agent_sets_tools_prompt_and_temperature(run, tmp_path):
    (tmp_path / "own.md").write_text("\ufeffBe thrifty.")
    agent = {"tools": ["price"], "prompt": "own.md", "temperature": {"planning": 0}}
    with ScriptedModel([whole([PRICE, ORDER]), [PRICE]]) as model:
        await run(model, agents={"default": agent})
    first, second = model.requests
    assert "\nBe thrifty." in first.text
    assert "- order(" not in first.text and '"order"' not in json.dumps(first.body)
    assert first.body["temperature"] == 0
    assert '"order" is unknown or not allowed' in second.last


async def test_a_model_that_is_down_fails_the_job_with_its_words(run):
    with ScriptedModel([HttpError(404, "no such model")]) as model:
        result = await run(model)
    assert result.status == "failed"
    assert "no such model" in result.error


async def test_a_usd_budget_is_refused_without_a_price(run):
    with ScriptedModel() as model:
        result = await run(model, GOAL | {"budget": {"usd": 1}})
    assert result.status == "failed"
    assert "price" in result.error


async def test_a_goal_with_no_model_gets_the_line_to_type(fleet):
    client = await fleet()
    result = await (await client.submit("Buy tea")).wait(30)
    assert "export OPENAI_BASE_URL=" in result.error


async def test_a_written_plan_is_told_that_its_agent_lacks_a_tool(run):
    nested = {"id": "outer", "plan": [ORDER | {"input": {"eur": 1}}]}
    with ScriptedModel() as model:
        result = await run(model, {"plan": [nested]}, agents={"default": {"tools": ["price"]}})
    assert result.error.endswith("not allowed; add it to agents.default.tools in the settings")


async def test_so_is_a_check_that_its_agent_lacks_a_tool(run):
    job = {"plan": [PRICE], "checks": [{"action": "order", "input": {"eur": 1}}]}
    with ScriptedModel() as model:
        result = await run(model, job, agents={"default": {"tools": ["price"]}})
    assert result.error.startswith("checks[0]: ")
    assert result.error.endswith("add it to agents.default.tools in the settings")
