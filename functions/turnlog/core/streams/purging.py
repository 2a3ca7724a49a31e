"""Ending an incarnation: first a tombstone, then its rows, and its directory rows last."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.base.keys import Namespace
from turnlog.core.base.timing import GRACE
from turnlog.core.jobs import queue
from turnlog.core.jobs.queue import Next
from turnlog.core.streams import directory, follow_ups, heads, reading
from turnlog.core.streams.head import Head, Phase, tombstone
from turnlog.log import blobs
from turnlog.log.records import LANES
from turnlog.table.contract import Key, Row, Tagged

_BATCH = 100
_NO_BLOB = re.compile(rf"{queue.POINTER_PREFIX}|L[^/]*/b")

# Registered by a kind of stream whose rows lead to others. It is shown them before they go.
BEFORE_PURGE: dict[Namespace, Callable[[RequestContext, "StreamJob", list[Key]], None]] = {}


@queue.register
class StreamJob(queue.Job, frozen=True, tag=2):
    """Follow one incarnation to its end, and then remove every row of it, twice over.

    The second pass comes once no late write can arrive, and also removes the tombstone.
    """

    head_id: str
    incarnation: str
    namespace: str
    directory_keys: tuple[Key, ...]
    safe_after: datetime  # the request or the pass that wrote the job is surely over by then
    expiring: bool = False  # no other job may know of the stream's end
    ending: bool = False  # the job was written for the end, or has made its first pass
    plain: bool = False  # each blob that is not whole has a job of its own

    @classmethod
    def of(
        cls, ctx: RequestContext, head: Head, *, ending: bool = False, plain: bool = False
    ) -> "StreamJob":
        listed = () if head.phase is Phase.DELETING else head.directory_keys()
        expiring, safe_after = head.expire_time is not None and not ending, ctx.now() + GRACE
        place = head.id, head.incarnation, head.namespace
        return cls(*place, listed, safe_after, expiring, ending, plain)

    def store_uid(self) -> str:
        return keys.store_uid(self.namespace)

    def reads(self) -> list[Key]:
        return [keys.head(self.head_id)]

    def ends_with(self) -> str | None:
        return self.incarnation if self.expiring and not self.ending else None

    def try_end(self, ctx: RequestContext, head: Head, *, cascade: bool = False) -> bool:
        """Win a write after which this incarnation can never be live. False: read again."""
        if head.tag and head.incarnation != self.incarnation:
            # Its create may be about to replace this head, unless this one is live.
            return head.phase is Phase.LIVE or heads.try_fence(ctx, head) is not None
        if head.tag and head.phase is Phase.DELETING:
            return True
        follow_ups.apply(ctx, head)
        dead = tombstone(head, self.namespace, self.incarnation, ctx.now())
        dead.has_children = cascade and head.has_children and head.is_live(ctx.now())
        return heads.swap(ctx, head, dead)

    def run(self, ctx: RequestContext) -> Next | None:
        started = ctx.start_time  # no head was read before it
        is_safe = started >= self.safe_after
        for _ in ctx.attempts():
            head = reading.current(ctx, self.head_id)
            is_own = head.incarnation == self.incarnation
            if is_own and head.phase is Phase.LIVE:
                expiring = self.expiring or head.expire_time is not None
                job = replace(self, expiring=expiring, ending=False, plain=self.plain or is_safe)
                return queue.reschedule(job, started, self.safe_after, head.expire_time)
            # A copy that was resumed has begun again since this job was written.
            patience = max(self.safe_after, head.update_time + GRACE)
            if is_own and head.phase is Phase.PENDING and started < patience:
                return Next(self, patience)
            # Short of an expiry, whoever ended the stream wrote a job of their own.
            if is_safe and not is_own and (self.ending or not self.expiring):
                self.purge_rows(ctx, final=self.ending)
                return Next(None, garbage=self.directory_keys)
            if not head.tag:  # another sweeper may be about to drop this job
                queue.enqueue(ctx, replace(self, safe_after=ctx.now() + GRACE, ending=True))
            if self.try_end(ctx, head):
                break
        is_tombstone = is_own and head.phase is Phase.DELETING
        if is_tombstone and head.has_children:
            purge_all(ctx, end_descendants(ctx, head))
        safe_after = (head.update_time if is_tombstone else ctx.now()) + GRACE
        self.purge_rows(ctx, final=started >= safe_after)
        if started >= safe_after:
            if ctx.delete_if(keys.head(self.head_id), Tagged(head.tag)):
                return Next(None, garbage=self.directory_keys)
            safe_after = ctx.now() + GRACE
        job = replace(self, safe_after=safe_after, ending=True)
        return Next(job, safe_after, self.directory_keys)

    def purge_rows(self, ctx: RequestContext, *, final: bool = False) -> None:
        """Only once the incarnation has been ended."""

        def purge_other_lanes() -> None:
            others = blobs.keys_under(ctx, self.incarnation, "", range(1, LANES))
            for batch in blobs.in_batches(others):
                self._remove(ctx, batch, final)

        # A blob starts in the first lane, so most small streams need only that one query.
        if is_clear := not self.plain:
            purge_other_lanes()
        for batch in blobs.in_batches(blobs.keys_under(ctx, self.incarnation, "", range(1))):
            if not (is_clear or all(_NO_BLOB.match(key.sort) for key in batch)):
                purge_other_lanes()
                is_clear = True
            self._remove(ctx, batch, final)

    def _remove(self, ctx: RequestContext, batch: list[Key], final: bool) -> None:
        if before := BEFORE_PURGE.get(Namespace.of(self.namespace)):
            before(ctx, self, batch)
        pointers = {key for key in batch if key.sort.startswith(queue.POINTER_PREFIX)}
        if not final:  # a sweeper may have written a pointer, and not yet its job
            return ctx.delete_many([key for key in batch if key not in pointers])
        # A job that is nearly due may be running, and be the only one left.
        soon = keys.sortable(ctx.now() + GRACE)
        ctx.delete_many([k for k in map(queue.pointed_to, sorted(pointers)) if k.sort > soon])
        return ctx.delete_many(batch)


def end_listed(
    ctx: RequestContext,
    namespace: str,
    rows: Iterable[Row],
    *,
    cascade: bool = False,
    go_on: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[StreamJob, Head]]:
    """End what the directory rows list. Yields each job, to be purged, with the last head seen.

    `go_on` is asked after each batch of heads has been read.
    """

    def end(planned: tuple[Row, StreamJob, Head]) -> tuple[StreamJob, Head] | None:
        row, job, head = planned
        for _ in ctx.attempts():
            is_live = head.incarnation == job.incarnation and head.phase is Phase.LIVE
            if is_live and row.key not in head.directory_keys():
                # The row of an earlier owner, or of a transfer that must now start over.
                if heads.try_fence(ctx, head):
                    ctx.delete_if(row.key, Tagged(row.tag)) if row.tag else ctx.delete_many(
                        [row.key]
                    )
                    return None
            elif job.try_end(ctx, head, cascade=cascade):
                break
            head = heads.read(ctx, job.head_id)
        return job, head

    found = directory.resolve(ctx, rows)
    while (batch := list(islice(found, _BATCH))) and go_on():
        planned = [(row, _job_for(ctx, namespace, row, head), head) for row, head in batch]
        ctx.put_many(
            [
                queue.row_of(ctx, job)
                for _, job, head in planned
                if head.incarnation != job.incarnation or head.phase is not Phase.DELETING
            ]
        )
        yield from filter(None, ctx.service.each(end, planned))


def end_descendants(ctx: RequestContext, root: Head) -> list[StreamJob]:
    ended: list[StreamJob] = []
    seen: set[str] = set()  # a session is listed under several ancestors
    parents = [root.incarnation]
    while parents:
        look_again, rows = False, directory.descendants(ctx, parent := parents.pop(), seen, 1000)
        for job, head in end_listed(ctx, root.namespace, rows, cascade=True):
            ended.append(job)
            is_own = head.incarnation == job.incarnation
            parents += [job.incarnation] * (is_own and head.has_children)
            look_again |= not is_own or head.phase is Phase.DELETING
        parents += [parent] * look_again
    return ended


def purge_all(ctx: RequestContext, ended: Iterable[StreamJob]) -> int:
    """The first pass, made by the request itself. Returns how many streams it purged."""
    count = 0
    for batch in blobs.in_batches(ended, _BATCH):
        ctx.service.each(lambda job: job.purge_rows(ctx), batch)
        ctx.delete_many(list(dict.fromkeys(key for job in batch for key in job.directory_keys)))
        count += len(batch)
    return count


def _job_for(ctx: RequestContext, namespace: str, row: Row, head: Head) -> StreamJob:
    incarnation = directory.incarnation_of(row.key)
    if head.incarnation == incarnation and head.phase is not Phase.DELETING:
        return StreamJob.of(ctx, head, ending=True)
    return StreamJob(head.id, incarnation, namespace, (row.key,), ctx.now() + GRACE, ending=True)
