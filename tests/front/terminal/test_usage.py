"""How a job's tokens and cost are shown."""

import pytest

from pentabus.shared.messages import Usage
from pentabus.shared.result import Result
from pentabus.terminal.report import show_status

PRICED, UNPRICED = Usage(900, 100, 0.5, cached_tokens=800), Usage(9, 1, unpriced=True)


@pytest.mark.parametrize(
    ("usage", "line"),
    [
        (PRICED, "1,000 tokens (800 from the cache), $0.5000"),
        (UNPRICED, "10 tokens, cost unknown"),
        (PRICED + UNPRICED, "1,010 tokens (800 from the cache), at least $0.5000"),
    ],
)
def test_an_unknown_price_is_not_shown_as_free(capsys, usage, line):
    show_status(Result(id="a", status="done", usage=usage))
    assert line in capsys.readouterr().out.splitlines()
