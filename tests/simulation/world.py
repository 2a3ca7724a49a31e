"""One schedule: servers, clients and sweepers under faults, then a calm in which all is checked."""

import math
from collections import Counter
from contextlib import suppress
from functools import lru_cache, partial
from random import Random
from types import SimpleNamespace

from greenlet import getcurrent

from tests.simulation import leftovers, settings
from tests.simulation.history import Attempt, ViolationError, moment, require
from tests.simulation.memory_model import GetEntry, ListEntries
from tests.simulation.model import Model
from tests.simulation.network import Connection
from tests.simulation.restoring import Backup
from tests.simulation.scheduler import Crash, ProcessRuntime, Scheduler
from tests.simulation.session_reads import ListSessions, Read
from tests.simulation.settings import Weather
from tests.simulation.storage import Storage
from tests.simulation.workload import LONGEST_LIFE_SECONDS, MIXES, Workload
from turnlog.api import endpoint
from turnlog.cache import Cache
from turnlog.core import sweeper
from turnlog.core.auth import access, audit
from turnlog.core.base import keys
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.idempotency import IdempotencyKey
from turnlog.core.base.service import Service, logger
from turnlog.core.base.timing import GRACE
from turnlog.core.memory import commits
from turnlog.core.sessions import append_groups
from turnlog.errors import OutcomeUnknownError, TurnlogError, UnavailableError, UnfinishedError
from turnlog.log import codec
from turnlog.table import deadline
from turnlog.table.contract import TableError

_GAPS_SECONDS = (0.3, 2, 10, 30, 59, 170, 181, 185, 200)  # around cache ages, deadlines and jobs
_LAST_SWEEPS = 10
_HOUR = 3600
# These save time, and change no result: the functions are pure, and no call takes real time.
_PURE = (keys, "digest"), (keys, "head"), (keys, "head_id"), (codec, "decompress")
_SHORT_CUTS = [
    *((owner, name, lru_cache(1000)(getattr(owner, name))) for owner, name in _PURE),
    (deadline, "within", lambda _, call, /, *args, **options: call(*args, **options)),
]


class ScheduleError(AssertionError):
    """Its cause is the violation."""


def run(seed, mutation=(), show=None):
    """Returns how often each fault and each kind of reply occurred."""
    world = World(seed, show)
    try:
        world.play(world.storm, mutation)
    except (Exception, ViolationError) as error:
        raise ScheduleError(
            f"Seed {seed} ({world.mix}): {type(error).__name__}: {error}\n"
            f"Replay it with: python -m tests.simulation --seed {seed}"
        ) from error
    return world.seen


def mix_of(seed):
    return list(MIXES)[seed % len(MIXES)]


def _noting_store(model, require_store, *args, **options):
    store, attempt = require_store(*args, **options), getcurrent().attempt
    if attempt.request is None:
        return store
    if attempt.request.uid not in (None, store.uid):
        raise Crash  # a key counts within one store, so no resend goes on to its successor
    attempt.uid = attempt.request.uid = store.uid
    attempt.request.admitted(model, attempt)
    return store


def _noting_append(model, kind, *fields):
    waiting = kind(*fields)
    model.sessions.waiting[waiting] = getcurrent().attempt
    return waiting


