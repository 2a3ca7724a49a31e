import pytest

from tests.support.api import ok, refused
from tests.support.memory import MemoryStore
from tests.support.servers import Server
from turnlog.cache import Cache
from turnlog.core.memory import entry_index
from turnlog.core.search import TextIndex


def test_search_ranks_content_and_description_within_one_actor(memory):
    memory.add("/both", "green tea", description="tea order")
    memory.add("/described", "no sugar at all, and never any milk", description="tea")
    memory.add("/other", "coffee")
    memory.add("/foreign", "tea", actor_id="bob")
    reply = ok(memory.search("Which tea?"))
    assert [hit["managed_memory_entry"]["path"] for hit in reply["results"]] == [
        "/both",
        "/described",
    ]
    assert reply["results"][0]["score"] > reply["results"][1]["score"] > 0
    assert memory.found("tea", actor_id="nobody") == []


def test_filters_apply_before_the_limit(sqlite_memory):
    for number in range(15):
        sqlite_memory.add(f"/many/{number}", "tea tea")
    sqlite_memory.add("/few/1", "tea, among other things", session_id="s1")
    assert sqlite_memory.found("tea", path_prefix="/few/", page_size=1) == ["/few/1"]
    assert sqlite_memory.found("tea", session_id="s1", limit=1) == ["/few/1"]
    assert sqlite_memory.found("tea", path_prefix="/none") == []
    refused(sqlite_memory.search("tea", limit=1, page_size=2), 400, "agree")


def test_a_second_page_comes_only_on_request(sqlite_memory):
    for number in range(5):
        sqlite_memory.add(f"/{number}", "tea")
    assert "next_page_token" not in ok(sqlite_memory.search("tea", page_size=3))
    first = ok(sqlite_memory.search("tea", page_size=3, paged=True))
    rest = sqlite_memory.found("tea", page_size=3, paged=True, page_token=first["next_page_token"])
    assert len({*rest, *(entry["path"] for entry in first["managed_memory_entries"])}) == 5


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Wohnt in zwei Häusern", "haus"),
        ("Orders a CAFÉ when running", "cafe runs"),
        ("私は東京に住んでいます", "東京"),
        ("Order O-17 is in notes.md", "o-17"),
        ("plain words", 'content:"plain" AND (NOT* ^'),
    ],
)
def test_queries_are_text_in_the_users_language(sqlite_memory, text, query):
    sqlite_memory.add("/wanted", text)
    sqlite_memory.add("/unwanted", "something else")
    assert sqlite_memory.found(query) == ["/wanted"]


def test_another_process_sees_each_write_and_delete_at_once(table, memory):
    with Server(table) as other:
        elsewhere = MemoryStore(other.http)
        entry = memory.add("/a", "tea")
        assert elsewhere.found("tea") == ["/a"]
        ok(memory.patch(entry, content="coffee"))
        assert (elsewhere.found("tea"), elsewhere.found("coffee")) == ([], ["/a"])
        ok(memory.delete(entry))
        assert elsewhere.found("coffee") == []


@pytest.mark.parametrize("count", [150, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_warm_search_is_one_read_and_a_write_indexes_one_entry(
    sqlite_server, sqlite_memory, monkeypatch, count
):
    for number in range(count):
        sqlite_memory.add(f"/{number}", f"note about topic{number}")
    sqlite_server.forget()
    assert sqlite_memory.found("topic7") == ["/7"]
    sqlite_server.renew_access(sqlite_memory.path)
    with sqlite_server.table.metered() as usage:
        assert sqlite_memory.found("topic149") == ["/149"]
    assert usage.calls == ["get"]

    indexed, update = [], TextIndex.update
    monkeypatch.setattr(
        TextIndex, "update", lambda *args: (indexed.extend(args[1].values()), update(*args))
    )
    sqlite_memory.add("/new", "fresh")
    assert sqlite_memory.found("fresh") == ["/new"]
    assert [text.strip() for text in indexed] == ["fresh"]


def test_a_search_that_runs_out_of_time_keeps_what_it_has_indexed(
    sqlite_server, sqlite_memory, monkeypatch
):
    entries = [sqlite_memory.add(f"/{number}", "tea") for number in range(6)]
    indexed, update = [], TextIndex.update

    def slowly(*args):
        indexed.extend(args[1])
        sqlite_server.clock.advance(9 * len(args[1]))
        update(*args)

    monkeypatch.setattr(entry_index, "STEP_BYTES", 1)
    monkeypatch.setattr(TextIndex, "update", slowly)
    refused(sqlite_memory.search("tea"), 503, "ran out of time")
    assert 0 < len(indexed) <= 3
    monkeypatch.setattr(sqlite_server.clock, "advance", lambda _: None)
    assert sorted(sqlite_memory.found("tea")) == [entry["path"] for entry in entries]
    assert len(indexed) == 6


def test_a_memory_larger_than_the_cache_is_still_searched_from_it(sqlite_server, sqlite_memory):
    sqlite_server.service.memories = Cache(1_000_000)
    for n in range(3):
        sqlite_memory.add(f"/{n}", f"word{n} " + "filler " * 80_000)
    sqlite_memory.add("/b", "small", actor_id="bob")
    assert sqlite_memory.found("word1") == ["/1"]
    assert sqlite_memory.found("small", actor_id="bob") == ["/b"]
    with sqlite_server.table.metered() as usage:
        assert sqlite_memory.found("word2") == ["/2"]
    assert set(usage.calls) <= {"get", "get_many"}
    assert usage.read_units <= 3


def test_paths_and_emoji_are_searched(sqlite_memory):
    sqlite_memory.add("/travel/hotel/room.md", "High floor")
    sqlite_memory.add("/todo", "🔴 renew")
    assert sqlite_memory.found("hotel") == ["/travel/hotel/room.md"]
    assert sqlite_memory.found("🔴") == ["/todo"]


def test_a_repeated_filter_follows_each_change(sqlite_memory):
    first = sqlite_memory.add("/a/1", "tea", entry_id="one")
    assert sqlite_memory.found("tea", path_prefix="/a/") == ["/a/1"]
    sqlite_memory.delete(first)
    sqlite_memory.add("/b/1", "tea", entry_id="one")
    sqlite_memory.add("/a/2", "tea")
    assert sqlite_memory.found("tea", path_prefix="/a/") == ["/a/2"]
