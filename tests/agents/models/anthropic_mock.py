"""A loopback server that holds requests to the rules of Anthropic's Messages API.

It caches as Anthropic's docs say: a mark writes the prefix up to its block, if that has 1,024
tokens, and reads the longest prefix that was written at it or within 20 blocks before it.
"""

import json
import re
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate

from anthropic.types import MessageCreateParams
from pydantic import TypeAdapter

from pentabus.testing import HttpError

PARAMS = TypeAdapter(MessageCreateParams)
FIELDS = {"model", "messages", "max_tokens", "stream", "system", "tools", "tool_choice"}
FIELDS |= {"thinking", "output_config", "stop_sequences", "metadata", "temperature"}
THOUGHT = {"type": "thinking", "thinking": "Let me see."}


def text(words):
    return {"type": "text", "text": words}


def use(name, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def error(status, kind, message):
    return HttpError(status, {"type": "error", "error": {"type": kind, "message": message}})


def digest(value):
    return sha256(json.dumps(value).encode()).hexdigest()


def unmarked(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


class AnthropicMock:
    """A reply is an HttpError, or a list of blocks, raw events, pauses and a stop reason."""

    def __init__(self, replies, name="claude-sonnet-5-5"):
        self.replies, self.name = list(replies), name
        self.bodies, self.headers, self.refusals, self.usages = [], [], [], []
        self._cache = set()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.mock = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.base_url = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = {"name": self.name, "base_url": self.base_url, "server": "anthropic"}
        self.settings |= {"api_key": "sk-ant-secret", "distils": False}
        return self

    def __exit__(self, kind, *_):
        self._server.shutdown()
        self._server.server_close()
        assert kind or (self.refusals, self.replies) == ([], [])

    def blocks(self, body):
        found = [*body.get("tools", []), *body.get("system", [])]
        return found + [b | {"role": m["role"]} for m in body["messages"] for b in m["content"]]

    def signature(self, body, upto=None):
        blocks = self.blocks(body | {"messages": body["messages"][:upto]})
        return digest([unmarked(block) for block in blocks if "thinking" not in block])

    def check(self, body):
        assert body.keys() <= FIELDS, "Extra inputs are not permitted"
        for message in PARAMS.validate_python(body)["messages"]:
            list(message["content"])  # the SDK's types check a list only as it is read
        assert sum("cache_control" in block for block in self.blocks(body)) <= 4, "over 4 marks"
        assert not {"temperature", "thinking"} <= body.keys(), "temperature may only be 1"
        names = [
            n for tool in body.get("tools", ()) for n in tool["input_schema"].get("properties", ())
        ]
        assert all(re.fullmatch(r"[\w.-]{1,64}", n, re.ASCII) for n in names), "a bad property key"
        unanswered = set()
        for at, message in enumerate(body["messages"]):
            blocks = message["content"]
            results = {block.get("tool_use_id") for block in blocks} - {None}
            assert results == unanswered, "each tool_use needs its tool_result in the next message"
            unanswered = {block["id"] for block in blocks if block["type"] == "tool_use"}
            assert all(re.fullmatch(r"[\w-]+", id) for id in unanswered), "a bad id"
            assert blocks and all(b.get("text", ".").strip() for b in blocks), "empty text"
            for block in blocks:
                is_bound = "thinking" not in block or block["signature"] == self.signature(body, at)
                assert is_bound, "Invalid `signature` in `thinking` block"

    def count(self, body):
        blocks = self.blocks(body)
        sizes = list(accumulate(len(json.dumps(unmarked(block))) // 4 for block in blocks))
        prefixes = list(accumulate(map(unmarked, blocks), lambda *both: digest(both), initial=""))
        marks = [at for at, b in enumerate(blocks) if "cache_control" in b and sizes[at] >= 1024]
        near = [at for mark in marks for at in range(max(mark - 19, 0), mark + 1)]
        read = max((sizes[at] for at in near if prefixes[at + 1] in self._cache), default=0)
        written = sizes[marks[-1]] - read if marks else 0
        self._cache |= {prefixes[at + 1] for at in marks}
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        self.usages.append(usage | {"input_tokens": sizes[-1] - read - written, "output_tokens": 1})
        return self.usages[-1]

    def events(self, body, reply):
        yield {"type": "message_start", "message": {"content": [], "usage": self.count(body)}}
        reason = "end_turn"
        for index, block in enumerate(reply):
            if isinstance(block, str):
                reason = block
            elif isinstance(block, float) or block["type"] in ("error", "content_block_start"):
                yield block
            else:
                start, deltas = self._pieces(body, index, block)
                yield {"type": "content_block_start", "index": index, "content_block": start}
                yield {"type": "ping"}
                for delta in deltas:
                    yield {"type": "content_block_delta", "index": index, "delta": delta}
                yield {"type": "content_block_stop", "index": index}
        if reason != "cut":
            ending = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}
            yield from ({"type": "message_delta"} | ending, {"type": "message_stop"})

    def _pieces(self, body, index, block):
        if block["type"] == "text":
            return text(""), [{"type": "text_delta", "text": letter} for letter in block["text"]]
        if block["type"] == "thinking":
            signed = {"type": "signature_delta", "signature": self.signature(body)}
            said = {"type": "thinking_delta", "thinking": block["thinking"]}
            return block | {"thinking": "", "signature": ""}, [said, signed]
        if block["type"] == "tool_use":
            whole = json.dumps(block["input"]) if block["input"] else ""
            parts = ["", whole[:3], whole[3:]]
            start = block | {"id": f"toolu_{len(self.bodies)}_{index}", "input": {}}
            return start, [{"type": "input_json_delta", "partial_json": part} for part in parts]
        return block, []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server.mock
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.bodies.append(body)
        mock.headers.append(self.headers)
        try:
            assert self.path == "/v1/messages" and self.headers["anthropic-version"], "not found"
            mock.check(body)
            reply = mock.replies.pop(0)
        except (AssertionError, ValueError, IndexError) as fault:
            mock.refusals.append(str(fault))
            reply = error(400, "invalid_request_error", str(fault))
        is_whole = isinstance(reply, HttpError)
        self.send_response(reply.status if is_whole else 200)
        self.send_header("Content-Type", "application/json" if is_whole else "text/event-stream")
        self.end_headers()
        if is_whole:
            self.wfile.write(json.dumps(reply.body).encode())
            return
        for event in mock.events(body, reply):
            if isinstance(event, float):
                threading.Event().wait(event)
            else:
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
