import threading

import pytest

from turnlog.core.search import HybridIndex, pack_vector
from turnlog.models import ModelUnavailableError, from_settings, local

LOCAL = {"TURNLOG_EMBEDDING_MODEL": "local"}
FAR = ("photosynthesis", "sewage treatment", "Byzantine coinage", "sdkjfh wqeoiu", "qqq")
ANSWERS = {
    "Any food allergies?": "Breaks out in hives from peanuts",
    "Does he have any pets?": "Has a golden retriever named Max",
    "What car do I own?": "Drives a 2019 Toyota Corolla",
    "Any musical instruments?": "Plays the cello on weekends",
    "Which medication is he on?": "Takes metformin every morning",
}


@pytest.mark.parametrize("text", ["Vegan", "His son likes men's tennis", "We met at 東京 station"])
def test_english_is_read(text):
    assert local.can_read(text)


@pytest.mark.parametrize("text", ["Я живу в Москве", "猫", "Ich wohne mit ihr in Köln", "🔴", "42"])
def test_other_text_is_left_to_keywords_without_loading_the_model(text, monkeypatch):
    monkeypatch.delattr(local, "_encoder")
    embedder = from_settings(LOCAL).embedder
    assert embedder.meaning(text) is None
    assert [*map(pack_vector, embedder.embed([text]))] == [b""]


def test_a_slow_download_outlasts_the_call_that_began_it(monkeypatch):
    arrived, loads = threading.Event(), []

    def load():
        loads.append(arrived.wait())
        return lambda text: [1.0]

    monkeypatch.setattr(local, "_encoder", load)
    embedder = from_settings(LOCAL).embedder
    with pytest.raises(ModelUnavailableError, match="still loading"):
        embedder.embed(["tea"], timeout_seconds=0.5)
    arrived.set()
    assert len(embedder.embed(["tea"])) == len(loads) == 1


@pytest.mark.parametrize(("pause", "attempts"), [(60, 1), (-1, 2)])
def test_a_failed_download_is_tried_again_after_a_pause(monkeypatch, pause, attempts):
    loads = []

    def load():
        loads.append(1)
        raise OSError

    monkeypatch.setattr(local, "_encoder", load)
    monkeypatch.setattr(local, "_RETRY_SECONDS", pause)
    embedder = from_settings(LOCAL).embedder
    for _ in range(2):
        with pytest.raises(ModelUnavailableError, match="could not be downloaded"):
            embedder.embed(["tea"])
    assert len(loads) == attempts


@pytest.mark.slow
def test_the_real_model_finds_facts_by_meaning_and_nothing_for_an_unrelated_query():
    embedder, index = from_settings(LOCAL).embedder, HybridIndex()
    facts = [*ANSWERS.values(), "Я живу в Москве", "tea " * 5000]
    vectors = embedder.embed(facts, timeout_seconds=200)
    assert embedder.embed(facts[:1])[0].tolist() == vectors[0].tolist()
    index.update({fact: fact for fact in facts}, ())
    index.set_vectors(dict(zip(facts, map(pack_vector, vectors), strict=True)))

    def found(query):
        hits, _ = index.search(query, limit=1, meaning=embedder.meaning(query))
        return [key for key, _ in hits]

    assert {query: found(query) for query in ANSWERS} == {q: [a] for q, a in ANSWERS.items()}
    for query in (
        "How do volcanoes form?",
        "mortgage interest rates",
        "Какая завтра погода?",
        *FAR,
    ):
        assert found(query) == []
