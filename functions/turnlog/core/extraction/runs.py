"""The jobs that extract for a pipeline: from one session, or from each in turn."""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from turnlog import limits
from turnlog.core.admin import stores
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level, Pipeline, Run, Store, store_of
from turnlog.core.base import keys
from turnlog.core.base.caller import Caller
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import logger
from turnlog.core.base.timing import GRACE
from turnlog.core.extraction import requests
from turnlog.core.extraction.extractor import JOB_SECONDS, ErasedError, Extractor
from turnlog.core.extraction.task import Options
from turnlog.core.jobs import queue
from turnlog.core.streams import directory, heads
from turnlog.core.streams.erasure_lock import ErasingError
from turnlog.core.streams.head import Head, Lineage
from turnlog.errors import (
    ConflictError,
    DeniedError,
    InvalidError,
    NotFoundError,
    SessionNotFoundError,
    UnsupportedError,
)
from turnlog.models.errors import BadReplyError, ModelUnavailableError, RefusedError
from turnlog.table.contract import Key

_KEPT_RUNS = 20
_SCANNED_SESSIONS = 500
_RECHECK = timedelta(seconds=10)
_LASTING = DeniedError, NotFoundError, InvalidError  # a retry would not help


class PipelineJob(queue.Job, frozen=True):
    """It is written before the store's row tells of it, and ends once that row no longer does."""

    key: Key
    uid: str
    pipeline_id: str
    safe_after: datetime

    def store_uid(self) -> str:
        return self.uid

    def run(self, ctx: RequestContext) -> queue.Next | None:
        row = ctx.get(self.key)
        store = store_of(row) if row else None
        pipeline = store and store.uid == self.uid and store.pipelines.get(self.pipeline_id)
        if store and pipeline and self.is_wanted(pipeline):
            return self.go_on(ctx, store, pipeline)
        is_over = ctx.start_time >= self.safe_after
        return None if is_over else queue.Next(self, ctx.now() + _RECHECK)

    def is_wanted(self, pipeline: Pipeline) -> bool:
        return True

    def go_on(self, ctx: RequestContext, store: Store, pipeline: Pipeline) -> queue.Next | None:
        raise NotImplementedError


@queue.register
class SessionJob(PipelineJob, frozen=True, tag=22):
    seconds = JOB_SECONDS

    head_id: str

    def go_on(self, ctx: RequestContext, store: Store, pipeline: Pipeline) -> queue.Next | None:
        try:
            is_done = _extract(ctx, store, pipeline, heads.read(ctx, self.head_id))
        except _LASTING as error:
            names = store.ref.id, type(error).__name__
            logger.error("An idle session of store %s was passed over, for a %s.", *names)
            return None
        return None if is_done else queue.Next(self, ctx.now())


@queue.register
class RunJob(PipelineJob, frozen=True, tag=23):
    seconds = JOB_SECONDS

    number: int
    after: str | None = None  # the last session that it has seen to, in the store's directory
    error: str = ""  # of a session that it had to pass over

    def is_wanted(self, pipeline: Pipeline) -> bool:
        return any(run.number == self.number and not run.end_time for run in pipeline.runs)

    def go_on(self, ctx: RequestContext, store: Store, pipeline: Pipeline) -> queue.Next | None:
        rows = directory.rows(ctx, store.uid, None, self.after, want=100)
        after, failure = None, self.error
        for head, place in islice(directory.live(ctx, rows), _SCANNED_SESSIONS):
            changed = max(
                head.activity_time, head.update_time, head.import_time or head.create_time
            )
            if pipeline.done_until and changed < pipeline.done_until:
                after = place
                continue
            try:
                after = place if _extract(ctx, store, pipeline, head) else after or self.after or ""
            except (BadReplyError, RefusedError, InvalidError) as error:
                after, failure = place, str(error)  # one session must not hold up the others
            except (ModelUnavailableError, UnsupportedError, *_LASTING) as error:
                return self._end(ctx, store, str(error))
            break
        if after is None:
            return self._end(ctx, store, failure)
        return queue.Next(replace(self, after=after or None, error=failure), ctx.now())

    def _end(self, ctx: RequestContext, store: Store, error: str) -> queue.Next | None:
        def change(store: Store) -> Store:
            pipeline = store.pipelines.get(self.pipeline_id)
            if pipeline is None or not self.is_wanted(pipeline):
                return store
            run, *earlier = pipeline.runs
            until = pipeline.done_until if error else run.create_time - GRACE
            runs = replace(run, end_time=ctx.now(), error=error), *earlier
            return store.with_pipeline(replace(pipeline, runs=runs, done_until=until))

        ctx.restart_deadline()
        with suppress(NotFoundError):
            stores.rewrite(ctx, store.ref, change)
        return None


def started(ctx: RequestContext, store: Store, pipeline: Pipeline) -> Pipeline:
    """With a new run, whose job is written now."""
    last = pipeline.runs[0] if pipeline.runs else None
    if last and not last.end_time:
        raise ConflictError(f"Run memory-pipelines/{pipeline.id}/runs/{last.number} is active.")
    run = Run(last.number + 1 if last else 1, ctx.now())
    job = RunJob(store.key, store.uid, pipeline.id, ctx.now() + GRACE, run.number)
    queue.enqueue(ctx, job, ctx.now())
    return replace(pipeline, runs=(run, *pipeline.runs[: _KEPT_RUNS - 1]))


def _extract(ctx: RequestContext, store: Store, pipeline: Pipeline, head: Head) -> bool:
    """False if time ran out. Turns that may not be the actor's go into nobody's memory."""
    lineage = head.lineage or Lineage()  # in a child, the "user" is often the parent's agent
    others = set(lineage.source_actors) - {keys.digest(head.actor_id)}
    is_own = not (head.actor_id == limits.DEFAULT_ACTOR or others or lineage.parent_id)
    if not (is_own and head.is_live(ctx.now()) and head.log.count):
        return True
    requests.check_model(ctx)
    maker = ctx.internal()
    maker.caller = Caller(pipeline.principal, admin=pipeline.admin)
    memory_store = access.require(maker, pipeline.memory_store, Level.WRITE, fresh=True)
    if memory_store.uid != pipeline.memory_uid:
        raise pipeline.memory_store.not_found()
    source, options = (
        requests.source_of(store.ref, head),
        Options(instructions=pipeline.instructions),
    )
    with suppress(ErasedError, ErasingError, SessionNotFoundError):
        task = requests.task_for(ctx, memory_store, head.actor_id, source, options)
        return Extractor(ctx, task, in_job=True).run()
    return True
