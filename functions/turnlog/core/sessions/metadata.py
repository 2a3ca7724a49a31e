"""Reading and changing a session as a whole."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from turnlog import limits
from turnlog.core.auth.store_record import Level, StoreRef
from turnlog.core.base import validation
from turnlog.core.base.context import RequestContext
from turnlog.core.base.expiry import Expiry
from turnlog.core.base.timing import GRACE
from turnlog.core.jobs import queue
from turnlog.core.sessions import results, shared_state, sharing, state
from turnlog.core.sessions.ref import SessionRef
from turnlog.core.streams import committing, purging, reading
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head
from turnlog.errors import SessionNotFoundError
from turnlog.log.blobs import MissingRowError
from turnlog.log.reader import Reader
from turnlog.wire.resources import Session


@dataclass(frozen=True, kw_only=True)
class SessionFields:
    """None leaves a field as it is."""

    metadata: dict[str, str] | None = None
    metadata_delta: dict[str, str | None] | None = None  # None removes a key
    display_name: str | None = None
    expiry: Expiry | None = None

    def check(self) -> None:
        validation.check_metadata(self.metadata or {})
        validation.check_text("display_name", self.display_name or "", limits.ID_BYTES)


def get(ctx: RequestContext, ref: SessionRef, *, with_state: bool = False) -> Session:
    def read(head: Head, _: Reader) -> Session:
        return results.session(ref.store, head, state.full(ctx, head) if with_state else None)

    return reading.view(ctx, ref.target(ctx, Level.READ), read)


def with_state_of(
    ctx: RequestContext,
    store: StoreRef,
    head: Head,
    shared: Callable[[str], dict[str, bytes]] | None = None,
) -> Session | None:
    """For a head that was read a moment ago. None if the session has ended since."""
    shared = shared or partial(shared_state.read, ctx, head.namespace)
    if not head.follow_up:
        with suppress(MissingRowError):
            return results.session(store, head, state.own(ctx, head) | shared(head.actor_id))
    with suppress(SessionNotFoundError):
        return get(ctx, SessionRef(store, head.session_id), with_state=True)
    return None


def as_written(ctx: RequestContext, store: StoreRef, head: Head, with_state: bool) -> Session:
    return (with_state and with_state_of(ctx, store, head)) or results.session(store, head)


def update(
    ctx: RequestContext,
    ref: SessionRef,
    given: SessionFields,
    *,
    expected_revision: int | None = None,
    is_activity: bool = False,
    with_state: bool = False,
) -> Session:
    found = ref.target(ctx, Level.WRITE)
    given.check()

    def change(attempt: Attempt) -> None:
        head = attempt.head
        attempt.expect(expected_revision)
        head.update_time = max(head.update_time, attempt.now)
        if given.metadata is not None:
            head.metadata = given.metadata or None
        if given.metadata_delta:
            both = {**(head.metadata or {}), **given.metadata_delta}
            kept = {key: text for key, text in both.items() if text is not None}
            validation.check_metadata(kept)
            head.metadata = kept or None
        sharing.update(attempt)
        if given.display_name is not None:
            head.display_name = given.display_name
        if given.expiry is not None:
            set_expiry(attempt, given.expiry)
        if is_activity:
            head.touch(attempt.now)

    return as_written(ctx, ref.store, committing.commit(ctx, found, change).head, with_state)


def set_expiry(attempt: Attempt, expiry: Expiry) -> None:
    ctx, head, before = attempt.ctx, attempt.head, attempt.base.expire_time
    head.expire_time, head.sliding_seconds = expiry.deadline(attempt.now), expiry.sliding_seconds
    end: datetime | None = head.expire_time
    if end and (before is None or end < before):  # a later end is found by the job that it has
        job = purging.StreamJob.of(
            ctx, head, plain=attempt.now > (head.import_time or head.create_time) + GRACE
        )
        attempt.reuse("expiry", lambda: queue.enqueue(ctx, job, end))
