"""The messages of a page, read with no more of the session than their format needs.

That is a run of items around the page, which widens until it is sure, and for an old page the saved
marks. An outline of the whole session is kept, and from then on takes in only what is new.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import TypeVar

from turnlog import transcript
from turnlog.core.base.context import RequestContext
from turnlog.core.conversations import saved_marks, stored
from turnlog.core.sessions import state
from turnlog.core.streams import reading
from turnlog.core.streams.head import Head
from turnlog.core.streams.reading import Target
from turnlog.log.reader import Reader
from turnlog.log.records import Item, Log, Position
from turnlog.table.contract import Row
from turnlog.transcript import Earlier, Marks, Message, Outline, windows

T = TypeVar("T")

_MARGIN = 16  # items on each side of a page, among which its calls find their results
_NEAR = 128  # so many newer items are quicker to read than marks are to keep
_WIDER = 4


@dataclass
class _Kept:
    log: Log
    outline: Outline
    last: Position | None = None


class Conversation:
    """One version of a session. An item's index is the number of items before it."""

    def __init__(self, ctx: RequestContext, head: Head, reader: Reader) -> None:
        self.head, self.reader = head, reader
        self._ctx, self._count = ctx, head.log.count
        self._earlier = Earlier(head.log.blocks + 1, self._items_from)
        self._unsaved: Row | None = None
        self._cache, self._key = ctx.service.memories, ("outline", head.id)
        self._kept: _Kept | None = self._cache.get(self._key)
        # What is read counts only once it is confirmed, so the outline is out until `keep`.
        self._cache.drop(self._key)
        if self._kept and not self._kept.log.same_history(head.log):
            self._kept = None

    def keep(self) -> None:
        if self._kept:
            self._cache.put(self._key, self._kept, self._kept.outline.size)
        if self._unsaved:
            saved_marks.save(self._ctx, self._unsaved)

    def messages(self, page: list[Item]) -> list[Message]:
        """Of consecutive items, oldest first."""
        if not page:
            return []
        items = self._readable(page)
        messages = (not self._kept and self._from_a_run(page, items)) or self.whole().read(items)
        first = self._index(page[0].position) - self.head.log.archived
        archived = max(-first, 0)
        live = enumerate(items[archived:], first + archived)
        unseen = windows.outside(live, partial(state.own, self._ctx, self.head), self._live_item)
        unseen.update(item.id for item in items[:archived])
        for message in messages if unseen else ():
            if message.item_id in unseen and message.kind != "bookkeeping":
                message.dropped = message.dropped or "compacted"
        return messages

    def whole(self) -> Outline:
        kept = self._kept = self._kept or _Kept(self.head.log, Outline())
        for batch in stored.batches(self.reader.items(kept.last and stored.following(kept.last))):
            kept.outline.extend(self._readable(batch))
            kept.last = batch[-1].position
        return kept.outline

    def _from_a_run(self, page: list[Item], items: list[transcript.Item]) -> list[Message] | None:
        """None if it takes the whole session."""
        first = self._index(page[0].position)
        before = self._beside(stored.preceding(page[0].position), reverse=True)[::-1]
        after = self._beside(stored.following(page[-1].position), reverse=False)
        alone = Outline(from_start=first == len(before))
        alone.extend([*self._readable(before), *items, *self._readable(after)])
        later = self._count - first - len(page)
        is_complete = later == len(after) and alone.sure_from == 0
        if alone.needs == "page" or (alone.needs == "newer" and is_complete):
            return alone.read(items)
        marks, end = None, self._count
        if later > _NEAR:
            marks = self._marks()
            end = min(marks.last_needed(range(first, first + len(page))) + 1 + _MARGIN, end)
        back = len(before) if alone.needs == "newer" else 2 * _MARGIN
        while not self._kept and (first > back or end < self._count):
            start = max(first - back, 0)
            outline = self._outline(start, end, page[0].position)
            messages, sure = outline.read(items), outline.sure_from
            if sure is None:
                break
            if not sure or sure + _MARGIN <= first - start:
                if marks:
                    marks.apply(first, messages)
                return messages
            back = max(back, _MARGIN) * _WIDER
        return None

    def _marks(self) -> Marks:
        """Brought up to date from the new items, and as many older ones as those may change."""
        marks = saved_marks.load(self.reader)
        if (known := len(marks.letters)) == self._count:
            return marks
        back = 4 * _MARGIN
        while back * _WIDER < known:
            start = known - back
            outline = self._outline(start, self._count, None)
            if (sure := marks.follow_from(outline, start, _MARGIN)) is not None:
                marks.follow(outline, start, sure, self._batches(sure, self._count, None))
                break
            back = known if outline.sure_from is None else back * _WIDER
        else:
            marks.follow(self.whole(), 0, 0, self._batches(0, self._count, None))
        self._unsaved = saved_marks.row(self.reader, marks)
        return marks

    def _outline(self, start: int, end: int, near: Position | None) -> Outline:
        outline = Outline(from_start=not start, to_end=end == self._count, earlier=self._earlier)
        for batch in self._batches(start, end, near):
            outline.extend(batch)
        return outline

    def _batches(
        self, start: int, end: int, near: Position | None
    ) -> Iterator[list[transcript.Item]]:
        """The items between two indexes, of which the first is sought backwards from `near`."""
        position = None
        if start:
            distance = (self._index(near) if near else self._count) - start
            found = self.reader.segments(near, reverse=True, want=distance)
            block, segment = next(each for each in found if each[1].index <= start)
            position = Position(block, segment.ordinal + start - segment.index)
        items = islice(self.reader.items(position, want=end - start), end - start)
        return map(self._readable, stored.batches(items))

    def _live_item(self, position: int) -> transcript.Item | None:
        index = self.head.log.archived + position
        return next(self._batches(index, index + 1, None))[0] if index < self._count else None

    def _items_from(self, block: int) -> Iterator[transcript.Item]:
        found = self.reader.items(Position(block, 0), want=1)
        return (self._readable([item])[0] for item in found)

    def _beside(self, start: Position, *, reverse: bool) -> list[Item]:
        found = islice(self.reader.items(start, reverse=reverse, want=_MARGIN), _MARGIN)
        return list(takewhile(lambda item: not item.large, found))

    def _index(self, position: Position) -> int:
        segment = self.reader.segment_at(position)
        assert segment
        return segment.index + position.ordinal - segment.ordinal

    def _readable(self, items: Iterable[Item]) -> list[transcript.Item]:
        return stored.readable(self.head, self.reader, items)


def view(ctx: RequestContext, target: Target, examine: Callable[[Conversation], T]) -> T:
    """`examine` may run several times. Requests for one session take turns at its outline."""
    with ctx.exclusive(f"outline {target.head_id}"):
        conversation, result = reading.view(ctx, target, partial(_examined, ctx, examine))
        conversation.keep()
        return result


def _examined(
    ctx: RequestContext, examine: Callable[[Conversation], T], head: Head, reader: Reader
) -> tuple[Conversation, T]:
    conversation = Conversation(ctx, head, reader)
    return conversation, examine(conversation)
