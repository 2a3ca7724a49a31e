"""Changing a session's items, and its state with them."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from turnlog import limits
from turnlog.core.auth import audit
from turnlog.core.auth.store_record import Level
from turnlog.core.base import validation
from turnlog.core.base.context import RequestContext
from turnlog.core.base.idempotency import IdempotencyKey
from turnlog.core.sessions import (
    append_groups,
    archive,
    item_ids,
    read_items,
    removals,
    results,
    state,
    uploads,
)
from turnlog.core.sessions.ref import SessionRef
from turnlog.core.sessions.shared_state import Delta
from turnlog.core.sessions.uploads import Upload
from turnlog.core.streams import committing, sealing
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.committing import Committed
from turnlog.core.streams.head import Head
from turnlog.errors import InvalidError, NotFoundError, TooLargeError, shown
from turnlog.log import blobs
from turnlog.log.records import Item
from turnlog.log.records import NewItem as NewItem
from turnlog.wire.replies import Written
from turnlog.wire.resources import Session

_ECHO_BYTES = 90  # of an item's ID and time


@dataclass(frozen=True, kw_only=True)
class Write:
    items: list[NewItem] | Upload = field(default_factory=list)
    state_delta: Delta = field(default_factory=dict)
    expected_revision: int | None = None
    echo: bool = False  # whether the reply's items have their data
    compacted: bool = False  # the items are turns that a compaction had kept, as in an import


def append(
    ctx: RequestContext, ref: SessionRef, write: Write, *, event: IdempotencyKey | None = None
) -> Written:
    """All or nothing. A recent commit of the same `event` in this history is not repeated."""
    found = ref.target(ctx, Level.WRITE)
    if not write.items and not write.state_delta:
        raise InvalidError("items is required, and cannot be empty.")

    def event_commit_id(head: Head) -> bytes:
        assert event
        return event.commit_id(f"{head.incarnation} {head.log.truncations}", ctx.caller)

    recorders = _state_recorders(ctx, ref, write)
    has_own_id = event and ctx.idempotency_key is None
    alone = partial(
        committing.commit,
        ctx,
        found,
        partial(_write, write, recorders),
        appends=bool(write.items),
        commit_id_for=event_commit_id if has_own_id else None,
        recorders=recorders,
    )
    items = write.items
    is_plain = (
        not (write.compacted or has_own_id or write.state_delta) and write.expected_revision is None
    )
    if is_plain and isinstance(items, list) and not any(item.time for item in items):
        done = append_groups.append(ctx, found, items, alone)
    else:
        done = alone()
    reply = _written(ctx, ref, done, write)
    if isinstance(items, list) and items and not items[0].time:  # an import has no next turn
        sealing.seal_soon(ctx.service, done.head)
    return reply


def replace_all(
    ctx: RequestContext, ref: SessionRef, write: Write, *, keep_replaced: bool = False
) -> Written:
    """Put `write.items`, which may be none, in place of the whole history."""
    found, of_state = ref.target(ctx, Level.WRITE), _state_recorders(ctx, ref, write)
    is_clear = not (write.items or keep_replaced)
    recorder = ref.recorder(ctx, "session.clear" if is_clear else "session.replace")
    if keep_replaced and write.expected_revision is None:
        raise InvalidError("keep_replaced needs the expected_revision that was summarised.")

    def compact(attempt: Attempt) -> None:
        attempt.expect(write.expected_revision)
        items, stay = archive.compact(attempt, _items(attempt, write))
        _write(write, of_state, attempt, items)
        attempt.active()
        detail = removals.describe_replacement(attempt.base, attempt.reader, items, stay)
        attempt.audit(recorder, detail=detail)

    def change(attempt: Attempt) -> None:
        attempt.expect(write.expected_revision)
        attempt.start_new_log()
        if (items := _items(attempt, write)) and items[0].time:
            attempt.head.log = replace(attempt.head.log, last_time=None)
        _write(write, of_state, attempt)
        if attempt.base.log.count:
            detail = removals.describe_replacement(attempt.base, attempt.reader, items)
            attempt.audit(recorder, detail=detail)

    committed = committing.commit(
        ctx, found, compact if keep_replaced else change, recorders=[recorder, *of_state]
    )
    return _written(ctx, ref, committed, write)


def redact(
    ctx: RequestContext,
    ref: SessionRef,
    item_id: str,
    data: bytes,
    expected_revision: int | None = None,
) -> Session:
    """Put `data` in one item's place. Every item keeps its ID and time."""
    found = ref.target(ctx, Level.WRITE)
    recorder = ref.recorder(ctx, "item.redact")
    check(ctx, [NewItem(data)])

    def change(attempt: Attempt) -> None:
        base = attempt.base
        attempt.expect(expected_revision)
        located = item_ids.locate(base, attempt.reader, item_id)
        if located is None:
            raise NotFoundError(f"Item {shown(item_id)} was not found.")
        old = attempt.reader.item_at(located[0])
        if old and old.size == len(data) and attempt.reader.filled([old])[0].data == data:
            attempt.idle = True
            return
        attempt.rewrite({located[0]: data})
        attempt.head.touch(attempt.now)
        attempt.audit(recorder, detail=item_id)

    head = committing.commit(ctx, found, change, recorders=[recorder]).head
    return results.session(ref.store, head)


