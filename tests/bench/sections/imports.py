"""`turnlog import` of each format, at ten times a usual size."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from uuid import UUID

from agents import SQLiteSession
from google.adk.events import Event
from google.adk.sessions import Session
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.bench.conversations import flat, take_items, text_of
from tests.bench.results import Section, check, figure
from tests.support.chat_files import chatgpt, chatgpt_node, claude_entry, write_lines

_USUAL_CONVERSATIONS, _MESSAGES = 100, 24
_RUN_CONVERSATIONS = 50  # through a framework that takes far longer to write them than we to read
# getrusage would report the parent's peak, which a child inherits.
_IMPORT = """
import atexit, sys
from turnlog.cli.main import main
atexit.register(lambda: print(next(l for l in open("/proc/self/status") if "VmHWM" in l)))
main(sys.argv[1:])
"""


async def imports(run):
    turns, count = run.conversations.turns(), run.pick(10, 1) * _USUAL_CONVERSATIONS
    chats = [
        [text_of(message) or "-" for message in flat(take_items(turns, _MESSAGES))]
        for _ in range(count)
    ]
    rows = [[f"{count:,} conversations", "Files", "Import", "Messages", "Again", "Peak memory"]]
    for name, save in _SAVERS.items():
        (folder := run.scratch / f"import-{name}").mkdir()
        await save(folder, chats)
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        data = run.scratch / f"imported-{name}"
        (added, seconds, peak), (doubled, again, _) = _import(folder, data), _import(folder, data)
        check((added[0], doubled), (count, (0, 0)), f"The number of sessions from {name}")
        check(added[1] >= count * _MESSAGES, True, f"The number of items from {name}")
        cells = (size / 1e6, "MB"), (seconds, "s"), (count * _MESSAGES / seconds, "/s")
        rows.append(
            [f"`{name}`", *(figure(*each) for each in (*cells, (again, "s"), (peak, "MB")))]
        )
    return Section(tables=[rows])


def _import(path, data):
    command = [sys.executable, "-c", _IMPORT, "import", "chats", path, "--data", data]
    start = time.perf_counter()
    said = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds = time.perf_counter() - start
    added = re.match(r"Imported (\d+) sessions? (\d+)", said.replace(",", ""))
    return tuple(map(int, added.groups())), seconds, int(said.split()[-2]) * 1024 / 1e6


def _alternating(texts, first="user", second="assistant"):
    return [(second if number % 2 else first, text) for number, text in enumerate(texts)]


def _chat_messages(texts):
    return [{"role": role, "content": text} for role, text in _alternating(texts)]


def _events(texts):
    return [
        Event(author=role, content=Content(role=role, parts=[Part(text=text)]))
        for role, text in _alternating(texts, "user", "model")
    ]


async def _messages(folder, chats):
    write_lines(folder / "a.jsonl", ({"messages": _chat_messages(texts)} for texts in chats))


async def _sharegpt(folder, chats):
    turns = ([{"from": f, "value": v} for f, v in _alternating(t, "human", "gpt")] for t in chats)
    lines = [{"id": number, "conversations": each} for number, each in enumerate(turns)]
    (folder / "a.json").write_text(json.dumps(lines, indent=2))


async def _chatgpt(folder, chats):
    def chat(number, texts):
        nodes = [
            chatgpt_node(str(n), str(n - 1) if n else "root", role, text, 10 + n)
            for n, (role, text) in enumerate(_alternating(texts))
        ]
        return chatgpt(str(number), nodes, nodes[-1]["id"])

    write_lines(folder / "conversations.json", [[chat(*each) for each in enumerate(chats)]])


async def _claude(folder, chats):
    for number, texts in enumerate(chats):
        name = str(UUID(int=number, version=4))
        entries = (claude_entry(name, n, text) for n, text in enumerate(texts, 1))
        write_lines(folder / "-srv-shop" / f"{name}.jsonl", entries)


async def _adk(folder, chats):
    for number, texts in enumerate(chats):
        session = Session(id=str(number), app_name="desk", user_id="ann", events=_events(texts))
        text = session.model_dump_json(indent=2, exclude_none=True, by_alias=True)
        (folder / f"{number}.session.json").write_text(text)


async def _langchain(folder, chats):
    for number, texts in enumerate(chats):
        messages = [kind(text) for kind, text in _alternating(texts, HumanMessage, AIMessage)]
        write_lines(folder / f"{number}.json", [messages_to_dict(messages)])


async def _openai_sqlite(folder, chats):
    for number, texts in enumerate(chats):
        session = SQLiteSession(str(number), folder / "a.db")
        await session.add_items(_chat_messages(texts))
        session.close()


async def _langgraph_sqlite(folder, chats):
    def answer(state):
        return {"messages": [AIMessage(next(texts))]}

    with SqliteSaver.from_conn_string(str(folder / "a.db")) as saver:
        saver.conn.execute("PRAGMA synchronous = OFF")
        builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
        graph = builder.compile(checkpointer=saver)
        for number, texts in enumerate(map(iter, chats[:_RUN_CONVERSATIONS])):
            for question in texts:
                graph.invoke({"messages": [question]}, {"configurable": {"thread_id": number}})
    _repeat(folder / "a.db", len(chats), checkpoints="thread_id", writes="thread_id")


async def _adk_sqlite(folder, chats):
    service = SqliteSessionService(str(folder / "a.db"))
    for texts in chats[:_RUN_CONVERSATIONS]:
        session = await service.create_session(app_name="desk", user_id="ann")
        for event in _events(texts):
            await service.append_event(session, event)
    _repeat(folder / "a.db", len(chats), sessions="id", events="session_id")


def _repeat(path, count, **id_columns):
    """Copies the conversations under new IDs, until the file has `count` of them."""
    with closing(sqlite3.connect(path)) as database, database:
        for table, column in id_columns.items():
            database.execute(f"CREATE TEMP TABLE copy AS SELECT * FROM {table}")
            for _ in range(count // _RUN_CONVERSATIONS - 1):
                database.execute(f"UPDATE copy SET {column} = {column} || '+'")
                database.execute(f"INSERT INTO {table} SELECT * FROM copy")
            database.execute("DROP TABLE copy")


_SAVERS = {
    "messages": _messages,
    "sharegpt": _sharegpt,
    "chatgpt": _chatgpt,
    "claude": _claude,
    "adk": _adk,
    "langchain": _langchain,
    "openai-sqlite": _openai_sqlite,
    "langgraph-sqlite": _langgraph_sqlite,
    "adk-sqlite": _adk_sqlite,
}
