"""A long session's marks, which the first reader of an old page saves for those who follow.

Their row lies among the log's. So it goes with the log or its stream, and a pop or a redaction
removes it (`log.writer.trim`). Each of those passes again once no late write can arrive.
"""

from contextlib import suppress

from turnlog.core.base.context import RequestContext
from turnlog.errors import CorruptError, TurnlogError
from turnlog.log import codec
from turnlog.log.reader import Reader
from turnlog.log.records import Position
from turnlog.table.contract import MAX_BODY_BYTES, Row, TableError
from turnlog.transcript import Marks


class _Saved(codec.Record, frozen=True):
    log_id: str
    truncations: int
    last: Position
    commit_id: bytes  # of that item, since a restored backup may have a head that is older
    marks: Marks


def load(reader: Reader) -> Marks:
    """Of as many of the reader's first items as were saved, which may be none."""
    log = reader.log
    with suppress(CorruptError):
        if row := reader.io.get(log.marks_key):
            saved = codec.deserialize(codec.decompress(row.body), _Saved)
            if (saved.log_id, saved.truncations) == (log.id, log.truncations):
                segment = reader.segment_at(saved.last)
                if segment and segment.commit_id == saved.commit_id:
                    return saved.marks
    return Marks()


def row(reader: Reader, marks: Marks) -> Row:
    """The marks cover all of the reader's items."""
    log = reader.log
    block, segment = next(reader.segments(reverse=True))
    last = Position(block, segment.ordinal + segment.count - 1)
    saved = _Saved(log.id, log.truncations, last, segment.commit_id, marks)
    return Row(log.marks_key, codec.compress(codec.serialize(saved)))


def save(ctx: RequestContext, made: Row) -> None:
    """Only once what they were made from is confirmed. A page is right without them."""
    if len(made.body) <= MAX_BODY_BYTES:
        with suppress(TableError, TurnlogError):
            ctx.put_many([made])
