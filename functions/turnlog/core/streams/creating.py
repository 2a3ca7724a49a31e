"""Creating a stream: its job, then its directory rows, then its head."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from datetime import timedelta
from typing import TypeVar

from msgspec.structs import replace

from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext, left_to_sweeper
from turnlog.core.jobs import queue
from turnlog.core.streams import (
    committing,
    directory,
    erasure_lock,
    head_values,
    heads,
    purging,
    reading,
    resends,
)
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head, HeadValue, Phase
from turnlog.core.streams.purging import StreamJob
from turnlog.core.streams.reading import StreamNotFoundError
from turnlog.errors import NotFoundError, OutcomeUnknownError, UnfinishedError
from turnlog.log.copying import Progress
from turnlog.log.records import Blob, Log
from turnlog.log.writer import OvertakenError

T = TypeVar("T")

_PATIENCE = timedelta(seconds=5)  # with another creator's pending head


class _ExistsError(Exception):
    def __init__(self, head: Head) -> None:
        self.head = head


class PausedError(Exception):
    """A plan's first step ran out of time. An equal plan will start from `progress`."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress


class Plan:
    """A new head, and the steps that run while it is pending, and so invisible.

    A step raises `OvertakenError` to start over with a new plan.
    """

    def __init__(self, ctx: RequestContext, head_id: str, namespace: str, actor_id: str) -> None:
        now, log = ctx.now(), Log(ctx.runtime.name(), ctx.runtime.name(6))
        self.ctx = ctx
        self.head = Head(head_id, "", Phase.LIVE, namespace, log, now, now, now, actor_id=actor_id)
        # From the clock, so that a revision of an earlier incarnation never matches.
        self.head.revision = keys.microseconds(now)
        self.steps: list[Callable[[], object]] = []
        self.progress = Progress()
        self.copied_bytes = 0
        self._source: tuple[str, ...] = ()

    def copies(self, *source: str) -> None:
        """Plans that name an equal source copy the same items."""
        self._source = source
        self.head.log = self._log_in(self.head.incarnation)

    def resume(self, old: Head) -> None:
        """Take over the rows of a paused head that was copying the same items."""
        head = self.head
        if old.progress and old.actor_id == head.actor_id:
            log = self._log_in(old.incarnation)
            if log.id == old.log.id:
                head.log, head.create_time, self.progress = log, old.create_time, old.progress

    def value(self, data: bytes) -> HeadValue:
        def write_later() -> Blob:
            ctx, head, name = self.ctx, self.head, head_values.PREFIX + self.ctx.runtime.name(6)
            self.steps.append(lambda: head_values.write_blob(ctx, head.incarnation, name, data))
            return Blob(name, len(data))

        return head_values.make(data, write_later)

    def _log_in(self, incarnation: str) -> Log:
        """A cursor knows a history by its log's ID, so a later copy must get another."""
        return Log(incarnation, keys.digest(incarnation, *self._source)[:8])


def create(
    ctx: RequestContext,
    head_id: str,
    namespace: str,
    actor_id: str,
    fill: Callable[[Plan], None] = lambda _: None,
) -> tuple[Head, bool]:
    """The live head under this ID, and whether this request made it."""
    lock = erasure_lock.key(namespace, actor_id)
    job: StreamJob | None = None

    def load() -> Head:
        ctx.prefetch([keys.head(head_id), lock])
        return reading.current(ctx, head_id)

    def prepare(attempt: Attempt) -> None:
        nonlocal job
        old = attempt.base
        if old.phase is Phase.LIVE:
            raise _ExistsError(old)
        resends.refuse_if_forgotten(ctx, old)
        erasure_lock.check(ctx, lock)
        is_recent = ctx.now() - old.update_time < _PATIENCE
        if old.phase is Phase.PENDING and is_recent and not old.progress:
            raise OvertakenError
        fill(plan := Plan(ctx, head_id, namespace, actor_id))
        plan.resume(old)
        if job is None and not any(plan.progress):
            ctx.count_written(plan.copied_bytes)
        job = StreamJob.of(ctx, plan.head, plain=not plan.steps)
        _stage(attempt, plan, job)

    try:
        head, record, _, _ = committing.run(ctx, head_id, load, prepare)
    except _ExistsError as exists:
        return exists.head, False
    finally:
        ctx.prefetched.pop(lock, None)
        if job and ctx.now() >= job.safe_after:
            _undo_if_unlisted(RequestContext(ctx.service), job)
    if record.ended:
        raise NotFoundError("The first try created it, and it has since ended.")
    return head, True


def on_demand(ctx: RequestContext, commit: Callable[[], T], make: Callable[[], object]) -> T:
    """For a stream that callers never create themselves: `make` it if `commit` finds none."""
    for _ in ctx.attempts():
        with suppress(StreamNotFoundError):
            return commit()
        make()
    raise AssertionError


def _stage(attempt: Attempt, plan: Plan, job: StreamJob) -> None:
    ctx, old, head = attempt.ctx, attempt.base, plan.head
    head.inherit_counters(old, ctx.now())
    if old.phase is Phase.DELETING and old.has_children:
        # The tombstone that is about to be overwritten is all that tells of a forced delete.
        purging.end_descendants(ctx, old)
    queue.enqueue(ctx, job, head.expire_time)
    ctx.put_many([directory.row(key, head) for key in job.directory_keys])
    if plan.steps:
        pending = copy(head)
        pending.phase, pending.update_time = Phase.PENDING, ctx.now()
        if not heads.swap(ctx, old, pending):
            raise OvertakenError
        try:
            for step in plan.steps:  # which may add more
                step()
            erasure_lock.check(ctx, erasure_lock.key(head.namespace, head.actor_id))
        except PausedError as paused:
            if not heads.swap(ctx, pending, replace(pending, progress=paused.progress)):
                raise OvertakenError from None
            raise UnfinishedError(
                "The copy is too large for one request. Repeat the request at once, with the same "
                "session_id or Idempotency-Key, and it goes on from here."
            ) from None
        except Exception:
            _abandon(ctx, job, pending)
            raise
        attempt.base = pending
    head.created_by = attempt.commit_id
    attempt.head, attempt.now = head, ctx.now()


def _abandon(ctx: RequestContext, job: StreamJob, head: Head) -> None:
    with left_to_sweeper():
        if job.try_end(ctx, head):
            purging.purge_all(ctx, [job])


def _undo_if_unlisted(ctx: RequestContext, job: StreamJob) -> None:
    """The process was suspended, and an erasure or the job may have run before its write landed."""
    if ctx.get(job.directory_keys[0]) is None:
        queue.enqueue(ctx, job)
        _abandon(ctx, job, heads.read(ctx, job.head_id))
        raise OutcomeUnknownError("The server was suspended during the create, which was undone.")
