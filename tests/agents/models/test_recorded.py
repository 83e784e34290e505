"""A job in which the client had to ask again replays from its record."""

from pentabus.testing import Calls, HttpError, ScriptedModel, Stream
from tests.agents.models.test_limits import THINKING
from tests.agents.models.test_providers import MISCALLED, delta, fragment
from tests.front.replay.conftest import bench  # noqa: F401


async def test_a_raised_cap_a_bad_call_and_carried_reasoning_replay(bench):  # noqa: F811
    details = delta(reasoning_details=[{"type": "reasoning.encrypted", "data": "abc"}])
    call = Stream([details, fragment("a", name="compute", arguments='{"expression": "2 + 3"}')])
    again = Calls(("compute", {"expression": "5 + 0"}))
    with ScriptedModel([THINKING, HttpError(400, MISCALLED), call, again, "5"]) as model:
        await bench.start(model, agents={"default": {"strategy": "react"}})
        result = await bench.run(goal="Add 2 and 3", judge=False)
        assert result.output == "5"
        await bench.matches(result)


async def test_a_size_that_a_refusal_named_replays(bench):  # noqa: F811
    refusal = HttpError(400, "This model's maximum context length is 8000 tokens")
    with ScriptedModel([refusal, Calls(("compute", {"expression": "2 + 3"})), "5"]) as model:
        await bench.start(model)
        await bench.matches(await bench.run(goal="Add 2 and 3"))
