"""The handler that runs the Evaluator's nodes."""

from pentabus.agents.attempt import Attempt
from pentabus.shared import expressions
from pentabus.shared.errors import InputError
from pentabus.shared.json_schema import misfit
from pentabus.shared.messages import Done, Failed, Outcome
from pentabus.shared.plan import Check
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot, StoredNode
from pentabus.shared.values import Json, dump, kind_of, load

_SHOWN = 2000  # characters from each end of a value, since a test run's summary comes last


class Evaluator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def handle(self, attempt: Attempt) -> Outcome:
        snapshot = await attempt.snapshot()
        spec = snapshot.spec
        output = (await attempt.scope(["output"])).get("output")
        calls = attempt.assignment.node.input.get("calls", {})
        faults = []
        if spec.output_schema is not None and (fault := misfit(output, spec.output_schema)):
            faults.append(f"output_schema is not met: {fault}; the output was {_show(output)}")
        elif (check_output := attempt.caller.check_output) and (fault := check_output(output)):
            faults.append(f"the output is not valid: {fault}; it was {_show(output)}")
        of_output = bool(faults)
        for number, check in enumerate(spec.checks):
            call = snapshot.nodes.get(calls.get(str(number)))
            if fault := await self._check(attempt, snapshot, check, output, call):
                faults.append(f"{_title(check)} {fault}")
                if not check.action:
                    of_output |= expressions.names(check.expect or "") == ["output"]
        if faults:
            return Failed("\n".join(faults), cause="rejected", of_output=of_output)
        verdict: dict[str, Json] = {"accepted": True, "checks": len(spec.checks)}
        if spec.judged:
            from pentabus.agents.evaluator.judge import judge  # checks alone load no model code

            accepted, reason = await judge(attempt, self._settings, output)
            if not accepted:
                return Failed(f"the judge rejected the result: {reason}", cause="rejected")
            verdict["reason"] = reason
        return Done.of(verdict)

    async def _check(
        self,
        attempt: Attempt,
        snapshot: Snapshot,
        check: Check,
        output: Json,
        call: StoredNode | None,
    ) -> str | None:
        """Say how a check failed, if it did."""
        if check.action is not None:
            if call is None or call.state.status != "done":
                why = call and (call.state.error or call.state.reason)
                return f"failed: {why or 'its call did not run'}"
            output = load(call.output or "null")
        if check.expect is None:
            return None
        seen: dict[str, Json] = {"output": output}
        try:
            names = expressions.names(check.expect)
            planned = snapshot.planned()
            for name in names:
                if name in planned and planned[name].state.status in ("done", "skipped"):
                    seen[name] = load(planned[name].output or "null")
            scope = await attempt.scope([name for name in names if name in ("vars", "job")])
            if "inputs" in names:
                scope["inputs"] = load(snapshot.inputs)
            held = await expressions.evaluate(check.expect, scope | seen, self._settings.limits)
        except InputError as error:
            fault = f"could not be evaluated: {error}"
        else:
            if held is True:
                return None
            fault = "failed" if held is False else f"gave {kind_of(held)}, not true or false"
        return "; ".join([fault, *(f"{name} was {_show(value)}" for name, value in seen.items())])


def _title(check: Check) -> str:
    condition = f" `{check.expect}`" if check.expect else ""
    call = f" on {check.action} {_show(check.input)}" if check.action else ""
    return f"the check{condition}{call}"


def _show(value: Json) -> str:
    text = dump(value)
    return text if len(text) <= 2 * _SHOWN else f"{text[:_SHOWN]} … {text[-_SHOWN:]}"
