"""Reading a session's items: by page, from a cursor, or in the order of their events' times."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import dropwhile, takewhile
from typing import Annotated, NamedTuple

from msgspec import Meta

from turnlog import limits
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level
from turnlog.core.base import validation
from turnlog.core.base.context import RequestContext
from turnlog.core.base.paging import PageTokens
from turnlog.core.sessions import archive, item_ids, results, state
from turnlog.core.sessions.ref import SessionRef, target_in
from turnlog.core.streams.head import Head
from turnlog.core.streams.reading import view
from turnlog.errors import ConflictError, InvalidError, NotFoundError, shown
from turnlog.log.reader import Reader
from turnlog.log.records import Item, Position
from turnlog.wire import resources
from turnlog.wire.replies import ItemPage

REPLAY_SIZE = 1000
MAX_SIZE = 10_000
ITEM_OVERHEAD_BYTES = 160  # of its ID and times in a reply


class Anchor(NamedTuple):
    """An item in one history. Ordinals are never reused, so while it exists, all before it do."""

    log_id: str
    truncations: int
    block: Annotated[int, Meta(ge=0, le=2**32)]
    ordinal: int

    @property
    def position(self) -> Position:
        return Position(self.block, self.ordinal)

    @property
    def following(self) -> Position:
        return Position(self.block, self.ordinal + 1)

    def holds(self, reader: Reader) -> bool:
        log = reader.log
        return self.log_id == log.id and (
            self.truncations == log.truncations or reader.segment_at(self.position) is not None
        )


@dataclass(frozen=True, kw_only=True)
class Reading:
    newest_first: bool = False
    page_size: int | None = None
    page_token: str | None = None
    after: str | None = None  # a cursor
    large_by_reference: bool = False  # an item that no page can hold comes without its data
    with_session: bool = False
    with_state: bool = False
    with_compacted: bool = False  # as an export needs
    overhead_bytes: int = ITEM_OVERHEAD_BYTES  # of each item in the reply


class EventPage(NamedTuple):
    items: list[resources.Item]
    next_page_token: str | None
    history: str  # while this stays the same, so does the item that an ID names


def read(ctx: RequestContext, ref: SessionRef, reading: Reading) -> ItemPage:
    """After a void cursor, the items start again from the oldest."""
    store = access.require(ctx, ref.store, Level.READ)
    reverse = reading.newest_first
    size = validation.check_page_size(reading.page_size, 10 if reverse else REPLAY_SIZE, MAX_SIZE)
    if reading.after and (reverse or reading.page_token):
        raise InvalidError("after reads oldest first, and takes no page_token.")
    tokens = PageTokens("items", store.uid, ref.id, reverse)
    paged = tokens.read(reading.page_token, Anchor)
    cursors = _cursors(ref)
    after = cursors.read(reading.after, Anchor, "after")

    def read(head: Head, reader: Reader) -> ItemPage:
        if paged and not paged.holds(reader):
            raise changed_while_paging()
        void = after is not None and not after.holds(reader)
        anchor = paged or (None if void else after)
        start = anchor and (anchor.position if reverse else anchor.following)
        most = head.log.next_ordinal - start.ordinal if start and not reverse else head.log.count
        ctx.will_handle(min(size, most) * reading.overhead_bytes)
        values = state.full(ctx, head) if reading.with_state else None
        walk = reader.items if reading.with_compacted else partial(archive.live_items, reader)
        found = walk(start, reverse=reverse, want=size + 1)
        page, beyond = cut_page(found, size, reading.overhead_bytes, state.size(values or {}))
        page = filled(ctx, head, reader, page, reading)
        log = head.log
        last = page[-1].position if beyond and page else (log.blocks, log.next_ordinal - 1)
        if beyond and not page:  # the state left no room for the first item
            last = Position(beyond.block, beyond.ordinal - 1)
        resume = Anchor(log.id, log.truncations, *(beyond.position if beyond and reverse else last))
        return ItemPage(
            results.items(head, page),
            head.revision,
            archive.live_count(log),
            tokens.make(resume) if beyond else None,
            "" if reverse and paged else cursors.make(_end(head) if reverse else resume),
            void,
            results.session(ref.store, head, values) if reading.with_session else None,
        )

    return view(ctx, target_in(store, ref.id), read)


def read_by_event_time(
    ctx: RequestContext,
    ref: SessionRef,
    reading: Reading,
    earliest: datetime | None = None,
    latest: datetime | None = None,
) -> EventPage:
    """By (event time, arrival), within inclusive bounds. Other items count at their own time."""
    store = access.require(ctx, ref.store, Level.READ)
    reverse = reading.newest_first
    size = validation.check_page_size(
        reading.page_size, 100 if reverse else REPLAY_SIZE, REPLAY_SIZE
    )
    tokens = PageTokens("events", store.uid, ref.id, reverse, earliest, latest)
    paged = tokens.read(reading.page_token, Anchor)

    def read(head: Head, reader: Reader) -> EventPage:
        if paged and not paged.holds(reader):
            raise changed_while_paging()
        looks_through = head.log.unordered or earliest or latest
        ctx.will_handle((head.log.count if looks_through else 0) * ITEM_OVERHEAD_BYTES)
        if head.log.unordered:
            found = _sorted(reader, paged, reverse)
        else:
            start = paged.position if paged else None if reverse else _first(reader, earliest)
            found = archive.live_items(reader, start, reverse=reverse, want=size + 1)
        if earliest or latest:
            found = _within(found, earliest, latest, reverse)
        page, beyond = cut_page(found, size, reading.overhead_bytes)
        items = results.items(head, filled(ctx, head, reader, page, reading))
        resume = beyond and Anchor(head.log.id, head.log.truncations, *beyond.position)
        return EventPage(items, tokens.make(resume) if resume else None, head.log.id)

    return view(ctx, target_in(store, ref.id), read)


def read_data(
    ctx: RequestContext, ref: SessionRef, item_id: str, offset: int, length: int
) -> bytes:
    """A stretch of one item's JSON."""
    found = ref.target(ctx, Level.READ)
    if offset < 0 or not 0 < length <= limits.PART_BYTES:
        raise InvalidError(f"offset must be 0 or more, and length 1 to {limits.PART_BYTES}.")

    def read(head: Head, reader: Reader) -> bytes:
        position = item_ids.position_of(head, item_id)
        item = position and reader.item_at(position)
        if not item:
            raise NotFoundError(f"Item {shown(item_id)} was not found.")
        return reader.data_range(item, offset, length)

    return view(ctx, found, read)


