import random
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.support.model_endpoint import embedding
from turnlog.core.search import ConversationIndex, HybridIndex, Place, Said, pack_vector
from turnlog.models import Embedder, Meaning

FACTS = {"food": "Never serve peanuts", "pet": "Walks a dog", "drink": "Likes green tea"}
EMBEDDER = Embedder("words", lambda texts, _: [*map(embedding, texts)])
# Like models whose vectors all point much the same way.
NARROW = Embedder("narrow", lambda texts, _: [[*each, 2.0] for each in EMBEDDER.embed(texts)])


def packed(texts, embedder=EMBEDDER):
    return dict(zip(texts, map(pack_vector, embedder.embed([*texts.values()])), strict=True))


def index_of(texts, embedder=EMBEDDER):
    index = HybridIndex()
    index.update(texts, ())
    index.set_vectors(packed(texts, embedder))
    return index


def found(index, query, embedder=EMBEDDER, limit=10, **options):
    hits, ranking = index.search(query, limit=limit, meaning=embedder.meaning(query), **options)
    return [key for key, _ in hits], ranking


def said(*texts, **fields):
    return [Said(text, "user", "", datetime.now(UTC), **fields) for text in texts]


def conversations(**sessions):
    index = ConversationIndex()
    index.update({name: said(*texts) for name, texts in sessions.items()})
    return index


def test_a_packed_vector_takes_a_byte_a_dimension_and_keeps_its_direction():
    vector = np.random.default_rng(1).normal(size=384)
    back = np.frombuffer(pack_vector(vector), np.int8).astype(float)
    assert back @ vector / np.linalg.norm(back) / np.linalg.norm(vector) > 0.9999
    assert pack_vector([0.5, -1.0, 0.0]) == b"\x40\x81\x00"
    assert pack_vector([]) == pack_vector([0.0]) == b""


@pytest.mark.parametrize("embedder", [EMBEDDER, NARROW])
def test_meaning_finds_other_words_and_an_unrelated_query_nothing(embedder):
    index = index_of(FACTS, embedder)
    assert found(index, "Any allergies?", embedder) == (["food"], "hybrid")
    assert found(index, "volcanic rock", embedder) == ([], "hybrid")


@pytest.mark.parametrize("count", [10, 1000])
def test_few_unrelated_queries_find_a_text_however_many_there_are(count):
    vectors = np.random.default_rng(1).normal(size=(count + 400, 169)).astype(np.float32)
    index = HybridIndex()
    index.update(dict.fromkeys(map(str, range(count)), "tea"), ())
    index.set_vectors({str(number): pack_vector(vectors[number]) for number in range(count)})
    meanings = [Meaning(each / np.linalg.norm(each), 0.0, 1 / 13) for each in vectors[count:]]
    assert sum(bool(index.search("milk", limit=1, meaning=each).hits) for each in meanings) < 20


def test_a_text_that_resembles_all_the_others_gains_less_by_its_meaning():
    index, axes = HybridIndex(), np.eye(3, dtype=np.float32)
    vectors = dict.fromkeys(map(str, range(30)), axes[0]) | {"apart": axes[1]}
    index.update(dict.fromkeys(vectors, "tea"), ())
    index.set_vectors({key: pack_vector(vector) for key, vector in vectors.items()})
    meaning = Meaning(np.array([0.3, 0.25, 0.92], np.float32), 0.0, 0.1)
    assert index.search("tea", limit=1, meaning=meaning).hits[0][0] == "apart"


def crowded(cosine):
    """One text has this cosine with the meaning, at 0.1 a deviation. Another holds "problems"."""
    index, axes = HybridIndex(), np.eye(3, dtype=np.float32)
    texts = dict.fromkeys(map(str, range(1000)), "tea") | {"word": "problems", "meant": "glasses"}
    index.update(texts, ())
    index.set_vectors(dict.fromkeys(texts, pack_vector(axes[0])) | {"meant": pack_vector(axes[1])})
    meaning = Meaning(np.array([0, cosine, (1 - cosine**2) ** 0.5], np.float32), 0.0, 0.1)
    return lambda query: [key for key, _ in index.search(query, limit=5, meaning=meaning).hits]


def test_a_query_that_shares_a_word_need_not_beat_the_chance_of_every_text():
    assert crowded(0.3)("problems") == ["word", "meant"]
    assert crowded(0.3)("eyesight") == []


def test_meaning_counts_for_more_when_no_text_holds_the_querys_other_words():
    assert crowded(0.6)("problems") == ["word", "meant"]
    assert crowded(0.6)("eyesight problems") == ["meant", "word"]


def test_keywords_rank_alone_without_vectors_to_compare():
    index = HybridIndex()
    index.update(FACTS, ())
    assert found(index, "tea") == (["drink"], "keywords")
    assert found(index_of(FACTS), "tea", NARROW) == (["drink"], "keywords")
    assert index_of(FACTS).search("tea", limit=1).ranking == "keywords"


def test_a_text_without_a_vector_yet_is_not_ranked_down():
    index = index_of({"old": "a dog sleeps in the hall all day"})
    index.update({"new": "dog hall"}, ())
    assert index.lacking_vectors == {"new"}
    assert found(index, "dog hall") == (["new", "old"], "hybrid")
    index.set_vectors({"new": b""})
    assert not index.lacking_vectors


