"""Files that the frameworks themselves wrote, imported and then resumed through the adapters."""

import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from operator import add
from typing import Annotated, TypedDict
from uuid import UUID

import claude_agent_sdk as sdk
import pytest
from agents import SQLiteSession
from agents.extensions.memory import AdvancedSQLiteSession
from google.adk.runners import Runner
from google.adk.sessions import DatabaseSessionService, InMemorySessionService
from google.adk.sessions.schemas import v0
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from langchain_core.load import dumpd
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from sqlalchemy import create_engine

from tests.adapters.adk.agents import ANN, root_agent, words
from tests.adapters.langgraph import graphs
from tests.adapters.langgraph.graphs import thread
from tests.support.chat_files import claude_entry, write_lines
from tests.transcript.support import CARD, MARK, Stored
from turnlog.adapters.adk import TurnlogSessionService
from turnlog.adapters.claude import TurnlogSessionStore
from turnlog.adapters.langgraph import TurnlogSaver
from turnlog.adapters.openai_agents import TurnlogSession

NOTHING = "Imported 0 sessions, 0 items"
SESSION_ID = str(UUID(int=1, version=4))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "saved #1?.db"


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


async def test_openai_sessions_resume_from_a_file_that_is_still_open(run, client, file):
    names = {"sessions_table": "talks", "messages_table": "words"}
    first, second = SQLiteSession("a/b", file, **names), SQLiteSession("2", file, **names)
    await first.add_items(said("Grüße"))
    await second.add_items(said("other"))
    await first.add_items(said("東京"))
    log = file.with_name(f"{file.name}-wal")
    before = file.read_bytes(), log.read_bytes()
    assert b"other" in before[1]
    assert b"other" not in before[0]
    run("import", "chats", file, "--actor", "ann")
    assert (file.read_bytes(), log.read_bytes()) == before
    assert [each.session_id for each in client.list_sessions("chats")] == ["a/b", "2"]

    await first.add_items(said("later"))
    assert "Imported 0 sessions, 1 item " in run("import", "chats", file, "--actor", "ann").out
    resumed = TurnlogSession("a/b", store="chats", client=client, actor_id="ann")
    await resumed.add_items(said("here"))
    assert NOTHING in run("import", "chats", file, "--actor", "ann").out
    assert await resumed.get_items() == await first.get_items() + said("here")
    assert client.history("chats", "2").values == said("other")
    first.close()
    second.close()


async def test_a_redacted_message_does_not_come_back(run, client, file):
    with closing(SQLiteSession("s", file)) as session:
        await session.add_items(said("secret"))
    run("import", "chats", file)
    client.replace_items("chats", "s", said("[removed]"))
    assert "differs from the file" in run("import", "chats", file, status=1).err
    assert [each.session_id for each in client.list_sessions("chats")] == ["s"]
    assert client.history("chats", "s").values == said("[removed]")


async def test_openai_branches_are_not_mixed(run, client, file):
    with closing(
        AdvancedSQLiteSession(session_id="s", db_path=file, create_tables=True)
    ) as session:
        await session.add_items(said("1", "2"))
        await session.create_branch_from_turn(2, "other")
        await session.add_items(said("3"))
    run("import", "chats", file)
    assert client.history("chats", "s").values == said("1", "2")
    assert client.history("chats", "s:other").values == said("1", "3")


async def test_a_damaged_database_is_named_as_such(run, client, file):
    with closing(SQLiteSession("s", file)) as session:
        await session.add_items(said("x" * 50_000))
    file.write_bytes(file.read_bytes()[:9000])
    assert "malformed" in run("import", "chats", file, status=1).err


@dataclass
class Order:
    name: str
    built = 0

    def __post_init__(self):
        Order.built += 1


class Orders(TypedDict):
    done: Annotated[list, add]