def cut_page(
    found: Iterable[Item], size: int, overhead_bytes: int, used_bytes: int = 0
) -> tuple[list[Item], Item | None]:
    """The items that fit one reply, and the first that does not."""
    page: list[Item] = []
    total = used_bytes
    for item in found:
        total += overhead_bytes + (item.large.size if item.large else len(item.data))
        if len(page) == size or (total > limits.PAGE_BYTES and (page or used_bytes)):
            return page, item
        page.append(item)
    return page, None


def filled(
    ctx: RequestContext, head: Head, reader: Reader, page: list[Item], reading: Reading
) -> list[Item]:
    """A page with its data. An item that no page can hold stands alone on its own."""
    ctx.will_handle(sum([len(item.data) for item in page]))
    if page and page[0].large and page[0].size + reading.overhead_bytes > limits.PAGE_BYTES:
        if reading.large_by_reference:
            return page
        item_ids.check_fits(ctx, head, page[0])
    return reader.filled(page)


def cursor_at_end(ref: SessionRef, head: Head) -> str:
    return _cursors(ref).make(_end(head))


def _cursors(ref: SessionRef) -> PageTokens:
    # Not tied to the store's UID: once that is deleted and made again, a cursor is merely void.
    return PageTokens("cursor", ref.store.id, ref.id)


def _end(head: Head) -> Anchor:
    return Anchor(head.log.id, head.log.truncations, head.log.blocks, head.log.next_ordinal - 1)


def changed_while_paging() -> ConflictError:
    return ConflictError("The session's history was changed between two pages. List it again.")


def _time(item: Item) -> datetime:
    return item.event_time or item.time


def _first(reader: Reader, earliest: datetime | None) -> Position | None:
    """Found from the end, since callers ask for what is recent."""
    if earliest is None:
        return None
    newest_first = archive.live_items(reader, reverse=True, want=16)
    older = (item for item in newest_first if _time(item) < earliest)
    return next((Position(item.block, item.ordinal + 1) for item in older), None)


def _sorted(reader: Reader, start: Anchor | None, reverse: bool) -> Iterator[Item]:
    found = reader.held(archive.live_items(reader))
    found.sort(key=lambda item: (_time(item), item.ordinal), reverse=reverse)
    return dropwhile(lambda item: start and item.ordinal != start.ordinal, found)


def _within(
    found: Iterator[Item], earliest: datetime | None, latest: datetime | None, reverse: bool
) -> Iterator[Item]:
    def early(item: Item) -> bool:
        return earliest is not None and _time(item) < earliest

    def late(item: Item) -> bool:
        return latest is not None and _time(item) > latest

    before, beyond = (late, early) if reverse else (early, late)
    return takewhile(lambda item: not beyond(item), dropwhile(before, found))