class World:
    def __init__(self, seed, show=None):
        self.chance = chance = Random(seed)
        self.mix = mix_of(seed)
        self.seen = Counter()
        self.scheduler, self.weather = Scheduler(), Weather.pick(chance)
        self.storage = Storage(self.scheduler, chance, self.weather, self._row_changed)
        true_clock = ProcessRuntime(self.scheduler, None, 0)
        self.model = Model(self.scheduler, self.storage, true_clock, self.seen)
        real_sizes = chance.random() < 0.05
        self.sizes = [] if real_sizes else [*settings.SMALL_SIZES]
        self.sizes += settings.SHORT_MEMORY if not real_sizes and chance.random() < 0.3 else ()
        self.seen["real sizes"] += real_sizes
        self._workload = Workload(self.mix, chance, self.model, real_sizes)
        self.skew = chance.choice((0, 1, settings.SKEW_SECONDS))
        self._servers = [self._boot(server) for server in range(chance.randint(2, 3))]
        self.requests, self._show, self._backup = [], show, None

    def play(self, script, mutation=()):
        def main():
            script()
            self._calm()

        spy = access, "require", partial(_noting_store, self.model, access.require)
        line = append_groups, "Waiting", partial(_noting_append, self.model, append_groups.Waiting)
        spies = [spy, line, *self.model.leases.spies(), *_SHORT_CUTS]
        spies += [
            (audit, "begin_all", partial(self.model.trail.noting_authors, audit.begin_all)),
            (commits, "_append", partial(self.model.memory.noting_group, commits._append)),
        ]
        with settings.patched([*self.sizes, *mutation, *spies, (logger, "disabled", True)]):
            self.scheduler.run(main)

    def storm(self):
        stormy = vars(self.weather).copy()
        self.weather.clear()
        for request in self._workload.opening():
            self._ask(request)
        vars(self.weather).update(stormy)
        bursts = self.chance.randint(2, 4)
        backed_up = self.chance.randrange(bursts * 3)  # in one schedule of three
        for burst in range(bursts):
            if burst == backed_up:
                self.scheduler.later(self.chance.choice((0, 0.1, 0.3, 1)), self.back_up)
            self._burst()
            self.scheduler.sleep(self.chance.choice(_GAPS_SECONDS))
        while self.scheduler.others_running():
            self.scheduler.sleep(10)

    def back_up(self):
        self._backup = Backup(self)
        self.trace(Attempt(None, ProcessRuntime(self.scheduler, None, 0), "-"), "takes a backup")

    def begin_reapplying(self, runtime):
        attempt = getcurrent().attempt = Attempt(None, runtime, len(self._servers), restoring=True)
        self.trace(attempt, "restores the backup")

    def trace(self, attempt, *what):
        if self._show:
            self._show(self.scheduler.time, attempt, *what)

    def _burst(self):
        for _ in range(self.chance.randint(2, 4)):
            self.scheduler.spawn(self._client, self.chance.random() * 0.1)
        for _ in range(self.chance.choice((0, 1, 1, 2))):
            self.scheduler.spawn(self._sweep, self.chance.random() * 0.1)

    def _client(self):
        for _ in range(self.chance.choice((2, 3, 4, 8))):
            if request := self._workload.next():
                self._ask(request, self.chance.random() < 0.5)
            else:
                self._sweep()

    def _ask(self, request, keyed=False, server=None):
        self._prepare(request, keyed)
        resend = partial(self._resend, request)
        if request.keyed and self.chance.random() < 0.15:  # the client gives up waiting
            self.scheduler.spawn(resend, self._pause())
        answered = self._try(request, None, server)
        if request.keyed and not answered:
            for _ in range(2):
                self.scheduler.sleep(self._pause())
                if resend():
                    break
        return answered

    def _prepare(self, request, keyed):
        request.number, request.started = len(self.requests), moment()
        self.requests.append(request)
        request.keyed, request.sent_seconds = keyed and request.can_be_keyed, self.scheduler.time

    def _pause(self):
        return self.chance.random() * self.chance.choice((0.02, 0.3, 1, settings.RESEND_SECONDS))

    def _resend(self, request, server=None):
        self.seen["keyed resend"] += 1
        return self._try(request, self.scheduler.time - request.sent_seconds, server)

    def _try(self, request, resent_after, server=None):
        """Whether the client got a final answer."""
        service, attempt = self._begin(request, server, resent_after is not None)
        once = IdempotencyKey(b"%d" % request.number, b"", resent_after) if request.keyed else None
        call = RequestContext(service, SYSTEM, once)
        call.attempt = attempt
        try:
            reply = request.send(call)
        except Crash:
            self.trace(attempt, "crashes")
            return False
        except (TurnlogError, TableError) as error:
            return self._failed(attempt, endpoint._explained(error, call, ""))
        self.trace(attempt, "succeeds")
        self.seen[type(request).__name__] += 1
        self.model.replied(attempt, reply)
        return True

    def _failed(self, attempt, error):
        self.trace(attempt, "fails", error)
        self.seen[type(error).__name__] += 1
        if isinstance(error, OutcomeUnknownError | UnfinishedError):
            return False
        self.model.refused(attempt, error)
        return not isinstance(error, UnavailableError)

    def _sweep(self, server=None):
        service, _ = self._begin(None, server)
        with suppress(Crash, TableError, UnavailableError):
            return sweeper.sweep(service, 120)

    def _begin(self, request, server=None, resent=False):
        server = self.chance.randrange(len(self._servers)) if server is None else server
        service = self._server(server)
        attempt = getcurrent().attempt = Attempt(request, service.runtime, server, resent)
        self.trace(attempt, "begins" if request else "sweeps", request)
        return service, attempt

    def _server(self, server):
        if self._servers[server].runtime.crashed:
            self._servers[server] = self._boot(server)
        return self._servers[server]

    def _boot(self, server):
        skew = self.skew * self.chance.choice((-0.5, 0.5, self.chance.random() - 0.5))
        runtime = ProcessRuntime(self.scheduler, self.chance, skew)
        blocks = Cache(self.chance.choice((0, 3000, 1 << 26, 1 << 26)))
        connection = Connection(self, runtime, self.chance.choice((0.005, 0.005, 0.005, 0.2)))
        background = SimpleNamespace(submit=partial(self._after_reply, runtime, server))
        background = self.chance.choice((None, background, background, background))
        return Service(connection, runtime, blocks=blocks, background=background)

    def _after_reply(self, runtime, server, work):
        def task():
            getcurrent().attempt = Attempt(None, runtime, server)
            self.seen["background work"] += 1
            with suppress(Crash):
                work()

        self.scheduler.spawn(task, self.chance.random() * self.chance.choice((0, 0, 0.1, 70)))

    def _row_changed(self, *change):
        self.seen["reaped"] += change[-1] is None
        try:
            self.model.row_changed(*change)
        except TurnlogError as error:  # which the core would take for one of its own
            raise ViolationError(f"What was committed cannot be read.\n  {change[-1]}") from error

    def _calm(self):
        self.weather.clear()
        self.scheduler.sleep(settings.LATE_SECONDS + settings.INDEX_LAG_SECONDS)
        self.model.calm = True
        self._sweep_up(_HOUR)
        self.model.sessions.check_owners()
        leftovers.check(self.model, self.storage)
        if self._backup:
            self._backup.restore_and_check()
        for request, server in self._last_reads():
            require(self._ask(request, server=server), "A read failed in the calm.", request)
        if self._jobs_due(math.inf) or self.model.expiring():
            self.scheduler.sleep(LONGEST_LIFE_SECONDS)
            self._sweep_up(math.inf)
            require(not self.model.expiring(), "A deadline was missed.", self.model.expiring())
            leftovers.check(self.model, self.storage)

    def _sweep_up(self, horizon_seconds):
        for _ in range(_LAST_SWEEPS):
            if not self._jobs_due(horizon_seconds):
                return
            self.scheduler.sleep(GRACE.seconds + settings.SKEW_SECONDS + 1)
            require(not self._sweep().failed, "A job failed though the table was well.")
        require(not (due := self._jobs_due(horizon_seconds)), "The sweeper never finishes.", due)

    def _jobs_due(self, within_seconds):
        horizon = keys.microseconds(self.scheduler.now()) + within_seconds * 10**6
        queued = (row.key for row in self.storage.scan() if row.key.partition.startswith("j#"))
        return [key for key in queued if int(key.sort.partition(".")[0], 16) < horizon]

    def _last_reads(self):
        entries = self.model.memory.timelines[self.model.store.value].value
        for server in range(len(self._servers)):
            for session in self.model.sessions.live():
                yield Read(session.name, with_state=True), server
            for actor_id in sorted({entry.actor_id for entry in entries}):
                yield ListEntries(actor_id), server
        yield from ((GetEntry(entry.id), None) for entry in entries)
        yield ListSessions(by_activity=self.chance.random() < 0.5), None
