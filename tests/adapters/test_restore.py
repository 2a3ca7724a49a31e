"""What an adapter removed stays removed when the trail is applied to an older backup."""

import pytest
from google.adk.events import Event
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from langgraph.graph import START, StateGraph

from tests.adapters.adk.agents import ANN, said, words
from tests.adapters.langgraph.graphs import chat, say, texts, thread
from tests.robustness import stock
from tests.support.clients import connect
from tests.support.tables import all_text
from turnlog.adapters.adk import TurnlogMemoryService, TurnlogSessionService
from turnlog.adapters.langgraph import TurnlogSaver, TurnlogStore
from turnlog.adapters.openai_agents import TurnlogSession
from turnlog.adapters.tools import memory_tools
from turnlog.cli.main import main
from turnlog.client import Expiry


@pytest.fixture
def client(sqlite_server):
    return connect(sqlite_server)


@pytest.fixture
def back_up(sqlite_server, monkeypatch, tmp_path):
    """Gives a function that restores the backup and applies the trail to it."""
    monkeypatch.setenv("TURNLOG_URL", sqlite_server.url)
    monkeypatch.setenv("TURNLOG_TOKEN", sqlite_server.token)
    trail = str(tmp_path / "trail.jsonl")

    def audit(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["audit", *arguments])
        assert not ended.value.code

    def back_up():
        rows = list(sqlite_server.table.scan())
        sqlite_server.clock.advance(1)

        def restore():
            audit("save", trail)
            stock.restore(sqlite_server, rows)
            assert b"GONE" in all_text(sqlite_server.table)
            audit("reapply", trail, "--data", str(tmp_path), "-y")
            sqlite_server.forget()
            sqlite_server.settle()
            assert b"GONE" not in all_text(sqlite_server.table)

        return restore

    return back_up


@pytest.mark.parametrize("memory_id", ["fact", "turn"])
async def test_a_memory_that_adk_deleted(client, back_up, memory_id):
    def text(name):
        return "tea GONE" if name == memory_id else "tea stays"

    memory = TurnlogMemoryService("notes", client=client)
    await memory.add_memory(**ANN, memories=[MemoryEntry(id="fact", content=words(text("fact")))])
    session = Session(id="s", events=[said(text("turn"), id="turn")], **ANN)
    await memory.add_session_to_memory(session)
    restore = back_up()
    await memory.delete_memory(**ANN, memory_id=memory_id)

    restore()
    await TurnlogMemoryService("notes", client=client).add_session_to_memory(session)

    [left] = (await memory.search_memory(**ANN, query="tea")).memories
    assert left.content == words("tea stays")


def test_facts_and_items_that_were_deleted_or_replaced(client, back_up):
    tools = memory_tools(store="notes", client=client, actor_id="ann")
    store = TurnlogStore("notes", client=client, actor_id="ann")
    for name, text in [("deleted", "GONE"), ("replaced", "GONE"), ("kept", "stays")]:
        tools.remember(name, text)
        store.put(("n",), name, {"text": text}, index=False)
    restore = back_up()
    tools.forget("deleted")
    tools.remember("replaced", "new")
    store.delete(("n",), "deleted")
    store.put(("n",), "replaced", {"text": "new"}, index=False)

    restore()

    assert tools.list_facts() == "- kept: stays"
    assert [item.key for item in store.search(("n",))] == ["kept"]


async def test_items_that_were_popped_or_compacted(client, back_up):
    async def last_only(items):
        return [{"role": "system", "content": "A summary."}, items[-1]]

    first, kept, last = ({"role": "user", "content": c} for c in ("GONE 1", "stays", "GONE 2"))
    session = TurnlogSession("s", store="chats", client=client, actor_id="ann")
    await session.add_items([first, kept, last])
    restore = back_up()
    await session.pop_item()
    assert await session.compact(last_only)

    restore()

    assert await session.get_items() == [kept]


def test_a_pruned_thread_loads_and_goes_on(client, back_up):
    config, graph = thread(user_id="ann"), chat(TurnlogSaver("graphs", client=client))
    say(graph, "GONE", config=config)
    restore = back_up()
    say(graph, "later", config=config)
    graph.checkpointer.prune(["t"])

    restore()

    graph = chat(TurnlogSaver("graphs", client=client))
    say(graph, "again", config=config)
    assert texts(graph) == ["again", "re again"]


async def test_a_redacted_text_that_was_a_key_stays_redacted(sqlite_server, client, back_up):
    keyed = {"GONE": 1, "by_name": {"user_GONE": 2, "kept": 3}}
    sessions = TurnlogSessionService("chats", client=client, naming="google")
    session = await sessions.create_session(**ANN, session_id="adk")
    await sessions.append_event(session, Event(author="a", actions={"state_delta": keyed}))
    builder = StateGraph(dict).add_node("note", lambda _: keyed).add_edge(START, "note")
    graph = builder.compile(checkpointer=TurnlogSaver("chats", client=client))
    graph.invoke({}, thread("graph"))
    restore = back_up()
    for name in ("adk", "graph"):
        client.redact_text("chats", name, "GONE")
    restore()
    assert b"GONE" not in all_text(sqlite_server.table)
    assert "kept" in (await sessions.get_session(**ANN, session_id="adk")).state["by_name"]
    assert "kept" in graph.get_state(thread("graph")).values["by_name"]


def test_a_forced_delete_that_took_the_child_of_an_expired_child(sqlite_server, client, back_up):
    client.create_store("chats")
    for parent, name, ttl in (None, "root", None), ("root", "child", 600), ("child", "leaf", None):
        client.create_session(
            "chats", name, actor_id="ann", parent_session_id=parent, expiry=Expiry(ttl)
        )
    client.append("chats", "leaf", ["GONE"])
    sqlite_server.clock.advance(601)
    sqlite_server.settle()
    restore = back_up()
    client.delete_session("chats", "root", force=True)
    restore()
