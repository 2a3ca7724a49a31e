"""Reading one version of a log, from the cache where it can."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turnlog.log import blobs, codec
from turnlog.log.blobs import MissingRowError
from turnlog.log.records import TAIL_BYTES, Blob, Item, Log, NewItem, Position, Segment, unpack
from turnlog.table.contract import Row, Span
from turnlog.table.io import TableIO

_RUN_BYTES = 5 * 1024 * 1024
_OBJECT_BYTES = 200
_BLOCK_BYTES = 4096  # of a usual block, once it is decoded

Located = tuple[int, Segment]


class Reader:
    """What it returns is to be trusted only if `fetched` is empty or `confirm` succeeds."""

    def __init__(self, io: TableIO, log: Log) -> None:
        self.io = io
        self.log = log
        self.fetched: dict[int, list[Segment]] = {}

    def confirm(self, current: Log) -> bool:
        """Check the fetched blocks against a head read after them, and only then cache them."""
        if not self.log.same_history(current):
            return False
        for number, segments in self.fetched.items():
            remember_block(self.io, self.log, number, segments)
        self.fetched = {}
        return True

    def items(
        self, start: Position | None = None, *, reverse: bool = False, want: int | None = None
    ) -> Iterator[Item]:
        """Items from `start` on, inclusive. `want` sizes the fetches, and is no limit."""
        if start and not reverse and start.ordinal >= self.log.next_ordinal:
            return
        want = want or self.log.count
        run: list[Located] = []
        run_items = run_bytes = 0
        for number, segment in self.segments(start, reverse=reverse, want=want):
            if not run and segment.blob is None:
                yield from _items(number, segment, segment.entries, start, reverse)
                want -= segment.count
                continue
            run.append((number, segment))
            run_items += _count_from(segment, start, reverse)
            run_bytes += segment.blob.size if segment.blob else 0
            if run_items >= want > 0 or run_bytes >= _RUN_BYTES:
                yield from self._run(run, start, reverse)
                want -= run_items
                run, run_items, run_bytes = [], 0, 0
        yield from self._run(run, start, reverse)

    def segments(
        self, start: Position | None = None, *, reverse: bool = False, want: int = 1
    ) -> Iterator[Located]:
        log = self.log
        if reverse:
            numbers = range(min(start.block, log.blocks) if start else log.blocks, -1, -1)
        else:
            numbers = range(start.block if start else 0, log.blocks + 1)
        batch = 0
        for offset, number in enumerate(numbers):
            segments = self._known(number)
            if segments is None:
                batch = batch or self._blocks_for(want)
                self._fetch(numbers[offset : offset + batch])
                segments, batch = self.fetched[number], batch * 2
            for segment in reversed(segments) if reverse else segments:
                if start is None or _count_from(segment, start, reverse):
                    yield number, segment

    def block(self, number: int) -> list[Segment]:
        if self._known(number) is None:
            self._fetch(range(number, number + 1))
        return self._known(number) or []

    def segment_at(self, position: Position) -> Segment | None:
        if not 0 <= position.block <= self.log.blocks:
            return None
        for segment in self.block(position.block):
            if 0 <= position.ordinal - segment.ordinal < segment.count:
                return segment
        return None

    def item_at(self, position: Position) -> Item | None:
        return next(self.items(position, want=1)) if self.segment_at(position) else None

    def entries(self, segment: Segment) -> list[NewItem]:
        chunk = segment.chunk
        return self._chunks([chunk])[chunk.name] if chunk else segment.entries

    def filled(self, items: list[Item]) -> list[Item]:
        """The same items, the large ones with their data."""
        large = [self.stored(item.large) for item in items if item.large]
        if not large:
            return items
        data = iter(blobs.read_many(self.io, self.log.incarnation, large))
        return [replace(i, data=next(data), large=None) if i.large else i for i in items]

    def held(self, items: Iterable[Item]) -> list[Item]:
        """As a list, with room claimed as it grows. A fetch claims only its own bytes."""
        if not (self.log.has_blobs and self.io.make_room):
            return list(items)
        found, size, claimed = [], 0, 0
        for item in items:
            found.append(item)
            if (size := size + len(item.data)) >= claimed + _RUN_BYTES:
                self.io.reserve(claimed := size)
        return found

    def data_range(self, item: Item, offset: int, length: int) -> bytes:
        if item.large is None:
            return item.data[offset : offset + length]
        return blobs.read_range(
            self.io, self.log.incarnation, self.stored(item.large), offset, length
        )

    def stored(self, blob: Blob) -> Blob:
        return self.log.stored(blob)

    def patches(self) -> dict[int, Blob]:
        """The blobs that stand in for rewritten blocks, by number."""
        log = self.log
        if not (log.patches and log.patched):
            return {}
        key = log.incarnation, log.patches.name, log.patched
        found: dict[int, Blob] | None = self.io.cache.get(key)
        if found is None:
            data = blobs.read(self.io, log.incarnation, log.stored(log.patches))
            listed = codec.deserialize(data, dict[int, Blob])
            found = {number: blob for number, blob in listed.items() if number < log.patched}
            self.io.cache.put(key, found, len(found) * _OBJECT_BYTES)
        return found

    def blobs_from(self, block: int) -> Iterator[Blob]:
        """As stored: every patch, and every blob of that block and the later ones."""
        listing = [self.log.patches] if self.log.patches else []
        yield from map(self.stored, (*listing, *self.patches().values()))
        segments = self.segments(Position(block, 0), want=64)
        yield from (self.stored(segment.blob) for _, segment in segments if segment.blob)

    def block_rows(self, numbers: range) -> Iterator[tuple[int, Row]]:
        """The rows of consecutive sealed blocks, undecoded."""
        if not numbers:
            return
        log, patches = self.log, self.patches()
        patched = {number: log.stored(patches[number]) for number in numbers if number in patches}
        bodies = iter(blobs.read_many(self.io, log.incarnation, list(patched.values())))
        low = log.block_key(min(numbers[0], numbers[-1]), copy=False)
        high = log.block_key(max(numbers[0], numbers[-1]), copy=True)
        span = Span(low.partition, low.sort, high.sort, reverse=numbers.step < 0)
        rows = self.io.rows(span, batch=len(numbers))
        for number in numbers:
            key = log.block_key(number)
            if number in patched:
                yield number, Row(key, next(bodies))
            elif row := next((row for row in rows if row.key == key), None):
                yield number, row
            else:
                raise MissingRowError

    def _blocks_for(self, items: int) -> int:
        """A generous guess, from the whole log's items to a block and from the tail's."""
        log = self.log
        density = log.count / max(log.blocks, 1)
        if log.tail:
            density = min(
                density, sum(s.count for s in unpack(log.tail)) * TAIL_BYTES / len(log.tail)
            )
        return min(items + 1, 2 + int(2 * items / max(density, 1)))

    def _known(self, number: int) -> list[Segment] | None:
        log = self.log
        if number == log.blocks:
            return unpack(log.tail)
        return self.fetched.get(number) or self.io.cache.get(
            (log.incarnation, log.id, log.truncations, number)
        )

    def _fetch(self, numbers: range) -> None:
        while numbers[-1] == self.log.blocks or (len(numbers) > 1 and self._known(numbers[-1])):
            numbers = numbers[:-1]
        self.io.reserve((len(self.fetched) + len(numbers)) * _BLOCK_BYTES)
        for number, row in self.block_rows(numbers):
            self.fetched[number] = unpack(row.body)

    def _run(self, run: list[Located], start: Position | None, reverse: bool) -> Iterator[Item]:
        chunks = self._chunks(chunk for _, segment in run if (chunk := segment.chunk))
        for number, segment in run:
            entries = chunks[segment.chunk.name] if segment.chunk else segment.entries
            yield from _items(number, segment, entries, start, reverse)

    def _chunks(self, wanted: Iterable[Blob]) -> dict[str, list[NewItem]]:
        cache, log = self.io.cache, self.log
        found = {blob: cache.get((log.incarnation, log.id, blob.name)) for blob in wanted}
        missing = [blob for blob, entries in found.items() if entries is None]
        fetched = blobs.read_many(self.io, log.incarnation, [self.stored(blob) for blob in missing])
        for blob, data in zip(missing, fetched, strict=True):
            found[blob] = entries = codec.deserialize(data, list[NewItem])
            remember_chunk(self.io, log, blob, entries)
        return {blob.name: entries or [] for blob, entries in found.items()}


def remember_block(io: TableIO, log: Log, number: int, segments: list[Segment]) -> None:
    size = sum(
        2 * _OBJECT_BYTES + sum(len(entry.data) + _OBJECT_BYTES for entry in segment.entries)
        for segment in segments
    )
    io.cache.put((log.incarnation, log.id, log.truncations, number), segments, size)


def remember_chunk(io: TableIO, log: Log, blob: Blob, entries: list[NewItem]) -> None:
    # A blob never changes, so it needs no confirming.
    size = blob.size + len(entries) * _OBJECT_BYTES
    io.cache.put((log.incarnation, log.id, blob.name), entries, size)


def _count_from(segment: Segment, start: Position | None, reverse: bool) -> int:
    if start is None:
        return segment.count
    before = start.ordinal - segment.ordinal
    return max(0, min(segment.count, before + 1 if reverse else segment.count - before))


def _items(
    block: int, segment: Segment, entries: list[NewItem], start: Position | None, reverse: bool
) -> list[Item]:
    time, large = segment.time, segment.blob if segment.entries else None
    items, ordinal = [], segment.ordinal
    for entry in entries:  # most segments have an item or two, where a comprehension is slower
        items.append(Item(block, ordinal, entry.time or time, entry.event_time, entry.data, large))
        ordinal += 1
    if reverse:
        items.reverse()
    return items if start is None else items[len(items) - _count_from(segment, start, reverse) :]
