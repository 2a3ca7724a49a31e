import pytest

from tests.conversations.support import call, event, output, rewind
from tests.recall.support import chat, found, turns
from tests.support.api import ok, refused
from tests.support.clients import bound_client, connect
from turnlog.client import Expiry
from turnlog.core.base import keys
from turnlog.core.recall import searching
from turnlog.core.recall.corpus import Budget
from turnlog.errors import DeniedError, InvalidError, UnavailableError
from turnlog.table.contract import TableError

SEARCH = "/session-stores/chats/sessions:search"


def test_a_result_has_its_message_its_neighbours_and_its_place(server):
    client = connect(server)
    client.create_store("chats")
    ids = chat(client, "s1", "a", "b", "c", "Two tickets to Lisbon", "e", "f", "g")
    chat(client, "s2", "Lisbon", actor_id="bob")
    reply = ok(server.http.post(SEARCH, json={"query": "lisbon", "actor_id": "ann", "limit": 5}))
    (result,) = reply["results"]
    assert (result["session_id"], result["item_id"], result["actor_id"]) == ("s1", ids[3], "ann")
    assert (result["text"], result["role"]) == ("Two tickets to Lisbon", "assistant")
    assert result["score"] > 0
    assert [each["text"] for each in result["before"] + result["after"]] == ["b", "c", "e", "f"]
    assert (reply["ranking"], reply["searched_sessions"]) == ("keywords", 1)
    assert "next_page_token" not in reply


@pytest.mark.parametrize("session_id", ["a/b?c", "long" * 200])
def test_the_client_gives_the_session_id_that_it_was_given(client, session_id):
    chat(client, session_id, "tea")
    assert client.search_sessions("chats", "tea", actor_id="ann")[0].session_id == session_id


def test_a_long_message_is_cut_around_its_match(client):
    chat(client, "s", "İ " * 5000 + "Order O-17 shipped " + "so " * 5000, "fine " * 500)
    (passage,) = client.search_sessions("chats", "O-17", actor_id="ann")
    assert "Order O-17 shipped" in passage.text
    assert (len(passage.text), passage.shortened) == (2000, True)
    assert (len(passage.after[0].text), passage.after[0].shortened) == (500, True)


def test_tools_and_prompts_are_searched_unless_only_the_dialogue_is_asked_for(client):
    chat(client, "s", "Any tea?")
    asking = call("c") | {"arguments": '{"for": "tea"}'}
    client.append("chats", "s", [asking, output("c", "tea"), {"role": "system", "content": "Tea!"}])
    assert set(found(client, "tea")) == {"Any tea?", 'look {"for": "tea"}', "tea", "Tea!"}
    assert found(client, "tea", dialogue_only=True) == ["Any tea?"]


def test_another_processs_write_is_seen_at_once(client, other):
    assert found(client, "tea") == []
    chat(other, "s", "green tea")
    assert found(client, "tea") == ["green tea"]
    other.append("chats", "s", turns("black tea"))
    assert sorted(found(client, "tea")) == ["black tea", "green tea"]


def pop_and_go_on(client, _):
    client.pop("chats", "s")
    client.append("chats", "s", turns("other"))


def use_the_id_again(client, _):
    client.delete_session("chats", "s")
    chat(client, "s", "kept", "other", actor_id="default")


REMOVALS = {
    "pop": pop_and_go_on,
    "redact": lambda client, ids: client.redact("chats", "s", ids[1]),
    "clear": lambda client, _: client.clear("chats", "s"),
    "replace": lambda client, _: client.replace_items("chats", "s", turns("kept", "other")),
    "delete": lambda client, _: client.delete_session("chats", "s"),
    "recreate": use_the_id_again,
    "transfer": lambda client, _: client.transfer_session("chats", "s", to="bob"),
    "erase": lambda client, _: client.erase_actor("default"),
}


@pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)
def test_text_that_another_process_removed_is_never_returned(client, other, remove):
    ids = chat(client, "s", "kept", "secret", actor_id="default")
    assert found(client, "secret", "default") == ["secret"]
    remove(other, ids)
    assert "secret" not in repr(client.search_page("chats", "kept secret", actor_id="default"))


