"""Giving a session that has no real owner, and its descendants, to an actor."""

from contextlib import suppress

from turnlog import limits
from turnlog.core.auth import access, audit
from turnlog.core.auth.store_record import Level, Store, StoreRef
from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.jobs import queue
from turnlog.core.sessions import sharing
from turnlog.core.sessions.ref import SessionRef, target_in, target_of
from turnlog.core.streams import (
    committing,
    deleting,
    directory,
    erasure_lock,
    heads,
    purging,
    reading,
)
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head, Lineage, Phase, topmost
from turnlog.errors import (
    DeadlineError,
    NotFoundError,
    PreconditionError,
    SessionNotFoundError,
    UnfinishedError,
    shown,
)
from turnlog.table.contract import Key, Tagged


def transfer(ctx: RequestContext, ref: SessionRef, actor_id: str) -> list[str]:
    """The IDs of the session and its descendants, all now the actor's."""
    store = access.require_for_transfer(ctx, ref.store, actor_id)
    found = reading.load(ctx, target_in(store, ref.id))
    for name, incarnation in (found.lineage or Lineage()).above:
        parent = reading.current(ctx, target_in(store, name).head_id)
        is_there = parent.incarnation == incarnation and parent.phase is Phase.LIVE
        if is_there and parent.actor_id != actor_id:
            raise PreconditionError(
                f"A child has its parent's actor. Transfer {shown(name)} instead."
            )
    root = _give(ctx, store, found, actor_id)
    try:
        return [head.session_id for head in _with_descendants(ctx, store, root)]
    except DeadlineError as error:
        raise UnfinishedError(
            "The session is transferred, but not yet all of its descendants. Repeat the request, "
            "or leave them to the sweeper."
        ) from error
    except erasure_lock.ErasingError as error:
        raise UnfinishedError(
            "The session is transferred, and its actor is now being erased. That takes its "
            "descendants too."
        ) from error


@queue.register
class TransferJob(queue.Job, frozen=True, tag=7):
    """Finish a change of owner, or remove the directory row of one that failed."""

    head_id: str
    incarnation: str
    store: StoreRef
    old_row: Key
    new_row: Key

    def run(self, ctx: RequestContext) -> None:
        # Read before the fence is raised: whoever wrote this row cannot commit after that.
        row = ctx.get(self.new_row)
        head = heads.fence(ctx, self.head_id, self.incarnation)
        if head is None:  # whoever ended it knew of one owner only
            ctx.delete_many([self.old_row, self.new_row])
        elif head.actor_key() == self.new_row:
            ctx.delete_many([self.old_row])
            with suppress(NotFoundError, erasure_lock.ErasingError):
                _with_descendants(ctx, access.require(ctx, self.store, Level.WRITE), head)
        elif row:
            ctx.delete_if(row.key, Tagged(row.tag))


def _with_descendants(ctx: RequestContext, store: Store, root: Head) -> list[Head]:
    family = [root]
    for parent in family:
        sharing.tell_forks(ctx, parent)
        for child in topmost(deleting.children(ctx, parent)):
            with suppress(SessionNotFoundError):
                family.append(_give(ctx, store, child, root.actor_id))
    return family


def _give(ctx: RequestContext, store: Store, found: Head, actor_id: str) -> Head:
    """Only that incarnation, since a later one may have another parent."""
    target = target_of(found)
    recorder = audit.Recorder(ctx, "session.transfer", store.ref, keys.digest(target.name))

    def change(attempt: Attempt) -> None:
        base, head = attempt.base, attempt.head
        if base.incarnation != found.incarnation:
            raise SessionNotFoundError(target.name)
        if attempt.base.actor_id == actor_id:
            attempt.idle = True
            return
        if base.actor_id != limits.DEFAULT_ACTOR:
            raise PreconditionError(
                f"Session {shown(target.name)} has an owner. Only those of "
                f"{shown(limits.DEFAULT_ACTOR)} can be transferred; fork it instead."
            )
        head.actor_id = actor_id
        head.fence += 1  # a change that is under way has planned its jobs for the old owner
        job = TransferJob(head.id, head.incarnation, store.ref, base.actor_key(), head.actor_key())
        queue.enqueue(ctx, job)
        queue.enqueue(ctx, purging.StreamJob.of(ctx, head), head.expire_time)
        ctx.put_many([directory.row(job.new_row, head, ctx.runtime.name(6))])
        erasure_lock.check(ctx, erasure_lock.key(store.uid, actor_id))
        attempt.now = ctx.now()  # so that the trail has it after any erasure that is over
        attempt.audit(recorder, actor=keys.digest(actor_id), detail=head.incarnation)
        attempt.after_commit(lambda: ctx.delete_many([job.old_row]))

    return committing.commit(ctx, target, change, recorders=[recorder]).head
