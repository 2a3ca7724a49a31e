"""A backup taken in the storm is restored in the calm, and the final audit trail is reapplied.

Every acknowledged removal must be repeated, and all that nothing removed must stay. Reapplying
compares times from different servers, so either check leaves out a removal that the clocks cannot
tell apart from the writes before the backup, or an erasure from a transfer to its actor.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

from tests.simulation.history import moment, require
from tests.simulation.memory_model import DeleteEntry, EntryRequest
from tests.simulation.network import Connection
from tests.simulation.scheduler import ProcessRuntime
from tests.simulation.session_changes import Change, Delete
from tests.simulation.shared_model import PREFIXES
from tests.simulation.storage import Storage
from tests.simulation.store_requests import STORE_REF, DeleteStore, Erase
from tests.simulation.transfers import Transfer, TransferEntry
from tests.simulation.workload import LABEL
from turnlog.core import sweeper
from turnlog.core.admin.restore.inventory import Inventory
from turnlog.core.admin.restore.plan import reapply
from turnlog.core.auth.store_record import store_of
from turnlog.core.base import keys
from turnlog.core.base.service import Service
from turnlog.core.sessions import shared_state
from turnlog.core.sessions.shared_values import APP_OWNER


class Fact(NamedTuple):
    kind: str
    holder: str  # a session's incarnation, an entry's ID, or the digest of a key's owner
    key: str = ""
    label: bytes = b""


def _facts(kind, holder, pairs):
    return {Fact(kind, holder, key, label) for key, data in pairs for label in LABEL.findall(data)}


def _of_session(incarnation, items, state):
    own = _facts("item", incarnation, (("", data) for _, data in items))
    return {Fact("session", incarnation), *own, *_facts("state", incarnation, state.items())}


def _of(session):
    return _of_session(session.head.incarnation, session.items, session.state) if session else set()


def _of_entry(entry):
    return _facts("entry", entry.id, [("", entry.content.encode())])


def _held(model):
    """Each fact, with its actor's digest and its deadline."""
    uid, held = model.store.value, {}
    for session in model.sessions.live():
        if session.head.namespace == uid:
            held |= dict.fromkeys(
                _of(session), (keys.digest(session.actor_id), session.expire_time)
            )
    for entry in model.memory.timelines[uid].value:
        held |= dict.fromkeys(_of_entry(entry), (keys.digest(entry.actor_id), entry.expire_time))
    for (store, owner), timeline in model.shared.timelines.items():
        if store == uid:
            held |= dict.fromkeys(_facts("shared", owner, timeline.value.items()), (owner, None))
    return held


