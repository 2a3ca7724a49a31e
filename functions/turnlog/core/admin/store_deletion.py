"""Deleting a store, and then all that was in it."""

from datetime import datetime
from itertools import islice

from turnlog.core.admin import import_marks, stores
from turnlog.core.auth import access, audit
from turnlog.core.auth.store_record import Store, StoreRef, store_of
from turnlog.core.base.context import RequestContext, left_to_sweeper
from turnlog.core.base.keys import Namespace
from turnlog.core.base.service import logger
from turnlog.core.base.timing import GRACE
from turnlog.core.jobs import queue
from turnlog.core.memory import reading
from turnlog.core.sessions import listing, shared_state_v1
from turnlog.core.streams import directory, purging
from turnlog.errors import NotFoundError, PreconditionError
from turnlog.table.contract import Key, Tagged

_SLICE = 300  # streams in one run, after which other stores' jobs get a turn


@queue.register
class StoreJob(queue.Job, frozen=True, tag=4):
    key: Key
    uid: str
    safe_after: datetime

    def store_uid(self) -> str:
        return self.uid

    def run(self, ctx: RequestContext) -> queue.Next | None:
        row = ctx.get(self.key)
        store = store_of(row) if row else None
        own = store if store and store.uid == self.uid else None
        if own is None or own.deleted:
            if purged := _purge_some(ctx, self.uid):
                logger.info("Purged %d more parts of a deleted store.", purged)
                return queue.Next(self, ctx.now())
            if row and own and ctx.start_time >= self.safe_after:
                ctx.delete_if(row.key, Tagged(row.tag))
        return queue.reschedule(self, ctx.start_time, self.safe_after)


def delete(ctx: RequestContext, ref: StoreRef, *, force: bool = True) -> None:
    """The store is invisible to every process on return. The sweeper removes what is left."""

    def change(store: Store) -> Store:
        if not force and (listing.has_sessions(ctx, store) or reading.has_entries(ctx, store)):
            raise PreconditionError("It still has sessions or memories. Pass force=true.")
        queue.enqueue(ctx, StoreJob(store.key, store.uid, ctx.now() + GRACE), due=ctx.now())
        recorder.begin()
        # The row stays for a while, so that a late copy of its create cannot bring it back.
        return Store(ref, store.uid, store.create_time, ctx.now(), deleted=True)

    try:
        with audit.Recorder(ctx, "store.delete", ref) as recorder:
            _, dead = stores.rewrite(ctx, ref, change)
            if not dead.deleted:
                raise ref.not_found()  # the first try deleted an earlier store of this ID
    except NotFoundError:
        if ctx.is_resend:  # which counts as success, though its first try may still be waiting
            access.wait_for_caches(ctx)
        raise
    written_at = ctx.runtime.monotonic()
    ctx.end_within(access.CACHE_SECONDS)
    with left_to_sweeper():
        while _purge_some(ctx, dead.uid):
            pass
    access.wait_for_caches(ctx, written_at)


def _purge_some(ctx: RequestContext, uid: str) -> int:
    """How many streams or marks it found. None are left once that is zero."""
    shared_state_v1.remove_all(ctx, uid)
    for namespace in (uid + kind for kind in Namespace):
        if rows := list(islice(directory.rows(ctx, namespace, None, want=_SLICE), _SLICE)):
            purging.purge_all(ctx, (job for job, _ in purging.end_listed(ctx, namespace, rows)))
            return len(rows)
    return import_marks.purge(ctx, uid, _SLICE)
