"""The file of LangGraph's SqliteSaver, stored as the checkpointer for LangGraph stores threads.

No object of the graph's state is built: that would need the application's classes, and would run
code that the file names. Each keeps the bytes that it has, for the graph's own serializer.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from sqlite3 import Connection, Row
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT, JsonPlusSerializer
from msgspec import Raw, Struct
from msgspec.structs import replace

from turnlog.adapters.langgraph import _records
from turnlog.adapters.langgraph._callers import caller_of
from turnlog.adapters.langgraph._changes import Place, checkpoint_change
from turnlog.adapters.langgraph._history import History
from turnlog.adapters.langgraph._records import Record, TaskWrites, Write
from turnlog.adapters.langgraph._thread import THREAD_METADATA
from turnlog.adapters.langgraph._values import split
from turnlog.cli.output import CommandError
from turnlog.cli.transfer.conversation import Conversation, Found, Unreadable, digest, time_of
from turnlog.cli.transfer.source import Source
from turnlog.client import NewItem
from turnlog.errors import shown

_READABLE = {"msgpack", "json"}


class _Serialized(Struct):
    type: str
    data: bytes


class _Serializer(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return (obj.type, obj.data) if isinstance(obj, _Serialized) else super().dumps_typed(obj)


_SERIALIZER = _Serializer()


def read(source: Source) -> Iterator[Found]:
    database = source.database
    threads = "SELECT thread_id, min(checkpoint_id) FROM checkpoints GROUP BY 1 ORDER BY 2"
    for thread_id, first_id in database.execute(threads):
        where = f"Thread {shown(thread_id)}"
        types = "SELECT DISTINCT type FROM checkpoints WHERE thread_id = ?"
        if others := {kind for (kind,) in database.execute(types, (thread_id,))} - _READABLE:
            cause = f"It is pickled or encrypted ({shown(str(others.pop()))}), so it is left out."
            yield Unreadable(where, cause)
            continue
        items, users = _items(database, thread_id, where), _users(database, thread_id, where)
        yield Conversation(
            where,
            thread_id,
            items,
            digest(first_id),
            actor_id=next(iter(users), None),
            metadata=THREAD_METADATA,
            speakers=users[1:],
        )


def _users(database: Connection, thread_id: str, where: str) -> list[str]:
    """Those that runs named, in order. LangGraph copies a run's config into its checkpoints."""
    query = "SELECT checkpoint_id, metadata FROM checkpoints WHERE thread_id = ? ORDER BY 1"
    named: dict[str | None, None] = {}
    for row in database.execute(query, (thread_id,)):
        with _blamed(where, row):
            named[caller_of({"configurable": _metadata(row)}).name] = None
    return list(filter(None, named))


def _metadata(row: Row) -> dict[str, Any]:
    return dict(json.loads(row["metadata"] or "{}"))


@contextmanager
def _blamed(where: str, row: Row) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        cause = f"Checkpoint {shown(row['checkpoint_id'])} is damaged."
        raise CommandError(f"{where}: {cause}") from error


def _items(database: Connection, thread_id: str, where: str) -> Iterator[NewItem]:
    """A checkpoint, then each task's writes. Items go on to name the nodes of earlier ones."""
    history, stored = History(), 0
    query = "SELECT * FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id, checkpoint_ns"
    for row in database.execute(query, (thread_id,)):
        with _blamed(where, row):
            checkpoint = _checkpoint(row)
            for record in _records_of(database, history, row, checkpoint):
                record.nodes, stored = history.nodes.all[stored:], len(history.nodes.all)
                for data in _records.encode(record, None):
                    yield NewItem(Raw(data), time_of(checkpoint["ts"]))


def _records_of(
    database: Connection, history: History, row: Row, checkpoint: Any
) -> Iterator[Record]:
    key = row["thread_id"], row["checkpoint_ns"], row["checkpoint_id"]
    # The parent is set afterwards, since the saver would refuse one that has been pruned.
    change = checkpoint_change(_SERIALIZER, Place(*key[:2], None), checkpoint, _metadata(row))
    saved: Any = change(history)
    yield Record(checkpoints=[replace(saved, parent_id=row["parent_checkpoint_id"])])
    query = "SELECT * FROM writes WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
    rows = map(dict, database.execute(f"{query} ORDER BY rowid", key))
    for task, group in groupby(rows, lambda each: (each["task_id"], each.get("task_path", ""))):
        trees = [(each, split(_SERIALIZER, _value(each["type"], each["value"]))) for each in group]
        writes = [Write(w["idx"], w["channel"], history.nodes.place(tree)) for w, tree in trees]
        yield Record(writes=[TaskWrites(*key[1:], *task, writes)])


def _checkpoint(row: Row) -> Any:
    if row["type"] == "msgpack":
        return _unpacked(row["checkpoint"])
    checkpoint = json.loads(row["checkpoint"])
    values = checkpoint["channel_values"]
    for channel, value in values.items():
        values[channel] = _Serialized("json", json.dumps(value).encode())
    return checkpoint


def _value(kind: str, data: bytes | None) -> Any:
    return _unpacked(data or b"") if kind == "msgpack" else _Serialized(kind, data or b"")


def _unpacked(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_extension, option=ormsgpack.OPT_NON_STR_KEYS)


def _extension(code: int, data: bytes) -> Any:
    """A snapshot is opened, so that the messages in it are not stored a second time."""
    if code != EXT_DELTA_SNAPSHOT:
        return ormsgpack.Ext(code, data)
    from langgraph.checkpoint.serde.types import _DeltaSnapshot  # private, and seldom needed

    return _DeltaSnapshot(_unpacked(data))