def approvals(saver):
    """Two tasks side by side. One finishes, and the other waits inside a subgraph."""

    def approve(state):
        return {"done": [interrupt({"ask": "Ja oder はい?"})]}

    inner = StateGraph(Orders).add_node(approve).add_edge(START, "approve").compile()
    builder = StateGraph(Orders).add_node("inner", inner)
    builder.add_node("pack", lambda order: {"done": [Order(order.name + " packed")]})
    sends = [Send("pack", Order("tea")), Send("inner", {"done": []})]
    return builder.add_conditional_edges(START, lambda _: sends).compile(checkpointer=saver)


def contents(saver):
    listed = saver.list(thread())
    return [(t.checkpoint, t.metadata, t.pending_writes, bool(t.parent_config)) for t in listed]


@pytest.mark.parametrize("owner", ["actor_id", "user_id", "langgraph_user_id"])
def test_a_thread_with_a_pending_interrupt_resumes(run, client, file, owner):
    with SqliteSaver.from_conn_string(str(file)) as original:
        approvals(original).invoke({"done": []}, thread(**{owner: "ann"}))
        Order.built = 0
        run("import", "chats", file, "--actor", "other")
        assert Order.built == 0
        assert NOTHING in run("import", "chats", file).out
        assert client.get_session("chats", "t").actor_id == "ann"

        saver = TurnlogSaver("chats", client=client)
        assert contents(saver) == contents(original)
        (waiting,) = approvals(saver).get_state(thread()).interrupts
        assert waiting.value == {"ask": "Ja oder はい?"}
        resumed, there = (
            approvals(each).invoke(Command(resume="ja"), thread(**{owner: "ann"}))
            for each in (saver, original)
        )
    assert resumed == there == {"done": [Order("tea packed"), "ja"]}


def test_the_later_users_of_a_thread_find_it_on_their_receipts(run, client, file):
    with SqliteSaver.from_conn_string(str(file)) as original:
        graph = graphs.chat(original, graphs.STATES["plain"], reply=lambda text: "ok")
        for users in (("ann", "bob"), ("cy",)):
            for user in users:
                graph.invoke({"messages": [("user", "Hi")]}, thread(user_id=user))
            run("import", "chats", file)
    counts = [client.describe_actor(user).stores[0] for user in ("ann", "bob", "cy")]
    assert [(each.sessions, each.fork_count) for each in counts] == [(1, 0), (0, 1), (0, 1)]


@pytest.mark.parametrize("state", ["plain", "delta"])
def test_a_thread_goes_on_and_is_stored_once(run, client, file, state):
    with SqliteSaver.from_conn_string(str(file)) as original:
        graph = graphs.chat(original, graphs.STATES[state], reply=lambda text: "ok")
        graphs.say(graph, "first " + "long" * 20, *"abcde")
        run("import", "chats", file)
        graphs.say(graph, "f")
        assert "Imported 0 sessions" in run("import", "chats", file).out
        expected = graphs.texts(graph)
    stored = b"".join(bytes(item.raw) for item in client.list_items("chats", "t"))
    assert 1 <= stored.count(b"long" * 20) <= 2
    graph = graphs.chat(TurnlogSaver("chats", client=client), graphs.STATES[state])
    graphs.say(graph, "g")
    assert graphs.texts(graph) == [*expected, "g", "re g"]


def test_threads_of_one_name_in_two_files_both_resume(run, client, tmp_path):
    for name in "ab":
        with SqliteSaver.from_conn_string(str(tmp_path / f"{name}.db")) as original:
            graphs.say(graphs.chat(original), name)
        run("import", "chats", tmp_path / f"{name}.db")
    graph = graphs.chat(TurnlogSaver("chats", client=client))
    found = [graphs.texts(graph, thread(s.session_id)) for s in client.list_sessions("chats")]
    assert found == [["b", "re b"], ["a", "re a"]]


class JsonSerializer(JsonPlusSerializer):
    """As LangGraph wrote before it took up MessagePack."""

    def dumps_typed(self, value):
        return "json", json.dumps(value, default=dumpd).encode()


