"""Changes to a log. Each returns the next `Log`, which counts once its head is swapped in."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from turnlog.log import blobs, codec
from turnlog.log.reader import Reader, remember_block, remember_chunk
from turnlog.log.records import (
    TAIL_BYTES,
    Blob,
    Item,
    Log,
    NewItem,
    Segment,
    pack,
    unpack,
    version_tag,
)
from turnlog.table.contract import Key, NotAbove, Row
from turnlog.table.io import TableIO

T = TypeVar("T")

Content = tuple[Blob, bytes]

RESUMED_BYTES = 4 * 1024 * 1024  # from here on, a later try keeps the rows that are written
_TAIL_RAW_BYTES = 32 * 1024  # every append compresses the tail again
_INLINE_BYTES = 4096  # up to here, writing a batch twice costs less than a blob and its job
_HEADROOM = 1.5  # times the mean batch
_CHUNK_BYTES = 250_000
_ENTRY_OVERHEAD_BYTES = 32


class OvertakenError(Exception):
    """The head that the change started from is out of date."""


class Stage(Protocol):
    """One attempt to change a head. It writes a job before any row could be stranded."""

    @property
    def io(self) -> TableIO: ...

    @property
    def version(self) -> int:
        """Of the head that the attempt started from."""

    def add(
        self,
        purpose: object,
        prefix: str,
        block: int,
        write: Callable[[str], T],
        data: Sequence[bytes] = (),
    ) -> T:
        """Call `write` with a fresh name, for rows under `prefix` plus that name.

        If an earlier attempt wrote rows for an equal purpose and they still stand, reuse them.
        `data` decides what the rows hold. If it is large, a resend may get the same name again.
        """

    def drop(self, *prefixes: str, block: int | None = None) -> None:
        """The commit will leave these rows, and any sealed copy of that block, unreferenced."""

    def drop_exactly(self, stored: Sequence[Blob], blocks: Sequence[int]) -> None:
        """The same, for these blobs and for the rows of these blocks."""

    def after_commit(self, action: Callable[[], None]) -> None: ...

    def is_sealed(self, log: Log) -> bool:
        """Whether `write_tail` has succeeded for the head that the attempt started from."""


class Batch(NamedTuple):
    entries: list[NewItem]
    time: datetime
    commit_id: bytes


def append(stage: Stage, log: Log, *batches: Batch) -> Log:
    """The items take the next ordinals, in the tail of the returned log."""
    old, grown = unpack(log.tail), log
    added: list[Segment] = []
    for batch in batches:
        if count := len(batch.entries):
            added.append(Segment(grown.next_ordinal, grown.count, count, *batch[1:], batch.entries))
            grown = _counting(grown, batch)
    if not added:
        return log
    is_sealed = stage.is_sealed(log)
    if not is_sealed and (tail := _packed_within([*old, *added], TAIL_BYTES)):
        return replace(grown, tail=tail)
    if not (alone := _packed_within(added, _INLINE_BYTES)):
        grown = grown.with_blobs()
        added = [
            segment
            for number, whole in enumerate(added)
            for segment in spilled(stage, grown, log.blocks, whole, number)
        ]
        if not is_sealed and (tail := _packed_within([*old, *added], TAIL_BYTES)):
            return replace(grown, tail=tail)
    if old:
        if not (is_sealed or write_tail(stage.io, log, stage.version)):
            raise OvertakenError
        stage.after_commit(lambda: remember_block(stage.io, log, log.blocks, old))
    return replace(grown, tail=alone or pack(added), blocks=log.blocks + bool(old))


def is_nearly_full(log: Log) -> bool:
    """Whether a batch somewhat larger than the tail's own would not fit in it."""
    size = len(log.tail)
    may_be = size * (1 + _HEADROOM) > TAIL_BYTES
    return may_be and size * (1 + _HEADROOM / len(unpack(log.tail))) > TAIL_BYTES


def write_tail(io: TableIO, log: Log, version: int) -> bool:
    """As the next block. False if a later head than that of `version` has written it."""
    # The tag stops a slow writer from replacing a block that a later head has committed.
    tag = version_tag(version)
    return io.put_if(Row(log.block_key(log.blocks), log.tail, tag), NotAbove(tag))


def pop(stage: Stage, reader: Reader, newest: Item) -> Log:
    log, block = reader.log, newest.block
    *segments, last = reader.block(block)
    gone = filter(None, (last.blob, reader.patches().get(block)))
    stage.drop(*(log.blob_prefix(blob.name) + "/" for blob in gone), block=block)
    if last.count > 1:
        rest = replace(last, count=last.count - 1, entries=reader.entries(last)[:-1], blob=None)
        segments += spilled(stage, log, block, rest) if last.blob else [rest]
    return replace(
        log,
        tail=pack(segments),
        blocks=block,
        copied=min(log.copied, block),
        patched=min(log.patched, block),
        truncations=log.truncations + 1,
        count=log.count - 1,
    )