def test_a_vector_goes_with_its_text():
    index = index_of(FACTS)
    index.update({"pet": "Keeps bees"}, ["food"])
    index.set_vectors({"food": packed(FACTS)["food"]})
    assert found(index, "allergies puppy") == ([], "hybrid")
    index.update({}, FACTS)
    assert index.size_bytes == HybridIndex().size_bytes


@pytest.mark.parametrize("code", ["O-17", "ZFA04Y", "1048576"])
def test_an_identifier_is_ranked_by_keywords(code):
    index = index_of({"exact": f"We shipped {code}", "near": "puppy", "other": "tea"})
    assert found(index, f"dog {code}") == (["exact"], "keywords")
    assert found(index, "dog X-99 in 2024") == (["near"], "hybrid")


def test_the_limit_applies_after_the_filter():
    index = index_of({f"{number:03}": "dog" + " tea" * (number // 100) for number in range(500)})
    assert found(index, "puppy", limit=1, among={"499", "unknown"})[0] == ["499"]
    assert len(found(index, "puppy", limit=1000)[0]) == 500


def test_after_any_history_each_key_has_its_own_vector():
    rng, index, live = random.Random(1), HybridIndex(), set()
    axes = np.eye(60, dtype=np.float32)
    for _ in range(30):
        added, removed = rng.sample(range(60), 9), rng.sample(range(60), rng.choice([1, 40]))
        index.update(dict.fromkeys(map(str, added), "tea"), [*map(str, removed)])
        index.set_vectors({str(number): pack_vector(axes[number]) for number in added})
        live = live.union(added).difference(removed)
        for number, axis in enumerate(axes):
            hits, _ = index.search("milk", limit=5, meaning=Meaning(axis, 0.0, 0.1))
            assert [key for key, _ in hits] == [str(number)] * (number in live)


def test_a_question_finds_the_reply_beside_the_match():
    index = conversations(
        a=["Where did you spend the holiday?", "In Crete, " + "lying on a beach " * 20, "", "Bye"],
        b=["Good morning"],
    )
    assert found(index, "holiday destination") == ([("a", 0), ("a", 1)], "keywords")
    assert found(index, "holiday")[0] == [("a", 0)]
    assert found(index, "volcanic rock")[0] == []


def test_the_reply_to_a_question_gains_more_than_its_other_neighbours():
    index = conversations(a=["In Crete", "Which holiday?", "In Crete", "In Crete"])
    assert found(index, "holiday destination")[0][:2] == [("a", 1), ("a", 2)]


def test_a_short_match_outranks_its_long_neighbours():
    index = conversations(a=["so " * 100, "tea", "so " * 100])
    assert found(index, "green tea")[0][0] == ("a", 1)


def test_neighbours_and_then_the_session_decide_between_equal_messages():
    same, topic = "We booked it", "Crete"
    index = conversations(a=[same], b=[topic, "-", "-", same], c=[topic, same])
    places = found(index, "booked Crete")[0]
    assert sorted([("a", 0), ("b", 3), ("c", 1)], key=places.index) == [
        ("c", 1),
        ("b", 3),
        ("a", 0),
    ]


def test_a_query_that_names_a_speaker_prefers_what_they_said():
    index = conversations(a=["Bob Lee: Zoë, I play chess"], b=["Zoë Wu: Bob, I play chess"])
    index.update({"c": said("Bob, Zoë: we play chess", author="coach")})
    for name, session in (("Bob", "a"), ("ZOË", "b"), ("the coach", "c")):
        assert found(index, f"What does {name} play?")[0][0] == (session, 0)


def test_neighbours_are_turns_of_the_dialogue():
    tools = said("holiday_search", "no rows", "no rows", is_dialogue=False)
    index = conversations(a=["Which holiday?"])
    index.update({"a": tools + said("Crete")})
    assert set(found(index, "holiday destination")[0]) == {("a", 0), ("a", 1), ("a", 4)}
    assert found(index, "holiday destination", dialogue_only=True)[0] == [("a", 0), ("a", 4)]


def test_an_identifier_finds_no_neighbours():
    assert found(conversations(a=["Hello", "Order O-17", "Thanks"]), "O-17")[0] == [("a", 1)]


def test_sessions_are_appended_to_replaced_and_dropped():
    index = conversations(**{"a/1": ["tea", "my dog"]})
    index.update({"a/1": said("milk")})
    assert found(index, "milk")[0] == [Place("a/1", 2)]
    index.set_vectors(packed({Place("a/1", 1): "my dog"}))
    assert [*index.lacking_vectors(newest=2)] == [("a/1", 2)]
    assert found(index, "puppy") == ([("a/1", 1)], "hybrid")
    index.update({"a/1": said("tea", "redacted")}, dropped=["a/1", "unknown"])
    assert found(index, "puppy dog milk")[0] == []
    assert found(index, "redacted")[0] == [("a/1", 1)]
    index.update({}, dropped=["a/1"])
    assert index.size_bytes == ConversationIndex().size_bytes
