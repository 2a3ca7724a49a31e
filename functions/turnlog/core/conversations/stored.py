"""From a log's items to those that the transcript reads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from turnlog import limits, transcript
from turnlog.core.sessions import archive, item_ids
from turnlog.core.streams.head import Head
from turnlog.errors import NotFoundError, shown
from turnlog.log.reader import Reader
from turnlog.log.records import Item, Position

_BATCH_BYTES = 8 * limits.MIB
_FIRST_WIDTH, _WIDER = 8, 4


def readable(head: Head, reader: Reader, items: Iterable[Item]) -> list[transcript.Item]:
    form = item_ids.form(head)
    return [
        transcript.Item(form % item.position, item.event_time or item.time, item.data)
        for item in reader.filled(reader.held(items))
    ]


def everything(head: Head, reader: Reader) -> list[transcript.Item]:
    return readable(head, reader, reader.items())


def streamed(head: Head, reader: Reader, items: Iterable[Item]) -> Iterator[transcript.Item]:
    for batch in batches(items):
        yield from readable(head, reader, batch)


def live(head: Head, reader: Reader) -> list[transcript.Item]:
    """What the agent's framework reads."""
    return readable(head, reader, archive.live_items(reader))


def turn_around(head: Head, reader: Reader, at: Position) -> tuple[list[transcript.Item], bool]:
    """The items from the user's last message to their next at least, and whether they are ADK's.

    Nothing before such a message decides where a conversation can stop, except in a thread.
    """

    def run(start: Position, width: int, reverse: bool) -> list[transcript.Item]:
        found = archive.live_items(reader, start, reverse=reverse, want=width)
        return readable(head, reader, islice(found, width))

    back = ahead = _FIRST_WIDTH
    while True:
        before, after = run(at, back, True)[::-1], run(following(at), ahead, False)
        outline = transcript.Outline(from_start=False)
        asked = {each.item_id for each in outline.extend(before + after) if each.role == "user"}
        if outline.needs == "all":
            return live(head, reader), False
        starts = [index for index, item in enumerate(before) if item.id in asked]
        if not starts and len(before) == back:
            back *= _WIDER
        elif len(after) == ahead and asked.isdisjoint(item.id for item in after):
            ahead *= _WIDER
        else:
            return before[max(starts, default=0) :] + after, "adk" in outline.formats


def state_changes(head: Head, reader: Reader) -> Iterator[tuple[str, dict[str, Any]]]:
    """By item, of those that ADK reads."""
    for item in streamed(head, reader, archive.live_items(reader)):
        yield item.id, transcript.read([item])[0].state or {}


def messages(
    head: Head, reader: Reader, items: Callable[[], Iterable[Item]]
) -> Iterator[tuple[Item, list[transcript.Message]]]:
    """Of a whole history. One of several batches is read twice, as later items mark earlier."""
    outline, found, count = transcript.Outline(), list[transcript.Message](), 0
    for batch in batches(items()):
        found, count = outline.extend(readable(head, reader, batch)), count + 1
    for batch in batches(items()):
        if count > 1:
            found = outline.read(readable(head, reader, batch))
        by_item = (list(own) for _, own in groupby(found, attrgetter("item_id")))
        yield from zip(batch, by_item, strict=True)


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """So that a session need not be in memory all at once."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        if (size := size + item.size) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def position_of(head: Head, reader: Reader, item_id: str) -> Position:
    position = item_ids.position_of(head, item_id)
    if position is None or reader.segment_at(position) is None:
        raise NotFoundError(f"Item {shown(item_id)} was not found.")
    return position


def following(position: Position) -> Position:
    return Position(position.block, position.ordinal + 1)


def preceding(position: Position) -> Position:
    return Position(position.block, position.ordinal - 1)
