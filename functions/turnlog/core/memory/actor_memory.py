"""One actor's memory as a process has folded it. Used only under that actor's lock."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.memory import id_index
from turnlog.core.memory.records import MARK_BYTES, EntryRecord, MemoryEntry
from turnlog.core.streams import reading
from turnlog.core.streams.head import Head
from turnlog.core.streams.reading import Target
from turnlog.log import blobs, codec
from turnlog.log.reader import Reader
from turnlog.log.records import Log, Position, partition
from turnlog.table.io import prefixed

if TYPE_CHECKING:
    from turnlog.core.memory.entry_index import EntryIndex

T = TypeVar("T")

_RECORD_BYTES = 700
_TEXT_OVERHEAD_BYTES = 600
_BYTES_PER_MARK = 100
_MOST_MARKS = 300_000  # three for a turn
_QUERY_SHARE = 4  # once a quarter of the rows are wanted, one query costs less than their keys
_LARGEST_CACHE_SHARE = 0.75


class ActorMemory:
    def __init__(self, incarnation: str) -> None:
        self.incarnation = incarnation
        self.records: dict[str, EntryRecord] = {}
        self.by_path: dict[tuple[str, str], EntryRecord] = {}
        self.marks: dict[bytes, None] = {}  # oldest first
        self.stored_bytes = 0
        self.index: EntryIndex | None = None  # made by the first search
        self._log: Log | None = None
        self._texts: dict[str, MemoryEntry] = {}
        self._text_bytes = 0

    @property
    def size_bytes(self) -> int:
        index = self.index.size_bytes if self.index else 0
        records = len(self.records) * _RECORD_BYTES + len(self.marks) * _BYTES_PER_MARK
        return records + self._text_bytes + index

    def catch_up(self, reader: Reader) -> "ActorMemory":
        """A memory log is never popped, so its blocks need no confirming."""
        log, old = reader.log, self._log
        known = old if old and old.same_history(log) else None
        if known and known.next_ordinal == log.next_ordinal:
            return self
        start = Position(known.blocks, known.next_ordinal) if known else None
        changes = [codec.deserialize(item.data, EntryRecord) for item in reader.items(start)]
        self._mark(b"".join(record.marks for record in changes))
        changes = [record for record in changes if record.entry]
        if known is None:  # compacted: change only what differs, so that the texts stay
            latest = {entry: EntryRecord(entry) for entry in self.records}
            latest |= {record.entry: record for record in changes}
            changes = [new for new in latest.values() if new != self.records.get(new.entry)]
        for record in changes:
            self._apply(record)
        self._log = log
        return self

    def live(self, entry: str, now: datetime) -> EntryRecord | None:
        record = self.records.get(entry)
        return record if record and record.is_live(now) else None

    def entries(self, ctx: RequestContext, records: list[EntryRecord]) -> list[MemoryEntry]:
        missing = [record for record in records if record.text not in self._texts]
        if self.is_many(len(missing)):
            self._load_all(ctx)
            missing = [record for record in missing if record.text not in self._texts]
        stored = blobs.read_many(ctx, self.incarnation, [record.blob for record in missing])
        for record, data in zip(missing, stored, strict=True):
            self._keep(record, data)
        return [self._texts[record.text] for record in records]

    def live_entries(self, ctx: RequestContext) -> list[MemoryEntry]:
        """The one that was written last comes last."""
        now = ctx.now()
        return self.entries(ctx, [each for each in self.records.values() if each.is_live(now)])

    def is_many(self, rows: int) -> bool:
        """Whether a query for every entry's row costs less than fetching so many by key."""
        return rows > max(100, len(self.records) // _QUERY_SHARE)

    def _keep(self, record: EntryRecord, data: bytes) -> None:
        entry = self._texts[record.text] = codec.deserialize(data, MemoryEntry)
        self._text_bytes += _bytes_of(record, entry)

    def _mark(self, marks: bytes) -> None:
        starts = range(0, len(marks), MARK_BYTES)
        self.marks.update(dict.fromkeys(marks[at : at + MARK_BYTES] for at in starts))
        for mark in list(islice(self.marks, max(len(self.marks) - _MOST_MARKS, 0))):
            del self.marks[mark]

    def _apply(self, record: EntryRecord) -> None:
        if self.index:
            self.index.changed.add(record.entry)
        if old := self.records.pop(record.entry, None):
            self.stored_bytes -= old.size
            if self.by_path.get(old.place) is old:
                del self.by_path[old.place]
            if entry := self._texts.pop(old.text, None):
                self._text_bytes -= _bytes_of(old, entry)
        if record.text:
            self.records[record.entry] = self.by_path[record.place] = record
            self.stored_bytes += record.size

    def _load_all(self, ctx: RequestContext) -> None:
        wanted = {
            blobs.piece_key(self.incarnation, record.blob.name, 0).sort: record
            for record in self.records.values()
            if record.size <= blobs.PIECE_BYTES and record.text not in self._texts
        }
        for row in ctx.rows(prefixed(partition(self.incarnation), id_index.TEXT_PREFIX)):
            if record := wanted.get(row.key.sort):
                self._keep(record, codec.decompress(row.body))


def _bytes_of(record: EntryRecord, entry: MemoryEntry) -> int:
    """One emoji makes each character of a text take four bytes."""
    wide = not entry.content.isascii() and sys.getsizeof(entry.content) > record.size
    return (4 * len(entry.content) if wide else 0) + record.size + _TEXT_OVERHEAD_BYTES


def target_of(namespace: str, actor: str) -> Target:
    return Target(keys.head_id(namespace, actor))


@contextmanager
def opened(ctx: RequestContext, head: Head, reader: Reader) -> Iterator[ActorMemory]:
    """`head` must have been read under the lock, so that the cache is never ahead of it."""
    cache = ctx.service.memories
    memory: ActorMemory | None = cache.get(head.id)
    if memory is None or memory.incarnation != head.incarnation:
        memory = ActorMemory(head.incarnation)
    try:
        yield memory.catch_up(reader)
    finally:
        # However large, it is kept, with room for others: to rebuild it would take as much RAM.
        most = int(cache.budget_bytes * _LARGEST_CACHE_SHARE)
        cache.put(head.id, memory, min(memory.size_bytes, most))


def view(ctx: RequestContext, target: Target, read: Callable[[ActorMemory], T | None]) -> T | None:
    """None if the actor has no memory, or the caller may not see it."""

    def read_opened(head: Head, reader: Reader) -> T | None:
        with opened(ctx, head, reader) as memory:
            return read(memory)

    with ctx.exclusive(target.head_id):
        try:
            return reading.view(ctx, target, read_opened)
        except reading.StreamNotFoundError:
            ctx.service.memories.drop(target.head_id)
            return None