def _written(ctx: RequestContext, ref: SessionRef, done: Committed[None], write: Write) -> Written:
    """The write is done, so a reply that would not fit goes without its items."""
    head, time, block, first = done.head, done.record.time, done.record.block, done.record.ordinal
    sent, echo = [] if isinstance(write.items, Upload) else write.items, write.echo
    size = sum(_ECHO_BYTES * (2 if i.event_time else 1) + len(i.data) * echo for i in sent)
    stored = (
        Item(block, first + n, item.time or time, item.event_time, item.data if echo else b"")
        for n, item in enumerate(sent if size <= ctx.service.reply_bytes else ())
    )
    reply = Written(results.items(head, stored), head.revision, archive.live_count(head.log))
    if not done.replayed:
        reply.cursor = read_items.cursor_at_end(ref, head)
        return reply
    reply.replayed = True
    if write.expected_revision is not None:  # the caller has not seen what came after that
        reply.revision = write.expected_revision + 1
    return reply


def _state_recorders(ctx: RequestContext, ref: SessionRef, write: Write) -> list[audit.Recorder]:
    return [ref.recorder(ctx, "state.remove")] if None in write.state_delta.values() else []


def _write(
    write: Write,
    recorders: list[audit.Recorder],
    attempt: Attempt,
    items: list[NewItem] | None = None,
) -> None:
    attempt.expect(write.expected_revision)
    items = _items(attempt, write) if items is None else items
    first, last = (items[0].time, items[-1].time) if items else (None, None)
    if first and first < (attempt.head.log.last_time or first):
        raise InvalidError("create_time lies before that of the session's newest item.")
    if write.state_delta:
        state.apply(attempt, write.state_delta)
    for recorder in recorders:
        if detail := state.removed_keys(write.state_delta, state.own(attempt.ctx, attempt.base)):
            attempt.audit(recorder, detail=detail)
    (archive.extend if write.compacted else Attempt.append)(attempt, items)
    if isinstance(upload := write.items, Upload):
        parts = uploads.prefix(upload.id)
        attempt.after_commit(lambda: blobs.purge(attempt.ctx, attempt.base.incarnation, parts))
    if last:  # an import, which is no new activity
        attempt.head.touch(last)
    else:
        attempt.active()


def _items(attempt: Attempt, write: Write) -> list[NewItem]:
    """An upload is read only now, so that a resend is answered after its parts are gone."""
    ctx, given = attempt.ctx, write.items
    if not isinstance(given, Upload):
        return check(ctx, given)
    return attempt.reuse(given, lambda: check(ctx, uploads.assemble(ctx, attempt.base, given)))


def check(ctx: RequestContext, items: list[NewItem]) -> list[NewItem]:
    for number, item in enumerate(items):
        if len(item.data) > limits.ITEM_BYTES:
            raise TooLargeError(
                f"items[{number}] has {len(item.data)} bytes, and the limit for one item is "
                f"{limits.ITEM_BYTES} (32 MiB)."
            )
    if times := [item.time for item in items if item.time]:
        _check_times(times, len(items), ctx.now())
    return items


def _check_times(times: list[datetime], count: int, now: datetime) -> None:
    if len(times) != count:
        raise InvalidError("Give create_time for every item of a batch, or for none.")
    if any(later < earlier for earlier, later in pairwise(times)):
        raise InvalidError("create_time must not decrease from one item to the next.")
    for time in (times[0], times[-1]):
        validation.check_past("create_time", time, now)
