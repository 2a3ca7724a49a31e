"""From a log's items to those that the transcript reads."""

from collections.abc import Iterable, Iterator

from turnlog import limits, transcript
from turnlog.core.sessions import archive, item_ids
from turnlog.core.streams.head import Head
from turnlog.errors import NotFoundError, shown
from turnlog.log.reader import Reader
from turnlog.log.records import Item, Position

_BATCH_BYTES = 8 * limits.MIB


def readable(head: Head, reader: Reader, items: Iterable[Item]) -> list[transcript.Item]:
    form = item_ids.form(head)
    return [
        transcript.Item(form % item.position, item.event_time or item.time, item.data)
        for item in reader.filled(list(items))
    ]


def everything(head: Head, reader: Reader) -> list[transcript.Item]:
    return readable(head, reader, reader.items())


def streamed(head: Head, reader: Reader, items: Iterable[Item]) -> Iterator[transcript.Item]:
    for batch in batches(items):
        yield from readable(head, reader, batch)


def live(head: Head, reader: Reader) -> list[transcript.Item]:
    """What the agent's framework reads."""
    return readable(head, reader, archive.live_items(reader))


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
