"""Recall by meaning, through an /embeddings endpoint on loopback whose vectors are scripted."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pentabus.agents.memory.facts import Scope, new_fact
from tests.support.processes import until

ME = Scope()
MEANINGS = {"one": [("dog", "pet"), ("car", "vehicle")], "two": [(), ("car", "pet"), ("dog",)]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.texts += body["input"]
        self.server.asked = self.path, self.headers["Authorization"]
        rows = [
            {"index": at, "embedding": [3 * any(w in text for w in ws) for ws in meanings]}
            for meanings in [MEANINGS[body["model"]]]
            for at, text in enumerate(body["input"])
        ]
        status, reply = self.server.fault or (200, {"data": rows[::-1]})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.texts, server.fault = [], None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def embedding(open_store, endpoint):
    url = f"http://127.0.0.1:{endpoint.server_port}/v1"
    return lambda model, **more: open_store(embedding_url=url, embedding_model=model, **more)


def found(store, query):
    return [fact.text for fact in store.search(ME, query, 5)]


def test_vectors_are_stored_once_and_made_again_for_another_model(
    embedding, endpoint, database_url
):
    store = embedding("one", url=database_url, embedding_api_key="k")
    store.add([new_fact(ME, text) for text in ("has a dog", "sold the car", "code 7731")])
    assert (found(store, "pet"), found(store, "7731")) == (["has a dog"], ["code 7731"])
    assert endpoint.asked == ("/v1/embeddings", "Bearer k")
    assert found(embedding("one", url=database_url), "vehicle") == ["sold the car"]
    assert endpoint.texts.count("has a dog") == 1
    assert found(embedding("two", url=database_url), "pet") == ["sold the car"]
    assert endpoint.texts.count("has a dog") == 2


def test_a_long_backlog_is_embedded_in_the_background(embedding):
    store = embedding("one")
    store.add([new_fact(ME, f"dog {n}" if n % 40 == 0 else f"note {n}") for n in range(121)])
    until(lambda: len(found(store, "pet")) == 4)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((401, "bad key s3cret"), 'HTTP 401: "bad key [key]"'),
        ((200, {"data": []}), "one vector for each text"),
        ((200, {"data": [{"embedding": [None]}]}), "other than numbers"),
    ],
)
def test_words_still_find_while_the_model_fails(embedding, endpoint, caplog, fault, message):
    store, endpoint.fault = embedding("one", embedding_api_key="s3cret"), fault
    store.add([new_fact(ME, "has a dog")])
    assert found(store, "dog") == found(store, "dogs") == ["has a dog"]
    assert message in caplog.text and "s3cret" not in caplog.text
    assert len(endpoint.texts) == 1  # the second recall did not wait for it


def test_fastembed_finds_by_meaning(open_store, caplog):
    """The model is downloaded at the first run."""
    store = open_store(embedding_model="Xenova/all-MiniLM-L6-v2")
    texts = ["I adopted a puppy", "Invoices are due on Friday", "My bicycle has a flat tyre"]
    store.add([new_fact(ME, text) for text in texts])
    first = found(store, "which pet?")[:1]
    if "Could not load model" in caplog.text and not os.environ.get("CI"):
        pytest.skip("the embedding model cannot be downloaded")
    assert (first, found(store, "bills to pay")[:1]) == (texts[:1], texts[1:2])