def test_expired_and_rewound_text_is_never_returned(client, sqlite_server):
    chat(client, "brief", "turn 0", expiry=Expiry(ttl_seconds=60))
    client.create_session("chats", "adk", actor_id="ann")
    client.append("chats", "adk", [event(1), event(2)])
    assert len(found(client, "turn")) == 3
    sqlite_server.clock.advance(61)
    client.append("chats", "adk", [rewind(2)])
    assert found(client, "turn") == ["turn 1"]


def test_a_session_that_changes_hands_during_a_search_is_left_out(client, other, sqlite_server):
    chat(client, "s", "secret", actor_id="default")
    sqlite_server.renew_access("/session-stores/chats")

    def after(name, args):
        if name == "get" and keys.head_id_of(args[0]):
            sqlite_server.table.after = None
            other.transfer_session("chats", "s", to="bob")

    sqlite_server.table.after = after
    assert found(client, "secret", "default") == []
    assert found(client, "secret", "bob") == ["secret"]


def test_a_warm_search_reads_the_heads_and_only_what_changed(client, other, sqlite_server):
    for number in range(20):
        chat(other, f"s{number}", *(f"tea {number} {at} " * 20 for at in range(30)))
    found(client, "tea")

    def calls():
        sqlite_server.renew_access("/session-stores/chats")
        with sqlite_server.table.metered() as usage:
            found(client, "tea")
        return usage.calls

    assert calls() == ["query", "get_many"]
    other.append("chats", "s3", turns("more"))
    assert calls() == ["query", "get_many", "get"]


def test_a_failed_read_is_an_error_and_loses_nothing(client, sqlite_server):
    for name in "abc":
        chat(client, name, f"tea {name}")

    def before(name, _):
        if name == "get" and len(gets := [*usage.calls]) > 2 and "get_many" in gets:
            raise TableError("down")

    with sqlite_server.table.metered() as usage, pytest.raises(UnavailableError):  # noqa: PT012
        sqlite_server.table.before = before
        found(connect(sqlite_server, retry_seconds=0), "tea")
    sqlite_server.table.before = None
    assert sorted(found(client, "tea")) == ["tea a", "tea b", "tea c"]


def test_a_bound_token_reaches_only_its_actor(client, sqlite_server):
    chat(client, "a", "Ann's tea")
    chat(client, "b", "Bob's tea", actor_id="bob")
    assert found(client, "tea") == ["Ann's tea"]
    bob = bound_client(sqlite_server, "bob", "chats")
    assert [each.text for each in bob.search_page("chats", "tea").results] == ["Bob's tea"]
    with pytest.raises(DeniedError):
        found(bob, "tea")


def test_a_missing_actor_never_widens_a_search(client, sqlite_server):
    for actor_id in (None, ""):
        with pytest.raises(InvalidError, match="actor_id"):
            found(client, "tea", actor_id)
    refused(sqlite_server.http.post(SEARCH, json={"query": "tea", "actor": "ann"}), 400, "actor")


@pytest.mark.parametrize(
    "bad", [{"query": ""}, {"query": "x" * 70_000}, {"limit": 0}, {"page_token": "abc"}]
)
def test_bad_input_is_named(client, sqlite_server, bad):
    refused(sqlite_server.http.post(SEARCH, json={"query": "tea"} | bad), 400, *bad)


@pytest.mark.parametrize("most", [Budget(2, 10**6, 9), Budget(9, 2000, 9)])
def test_a_whole_store_is_searched_in_pages_newest_first(client, sqlite_server, monkeypatch, most):
    monkeypatch.setattr(searching, "PASSING_RUN", most)
    for number in range(5):
        sqlite_server.clock.advance(1)
        chat(client, f"s{number}", "tea" if number in (0, 4) else "milk", actor_id=f"u{number}")
    pages = [client.search_page("chats", "tea")]
    while token := pages[-1].next_page_token:
        pages.append(client.search_page("chats", "tea", page_token=token))
    assert [[each.actor_id for each in page.results] for page in pages] == [["u4"], [], ["u0"]]
    assert [page.searched_sessions for page in pages] == [2, 4, 5]
    assert pages[-1].searched_back_to == client.get_session("chats", "s0").create_time


def test_an_actor_with_more_than_the_cache_holds_is_searched_in_full(client, monkeypatch):
    monkeypatch.setattr(searching, "KEPT_RUN", Budget(2, 10**6, 9))
    for number in range(5):
        chat(client, f"s{number}", f"tea {number}")
        assert sorted(found(client, "tea")) == [f"tea {each}" for each in range(number + 1)]
