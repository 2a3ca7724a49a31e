"""What lists and reports say of sessions: their first messages, and the tokens that they used."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from hashlib import blake2b
from itertools import islice

import msgspec

from turnlog import transcript
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level, StoreRef
from turnlog.core.base.context import RequestContext
from turnlog.core.base.paging import PageTokens
from turnlog.core.conversations import stored
from turnlog.core.sessions import listing, state
from turnlog.core.sessions.ref import target_in, target_of
from turnlog.core.streams import reading
from turnlog.core.streams.head import Head
from turnlog.errors import CorruptError, SessionNotFoundError
from turnlog.log.reader import Reader
from turnlog.wire.conversations import UsagePage, UsageRow, summed
from turnlog.wire.framework_ids import USAGE_PREFIX
from turnlog.wire.resources import Session

_FIRST_ITEMS = 50  # among which a first message is looked for
_PAGE_SECONDS = 5
_PAGE_ROWS = 5000
_ROW_BYTES = 300


class _Recorded(msgspec.Struct):
    """An adapter's running total in a session's state. A fork's copy names another session."""

    session_id: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int


def add_first_messages(ctx: RequestContext, ref: StoreRef, sessions: list[Session]) -> None:
    store = access.require(ctx, ref, Level.READ)

    def first(head: Head, reader: Reader) -> str:
        found = islice(reader.items(want=8), _FIRST_ITEMS)
        small = (stored.readable(head, reader, [item])[0] for item in found if not item.large)
        return transcript.first_message(small)

    def add(session: Session) -> None:
        with suppress(SessionNotFoundError, CorruptError):  # neither may fail the list
            target = target_in(store, session.server_id)
            session.first_message = reading.view(ctx, target, first) or None

    ctx.service.each(add, [session for session in sessions if session.item_count])


def usage(
    ctx: RequestContext,
    ref: StoreRef,
    actor_id: str | None,
    since: date | None,
    until: date | None,
    page_token: str | None,
) -> UsagePage:
    """Of as many sessions as it can read in a few seconds. Both days count."""
    store = access.require(ctx, ref, Level.READ)
    selection = listing.bound(ctx, listing.Selection(actor_id=actor_id))
    tokens = PageTokens("usage", store.uid, selection.actor_id, since, until)
    since, until = since or date.min, until or date.max
    stop, rows, token = ctx.runtime.monotonic() + _PAGE_SECONDS, list[UsageRow](), None
    after = tokens.read_key(page_token)
    for head, place in listing.by_creation(ctx, store, selection, after, 100, False):
        if head.activity_time.date() >= since:
            rows += (row for row in _of_session(ctx, head) if since <= row.day <= until)
        if len(rows) >= _PAGE_ROWS or ctx.runtime.monotonic() > stop:
            token = tokens.make(place)
            break
    return UsagePage(summed(rows), token)


def _of_session(ctx: RequestContext, head: Head) -> list[UsageRow]:
    key = "usage", head.incarnation, head.revision
    rows: list[UsageRow] | None = ctx.cache.get(key)
    if rows is None:
        try:
            rows = reading.view(ctx, target_of(head), partial(_read, ctx))
        except SessionNotFoundError:
            return []
        ctx.cache.put(key, rows, len(rows) * _ROW_BYTES)
    return rows


def _read(ctx: RequestContext, head: Head, reader: Reader) -> list[UsageRow]:
    rows = [
        UsageRow(day, head.actor_id, *msgspec.structs.astuple(used))
        for (day, _), used in transcript.usage(_paid_for(head, reader)).items()
    ]
    return [*rows, *_recorded(ctx, head)]


def _paid_for(head: Head, reader: Reader) -> Iterator[transcript.Message]:
    is_fork, seen = head.lineage and head.lineage.source_id, set[bytes]()
    for item, messages in stored.messages(head, reader, reader.items):
        if head.log.archived:  # a compaction writes the turns that it keeps a second time
            if (digest := blake2b(reader.filled([item])[0].data, digest_size=16).digest()) in seen:
                continue
            seen.add(digest)
        if not is_fork or item.time > head.create_time:  # what a fork copied, its source paid for
            yield from messages


def _recorded(ctx: RequestContext, head: Head) -> Iterator[UsageRow]:
    for key, value in state.own(ctx, head).items():
        if key.startswith(USAGE_PREFIX):
            day, _, model = key.removeprefix(USAGE_PREFIX).partition("/")
            with suppress(ValueError, msgspec.DecodeError):
                owner, *counts = msgspec.structs.astuple(msgspec.json.decode(value, type=_Recorded))
                if owner == head.session_id:
                    yield UsageRow(date.fromisoformat(day), head.actor_id, model, *counts)
