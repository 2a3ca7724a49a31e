"""Deleting a stream, and perhaps its descendants."""

from collections.abc import Callable, Iterator
from functools import partial

from turnlog.core.auth.audit import Recorder
from turnlog.core.base.context import RequestContext, left_to_sweeper
from turnlog.core.jobs import queue
from turnlog.core.streams import committing, directory, heads, purging, reading, resends
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head, Phase, tombstone
from turnlog.core.streams.purging import StreamJob
from turnlog.core.streams.reading import Target
from turnlog.errors import DeadlineError, NotFoundError, UnfinishedError
from turnlog.table.contract import Row

_PURGE_SECONDS = 5  # of a request's time, at most


def delete(
    ctx: RequestContext,
    target: Target,
    check: Callable[[Attempt], None],
    recorder: Recorder,
    *,
    cascade: bool,
) -> None:
    """`check` may refuse. A repeat with `cascade` goes on with the descendants that are left."""

    def prepare(attempt: Attempt) -> StreamJob:
        head = attempt.base
        if not reading.is_visible(ctx, head):
            raise target.missing(target.name)
        resends.refuse_if_previous_forgotten(ctx, head)
        check(attempt)
        job = StreamJob.of(ctx, head, ending=True)
        attempt.reuse("job", lambda: queue.enqueue(ctx, job))
        attempt.head = tombstone(head, head.namespace, head.incarnation, attempt.now)
        attempt.head.has_children = cascade and head.has_children
        attempt.audit(recorder, detail=head.incarnation)
        return job

    load, job = partial(reading.current, ctx, target.head_id), None
    try:
        dead, _, _, job = committing.run(ctx, target.head_id, load, prepare, recorders=[recorder])
    except NotFoundError:
        if not (cascade and _is_unfinished(ctx, dead := load())):
            raise
        ctx.committed = True
    if dead.phase is Phase.DELETING:
        _finish(ctx, job or StreamJob.of(ctx, dead, ending=True), dead)


def children(ctx: RequestContext, parent: Head) -> Iterator[Head]:
    """The live ones. The others are ended."""
    seen: set[str] = set()
    look_again = parent.has_children
    while look_again:
        look_again, rows = False, directory.descendants(ctx, parent.incarnation, seen, 10)
        for row, head in directory.resolve(ctx, rows, 10):
            if child := live_or_ended(ctx, row, head):
                yield child
            else:
                look_again = True


def live_or_ended(ctx: RequestContext, row: Row, head: Head) -> Head | None:
    """What the row lists, if it is live. Else no creator or slower clock can make it so."""
    incarnation = directory.incarnation_of(row.key)
    while head.incarnation == incarnation and head.phase is Phase.PENDING:
        StreamJob.of(ctx, head).try_end(ctx, head)
        head = heads.read(ctx, head.id)
    if head.phase is Phase.LIVE and not head.is_live(ctx.now()):
        head = reading.current(ctx, head.id)
    return head if head.incarnation == incarnation and head.phase is Phase.LIVE else None


def _is_unfinished(ctx: RequestContext, head: Head) -> bool:
    is_cascading = head.phase is Phase.DELETING and head.has_children
    return is_cascading and any(directory.descendants(ctx, head.incarnation, set(), 1))


def _finish(ctx: RequestContext, job: StreamJob, dead: Head) -> None:
    try:
        descendants = purging.end_descendants(ctx, dead) if dead.has_children else []
    except DeadlineError as error:
        raise UnfinishedError(
            "It is deleted, but not yet all of its descendants. Repeat the request, or leave them "
            "to the sweeper."
        ) from error
    ctx.end_within(_PURGE_SECONDS)
    with left_to_sweeper():
        purging.purge_all(ctx, (job, *reversed(descendants)))
