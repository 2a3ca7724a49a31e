"""Running the jobs that are due, in batches. Any number of sweepers may do so at once."""

import math
import traceback
from copy import copy
from dataclasses import dataclass, field
from typing import Literal

from turnlog import limits
from turnlog.core.base import keys, shards
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service, logger
from turnlog.core.base.timing import GRACE
from turnlog.core.jobs import leases, queue
from turnlog.core.jobs.backlog import Backlog, Due
from turnlog.core.jobs.queue import Next
from turnlog.errors import CorruptError, DeadlineError, UnavailableError
from turnlog.log import codec
from turnlog.table.contract import Key, Row, TableError

_BATCH = 100

_Outcome = Next | Literal["failed", "out of time", "not started", "taken"]


@dataclass
class Report:
    ran: int = 0
    failed: int = 0
    behind_seconds: float = 0  # how long the oldest job that is still due has been so
    kinds: dict[str, dict[str, int]] = field(default_factory=dict)  # runs by kind and outcome
    long_jobs_wait: bool = False  # as the pass over the other jobs saw it

    def count(self, kind: str, outcome: Literal["done", "failed"]) -> None:
        self.ran += outcome == "done"
        self.failed += outcome == "failed"
        runs = self.kinds.setdefault(kind, {})
        runs[outcome] = runs.get(outcome, 0) + 1


def sweep(service: Service, seconds: float = math.inf, overtime: float = math.inf) -> Report:
    """Run every job that is due, until `seconds` are up.

    Long jobs, which may take more time than a request, come last. One is started only if it will
    end within `overtime` after those seconds.
    """
    one = _Pass(service, seconds, overtime)
    report = one.run(long=False)
    return one.run(long=True) if report.long_jobs_wait else report


def sweep_some(service: Service, seconds: float, *, long: bool) -> Report:
    """For a host that gives long jobs threads of their own."""
    return _Pass(service, seconds, math.inf).run(long=long)


class _Pass:
    def __init__(self, service: Service, seconds: float, overtime: float) -> None:
        self._service, self._overtime = service, overtime
        self._stop = service.runtime.monotonic() + seconds
        self._report = Report()

    def run(self, *, long: bool) -> Report:
        size = self._service.fan_out if long else _BATCH  # a lease must last until its batch ends
        while True:
            backlog = Backlog(long)
            while self._seconds_left() > 0 and (batch := backlog.take(self._context(), size)):
                self._run_batch(backlog, batch)
            self._report.long_jobs_wait |= backlog.passed_over and not long
            if not (backlog.incomplete and self._seconds_left() > 0):
                break
        for message in () if long else backlog.unreadable.values():
            logger.error("A job cannot be read, and stays queued: %s", message)
            self._report.count("unreadable", "failed")
        ctx = self._context()
        self._report.behind_seconds = 0
        if oldest := next(shards.merged(ctx, shards.every(keys.JOBS), None, want=1), None):
            late = keys.microseconds(ctx.now()) - queue.due_microseconds(oldest.key)
            self._report.behind_seconds = max(late, 0) / 1e6
        return self._report

    def _seconds_left(self) -> float:
        return self._stop - self._service.runtime.monotonic()

    def _context(self) -> RequestContext:
        return RequestContext(self._service, SYSTEM)

    def _run_batch(self, backlog: Backlog, batch: list[Due]) -> None:
        ctx = self._context()
        ctx.prefetch([key for due in batch for key in due.job.reads()])
        ctx.end_within(self._seconds_left())
        outcomes = self._service.each(lambda due: self._run_job(copy(ctx), due), batch)
        ctx = self._context()
        rows: list[Row] = []
        pointers: dict[Key, Row] = {}
        garbage: list[Key] = []
        finished: list[Key] = []
        for due, outcome in zip(batch, outcomes, strict=True):
            row, job = due
            if outcome == "not started":
                backlog.put_back(due)
            elif outcome == "out of time":
                rows.append(row._replace(tag=queue.UNCLAIMED))
                backlog.incomplete = True
            elif outcome == "failed":
                rows.append(leases.backed_off(ctx, row))
                self._report.count(type(job).__name__, "failed")
            elif isinstance(outcome, Next):
                self._report.count(type(job).__name__, "done")
                garbage += outcome.garbage
                if outcome.job:
                    rows.append(queue.row_at(outcome.due, queue.name_of(row.key), outcome.job))
                    backlog.incomplete |= outcome.due <= ctx.now()
                    if (owner := outcome.job.ends_with()) and outcome.due > ctx.now() + GRACE:
                        pointer = queue.pointer_to(owner, rows[-1].key)
                        pointers[pointer] = Row(pointer, codec.encode(None), ctx.runtime.name())
                    if rows[-1].key == row.key:
                        continue
                if owner := job.ends_with():
                    garbage.append(queue.pointer_to(owner, row.key))
                finished.append(row.key)
        # In this order, a crash between two calls leaves a job that does the rest again.
        ctx.put_many(guards := [queue.pointer_job(ctx, row) for row in pointers.values()])
        ctx.put_many(list(pointers.values()))
        ctx.put_many(list({row.key: row for row in rows}.values()))
        ctx.delete_many(list(dict.fromkeys(garbage)))
        ctx.delete_many([*finished, *(row.key for row in guards)])

    def _run_job(self, ctx: RequestContext, due: Due) -> _Outcome:
        row, job = due
        if ctx.seconds_left() <= 0:
            return "not started"
        if job.seconds > max(limits.REQUEST_SECONDS, self._seconds_left() + self._overtime):
            return "taken"  # by a later pass
        try:
            if not leases.claim(ctx, row, job.seconds):
                return "taken"
            return job.run(ctx) or Next(None)
        except DeadlineError:
            return "out of time"
        except Exception as error:
            # Any other error's text may quote a caller's content.
            is_safe = isinstance(error, TableError | CorruptError | UnavailableError)
            cause = str(error) if is_safe else "".join(traceback.format_tb(error.__traceback__))
            names = type(job).__name__, leases.failures(row) + 1, type(error).__name__
            logger.error("%s failed on try %d with %s, and will be retried: %s", *names, cause)
            return "failed"
