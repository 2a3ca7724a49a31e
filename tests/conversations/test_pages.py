import pytest

from tests.adapters.langgraph.graphs import STATES, chat, say
from tests.conversations.support import call, event, filled, output, rewind, texts, turn
from tests.support.api import ok, refused
from tests.support.clients import LAMBDA_LIMITS, connect
from tests.support.servers import Server
from tests.transcript.support import Stored
from turnlog.adapters.langgraph import TurnlogSaver
from turnlog.core.auth.store_record import Kind, Level, StoreRef
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.conversations import current
from turnlog.core.sessions.ref import SessionRef
from turnlog.errors import ConflictError, NotFoundError

PATH = "/session-stores/chats/sessions/s/transcript"


def test_the_route_gives_roles_and_texts_oldest_first(server):
    filled(connect(server), [turn(0), call("c"), output("c"), turn(1), {"odd": 1}])
    page = ok(server.http.get(PATH))
    assert [(each["role"], each["text"]) for each in page["messages"]] == [
        ("user", "turn 0"),
        ("assistant", ""),
        ("tool", "found"),
        ("assistant", "turn 1"),
        ("system", '{"odd":1}'),
    ]
    assert "next_page_token" not in page
    refused(server.http.get(PATH, params={"page_token": "x"}), 400, "page_token")
    refused(server.http.get(PATH, params={"start_item_id": "x"}), 404, "Item")


def _responses(client):
    filled(client, [each for n in range(40) for each in (turn(n), call(f"c{n}"), output(f"c{n}"))])


def _adk(client):
    filled(client, [*map(event, range(100)), rewind(30), *map(event, range(100, 140)), rewind(135)])


def _langgraph(client):
    graph = chat(TurnlogSaver(store="chats", client=client), STATES["plain"])
    config = {"configurable": {"thread_id": "s", "actor_id": "ann"}}
    say(graph, *map(str, range(8)), config=config)
    back = graph.get_state(config).config
    say(graph, *map(str, range(8, 16)), config=config)
    say(graph, "again", config=back)


@pytest.mark.parametrize("write", [_responses, _adk, _langgraph])
def test_any_paging_gives_the_whole_transcript(sqlite_server, client, write):
    write(client)
    whole = Stored(client, "chats", "s").messages
    middle = whole[len(whole) // 2].item_id
    at = [each.item_id for each in whole].index(middle)

    def read(**options):
        sqlite_server.forget()
        return list(client.transcript("chats", "s", page_size=7, **{"view": "ALL"} | options))

    assert read() == whole
    assert read(newest_first=True) == whole[::-1]
    assert read(start_item_id=middle) == whole[at:]
    assert read(start_item_id=whole[at - 1].item_id, newest_first=True) == whole[:at][::-1]
    turns = [each for each in whole if each.kind != "bookkeeping"]
    assert read(view="TURNS") == turns
    assert read(view="CURRENT") == [each for each in turns if not each.dropped]


def test_a_kept_outline_follows_appends_and_pops(client):
    filled(client, map(event, range(60)))

    def marks():
        return [each.dropped for each in client.transcript_page("chats", "s", page_size=3).messages]

    assert marks() == [None] * 3
    client.append("chats", "s", [rewind(1)])
    assert marks() == [None, "rewound", "rewound"]
    client.pop("chats", "s")
    assert marks() == [None] * 3


def test_a_cursor_gives_what_is_new_and_says_when_it_is_void(client):
    filled(client, map(turn, range(3)))
    newest = client.transcript_page("chats", "s", newest_first=True, page_size=1)
    client.append("chats", "s", map(turn, (3, 4)))
    first = client.transcript_page("chats", "s", after=newest.cursor, page_size=1)
    second = client.transcript_page("chats", "s", after=first.cursor)
    assert texts(first.messages + second.messages) == ["turn 3", "turn 4"]
    client.replace_items("chats", "s", [turn(9)])
    void = client.transcript_page("chats", "s", after=second.cursor)
    assert (void.cursor_void, texts(void.messages)) == (True, ["turn 9"])
    with pytest.raises(ConflictError):
        client.transcript_page("chats", "s", newest_first=True, page_token=newest.next_page_token)
    client.delete_session("chats", "s")
    with pytest.raises(NotFoundError):
        client.transcript_page("chats", "s")


def test_no_page_outgrows_a_reply_on_lambda(sqlite_table):
    with Server(sqlite_table, **LAMBDA_LIMITS) as server:
        client = connect(server)
        unknown = [{"quotes": '"' * 700_000}] * 3  # which double when they are shown as text
        filled(client, [*unknown, output("c", "é" * 3_000_000), turn(1)], batch=1)
        token, messages = None, []
        while token or not messages:
            reply = server.http.get(PATH, params={"page_token": token})
            assert len(reply.content) <= LAMBDA_LIMITS["reply_bytes"]
            messages += reply.json()["messages"]
            token = reply.json().get("next_page_token")
    assert [each.get("shortened") for each in messages] == [None, None, None, True, None]


def test_an_index_gets_new_messages_and_starts_again_after_a_rewind(sqlite_server, client):
    def since(earlier=None):
        ctx = RequestContext(sqlite_server.service, SYSTEM)
        target = SessionRef(StoreRef(Kind.SESSIONS, "chats"), "s").target(ctx, Level.READ)
        return current.since(ctx, target, earlier and earlier.bookmark)

    filled(client, map(event, range(2)))
    first = since()
    client.append("chats", "s", [event(2)])
    second = since(first)
    assert not current.is_up_to_date(first.bookmark, second.head)
    assert current.is_up_to_date(second.bookmark, second.head)
    client.append("chats", "s", [rewind(1), event(3)])
    third = since(second)
    assert [(each.restarted, texts(each.messages)) for each in (first, second, third)] == [
        (True, ["turn 0", "turn 1"]),
        (False, ["turn 2"]),
        (True, ["turn 0", "turn 3"]),
    ]
    assert since(third)[1:3] == ([], False)
