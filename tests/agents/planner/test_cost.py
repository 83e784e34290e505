"""What `plan` and `react` cost for the same calls, with a scripted model that knows the answers.

`pytest -s` on this file prints the figures of docs/agents.md.
"""

import json
import re
from collections import Counter

import pytest

from pentabus import tool
from pentabus.testing import Calls, ScriptedModel
from tests.support.maths import FUNCTIONS, gold_plan, nestful
from tests.support.tools import solve


def offered(cases):
    """The cases' tools, with their own descriptions. Gold plans call only those in FUNCTIONS."""
    described = {entry["name"]: entry for case in cases for entry in case["tools"]}

    def make(name, entry):
        def one(arg_0: float):
            return {"result": FUNCTIONS[name](arg_0)}

        def two(arg_0: float, arg_1: float):
            return {"result": FUNCTIONS[name](arg_0, arg_1)}

        function = one if len(entry["parameters"]) == 1 else two
        return tool(function, name=name, description=entry["description"], read_only=True)

    return [make(name, entry) for name, entry in described.items()]


def turns_of(plan):
    """The best that `react` can do: in each turn, every call whose arguments are known."""
    known, waiting = {}, {node["id"]: node for node in plan}
    while waiting:
        calls = {}
        for id, node in waiting.items():
            uses = {
                k: re.fullmatch(r"\${{ (\w+)\.result }}", str(v)) for k, v in node["input"].items()
            }
            if all(used[1] in known for used in uses.values() if used):
                calls[id] = {k: known[u[1]] if u else node["input"][k] for k, u in uses.items()}
        yield Calls(*((waiting[id]["action"], arguments) for id, arguments in calls.items()))
        for id, arguments in calls.items():
            known[id] = FUNCTIONS[waiting.pop(id)["action"]](*map(arguments.get, sorted(arguments)))
    yield json.dumps({"result": known[plan[-1]["id"]]})


async def test_a_plan_takes_a_third_of_the_calls_and_prompt_tokens_of_react(fleet, shared_data):
    cases = [case for case in nestful(shared_data) if len(case["output"]) >= 4]
    replies, calls, tokens = [], Counter(), Counter()
    with ScriptedModel(lambda request: replies.pop(0)) as model:
        client = await fleet(
            tools=offered(cases),
            models={"default": model.settings},
            agents={name: {"strategy": name, "max_steps": 30} for name in ("plan", "react")},
        )
        for case in cases:
            plan, names = gold_plan(case), [entry["name"] for entry in case["tools"]]
            for agent, script in (("plan", [plan]), ("react", list(turns_of(plan)))):
                replies += script
                result, _ = await solve(
                    client, case["input"], agent=agent, tools=names, archive=False
                )
                output = result.output if agent == "plan" else json.loads(result.output)
                assert (output, replies) == ({"result": pytest.approx(case["gold_answer"])}, [])
                calls[agent] += len(script)
                tokens[agent] += result.usage.prompt_tokens
    print(f"{len(cases)} cases: calls {dict(calls)}, prompt tokens {dict(tokens)}")
    assert calls.total() == len(model.requests)
    assert 3 * calls["plan"] <= calls["react"]
    assert 3 * tokens["plan"] <= tokens["react"]
