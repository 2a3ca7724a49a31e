"""Copying a log to another stream, whole or up to an item, in steps that a later try can resume."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from turnlog.log import blobs, writer
from turnlog.log.reader import Reader
from turnlog.log.records import Log, Position, Segment, pack, unpack, version_tag
from turnlog.table.contract import Key, Row

_BATCH_BLOCKS = 200
_BATCH_BYTES = 2 * 1024 * 1024  # so that others' writes get in between


class Progress(NamedTuple):
    """All earlier blocks are copied, and so many pieces of this one's blobs."""

    block: int = 0
    pieces: int = 0


class Copy:
    """`progress` may come from an earlier copy of the same history, which may since have grown."""

    def __init__(
        self, source: Reader, incarnation: str, log_id: str, progress: Progress | None = None
    ) -> None:
        self.progress = progress or Progress()
        self._source = source
        self._target = Log(incarnation, log_id, has_blobs=source.log.has_blobs, spread=True)
        self._moves: list[tuple[Key, Key]] = []
        self._move_bytes = 0
        self._rows: list[Row] = []

    def whole(self) -> Log:
        blocks = self._source.log.blocks
        tail = self._source.block(blocks)
        self._copy(blocks, tail)
        return self._log(blocks, tail)

    def through(self, last: Position, segment: Segment) -> Log:
        """Up to and including the item at `last`, which lies in `segment`."""
        source, count = self._source, last.ordinal - segment.ordinal + 1
        tail = [s for s in source.block(last.block) if s.ordinal < segment.ordinal]
        self._copy(last.block, [*tail, segment] if count == segment.count else tail)
        if count == segment.count:
            tail.append(segment)
        else:
            cut = replace(segment, count=count, entries=source.entries(segment)[:count], blob=None)
            tail += self._written(cut) if segment.blob else [cut]
        return replace(self._log(last.block, tail), count=segment.index + count)

    def _written(self, whole: Segment) -> list[Segment]:
        contents: list[writer.Content] = []
        segments = writer.as_blobs(self._target.id, whole, contents)
        writer.write_blobs(self._source.io, self._target, self._target.id, contents)
        return segments

    def _log(self, blocks: int, tail: list[Segment]) -> Log:
        return replace(
            self._source.log,
            incarnation=self._target.incarnation,
            id=self._target.id,
            blocks=blocks,
            copied=blocks,
            tail=pack(tail),
            spread=self._target.has_blobs,
            rows_id="",
            patches=None,
            patched=0,
        )

    def _copy(self, blocks: int, tail: list[Segment]) -> None:
        for start in range(self.progress.block, blocks, _BATCH_BLOCKS):
            numbers = range(start, min(start + _BATCH_BLOCKS, blocks))
            for number, row in self._source.block_rows(numbers):
                if self._target.has_blobs:
                    self._copy_blobs(number, unpack(row.body))
                key = self._target.block_key(number, copy=True)
                self._rows.append(Row(key, row.body, version_tag(0)))
            self._flush(Progress(numbers.stop))
        self._flush(self._copy_blobs(blocks, tail))

    def _copy_blobs(self, number: int, segments: list[Segment]) -> Progress:
        reached, target = Progress(number), self._target
        for blob in (segment.blob for segment in segments if segment.blob):
            self._rows += blobs.marker(target.incarnation, target.stored(blob))
        for old, new, size in self._pieces(segments):
            reached = Progress(number, reached.pieces + 1)
            if reached > self.progress:
                self._moves.append((old, new))
                self._move_bytes += size
                if self._move_bytes >= _BATCH_BYTES:
                    self._flush(reached)
        return reached

    def _pieces(self, segments: list[Segment]) -> Iterator[tuple[Key, Key, int]]:
        for blob in (segment.blob for segment in segments if segment.blob):
            old, new = (
                blobs.keys_of(log.incarnation, log.stored(blob))
                for log in (self._source.log, self._target)
            )
            yield from ((*keys, blob.size // len(old)) for keys in zip(old, new, strict=True))

    def _flush(self, reached: Progress) -> None:
        io = self._source.io
        found = blobs.fetch(io, [old for old, _ in self._moves])
        pieces = [Row(new, found[old].body) for old, new in self._moves]
        io.put_many([*pieces, *self._rows])
        self._moves, self._move_bytes, self._rows = [], 0, []
        self.progress = max(self.progress, reached)


def size_of(source: Reader, last: Position | None) -> int:
    """About how many bytes of items a copy will hold."""
    found = (segment for _, segment in source.segments(want=source.log.count))
    return sum(
        segment.blob.size if segment.blob else sum(len(entry.data) for entry in segment.entries)
        for segment in takewhile(lambda each: not last or each.ordinal <= last.ordinal, found)
    )
