import tracemalloc

import pytest

from tests.conversations.support import call, event, filled, output, rewind, texts, turn
from tests.support.api import noise
from tests.support.clients import connect
from tests.support.tables import all_text
from tests.transcript.support import Stored
from turnlog import transcript
from turnlog.core.conversations import stored
from turnlog.errors import NotFoundError, PreconditionError

STEP = [call("a"), call("b"), output("a", "GONE"), output("b")]


def values(client, session_id="s"):
    return client.history("chats", session_id).values


def test_a_pop_takes_a_whole_step_and_the_plain_one_an_item(server):
    client = connect(server)
    earlier = [turn(n) | {"n": noise(99, n)} for n in range(41)]
    ids = filled(client, [*earlier, *STEP, turn(1)], batch=4)
    assert texts(client.pop_step("chats", "s").messages) == ["turn 1"]
    client.transport.replies_to_lose = 1
    step = client.pop_step("chats", "s")
    assert (step.replayed, step.item_count) == (True, 41)
    assert [item.item_id for item in client.list_items("chats", "s")] == ids[:41]
    assert b"GONE" not in all_text(server.table)

    client.append("chats", "s", STEP)
    server.settle()
    server.forget()
    assert client.pop("chats", "s").data == STEP[-1]
    assert values(client) == [*earlier, *STEP[:-1]]
    assert [item.data for item in client.pop_step("chats", "s").items] == STEP[:-1]


def test_a_fork_and_a_pop_end_where_the_whole_session_says(client):
    calls = [call(str(n)) for n in range(12)]
    outputs = [output(str(n)) for n in range(12)]
    ids = filled(client, [turn(1), turn(0), *calls, *outputs, turn(1), turn(2), *calls, turn(4)])
    items = Stored(client, "chats", "s").items
    for item_id in ids[::3]:
        fork = client.fork_conversation("chats", "s", up_to_item_id=item_id)
        assert fork.item_count == ids.index(transcript.fork_point(items, item_id)) + 1
    while items:
        del items[-transcript.pop_count(items) :]
        assert client.pop_step("chats", "s").item_count == len(items)


def test_a_check_heeds_items_of_later_batches(client, monkeypatch):
    monkeypatch.setattr(stored, "_BATCH_BYTES", 100)
    asks = {"role": "model", "parts": [{"functionCall": {"id": "d", "name": "look"}}]}
    filled(client, [turn(0), *STEP, call("c"), event(1), event(2, content=asks), rewind(2)])
    assert [each.call_id for each in client.check_calls("chats", "s").calls] == ["c"]


@pytest.mark.slow
def test_no_usual_operation_holds_the_whole_session(client, monkeypatch):
    monkeypatch.setattr(stored, "_BATCH_BYTES", 1_000_000)
    ids = filled(client, (turn(n) | {"more": "x " * 150_000} for n in range(100)), batch=4)
    tracemalloc.start()
    try:
        assert client.fork_conversation("chats", "s", up_to_item_id=ids[50]).item_count == 51
        assert client.redact_text("chats", "s", "turn 99").changed_item_ids == ids[-1:]
        assert (client.check_calls("chats", "s").calls, client.usage("chats")) == ([], [])
        assert len(client.pop_step("chats", "s").items) == 1
        assert tracemalloc.get_traced_memory()[1] < 20_000_000  # of 30 MB
    finally:
        tracemalloc.stop()


def test_an_empty_session_has_no_step(client):
    filled(client, [])
    assert client.pop_step("chats", "s").items == []
    assert client.fork_conversation("chats", "s").item_count == 0


@pytest.mark.parametrize(("given", "title"), [(None, "Lost bag"), ("Retry", "Retry"), ("", None)])
def test_a_fork_keeps_the_title_unless_given_one(client, given, title):
    filled(client, [turn(0)])
    client.update_session("chats", "s", display_name="Lost bag")
    assert client.fork_conversation("chats", "s", display_name=given).display_name == title


def test_a_fork_moves_to_the_end_of_its_step_and_the_plain_one_does_not(client):
    ids = filled(client, [turn(0), *STEP, turn(1)])
    fork = client.fork_conversation("chats", "s", "a/b", up_to_item_id=ids[1])
    assert (fork.session_id, fork.actor_id, fork.forked_at_item_id) == ("a/b", "ann", ids[4])
    assert client.fork_session("chats", "s", up_to_item_id=ids[1]).item_count == 2
    long = client.fork_conversation("chats", "s", "x" * 600, actor_id="bob")
    assert (long.session_id, long.actor_id, long.item_count) == ("x" * 600, "bob", 6)
    with pytest.raises(NotFoundError):
        client.fork_conversation("chats", "s", up_to_item_id="absent")


def test_calls_are_named_and_closed_where_they_stand(client):
    ids = filled(client, [turn(0), call("a"), turn(2), output("x"), turn(3), turn(4), call("b")])
    found = client.check_calls("chats", "s")
    assert [(each.item_id, each.call_id) for each in found.calls + found.results] == [
        (ids[1], "a"),
        (ids[6], "b"),
        (ids[3], "x"),
    ]
    with pytest.raises(PreconditionError, match="no result"):
        client.add_message("chats", "s", "Hello")

    assert client.close_calls("chats", "s").calls == found.calls
    assert client.check_calls("chats", "s").calls == []
    items = list(client.list_items("chats", "s"))
    assert [item.item_id for item in items[:2]] == ids[:2]
    assert [item.data.get("call_id") for item in items] == [
        *(None, "a", "a", None, "x", None, None, "b", "b")
    ]
    client.transport.replies_to_lose = 1
    added = client.add_message("chats", "s", "Hello", role="assistant")
    assert (added.item_count, values(client)[-1]) == (10, {"role": "assistant", "content": "Hello"})


def test_popping_an_adk_event_undoes_its_change_of_state(client):
    filled(client, [])
    deltas = {"step": 1, "kept": 1}, {"step": 2, "draft": "GONE", "edited": 2, "user:tier": 2}
    for number, delta in enumerate(deltas):
        event = {"author": "desk", "invocationId": str(number), "actions": {"stateDelta": delta}}
        client.append("chats", "s", [event], state_delta=delta)
    client.append("chats", "s", [], state_delta={"edited": 3})
    client.pop_step("chats", "s")
    state = client.get_session("chats", "s", with_state=True).state
    assert state == {"step": 1, "kept": 1, "draft": None, "edited": 3, "user:tier": 2}
