"""Giving some items new data, at a cost that does not grow with the rest of the log.

A sealed block that changes is replaced by a **patch**, a blob that holds its new segments. The
log refers to one more blob, which lists the patches by block.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from turnlog.log import blobs, codec, writer
from turnlog.log.reader import Reader
from turnlog.log.records import Blob, Log, Position, Segment, pack
from turnlog.log.writer import Content, Stage

_BLOCKS_PER_JOB = 100


class _Edit:
    """One block, with new data in some of its items."""

    def __init__(self, reader: Reader, number: int, data: Mapping[int, bytes]) -> None:
        self.segments: list[Segment] = []
        self.changed: set[int] = set()  # the first ordinals of those segments, all inline here
        self.dropped: list[Blob] = []
        unmet = set(data)
        for segment in reader.block(number):
            ordinals = range(segment.ordinal, segment.ordinal + segment.count)
            if not unmet.isdisjoint(ordinals):
                unmet.difference_update(ordinals)
                entries = [
                    replace(entry, data=data[ordinal]) if ordinal in data else entry
                    for ordinal, entry in zip(ordinals, reader.entries(segment), strict=True)
                ]
                self.changed.add(segment.ordinal)
                self.dropped += [segment.blob] if segment.blob else []
                segment = replace(segment, entries=entries, blob=None)
            self.segments.append(segment)
        if unmet:
            raise LookupError("A position names no item of the log.")
        if patch := reader.patches().get(number):
            self.dropped.append(patch)

    def stored(self, name: str, contents: list[Content]) -> list[Segment]:
        """The block as it will be stored. The blobs that it needs are added to `contents`."""
        if writer.fits_inline(self.segments):
            return self.segments
        segments = []
        for segment in self.segments:
            if segment.ordinal in self.changed:
                segments += writer.as_blobs(f"{name}.{segment.ordinal:x}", segment, contents)
            else:
                segments.append(segment)
        return segments


def rewrite(stage: Stage, reader: Reader, changes: Mapping[Position, bytes], log_id: str) -> Log:
    """The reader's log under a new ID, so that no cursor or cache of the old one holds."""
    old = reader.log
    by_block: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
    for (block, ordinal), data in sorted(changes.items()):
        by_block[block][ordinal] = data
    edits = {number: _Edit(reader, number, data) for number, data in by_block.items()}
    sealed = {number: edit for number, edit in edits.items() if number < old.blocks}
    log = replace(old.with_blobs(), id=log_id, rows_id=old.home, truncations=old.truncations + 1)
    for numbers in blobs.in_batches(edits, _BLOCKS_PER_JOB):
        dropped = [blob for number in numbers for blob in edits[number].dropped]
        if old.patches and sealed and numbers[0] == min(sealed):
            dropped.append(old.patches)
        stage.drop_exactly([old.stored(blob) for blob in dropped], numbers)
    if sealed:
        log = _patched(stage, reader, log, sealed)
    if tail := edits.get(old.blocks):
        log = replace(log, tail=pack(_tail(stage, log, tail)))
    return log


def _patched(stage: Stage, reader: Reader, log: Log, edits: dict[int, _Edit]) -> Log:
    patches = dict(reader.patches())

    def write(name: str) -> Blob:
        contents: list[Content] = []
        for number, edit in edits.items():
            body = pack(edit.stored(name, contents))
            patches[number] = Blob(f"{name}.p{number:x}", len(body))
            contents.append((patches[number], body))
        data = codec.serialize(patches)
        listing = Blob(f"{name}.p", len(data))
        writer.write_blobs(stage.io, log, name, [*contents, (listing, data)])
        return listing

    purpose = log.spread, {number: edit.segments for number, edit in edits.items()}
    listing = stage.add(purpose, log.blob_prefix(""), min(edits), write, list(_data_of(edits)))
    return replace(log, patches=listing, patched=max(log.patched, max(edits) + 1))


def _tail(stage: Stage, log: Log, edit: _Edit) -> list[Segment]:
    """Each segment is staged alone, so that it stands if others append meanwhile."""
    if writer.fits_inline(edit.segments):
        return edit.segments
    return [
        kept
        for each in edit.segments
        for kept in (
            writer.spilled(stage, log, log.blocks, each, each.ordinal)
            if each.ordinal in edit.changed
            else [each]
        )
    ]


def _data_of(edits: dict[int, _Edit]) -> Iterator[bytes]:
    yield b"patches"  # an earlier try may have written the same items as part of the tail
    for edit in edits.values():
        for segment in edit.segments:
            if segment.ordinal in edit.changed:
                yield b"%d" % segment.ordinal
                yield from (entry.data for entry in segment.entries)
