"""What a SQLite file holds before a load starts. Each takes a client and its folder."""

from contextlib import closing

from msgspec.structs import replace

from tests.bench import hogs
from tests.support.api import noise
from turnlog import limits, local
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Kind, Level, StoreRef
from turnlog.core.base import keys
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service
from turnlog.core.memory import actor_memory, id_index
from turnlog.core.memory.records import EntryRecord, MemoryEntry, as_items, short_digest
from turnlog.core.streams import committing, directory
from turnlog.core.streams.head import head_of
from turnlog.log import blobs, codec
from turnlog.table import open_table


def nothing(*_):
    pass


def entries(client, folder):
    _remember(client, folder, (hogs.words(20, number) for number in range(3000)))


def most_entries(client, folder):
    text = hogs.words(1_000_000, 0)
    _remember(client, folder, (text[n * 90 : n * 90 + 530] for n in range(99_900)))


def chinese(client, folder):
    text = hogs.chinese(343_000 * 60, 0)
    _remember(client, folder, (text[n * 343_000 : (n + 1) * 343_000] for n in range(60)))


def _remember(client, folder, texts):
    """Texts and records alone, which is all that a search reads. Each write would sync the disk."""
    client.create_entry("notes", actor_id="ann", path="/first", content=next(texts))
    with closing(open_table(local.table_path(folder))) as table:
        ctx = RequestContext(Service(table), SYSTEM)
        ctx.deadline += 3600
        store = access.require(ctx, StoreRef(Kind.MEMORY, "notes"), Level.WRITE)

        def add(attempt):
            records, rows, now = [], [], attempt.now
            for number, text in enumerate(texts):
                entry = MemoryEntry(str(number), "ann", f"/{number}", now, now, text)
                digest, data = short_digest(entry.id), codec.serialize(entry)
                place, order = short_digest(entry.path), (keys.microseconds(now), number)
                records.append(EntryRecord(digest, digest, len(data), place, order=order))
                name = id_index.text_prefix(digest) + digest  # a version needs a name of its own
                rows += blobs.rows_of(attempt.base.incarnation, name, data)
            table.put_many(sorted(rows, key=lambda row: row.key))
            attempt.append(as_items(records))

        target = actor_memory.target_of(store.memory_namespace, keys.digest("ann"))
        committing.commit(ctx, target, add, appends=True, fresh=True)


def items(client, _):
    for name, size in (("large", limits.ITEM_BYTES - 2), ("medium", 8 * limits.MIB)):
        client.create_session("chats", name, actor_id="ann")
        client.append("chats", name, [noise(size)])
    client.create_session("chats", "empty", actor_id="ann")


def long_session(client, _):
    client.create_session("chats", "long", actor_id="ann")
    state = dict.fromkeys(map(str, range(200_000)), 1)
    client.append("chats", "long", [noise(270, n) for n in range(10_000)], state_delta=state)


def sessions(client, folder):
    """Copies of one session's rows, since creating 50,000 would take a minute."""
    client.create_session("chats", "first", actor_id="ann", metadata={"topic": "some"})
    with closing(open_table(local.table_path(folder))) as table:
        heads = (head_of(row) for row in table.scan() if row.key.partition.startswith("h#"))
        (first,), rows = [head for head in heads if head.session_id == "first"], []
        for name in map(str, range(50_000)):
            head_id = keys.head_id(first.namespace, keys.digest(name))
            head = replace(first, id=head_id, session_id=name)
            head.log = replace(head.log, incarnation=head_id[:12])
            rows += [head.row(), *(directory.row(key, head) for key in head.directory_keys())]
        table.put_many(rows)