class Backup:
    def __init__(self, world):
        self._world, self._model = world, (model := world.model)
        self._rows, self._held, self._uid = (
            list(world.storage.scan()),
            _held(model),
            model.store.value,
        )
        self._moment, self._seconds = moment(), world.scheduler.time
        self._names = {each.head.incarnation: each.name for each in model.sessions.live()}
        self._lines = {
            each.head.incarnation: (each.head.incarnation, *each.ancestors)
            for each in model.sessions.live()
        }
        self._named = set()  # what reapplying has said that it kept
        self._written_seconds = model.written_seconds

    def restore_and_check(self):
        world, model = self._world, self._model
        storage, service = self._restored()
        outcomes = list(reapply(service, model.trail.records(world.storage).values()))
        self._named = {name.rpartition("/")[2] for each in outcomes for name in each.kept}
        shown, final = self._shown(storage, service), _held(model)
        requests = [each for each in world.requests if each.uid == self._uid]
        for request in requests:
            if request.answered and request.sent_seconds > self._written_seconds + world.skew:
                removed = self._removed_by(request)
                world.seen["reapplied"] += bool(removed)
                back = sorted(removed & shown)
                require(not back, "An acknowledged removal was not repeated.", request, back)
        require(not sweeper.sweep(service).failed, "A job failed in the restored table.")
        shown, now = self._shown(storage, service), service.runtime.now()
        unclear = [each for each in requests if self._overlaps(each)]
        misdated = {
            each.detail
            for each in self._records("session.transfer")
            if each.outcome == "done" and self._is_close(each, before=False)
        }
        lost = [
            fact
            for fact, (actor, deadline) in self._held.items()
            if fact in final and fact not in shown and not (deadline and deadline <= now)
            if not any(_may_reach(request, fact, actor) for request in unclear)
            if not self._is_being_erased(actor)
            if misdated.isdisjoint(self._lines.get(fact.holder, ()))
        ]
        require(not lost, "Reapplying removed what no request had.", sorted(lost))

    def _restored(self):
        world = self._world
        weather = replace(world.weather, reaping_lag_seconds=None)
        storage = Storage(world.scheduler, world.chance, weather, lambda *change: None)
        for row in self._rows:
            storage.write(row.key, row, None, None)
        elsewhere = SimpleNamespace(**vars(world) | {"storage": storage, "trace": world.trace})
        runtime = ProcessRuntime(world.scheduler, world.chance, 0)
        world.begin_reapplying(runtime)
        return storage, Service(Connection(elsewhere, runtime, 0), runtime)

    def _shown(self, storage, service):
        store, shown = store_of(row) if (row := storage.get(STORE_REF.key)) else None, set()
        if store is None or store.deleted:
            return shown
        found = Inventory(Service(storage, service.runtime))
        for head in found.heads(store.uid, None):
            shown |= _of_session(
                head.incarnation, *self._model.sessions.contents(head, found.ctx())
            )
        for entry in found.entries(store, None):
            shown |= _of_entry(entry)
        for owner in found.state_owners(store, None):
            values = shared_state.load(found.ctx(), store.uid, owner).values.plain()
            shown |= _facts("shared", owner, values.items())
        return shown

    def _removed_by(self, request):
        held, model = self._held, self._model
        if isinstance(request, DeleteStore):
            return set(held)
        if isinstance(request, Erase):
            return self._erased_by(request)
        if isinstance(request, EntryRequest):
            gone = request.removed and not isinstance(request, TransferEntry)
            return _of_entry(request.removed) & held.keys() if gone else set()
        if isinstance(request, Delete):
            ended = {each for each, by in model.sessions.deleted_by.items() if by is request}
            return {fact for fact in held if fact.holder in ended}
        owners, removed, unset = [keys.digest(APP_OWNER)], set(), _unset_by(request)
        if not isinstance(request, Change):
            owners.append(keys.digest(getattr(request, "actor_id", None) or ""))
        elif request.effect and not isinstance(request, Transfer):
            before, after = request.effect
            owners += after.head.incarnation, keys.digest(after.actor_id)
            removed = {fact for fact in _of(before) - _of(after) if fact.kind == "item"}
            # An own key that was gone already is left to the record of whoever removed it.
            unset = {k for k in unset if k.startswith(PREFIXES) or (before and k in before.state)}
        return {f for f in held if f in removed or (f.holder in owners and f.key in unset)}

    def _erased_by(self, request):
        """With what was given to the actor between the backup and the erasure."""
        model, actor = self._model, keys.digest(request.actor_id)
        if not any(attempt.request is request for attempt in model.erasures[self._uid, actor]):
            return set()
        given = {
            incarnation: keys.digest(session.actor_id) if session.born < request.started else None
            for incarnation, session in model.sessions.given.items()
        }
        moved = {
            fact: keys.digest(copy.actor_id) if by.answered_at < request.started else None
            for original, (copy, by) in model.memory.moved.items()
            for fact in _of_entry(original)
        }
        doubtful = self._doubtful(request)
        return {
            fact
            for fact, (owner, _) in self._held.items()
            if self._names.get(fact.holder, fact.holder) not in doubtful
            if moved.get(fact, given.get(fact.holder, owner)) == actor
        }

    def _doubtful(self, request):
        """What reapplying may name instead: the trail cannot say whose it was at the erasure."""
        actor = keys.digest(request.actor_id)
        unclear = {
            each.subject
            for each in self._records("session.transfer", "entry.transfer")
            if each.outcome == "unknown"
            or (each.actor == actor and self._is_close(each, before=True))
        }
        return {name for name in self._named if keys.digest(name) in unclear}

    def _is_close(self, transfer, *, before):
        """Whether the clocks put its new owner's last erasure that close to it, on that side."""
        times = (each.time for each in self._records("actor.erase") if each.actor == transfer.actor)
        gap = (max(times, default=keys.EPOCH) - transfer.time).total_seconds()
        return 0 <= (-gap if before else gap) <= self._world.skew

    def _records(self, *actions):
        records = self._model.trail.records(self._world.storage).values()
        return [each for each in records if each.action in actions and each.outcome != "refused"]

    def _overlaps(self, request):
        """It was not over by the backup, and the clocks cannot say that it came after."""
        started = request.sent_seconds <= self._seconds + self._world.skew
        return started and request.took_effect() and not request.answered_at < self._moment

    def _is_being_erased(self, actor):
        return self._model.locks[self._uid, actor].since(self._moment)[0]


def _unset_by(request):
    return {key for key, value in getattr(request, "delta", {}).items() if value is None}


def _may_reach(request, fact, actor):
    if isinstance(request, Erase):
        return keys.digest(request.actor_id) == actor
    if isinstance(request, Delete):
        return fact.kind in ("session", "item", "state")
    if isinstance(request, DeleteEntry):
        return request.id == fact.holder
    return isinstance(request, DeleteStore) or fact.key in _unset_by(request)
