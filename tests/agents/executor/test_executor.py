import pytest
from pydantic import BaseModel

from pentabus.agents.tools.toolbox import tool
from pentabus.shared.messages import Claim, Done, Expand, Failed, Skipped, Wait
from tests.support.bench import Bench


class Line(BaseModel):
    count: int


@tool(idempotent=True, retry=2)
async def echo(value=None):
    return value


@tool
def double(lines: list[Line]) -> list[Line]:
    return [Line(count=line.count * 2) for line in lines]


@tool(locks=["account:{account}", {"name": "bank:{bank}", "mode": "shared"}], concurrency=8)
def pay(account: int, amount: float, bank: str = "main"):
    return amount


@pytest.fixture
def bench(tmp_path):
    return Bench(
        tmp_path,
        [echo, double, pay],
        toolbox={"approvals": {"pay": "amount > 100", "double": "lines[5].count > 0"}},
        agents={"reader": {"tools": ["read_*"]}},
    )


@pytest.mark.parametrize("value", [[], {}, None, 9223372036854775807, "中文", "${{ a }}"])
async def test_values_cross_untouched(bench, value):
    outcome = await bench.handle({"action": "echo", "input": {"value": "${{ a }}"}}, {"a": value})
    assert outcome == Done.of(value)


async def test_models_go_in_and_out(bench):
    node = {"action": "double", "input": {"lines": [{"count": 2}]}}
    assert await bench.handle(node, approved=True) == Done('[{"count":4}]')


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("read_file", {"path": []}, "input.path must be text, got a list"),
        ("read_file", {"path": "a", "limit": "$${{ x }}"}, 'got "${{ x }}"'),
        ("read_file", {}, "input.path is missing"),
        ("read_file", {"pth": "$${{"}, 'no argument "pth"; did you mean "path"?'),
        ("read_file", {"path": "a", "ctx": 1}, 'no argument "ctx"'),
        ("double", {"lines": [{"count": "x"}]}, "input.lines[0].count must be a whole number"),
        ("ecoh", {}, 'did you mean "echo"?'),
    ],
)
async def test_a_wrong_call_fails_before_it_starts(bench, action, arguments, message):
    outcome = await bench.handle({"action": action, "input": arguments})
    assert message in outcome.error
    assert not outcome.retryable and not bench.starts


@pytest.mark.parametrize("narrowed", [{"tools": ["ls"]}, {"tools": []}, {"agent": "reader"}])
async def test_a_job_or_an_agent_narrows_the_allowlist(bench, narrowed):
    assert "unknown or not allowed" in (await bench.handle({"action": "echo"}, **narrowed)).error


async def test_when_is_decided_before_the_input_is_resolved(bench):
    node = {"action": "echo", "input": {"value": "${{ a.absent }}"}, "when": "a.go"}
    assert isinstance(await bench.handle(node, {"a": {"go": False}}), Skipped)
    assert "when must be true or false" in (await bench.handle(node, {"a": {"go": 1}})).error


async def test_for_each_expands_a_list_and_nothing_else(bench):
    node = {"action": "echo", "for_each": "${{ a }}"}
    assert await bench.handle(node, {"a": [1, "b"]}) == Expand(items=["1", '"b"'])
    assert await bench.handle(node, {"a": "b"}) == Failed(
        "for_each must be a list, but ${{ a }} is text"
    )


async def test_one_wait_asks_for_everything_and_the_frozen_call_is_what_runs(bench):
    node = {
        "action": "pay",
        "input": {"account": "7", "amount": "${{ a }}"},
        "locks": ["sum:${{ a }}", {"name": "account:7", "mode": "shared"}],
    }
    wait = await bench.handle(node, {"a": 150})
    assert wait == Wait(
        [
            Claim("account:7"),
            Claim("bank:main", True),
            Claim("tool:pay", capacity=8),
            Claim("sum:150"),
        ],
        'pay needs approval when amount > 100 (with the defaults {"bank":"main"})',
        input='{"account":"7","amount":150}',
    )
    assert not bench.starts
    granted = {"frozen": wait.input, "approved": True, "locked": True}
    assert await bench.handle(node, {"a": 999}, **granted) == Done("150.0")
    assert await bench.handle(node, {"a": 100}, locked=True) == Done("100.0")


async def test_a_rule_that_fails_and_a_doubt_both_need_approval(bench):
    broken = await bench.handle({"action": "double", "input": {"lines": []}})
    assert "could not be evaluated" in broken.approval
    assert (await bench.handle({"action": "echo"}, doubt="it was cut")).approval == "it was cut"


async def test_only_an_idempotent_tool_starts_with_retries(bench):
    await bench.handle({"action": "echo"})
    await bench.handle({"action": "echo", "retry": 0})
    await bench.handle({"action": "double", "input": {"lines": []}, "retry": 3}, approved=True)
    assert [(s.idempotent, s.retry) for s in bench.starts] == [
        (True, 2),
        (True, 0),
        (False, 0),
    ]


async def test_a_nested_plan_inherits_timeout_and_retry(bench):
    plan = [{"id": "a", "action": "echo"}, {"id": "b", "action": "pay", "timeout": 1}]
    outcome = await bench.handle({"plan": plan, "timeout": 5, "retry": 3})
    assert [(node.timeout, node.retry) for node in outcome.nodes] == [(5, 3), (1, None)]