def successor(log: Log, log_id: str) -> Log:
    """An empty log to take this one's place. Ordinals and times go on from it."""
    return Log(
        log.incarnation,
        log_id,
        truncations=log.truncations + 1,
        next_ordinal=log.next_ordinal,
        last_time=log.last_time,
    )


def trim(io: TableIO, log: Log, version: int, block: int, is_patched: bool = False) -> None:
    """Remove the copies of a block that the head at `version` can no longer come to use."""
    if is_patched or block >= log.blocks:
        # A block cut from `version` itself may be about to be committed, and is up to date.
        io.delete_if(log.block_key(block, copy=False), NotAbove(version_tag(version - 1)))
    copies = [log.block_key(block, copy=True)] if is_patched or block >= log.copied else []
    io.delete_many([*copies, log.marks_key])  # which a change to any block voids


def fits_inline(segments: list[Segment]) -> bool:
    return _packed_within(segments, _INLINE_BYTES) is not None


def as_blobs(name: str, whole: Segment, contents: list[Content]) -> list[Segment]:
    """Segments that refer to an inline segment's items as blobs, which are added to `contents`."""
    segments: list[Segment] = []
    offset = 0
    for number, entries in enumerate(_chunks(whole.entries)):
        large = len(entries[0].data) > _CHUNK_BYTES
        data = entries[0].data if large else codec.serialize(entries)
        contents.append((blob := Blob(f"{name}.{number:x}", len(data)), data))
        kept = [replace(entries[0], data=b"")] if large else []
        place = (whole.ordinal + offset, whole.index + offset, len(entries))
        segments.append(Segment(*place, whole.time, whole.commit_id, kept, blob))
        offset += len(entries)
    return segments


def write_blobs(io: TableIO, log: Log, name: str, contents: list[Content]) -> None:
    """All of their names start with `name`."""
    stored = [(log.stored(blob), data) for blob, data in contents]
    done: set[Key] = set()
    if sum(blob.size for blob, _ in stored) >= RESUMED_BYTES:
        done.update(blobs.keys_under(io, log.incarnation, log.blob_prefix(name)))

    def rows() -> Iterator[Row]:
        for blob, data in stored:
            yield from blobs.rows_of(log.incarnation, blob.name, data, blob.lane, done)

    blobs.put(io, rows())


def spilled(stage: Stage, log: Log, block: int, whole: Segment, place: int = 0) -> list[Segment]:
    """`place` tells equal segments of one commit apart."""

    def write(name: str) -> list[Segment]:
        contents: list[Content] = []
        segments = as_blobs(name, whole, contents)
        write_blobs(stage.io, log, name, contents)
        for segment in segments:
            if chunk := segment.chunk:
                start = segment.index - whole.index
                remember_chunk(stage.io, log, chunk, whole.entries[start : start + segment.count])
        return segments

    purpose, data = (
        (log.home, log.spread, place, whole.entries),
        [entry.data for entry in whole.entries],
    )
    segments = stage.add(purpose, log.blob_prefix(""), block, write, [b"%d" % place, *data])
    moved = whole.ordinal - segments[0].ordinal, whole.index - segments[0].index
    return [
        replace(s, ordinal=s.ordinal + moved[0], index=s.index + moved[1], time=whole.time)
        for s in segments
    ]


def _packed_within(segments: list[Segment], limit: int) -> bytes | None:
    if sum(len(entry.data) for s in segments for entry in s.entries) > _TAIL_RAW_BYTES:
        return None
    packed = pack(segments)
    return packed if len(packed) <= limit else None


def _chunks(entries: list[NewItem]) -> Iterator[list[NewItem]]:
    chunk: list[NewItem] = []
    size = 0
    for entry in entries:
        cost = len(entry.data) + _ENTRY_OVERHEAD_BYTES
        if chunk and size + cost > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(entry)
        size += cost
    yield chunk


def _counting(log: Log, batch: Batch) -> Log:
    times = [entry.event_time or entry.time or batch.time for entry in batch.entries]
    if log.last_event_time:
        times.insert(0, log.last_event_time)
    return replace(
        log,
        count=log.count + len(batch.entries),
        next_ordinal=log.next_ordinal + len(batch.entries),
        last_time=batch.entries[-1].time or batch.time,
        last_event_time=times[-1],
        unordered=log.unordered or times != sorted(times),
    )
