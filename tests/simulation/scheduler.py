"""Simulated time, in which tasks take turns, and each server's view of it."""

from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush
from itertools import count

from greenlet import getcurrent, greenlet

from tests.simulation.history import ViolationError
from turnlog.errors import DeadlineError
from turnlog.runtime import Runtime

START = datetime(2030, 1, 1, tzinfo=UTC)


class Crash(BaseException):
    """The process is gone. No handler in the core catches this, and no later call gets out."""


class Task(greenlet):
    attempt = None  # on whose behalf its table calls are made


class Scheduler:
    def __init__(self):
        self.time = 0.0
        self._queue = []
        self._order = count()
        self._tasks = []
        self._stopped = False

    def now(self):
        """The true time, which is also the table's."""
        return START + timedelta(seconds=self.time)

    def later(self, seconds, action):
        heappush(self._queue, (self.time + seconds, next(self._order), action))

    def spawn(self, work, delay=0.0):
        task = Task(work, self._loop)
        self._tasks.append(task)
        self.later(delay, task.switch)

    def sleep(self, seconds):
        if self._stopped:
            raise Crash
        if not self._queue or self.time + seconds < self._queue[0][0]:
            self.time += seconds
        else:
            self.later(seconds, getcurrent().switch)
            self._loop.switch()

    def others_running(self):
        return any(not task.dead and task is not getcurrent() for task in self._tasks)

    def run(self, main):
        """Until `main` returns. Any task's exception ends the run."""
        self._loop = getcurrent()
        self.spawn(main)
        try:
            while not self._tasks[0].dead:
                self.time, _, action = heappop(self._queue)
                action()
        finally:
            self._stopped = True
            for task in self._tasks:
                with suppress(Crash, ViolationError, Exception):  # only the first failure counts
                    task.throw(Crash)


class ProcessRuntime(Runtime):
    def __init__(self, scheduler, chance, skew_seconds):
        self.scheduler = scheduler
        self.chance = chance
        self.skew_seconds = skew_seconds
        self.crashed = False
        self._holders = {}
        self._read_at = self._reading = None

    def now(self):
        if (time := self.scheduler.time) != self._read_at:  # most readings find it unmoved
            self._read_at, self._reading = time, START + timedelta(0, time + self.skew_seconds)
        return self._reading

    def monotonic(self):
        return self.scheduler.time

    def sleep(self, seconds):
        self.scheduler.sleep(seconds)
        if self.crashed:
            raise Crash

    def random(self, size):
        return self.chance.randbytes(size)

    @contextmanager
    def exclusive(self, name, timeout_seconds):
        me, deadline, pause = getcurrent(), self.monotonic() + timeout_seconds, 0.005
        outermost = self._holders.get(name) is not me
        while self._holders.setdefault(name, me) is not me:
            if self.monotonic() >= deadline:
                raise DeadlineError
            self.sleep(pause := min(pause * 2, 2))
        try:
            yield
        finally:
            if outermost:
                del self._holders[name]
