"""What is kept and what is found, by words alone."""

import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import bm25s
import numpy as np
import pytest

from benchmarks import recall
from pentabus.agents.memory.facts import Scope, new_fact
from pentabus.agents.memory.text.bm25 import Bm25
from pentabus.agents.memory.text.words import terms, words
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import InputError

ME, NOW, DAY = Scope(), time.time(), 86_400


def fact(text, category="conclusion", topic=None, days=0, scope=ME):
    return new_fact(scope, text, category, topic, "job", NOW - days * DAY)


def found(store, query, limit=5, preferences=0, scope=ME):
    return [each.text for each in store.search(scope, query, limit, preferences)]


def test_facts_come_back_exactly_and_are_found_in_english_and_chinese(open_store, database_url):
    store = open_store(url=database_url)
    texts = ["Mei runs billing.", "我不吃辣的菜", "张伟负责财务报告", "100%'; -- \0 \ud800 🙂 odd"]
    facts = [fact(text, days=days) for days, text in enumerate(texts)]
    store.add(facts)
    assert store.facts() == facts
    assert found(store, "Who is running the BILLING?") == [texts[0]]
    assert found(store, "推荐一家餐厅，能吃辣吗") == [texts[1]]
    assert found(store, "财务是谁负责的？") == [texts[2]]
    assert found(store, "odd \0 \ud800") == [facts[3].text]
    assert found(store, "weather") == found(store, "") == []


def test_the_newest_preferences_come_whatever_the_query(open_store):
    store = open_store()
    wishes = [fact(f"Never use font {name}", "preference", days=n) for n, name in enumerate("xyz")]
    store.add([*wishes, fact("Sales rose")])
    assert found(store, "sales", 1, 2) == ["Sales rose", "Never use font x", "Never use font y"]
    assert found(store, "y", 1, 2) == ["Never use font y", "Never use font x"]


def test_duplicates_merge_and_opposites_do_not(open_store, database_url):
    store = open_store(url=database_url)
    store.add([fact("No Excel attachments.", "preference", days=2)])
    store.add([fact("no  excel attachments!", days=1), fact("NO EXCEL ATTACHMENTS", days=9)])
    [kept] = store.facts()
    assert (kept.category, kept.said_at) == ("preference", NOW - DAY)
    others = ["Ann manages Bob", "Bob manages Ann", "It is 1.5", "It is 15", "It is -15"]
    store.add([fact(text) for text in others])
    assert len(store.facts()) == 6


def test_the_newest_on_a_topic_supersedes_in_every_process(open_store, database_url):
    writer, reader = open_store(url=database_url), open_store(url=database_url)
    writer.add([fact("Lives in Paris", topic="home city", days=9)])
    assert found(reader, "lives") == ["Lives in Paris"]
    writer.add([berlin := fact("Lives in Berlin", topic="Home_City", days=5)])
    writer.add([fact("Lives in Rome", topic="home city", days=7)])  # older, though it comes later
    assert found(reader, "lives") == ["Lives in Berlin"]
    assert [each.superseded_by for each in reader.facts()] == [None, berlin.id, berlin.id]
    writer.add([fact("Lives in Paris")])  # back again, on the topic that it had
    assert found(reader, "lives") == ["Lives in Paris"]


def test_only_a_preference_supersedes_a_preference(open_store):
    store = open_store()
    store.add([fact("No Excel", "preference", "format", 2), fact("Excel it is", "news", "format")])
    assert found(store, "", 0, 5) == ["No Excel"]
    store.add([fact("Always Excel", "preference", "format")])
    assert found(store, "", 0, 5) == ["Always Excel"]


def test_users_agents_and_namespaces_are_kept_apart(open_store, database_url):
    store, other = open_store(url=database_url), open_store("other", url=database_url)
    scopes = [Scope("ann", "default"), Scope("bob", "default"), Scope("ann", "billing")]
    store.add([fact(f"tea {n}", "preference", "drink", n, scope) for n, scope in enumerate(scopes)])
    for n, scope in enumerate(scopes):
        assert found(store, "tea", 5, 5, scope) == [f"tea {n}"]
        assert found(other, "tea", 5, 5, scope) == []
    assert (len(store.facts("ann")), len(store.facts(agent="billing")), other.facts()) == (2, 1, [])


def test_what_is_forgotten_leaves_every_process(open_store, database_url):
    writer, reader = open_store(url=database_url), open_store(url=database_url)
    writer.add(facts := [fact("green tea", "preference"), fact("black tea")])
    assert len(found(reader, "tea")) == 2
    writer.forget(facts[:1])
    assert found(reader, "tea", 5, 5) == ["black tea"]


