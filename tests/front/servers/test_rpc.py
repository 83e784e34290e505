import json
import signal

from tests.front.commandline import node, until

GUARDED = {"id": "j", "plan": [node("a", value=7) | {"approval": True}]}


def request(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


class Rpc:
    def __init__(self, cli):
        self.process = cli.start("rpc")
        self.events = []
        self._replies = {}

    def send(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def read(self):
        message = json.loads(self.process.stdout.readline())
        if message.get("method") == "event":
            self.events.append(message["params"])
        else:
            self._replies[message["id"]] = message

    def reply(self, number):
        while number not in self._replies:
            self.read()
        return self._replies.pop(number)

    def call(self, method, **params):
        self.send(request(0, method, **params))
        return self.reply(0)

    def await_event(self, type):
        while not any(event["type"] == type for event in self.events):
            self.read()


def piped(cli, *lines):
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\r\n" for line in lines)
    process = cli.start("rpc")
    out, err = process.communicate(text, timeout=90)
    assert process.returncode == 0 and "Traceback" not in err, err
    return [json.loads(line) for line in out.splitlines()]


def test_a_job_is_followed_approved_answered_cancelled_and_resumed(cli):
    rpc = Rpc(cli)
    rpc.send(request(1, "run", job=GUARDED))
    rpc.await_event("job.waiting")
    assert rpc.call("status", id="j")["result"]["waiting"][0]["input"] == {"value": 7}
    assert rpc.call("wait", id="j", timeout=0)["error"]["code"] == -32002
    assert rpc.call("cancel", id="j")["result"] == {"id": "j"}
    assert rpc.reply(1)["result"]["status"] == "cancelled"

    seen, rpc.events = rpc.events, []
    rpc.call("resume", id="j", budget={"nodes": 50})
    rpc.send(request(2, "follow", id="j", after=seen[-1]["id"]))
    rpc.await_event("job.waiting")
    assert "job.submitted" not in [event["type"] for event in rpc.events]
    rpc.call("approve", id="j", node="a", by="an editor")
    result = rpc.reply(2)["result"]
    assert (result["output"], result["nodes"]["a"]["decided_by"]) == (7, "an editor")

    rpc.events.clear()
    rpc.send(request(3, "run", job={"id": "q", "plan": [node("a", "ask_human", question="?")]}))
    rpc.await_event("job.waiting")
    rpc.call("answer", id="q", node="a", text="blue")
    assert rpc.reply(3)["result"]["output"] == "blue"
    assert [job["id"] for job in rpc.call("jobs")["result"]] == ["j", "q"]
    assert "echo" in [tool["name"] for tool in rpc.call("tools")["result"]]


def test_piped_requests_take_effect_in_order_and_are_answered_after_the_input_ends(cli):
    job = {"id": "j", "plan": [node("loud", "noisy"), node("a", value="中\u2028")]}
    unasked = {"jsonrpc": "2.0", "method": "submit", "params": {"job": job}}
    batch = [request(2, "wait", id="j"), unasked, request(3, "status", id="none")]
    first = "\ufeff" + json.dumps(unasked)
    replies = piped(cli, first, "", request(1, "wait", id="j"), batch)
    one, many = sorted(replies, key=lambda reply: isinstance(reply, list))
    assert one["result"]["output"] == many[0]["result"]["output"] == "中\u2028"
    assert [(reply["id"], "error" in reply) for reply in many] == [(2, False), (3, True)]


def test_each_bad_line_gets_its_error_and_the_next_is_served(cli):
    cli.settings(limits={"job_bytes": 2000})
    cases = [
        ("{oops", -32700, "JSON"),
        ("[" * 900, -32700, "JSON"),
        ('"' + "x" * 200_000 + '"', -32700, "limits.job_bytes"),
        ("[]", -32600, "a request is"),
        ({"id": 1, "method": "jobs"}, -32600, '"jsonrpc": "2.0"'),
        (request([], "jobs"), -32600, "a request is"),
        (request(1, "sumbit"), -32601, 'did you mean "submit"'),
        (request(1, "approve", id="j"), -32602, "params.node is missing"),
        (request(1, "status") | {"params": ["j"]}, -32602, "params must be an object"),
        (request(1, "submit", job=[node("a", "ecko")]), -32602, 'did you mean "echo"'),
        (request(1, "submit", job="Say hello"), -32602, "no model is configured"),
        (request(1, "follow", id="none"), -32001, 'there is no job "none"'),
    ]
    rpc = Rpc(cli)
    for line, code, words in cases:
        text = line if isinstance(line, str) else json.dumps(line)
        print(text, file=rpc.process.stdin, flush=True)
        error = json.loads(rpc.process.stdout.readline())["error"]
        assert error["code"] == code and words in error["message"], error
    assert rpc.call("jobs")["result"] == []


def test_its_own_jobs_are_cancelled_at_a_signal_or_when_the_client_has_gone(cli):
    for id in ("signalled", "deserted"):
        rpc = Rpc(cli)
        rpc.call("submit", job={"id": id, "plan": [node("a", "gate", name=id)]})
        until((cli.folder / f"{id}.reached").exists)
        if id == "signalled":
            rpc.process.send_signal(signal.SIGTERM)
        else:
            rpc.process.stdin.close()
            rpc.process.stdout.close()
        assert rpc.process.wait(60) == 0
        assert "Traceback" not in rpc.process.stderr.read()
        assert cli.json("status", id, code=1)["status"] == "cancelled"
