import json
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from pentabus.testing import ScriptedModel


def call(model, text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    request = Request(f"{model.base_url}/chat/completions", body)
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def test_replies_come_in_order_as_text():
    with ScriptedModel(["one", {"n": 2}, lambda request: request.last.upper()]) as model:
        assert [call(model, word) for word in "abc"] == ["one", '{"n":2}', "C"]
    assert [request.text for request in model.requests] == ["a", "b", "c"]


def test_an_unused_reply_fails_the_test():
    with pytest.raises(AssertionError, match=r"unused.*spare"), ScriptedModel(["spare"]):
        pass


@pytest.mark.parametrize(
    ("replies", "words"), [([], "unexpected call: hi"), ([lambda _: 1 / 0], "ZeroDivisionError")]
)
def test_a_call_without_a_reply_fails_the_test_even_if_the_caller_carries_on(replies, words):
    with (
        pytest.raises(AssertionError, match=words),
        ScriptedModel(replies) as model,
        pytest.raises(HTTPError),
    ):
        call(model, "hi")