def test_a_thread_of_json_checkpoints_resumes(run, client, file):
    with closing(sqlite3.connect(file, check_same_thread=False)) as database:
        graphs.say(graphs.chat(SqliteSaver(database, serde=JsonSerializer())), "a")
    run("import", "chats", file)
    graph = graphs.chat(TurnlogSaver("chats", client=client))
    graphs.say(graph, "b")
    assert graphs.texts(graph) == ["a", "re a", "b", "re b"]


def test_a_thread_of_json_checkpoints_is_read_and_redacted(run, client, file):
    with closing(sqlite3.connect(file, check_same_thread=False)) as database:
        old = graphs.chat(SqliteSaver(database, serde=JsonSerializer()))
        for text in (f"東京 {CARD}", "Ann"):
            old.invoke({"messages": [HumanMessage(text)]}, thread())
    run("import", "chats", file)
    stored = Stored(client, "chats")
    assert stored.redact_text(CARD).remains == []
    stored.redact_item(stored.item_with("re Ann"))

    graphs.say(graph := graphs.chat(TurnlogSaver("chats", client=client)), "b")
    expected = [f"東京 {MARK}", f"re 東京 {MARK}", "Ann", MARK, "b", "re b"]
    seen = client.transcript(*stored.where, view="CURRENT")
    assert graphs.texts(graph) == [each.text for each in seen] == expected
    assert not stored.holds(CARD)


def test_a_pickled_thread_is_left_out_unopened(run, client, file, monkeypatch):
    serde = JsonPlusSerializer(pickle_fallback=True)
    with closing(sqlite3.connect(file, check_same_thread=False)) as database:
        builder = StateGraph(Orders).add_node("n", lambda _: {}).add_edge(START, "n")
        graph = builder.compile(checkpointer=SqliteSaver(database, serde=serde))
        graph.invoke({"done": [1j]}, thread("pickled"))
        graph.invoke({"done": [1]}, thread("plain"))
    monkeypatch.setattr(pickle, "loads", lambda _: pytest.fail("It was unpickled."))
    assert "Thread 'pickled': It is pickled" in run("import", "chats", file, status=1).err
    assert [each.session_id for each in client.list_sessions("chats")] == ["plain"]


async def ask(service, text, user_id="ann"):
    runner = Runner(app_name="desk", agent=root_agent, session_service=service)
    events = runner.run_async(user_id=user_id, session_id="s", new_message=words(text))
    return [event async for event in events][-1].content.parts[0].text


async def seen(service, user_id="ann"):
    session = await service.get_session(app_name="desk", user_id=user_id, session_id="s")
    return session.state, [event.model_dump(mode="json") for event in session.events]


@pytest.mark.parametrize("kind", ["sqlite", "database"])
async def test_adk_resumes_from_its_database(run, client, tmp_path, kind):
    file = tmp_path / "sessions.db"
    original = (
        SqliteSessionService(str(file))
        if kind == "sqlite"
        else DatabaseSessionService(f"sqlite+aiosqlite:///{file}")
    )
    for user_id in ("ann", "bob"):
        state = {"app:open": True, "user:name": user_id}
        await original.create_session(app_name="desk", user_id=user_id, session_id="s", state=state)
        await ask(original, f"Tee für {user_id}", user_id)
    run("import", "chats", file, "--actor", "other")
    assert NOTHING in run("import", "chats", file).out
    ours = TurnlogSessionService("chats", client=client)
    for user_id in ("ann", "bob"):
        assert await seen(ours, user_id) == await seen(original, user_id)

    await ask(original, "Kaffee", "bob")
    assert "keeps its value of the shared key" in run("import", "chats", file).err
    assert (await seen(ours, "bob"))[0]["order"] == "Kaffee"
    assert await ask(ours, "お茶") == await ask(original, "お茶") == "お茶 shipped after 7"
    assert (await seen(ours))[0] == (await seen(original))[0]
    await original.close()