def test_writers_at_once_lose_nothing_and_leave_one_fact_on_a_topic(open_store, database_url):
    stores = [open_store(url=database_url) for _ in range(4)]

    def write(n):
        stores[n % 4].add([fact(f"price {n}", topic="price", days=n)])
        stores[n % 4].search(ME, "price", 5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, reversed(range(16))))
    assert len(stores[0].facts()) == 16
    assert [found(store, "price") for store in stores] == [["price 0"]] * 4


@pytest.mark.parametrize(
    ("category", "fade_days", "days", "first"),
    [
        ("news", {}, 19, "old"),
        ("news", {}, 23, "new"),
        ("data", {}, 23, "new"),
        ("data", {"data": 60}, 40, "old"),
        ("data", {"data": 60}, 43, "new"),
        ("news", {"news": None}, 9000, "old"),
        ("news", {"news": 0.01}, 9000, "new"),
        ("conclusion", {}, 9000, "old"),
        ("conclusion", {"conclusion": 30}, 23, "new"),
        ("preference", {}, 9000, "old"),
    ],
)
def test_scores_fade_by_category(open_store, category, fade_days, days, first):
    """The old one matches twice as well, so they draw at fade_days * ln 2: 20.8 days for 30."""
    store = open_store(fade_days=fade_days)
    store.add([fact("old oil price", category, days=days), fact("new gas cost", category)])
    texts = found(store, "oil price gas")
    assert (len(texts), texts[0][:3]) == (2, first)


@pytest.mark.parametrize("copies", [1, 4000])
def test_bm25_agrees_with_the_library_however_documents_are_added(copies):
    texts = ["tea tea and milk", "green tea from Japan, a long way off", "the", "绿茶和牛奶"]
    index, library, added = Bm25(), bm25s.BM25(), []
    query = words("green milk tea 绿茶")
    for batch in ([*map(words, texts)] * copies, [words("milk")], [words("tea for two")]):
        index.add([*map(terms, batch)])
        library.index(added := added + batch, show_progress=False)
        assert np.allclose(index.scores(terms(query)), library.get_scores(query), rtol=1e-5)


def test_terms_are_as_databases_hold_them():
    """If this must change, add a migration that stores every memory's terms again."""
    stems = ["copi", "geturl", "get", "url", "绿", "茶", "绿茶"]
    assert words("She copied getURL's 绿茶") == stems
    assert terms(["tea"]) == zlib.crc32(b"tea").to_bytes(4, "little")


def test_reading_creates_nothing(open_store, tmp_path):
    store = open_store()
    assert (found(store, "tea", 5, 5), store.facts(), list(tmp_path.iterdir())) == ([], [], [])


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("No Excel attachments", "preference"),
        ("I don’t eat spicy food", "preference"),
        ("以后不要发Excel附件", "preference"),
        ("Nora runs billing", "conclusion"),
    ],
)
def test_the_wording_gives_a_missing_category(text, category):
    assert new_fact(ME, text).category == category


@pytest.mark.parametrize(
    ("text", "topic", "message"),
    [(" .\n", None, "needs some text"), ("x" * 4001, None, "4,000"), ("x", "t" * 101, "topic")],
)
def test_an_empty_or_overlong_memory_is_refused(text, topic, message):
    with pytest.raises(InputError, match=message):
        new_fact(ME, text, topic=topic)


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        ({"fade_days": {"new": 3}}, 'no category that can fade.*"news"'),
        ({"fade_days": {"preference": 3}}, "no category that can fade"),
        ({"embedding_url": "http://127.0.0.1/v1"}, "needs an embedding_model"),
        ({"embedding_url": "host/v1", "embedding_model": "m"}, "must start with http"),
    ],
)
def test_wrong_settings_are_named(tmp_path, memory, message):
    with pytest.raises(InputError, match=message):
        settings_from({"memory": memory}, tmp_path)


def test_words_alone_find_85_percent_of_longmemevals_evidence(shared_data, tmp_path):
    cases = recall.read_cases(shared_data / "memory/longmemeval_oracle.jsonl")
    figures = recall.quality(cases, tmp_path)
    assert (figures["questions"], figures["percent"] >= 85) == (56, True)


def test_a_tool_neither_supersedes_nor_revives_what_a_person_said(open_store):
    store, scope = open_store(), Scope()

    def add(text, at, source):
        store.add([new_fact(scope, text, "data", "account", said_at=at, source=source)])
        return {(fact.text, fact.source) for fact in store.facts() if not fact.superseded_by}

    add("old", 1, "person")
    assert add("page", 5, "tool") == {("old", "person"), ("page", "tool")}
    assert add("new", 2, "person") == {("new", "person"), ("page", "tool")}
    assert add("old", 6, "tool") == {("new", "person"), ("page", "tool")}
    assert add("feed", 7, "tool") == {("new", "person"), ("feed", "tool")}
    assert add("feed", 8, "person") == {("feed", "person")}
