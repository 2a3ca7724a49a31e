"""A job is run only by a sweeper that has claimed it, and rests after a claim or a failure.

A plain write of its row ends the rest, since a job is safe to run twice, and such a write may be
late. A sweeper's own write after a failure is the one that starts the back-off.
"""

from datetime import timedelta
from functools import partial, partialmethod

from greenlet import getcurrent

from tests.simulation.history import require
from turnlog.core.jobs import queue
from turnlog.errors import DeadlineError

_LEAST_BACK_OFF = timedelta(seconds=5)


class LeaseModel:
    def __init__(self, scheduler, seen):
        self._scheduler, self._seen = scheduler, seen
        self._rows = {}  # by the identity of a decoded job: its key, and the job to keep it alive
        self._claims = set()  # pairs of key and attempt, each good for one run
        self._holders = {}  # by key: the attempt whose claim was the last write
        self._leased_until = {}  # by key, in true seconds
        self._failed_at = {}  # by key and attempt, on the attempt's clock
        self._resting_until = {}

    def spies(self):
        runs = [(kind, "run", partialmethod(_run, self, kind.run)) for kind in queue.KINDS.values()]
        return [(queue, "decode", partial(self._decoded, queue.decode)), *runs]

    def row_changed(self, key, row, attempt, condition):
        leased_until = self._leased_until.pop(key, None)
        resting_until = self._resting_until.pop(key, None)
        if row and condition:
            early = leased_until and self._scheduler.time < leased_until
            require(not early, "A job was taken while its lease lasted.", key)
            early = resting_until and attempt.runtime.now() < resting_until
            require(not early, "A job that failed was retried at once.", key)
            self._seen["lease run out"] += bool(leased_until)
            self._seen["backed off"] += bool(resting_until)
            self._claims.add((key, attempt))
        elif row and (failed_at := self._failed_at.pop((key, attempt), None)):
            self._resting_until[key] = failed_at + _LEAST_BACK_OFF
        self._holders[key] = attempt if row and condition else None

    def running(self, job, run, ctx):
        (key, _), attempt = self._rows[id(job)], getcurrent().attempt
        if attempt.restoring:
            return run(job, ctx)
        require((key, attempt) in self._claims, "A job ran without a lease.", key)
        self._claims.remove((key, attempt))
        self._failed_at.pop((key, attempt), None)
        if self._holders[key] is attempt:
            self._leased_until[key] = self._scheduler.time + ctx.seconds_left()
        try:
            return run(job, ctx)
        except Exception as error:
            if not isinstance(error, DeadlineError):
                self._failed_at[key, attempt] = attempt.runtime.now()
            raise

    def _decoded(self, decode, row):
        job = decode(row)
        self._rows[id(job)] = row.key, job
        return job


def _run(job, leases, run, ctx):
    return leases.running(job, run, ctx)
