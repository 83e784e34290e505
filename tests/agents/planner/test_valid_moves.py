"""For any tools, goal, language and window, a valid move runs unchanged. The model is scripted."""

import json
from itertools import pairwise
from random import Random

import jsonschema
import pytest

from pentabus import Agent, tool
from pentabus.agents.planner.wires.native import wire_name
from pentabus.agents.tools.sources.parameters import schema_of, signature_of
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.testing import Calls, ScriptedModel
from tests.support.tools import extends, solve, texts

WORDS = [
    "any", "all of them", "only the answer", "cancel the first one tomorrow", "if under 30",
    "write report.md", "sales.csv", "3:30 PM", "$1,234.50", "ann@example.org", "done", "impossible",
    "请统计销售额", "上个月", "東京の天気", "주문 취소", "ยอดขาย", "удалить всё", "مرحبا", "🙂",
    "${{ matrix.python }}", "${{ inputs.key }}", "$${{", "{{ name }}", '{"reply": 1}', "a\nb", "\\",
]  # fmt: skip
NAMES = ["search", "list_all", "delete", "send_email", "get.user", "query", "pay-out", "_"]
KINDS = {
    "text": ({"type": "string"}, lambda r: words(r)),
    "count": ({"type": "integer"}, lambda r: r.randint(-5, 10**12)),
    "amount": ({"type": "number"}, lambda r: r.randint(0, 999) + 0.25),
    "flag": ({"type": "boolean"}, lambda r: r.random() < 0.5),
    "level": ({"enum": ["低", "high"]}, lambda r: r.choice(["低", "high"])),
    "limit": ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, lambda r: r.choice([None, 3])),
    "note": ({"type": ["string", "null"]}, lambda r: r.choice([None, "", "null"])),
    "ids": ({"type": "array", "items": {"type": "string"}}, lambda r: r.sample(WORDS, 2)),
    "extra": ({"type": "object"}, lambda r: {words(r): [None, {"a": words(r)}]}),
}


def words(random):
    return " ".join(random.sample(WORDS, random.randint(1, 4)))


def make_tool(name, fields, random, ran):
    async def run(**arguments):
        ran.append((name, arguments))
        return {"number": len(ran), "text": "结果 " * size}

    size = random.choice([1, 1, 1, 3000])
    properties = {field: KINDS[field][0] for field in fields}
    schema = schema_of({"type": "object", "properties": properties, "required": fields})
    return Tool(
        run, signature_of(name, schema, "A tool."), name=name, read_only=random.random() < 0.5
    )


def canonical(calls):
    return sorted(json.dumps(call, sort_keys=True) for call in calls)


@pytest.mark.parametrize("seed", range(30))
async def test_a_valid_move_runs_unchanged(staffed, tmp_path, seed):
    random, ran, native = Random(seed), [], seed % 3 > 0
    fields = {n: random.sample([*KINDS], random.randint(0, 4)) for n in random.sample(NAMES, 4)}
    tools = [make_tool(name, own, random, ran) for name, own in fields.items()]
    (tmp_path / "notes.txt").write_text(words(random))

    def call():
        name = random.choice([*fields])
        return name, {field: KINDS[field][1](random) for field in fields[name]}

    jobs, replies = [], []
    for _ in range(3):
        pool = [call() for _ in range(4)]  # so that calls come again
        turns = [random.choices(pool, k=random.randint(1, 3)) for _ in range(random.randint(0, 4))]
        jobs.append((words(random), turns, answer := f"{words(random)}."))
        for turn in turns:
            replies.append(Calls(*((wire_name(n) if native else n, given) for n, given in turn)))
        replies.append(answer if native else {"thought": "", "next": {"reply": answer}})
    options = {
        "context_tokens": random.choice([3000, 8192, 32_000, 200_000]),
        "native_tools": native,
    }
    agent, cuts = {"strategy": random.choice(["plan", "react", "hybrid"])}, 0
    with ScriptedModel(replies) as model:
        client = await staffed(model, agent, tools, options)
        for goal, turns, answer in jobs:
            ran.clear()
            result, events = await solve(client, goal, conversation="c", inputs={"key": "k"})
            assert (result.status, result.output) == ("done", answer), result.error
            assert canonical(ran) == canonical(call for turn in turns for call in turn)
            cuts += len(texts(events, "context.compressed"))
    assert sum(not extends(*pair) for pair in pairwise(model.requests)) <= cuts
    for request, reply in zip(model.requests, replies, strict=True) if not native else ():
        move = {"thought": "", "next": {"calls": reply.calls}} if type(reply) is Calls else reply
        jsonschema.validate(move, request.body["response_format"]["json_schema"]["schema"])


@pytest.mark.parametrize("native", [True, False])
def test_null_is_an_argument_and_an_answer(tmp_path, native):
    @tool(read_only=True)
    def count(limit: int | None) -> bool:
        """Count."""
        return limit is None

    answer = {"thought": "", "next": {"reply": None}}
    with ScriptedModel([Calls(("count", {"limit": None})), "null" if native else answer]) as model:
        settings = model.settings | {"native_tools": native}
        agent = Agent([count], model=settings, output_type=int | None, settings_path=tmp_path)
        agent.settings.redis.url = "memory"
        result = agent.run("How many?")
    assert (result.status, result.output, result.nodes["count"].output) == ("done", None, True)
    if not native:
        jsonschema.validate(
            answer, model.requests[1].body["response_format"]["json_schema"]["schema"]
        )


async def test_a_model_divides_as_people_do_and_a_written_plan_as_cel_does(staffed):
    with ScriptedModel([Calls(("compute", {"expression": "7 / 2"})), "ok"]) as model:
        client = await staffed(model)
        await solve(client)
    written = [{"id": "a", "action": "compute", "input": {"expression": "7 / 2"}}]
    assert (model.requests[1].last, (await (await client.submit(written)).wait()).output) == (
        "3.5",
        3,
    )


async def test_the_last_turn_is_announced_and_a_result_is_never_the_answer(staffed):
    with ScriptedModel([Calls(("echo", {"value": n})) for n in range(3)]) as model:
        result, _ = await solve(await staffed(model, {"max_steps": 3}))
    assert ["last turn" in request.text for request in model.requests] == [False, False, True]
    assert (result.status, result.output) == ("escalated", None)


async def test_a_goal_that_cannot_be_done_is_escalated_with_the_reason(staffed):
    with ScriptedModel([{"next": {"impossible": "no tool locks doors"}}]) as model:
        result, _ = await solve(await staffed(model, options={"native_tools": False}))
    assert (result.status, "no tool locks doors" in result.error) == ("escalated", True)


async def test_the_saved_plan_keeps_the_order_of_the_turns_and_stops_at_a_failure(staffed):
    with ScriptedModel([Calls(("echo", {"value": 1})), Calls(("echo", {})), "ok"]) as model:
        client = await staffed(model)
        result, _ = await solve(client)
    saved = [(n.id, n.depends_on, n.on_failure) for n in await client.job(result.id).plan()]
    assert saved == [("echo", [], None), ("echo_2", ["echo"], None)]
