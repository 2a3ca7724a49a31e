"""The judge: told of each write that lands and each reply, it keeps the plain models in step."""

from collections import defaultdict

from tests.simulation.history import Timeline, moment, require
from tests.simulation.lease_model import LeaseModel
from tests.simulation.memory_model import MemoryModel
from tests.simulation.session_model import SessionModel
from tests.simulation.shared_model import SharedModel
from tests.simulation.store_requests import CreateStore, DeleteStore, Erase
from tests.simulation.trail_model import TrailModel
from turnlog.cache import Cache
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Kind, store_of
from turnlog.core.base import keys
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.keys import Namespace
from turnlog.core.base.service import Service
from turnlog.core.streams import erasure_lock
from turnlog.core.streams.head import Phase, head_of
from turnlog.errors import ConflictError, NotFoundError, UnavailableError

_PUBLIC = {erasure_lock.ErasingError: ConflictError}


class Model:
    def __init__(self, scheduler, storage, runtime, seen):
        self.scheduler = scheduler
        self.store = Timeline()  # its UID
        self.deleted_at = {}
        self.locks = defaultdict(Timeline)  # by store and actor: whether an erasure is under way
        self.erasures = defaultdict(list)  # by store and actor: the attempts that were complete
        self.sessions = SessionModel(self)
        self.memory = MemoryModel(self)
        self.shared = SharedModel(self)
        self.leases = LeaseModel(scheduler, seen)
        self.written_seconds = 0  # when a stream last changed, other than to end
        self.trail = TrailModel()
        self.deadlines = defaultdict(set)  # all that a stream or its entries had, by incarnation
        self.calm = False  # no fault is injected any more, and the indexes have caught up
        self._direct = Service(storage, runtime, blocks=Cache(0))

    def direct(self):
        """A call that reads the rows as they are at this instant."""
        return RequestContext(self._direct, SYSTEM)

    def heads(self):
        sessions = [session.head for session in self.sessions.live()]
        return [*sessions, *self.memory.heads(), *self.shared.heads()]

    def expiring(self):
        held = [*self.sessions.live(), *self.memory.timelines[self.store.value].value]
        return [each for each in held if each.expire_time]

    def row_changed(self, key, old, new, condition, attempt):
        family = key.partition.partition("#")[0]
        if family == "h":
            head = head_of(new or old)
            if head.phase is not Phase.DELETING:
                self.written_seconds = self.scheduler.time
            parts = {Namespace.MEMORY: self.memory, Namespace.SHARED_STATE: self.shared}
            part = parts.get(Namespace.of(head.namespace), self.sessions)
            part.head_changed(head.id, keys.store_uid(head.namespace), new and head, attempt)
        elif family == keys.JOBS:
            self.leases.row_changed(key, new, attempt, condition)
        elif family == keys.AUDIT:
            self.trail.row_changed(key, attempt)
        elif family == "e" and new:
            self.memory.id_claimed(key, new, attempt)
        elif family == "x":
            self._lock_changed(key, erasure_lock.is_locked(new), attempt)
        elif family == Kind.SESSIONS and new:
            self._store_changed(store_of(new), attempt)

    def replied(self, attempt, reply):
        self._check_store(attempt)
        attempt.request.check_reply(self, attempt, reply)
        attempt.request.answered_at = min(attempt.request.answered_at, moment())

    def refused(self, attempt, error):
        """Any error but "outcome unknown" says that the attempt changed nothing."""
        attempt.refusal = error
        require(not attempt.committed, "A request took effect, and was refused.", attempt, error)
        attempt.request.refused(self, attempt)
        if isinstance(error, UnavailableError):
            return
        self._check_store(attempt)
        allowed = set(attempt.request.refusals(self, attempt))
        if attempt.uid is None and None in self.store.since(attempt.started):
            allowed.add(NotFoundError)
        kind = _PUBLIC.get(type(error), type(error))
        require(kind in allowed, "The model never gave this error.", attempt, error, allowed)

    def may_wipe(self, uid, actor, born):
        """Whether something of this actor's, made at that moment, may be removed unasked."""
        return uid in self.deleted_at or any(self.locks[uid, actor].since(born))

    def erased_since(self, uid, actor, born):
        return any(born < attempt.started for attempt in self.erasures[uid, actor])

    def _check_store(self, attempt):
        gone = self.deleted_at.get(attempt.uid, attempt.start_seconds)
        stale = attempt.start_seconds - gone > access.CACHE_SECONDS
        require(not stale, "A deleted store was still served.", attempt)

    def _store_changed(self, store, attempt):
        before = self.store.value
        kind = DeleteStore if store.deleted else CreateStore
        asked = isinstance(attempt.request, kind) and before == (
            store.uid if store.deleted else None
        )
        require(asked, "The store changed unasked.", attempt)
        attempt.commits(store.uid)
        self.store.set(None if store.deleted else store.uid)
        if store.deleted:
            self.deleted_at[store.uid] = self.scheduler.time

    def _lock_changed(self, key, erasing, attempt):
        place = key.partition.split("#")[1], key.sort
        if erasing:
            asked = isinstance(attempt.request, Erase) and attempt not in self.erasures[place]
            require(asked and not attempt.refusal, "An erasure began unasked.", attempt)
            attempt.committed = True
        self.locks[place].set(erasing and moment())