@pytest.mark.parametrize("by_alias", [True, False])
async def test_adk_resumes_from_a_saved_session(run, client, file, by_alias):
    original = InMemorySessionService()
    await original.create_session(**ANN, session_id="s", state={"app:open": True, "my_key": 1})
    await ask(original, "Tee")
    session = await original.get_session(**ANN, session_id="s")
    file.write_text(session.model_dump_json(indent=2, exclude_none=True, by_alias=by_alias))
    run("import", "chats", file)
    assert NOTHING in run("import", "chats", file).out
    ours = TurnlogSessionService("chats", client=client)
    assert await seen(ours) == await seen(original)
    assert await ask(ours, "お茶") == "お茶 shipped after 7"


def test_adks_schema_with_pickles_is_refused_with_the_way_out(run, client, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path / 'old.db'}")
    v0.Base.metadata.create_all(engine)
    engine.dispose()
    assert "adk migrate session" in run("import", "chats", tmp_path / "old.db", status=1).err


@pytest.fixture
def transcript(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    file = tmp_path / "claude/projects/-srv-shop" / f"{SESSION_ID}.jsonl"
    entries = [claude_entry(SESSION_ID, n, text) for n, text in enumerate(["Grüße", "はい"], 1)]
    title = {"type": "custom-title", "customTitle": "Tea", "sessionId": SESSION_ID}
    agent = file.with_suffix("") / "subagents/agent-1.jsonl"
    write_lines(agent, [claude_entry(SESSION_ID, 1, "Look", isSidechain=True)])
    agent.with_suffix(".meta.json").write_text('{"agentType": "Explore"}')
    return write_lines(file, [{"type": "file-history-snapshot", "messageId": "m"}, *entries, title])


@pytest.mark.parametrize("given", ["file", "folder", "moved"])
async def test_claude_transcripts_resume(run, client, transcript, tmp_path, given):
    path = {"file": transcript, "folder": tmp_path / "claude"}.get(given)
    if given == "moved":
        path = shutil.copytree(transcript.parent, tmp_path / "Downloads")
    assert "Imported 2 sessions, 6 items" in run("import", "chats", path, "--actor", "ann").out
    assert NOTHING in run("import", "chats", path, "--actor", "ann").out

    ours, theirs = (
        TurnlogSessionStore(store=s, client=client, actor_id="ann") for s in ("chats", "sdk")
    )
    await sdk.import_session_to_store(SESSION_ID, theirs)
    key = {"project_key": "-srv-shop", "session_id": SESSION_ID}
    agent = key | {"subpath": "subagents/agent-1"}
    assert await ours.load(key) == await theirs.load(key)
    assert await ours.load(agent) == (await theirs.load(agent))[::-1]
    assert await ours.list_subkeys(key) == ["subagents/agent-1"]
    (summary,), (expected,) = [await s.list_session_summaries("-srv-shop") for s in (ours, theirs)]
    assert summary["data"] == expected["data"]
    assert [each.display_name for each in client.list_sessions("chats")] == ["Tea", None]

    await ours.append(key, [claude_entry(SESSION_ID, 3, "More")])
    messages = await sdk.get_session_messages_from_store(ours, SESSION_ID, directory="/srv/shop")
    assert [each.message["content"] for each in messages] == ["Grüße", "はい", "More"]


async def test_a_transcript_that_the_sdk_has_mirrored_is_not_doubled(run, client, transcript):
    shutil.rmtree(transcript.with_suffix(""))
    await sdk.import_session_to_store(SESSION_ID, TurnlogSessionStore(store="chats", client=client))
    assert NOTHING in run("import", "chats", transcript).out


def test_a_transcript_that_is_being_written_is_completed_later(run, client, transcript):
    line, whole = json.dumps(claude_entry(SESSION_ID, 3, "More")), transcript.read_text()
    transcript.write_text(whole + line[:40])
    assert "Line 5: It is not valid JSON" in run("import", "chats", transcript).err
    transcript.write_text(whole + line)
    assert "Imported 0 sessions, 1 item " in run("import", "chats", transcript).out
