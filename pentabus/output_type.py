"""An Agent's `output_type`: its schema for the model, its check, and its instances."""

from typing import Any

from pydantic import PydanticUserError, ValidationError

from pentabus.agents.tools.toolbox.codec import ValueCodec
from pentabus.shared.errors import InputError
from pentabus.shared.result import Result
from pentabus.shared.values import Json


class OutputType:
    def __init__(self, shape: Any) -> None:
        try:
            self._codec = ValueCodec(shape)
            self.schema = self._codec.adapter.json_schema()
        except PydanticUserError as error:
            reason = error.message.split(". ")[0]
            raise InputError(f"output_type must be a type that pydantic checks: {reason}") from None

    def fault(self, output: Json) -> str | None:
        """The type's own validators can refuse what its schema allows."""
        try:
            self._codec.validate(output)
        except ValidationError as error:
            return "; ".join(
                ": ".join(filter(None, (".".join(map(str, one["loc"])), one["msg"])))
                for one in error.errors()[:5]
            )
        except InputError as error:
            return str(error)
        return None

    def apply(self, result: Result) -> Result:
        """A job that is not done may have a partial output, which is dropped unless it fits."""
        fault = self.fault(result.output)
        if fault and result.status == "done":
            raise InputError(f"the output of job {result.id} is not of the output_type: {fault}")
        result.output = None if fault else self._codec.validate(result.output)
        return result
