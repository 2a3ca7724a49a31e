"""Pages that a new process reads: they are right, and cost the same in a long session."""

from random import Random

import pytest

from tests.conversations.support import event, filled, rewind
from tests.conversations.test_compaction import compact
from tests.conversations.writers import Adk, Chat, Claude, Graph, PydanticAI, TrimmingGraph
from tests.transcript.support import Stored
from turnlog import transcript
from turnlog.client import Expiry
from turnlog.log import codec

TURNING = [Adk, Claude, PydanticAI, Graph, TrimmingGraph]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def cold(sqlite_server, client):
    def page(session_id="s", size=20, **options):
        sqlite_server.forget()
        return client.transcript_page("chats", session_id, page_size=size, view="ALL", **options)

    return page


def marks_rows(server):
    return [row for row in server.table.scan() if row.key.sort.endswith("/m")]


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 4))])
@pytest.mark.parametrize("kind", [Adk, TrimmingGraph, *map(slow, [Claude, PydanticAI, Graph])])
def test_any_page_is_as_in_the_whole_transcript(client, cold, kind, seed):
    random = Random(seed)
    writer = kind(client, "s", random, (0.02, 0.005, 0.08, 0)[seed])
    writer.write(300)
    for _ in range(8):
        writer.write(random.choice((2, 4, 10, 40)))
        items = Stored(client, "chats", "s").items
        whole = transcript.read(items)
        for at in (len(items) - 20, *random.sample(range(len(items)), 3)):
            ids = [item.id for item in items[at : at + 20]]
            expected = [each for each in whole if each.item_id in ids]
            assert cold(start_item_id=ids[0]).messages == expected


@pytest.mark.parametrize("kind", [Adk, *map(slow, [Chat, *TURNING[1:]])])
def test_a_page_costs_the_same_in_a_long_session(sqlite_server, client, cold, kind):
    def costs(count):
        def cost(**options):
            sqlite_server.renew_access("/session-stores/chats")
            with sqlite_server.table.metered() as usage:
                cold(f"s{count}", **options)
            return usage

        writer = kind(client, f"s{count}", Random(0), 0)
        writer.write(count)
        middle = Stored(client, "chats", f"s{count}").items[count // 2].id
        newest = cost(newest_first=True)
        cost()  # only later items can undo earlier ones, so the first old page reads them all
        found = [newest, cost(), cost(start_item_id=middle)]
        writer.write(4)
        return [*found, cost(newest_first=True), cost(start_item_id=middle)]

    (calls, size), (long_calls, long_size) = (
        (max(len(each.calls) for each in found), max(each.read_bytes for each in found))
        for found in (costs(400), costs(2000))
    )
    # Of the dearest page. Random IDs move the ends of blocks, so a page may reach into one more.
    assert long_calls <= calls + 3
    assert long_size <= size * 2.3  # reading all of it takes 2.7 times as much, or more


def test_a_rewind_reaches_the_start_of_an_invocation_that_was_resumed(client, cold):
    resumed = event(1, author="desk", content={"role": "model", "parts": [{"text": "Approved"}]})
    filled(client, [*map(event, range(60)), resumed, rewind(1)])
    newest = cold(size=3, newest_first=True).messages
    assert [each.dropped for each in newest] == [None, "rewound", "rewound"]


def rewound(client, cold):
    ids = filled(client, [*map(event, range(300)), rewind(1)])
    assert [each.dropped for each in cold(size=2).messages] == [None, "rewound"]
    return ids


def test_saved_marks_hold_no_text_and_cost_an_append_nothing(sqlite_server, client, cold):
    rewound(client, cold)
    (row,) = marks_rows(sqlite_server)
    assert b"turn" not in codec.decompress(row.body)
    sqlite_server.renew_access("/session-stores/chats")
    with sqlite_server.table.metered() as usage:
        client.append("chats", "s", [{"n": 1}])
    assert usage.calls == ["put_if"]
    assert marks_rows(sqlite_server) == [row]


@pytest.mark.parametrize(
    "change",
    [
        lambda client, _: client.pop("chats", "s"),
        lambda client, _: client.redact_text("chats", "s", "turn 12"),
        lambda client, ids: client.redact("chats", "s", ids[-2]),
        lambda client, _: client.pop_step("chats", "s"),
        lambda client, _: compact(client, event(0)),
        lambda client, _: client.clear("chats", "s"),
        lambda client, _: client.delete_session("chats", "s"),
        lambda client, _: client.erase_actor("ann"),
        lambda client, _: client.delete_store("chats"),
    ],
)
def test_saved_marks_go_even_if_they_arrive_late(sqlite_server, client, cold, change):
    ids = rewound(client, cold)
    (row,) = marks_rows(sqlite_server)
    change(client, ids)
    sqlite_server.table.put_many([row])
    sqlite_server.settle()
    assert marks_rows(sqlite_server) == []


def test_saved_marks_expire_with_their_session(sqlite_server, client, cold):
    rewound(client, cold)
    client.update_session("chats", "s", expiry=Expiry(60))
    sqlite_server.settle()
    assert marks_rows(sqlite_server) == []


@pytest.mark.parametrize("body", [None, b"damaged"])
def test_marks_that_are_void_or_damaged_are_made_again(sqlite_server, client, cold, body):
    rewound(client, cold)
    (row,) = marks_rows(sqlite_server)
    client.pop("chats", "s")
    assert marks_rows(sqlite_server) == []
    client.append("chats", "s", [event(300)])
    sqlite_server.table.put_many([row._replace(body=body or row.body)])
    assert [each.dropped for each in cold(size=2).messages] == [None, None]
