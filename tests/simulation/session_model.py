"""Sessions as plain values, and the reasons for which one may begin, change or end."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from msgspec import structs

from tests.simulation.history import Timeline, moment, require
from tests.simulation.settings import SKEW_SECONDS
from turnlog.core.base import keys
from turnlog.core.sessions import item_ids, state
from turnlog.core.streams import heads
from turnlog.core.streams.head import Head, Phase
from turnlog.limits import DEFAULT_ACTOR
from turnlog.log.reader import Reader


@dataclass(frozen=True, kw_only=True)
class Session:
    name: str
    actor_id: str
    note: str  # its metadata
    begun: int  # when the attempt started that gave it its actor
    born: int  # for an actor's fork of their own session, when the source was
    items: tuple = ()  # pairs of position and data
    state: dict = field(default_factory=dict)
    ancestors: tuple = ()  # incarnations, from its parent upwards
    expire_time: datetime | None = None
    sliding_seconds: float | None = None
    truncations: int = 0
    head: Head = field(default=None, repr=False)  # for what the server picks: IDs and revisions

    @property
    def parent(self):
        return next(iter(self.ancestors), None)

    def shown_by(self, reply):
        """Its time of creation tells it from other sessions of its ID."""
        mine = self.head.create_time, self.actor_id, {"note": self.note}, self.expire_time
        told = reply.create_time, reply.actor_id, reply.raw_metadata, reply.expire_time
        return mine == told and self.counted_by(reply)

    def counted_by(self, reply):
        return (self.head.revision, len(self.items)) == (reply.revision, reply.item_count)

    def listed(self):
        """Pairs of item ID and data."""
        return tuple((self.place(position)[2], data) for position, data in self.items)

    def place(self, position):
        return self.head.incarnation, position, item_ids.item_id(self.head, position)

    def expiring(self, expiry, head, attempt):
        """With the head's deadline, if that is `expiry` counted from within the attempt."""
        if expiry.ttl_seconds is None:
            return replace(self, expire_time=None, sliding_seconds=None)
        start = head.expire_time and head.expire_time - timedelta(seconds=expiry.ttl_seconds)
        fits = start and attempt.start_clock <= start <= attempt.runtime.now()
        require(fits, "The deadline is not the one asked for.", attempt, head.expire_time)
        return replace(self, expire_time=head.expire_time, sliding_seconds=expiry.sliding_seconds)

    def active(self, head, attempt):
        if self.sliding_seconds is None:
            return self
        life = timedelta(seconds=self.sliding_seconds)
        earliest = max(self.expire_time, attempt.start_clock + life)
        latest = attempt.runtime.now() + life + timedelta(seconds=SKEW_SECONDS)
        require(earliest <= head.expire_time <= latest, "The deadline did not slide.", attempt)
        return replace(self, expire_time=head.expire_time)


class SessionModel:
    def __init__(self, model):
        self._model = model
        self.timelines = defaultdict(Timeline)  # by head ID
        self.deleted_by = {}  # incarnation: the request that must also end its children
        self.given = {}  # by incarnation: the session just after its transfer
        self.wholly_given = set()  # those of them whose transfers were acknowledged
        self._cascading = set()  # incarnations whose children may be ended
        self._erased = {}  # actors, by incarnation
        self._applied = defaultdict(list)
        self.waiting = {}  # each append that a group might take, with its attempt
        self._commits = {}  # by head ID

    def timeline(self, uid, name):
        return self.timelines[keys.head_id(uid or "", keys.digest(name))]

    def seen_by(self, attempt, name, since=None):
        """Each value, None for no session, that the attempt may have acted on."""
        values = self.timeline(attempt.uid, name).since(since or attempt.started)
        return [s for s in values if s is None or since or not attempt.must_see_expired(s)]

    def live(self):
        return [timeline.value for timeline in self.timelines.values() if timeline.value]

    def throughout(self, attempt):
        """The sessions that were there for all of the attempt, as they are now."""
        for timeline in self.timelines.values():
            values = timeline.since(attempt.started)
            steady = all(s and not attempt.may_see_expired(s) for s in values)
            if steady and values[0].head.namespace == attempt.uid:
                yield values[-1]

    def contents(self, head, call=None):
        call = call or self._model.direct()
        reader = Reader(call, head.log)
        items = reader.filled(list(reader.items()))
        return tuple((item.position, item.data) for item in items), state.own(call, head)

    def head_changed(self, head_id, uid, head, attempt):
        timeline = self.timelines[head_id]
        before, live = timeline.value, head and head.phase is Phase.LIVE
        if before and not (live and head.incarnation == before.head.incarnation):
            self._end(uid, before, head, attempt)
            timeline.set(before := None)
        if live and before and head.actor_id != before.actor_id:
            timeline.set(self._transfer(uid, before, head, attempt))
        elif live and (before is None or head.revision != before.head.revision):
            is_group = before and head.commits > self._commits[head_id] + 1
            for step in self._steps(before.head, head) if is_group else [(head, attempt)]:
                timeline.set(self._change(timeline.value, *step))
        if live and before is None:
            self.check_forks_told(self.wholly_given)
        self._commits[head_id] = head and head.commits
        if head is None and attempt is None:
            for request in self._applied.pop(head_id, ()):
                request.may_repeat = True  # the table's TTL took the memory of their keys

    def check_children_ended(self, request=None):
        for session in self.live():
            for deleter in filter(None, map(self.deleted_by.get, session.ancestors)):
                left = deleter.force and request in (None, deleter)
                require(not left, "A child outlived its deleted parent.", session, deleter)

    def check_children_erased(self, actor_id=None):
        """Even those that a transfer had not reached yet."""
        for session in self.live():
            left = session.parent in self._erased and actor_id in (
                None,
                self._erased[session.parent],
            )
            require(not left, "A child outlived its erased parent.", session)

    def check_owners(self):
        owners = {session.head.incarnation: session.actor_id for session in self.live()}
        for session in self.live():
            same = owners.get(session.parent, session.actor_id) == session.actor_id
            require(same, "A child has another actor than its parent.", session)
        self.check_forks_told(self.given)

    def check_forks_told(self, incarnations):
        """Of these sessions' transfers, so that the new owner's erasure would name them."""
        for fork in (s for s in self.live() if s.head.lineage and s.head.lineage.source_id):
            source = self.timeline(fork.head.namespace, fork.head.lineage.source_id).value
            if source and source.head.incarnation in incarnations:
                lineage = heads.read(self._model.direct(), fork.head.id).lineage
                named = keys.digest(fork.actor_id), *lineage.source_actors
                told = keys.digest(source.actor_id) in named or source.head.origin != lineage.origin
                require(told, "A fork does not name its source's new owner.", fork)

    def _transfer(self, uid, before, head, attempt):
        request, above = attempt.request, filter(None, map(self.given.get, before.ancestors))
        wanted = getattr(request, "new_owner", None) == head.actor_id
        follows = any(each.actor_id == head.actor_id for each in above) and (wanted or not request)
        asked = follows or (wanted and request.name == before.name)
        require(asked and before.actor_id == DEFAULT_ACTOR, "An owner changed unasked.", attempt)
        require(not attempt.must_see_expired(before), "An expired session changed.", attempt)
        barred = all(self._model.locks[uid, keys.digest(head.actor_id)].since(attempt.started))
        require(not barred, "A session was given to an actor who was being erased.", attempt)
        if request:
            require(not attempt.refusal, "A refused request took effect later.", attempt)
            attempt.committed = request.effect = True
        after = replace(before, actor_id=head.actor_id, head=head)
        after = replace(after, born=moment(), begun=attempt.started)
        self._check_stored(after, attempt)
        self.given[head.incarnation] = after
        return after

    def _check_stored(self, after, attempt):
        head = after.head
        stored = *self.contents(head), head.expire_time, head.actor_id, head.metadata
        expected = after.items, after.state, after.expire_time, after.actor_id, {"note": after.note}
        agree = stored == expected and head.log.count == len(after.items)
        require(agree, "The table and the model differ.", attempt, stored, expected)
        listed = all(map(self._model.direct().get, head.directory_keys()))
        require(listed, "A live session is missing from its lists.", attempt)

    def _steps(self, before, head):
        """The appends of a group: the head as each would have left it alone, and its attempt."""
        segments = (segment for _, segment in Reader(self._model.direct(), head.log).segments())
        lasts = {s.commit_id: s for s in segments if s.ordinal >= before.log.next_ordinal}
        attempts = {each.commit_id: attempt for each, attempt in self.waiting.items()}
        require(head.revision == before.revision + len(lasts), "A group miscounted.", head)
        for revision, last in enumerate(lasts.values(), before.revision + 1):
            ends = {"count": last.index + last.count, "next_ordinal": last.ordinal + last.count}
            step = structs.replace(head, revision=revision, log=structs.replace(head.log, **ends))
            yield step, attempts[last.commit_id], revision == head.revision

    def _change(self, before, head, attempt, is_stored=True):
        request = attempt.request
        asked = getattr(request, "name", None) == head.session_id and hasattr(request, "applied")
        require(asked, "A session changed unasked.", attempt, head.session_id)
        if before:
            require(not attempt.must_see_expired(before), "An expired session changed.", attempt)
            require(head.revision > before.head.revision, "The revision went back.", attempt)
        attempt.commits((before, None))
        refusal = request.refusal(before)
        require(not refusal, "The model refuses what was applied.", attempt, refusal, before)
        after = replace(request.applied(self._model, attempt, before, head), head=head)
        request.effect = before, after
        if is_stored:
            self._check_stored(after, attempt)
        self._model.shared.committed(attempt, after.actor_id, head.incarnation)
        self._model.deadlines[head.incarnation].update(filter(None, [after.expire_time]))
        self._applied[head.id].append(request)
        return after

    def _end(self, uid, session, head, attempt):
        incarnation, request = session.head.incarnation, attempt and attempt.request
        if attempt is None:
            expired = session.expire_time and session.expire_time <= self._model.scheduler.now()
            require(expired, "The table's TTL removed a live session.", session)
        elif head and head.phase is Phase.DELETING and head.commits > self._commits[head.id]:
            asked = getattr(request, "name", None) == session.name and hasattr(request, "force")
            require(asked, "A session was deleted unasked.", attempt, session)
            attempt.commits((session, None))
            request.check_allowed(self, attempt, session)
            self._applied[session.head.id].append(request)
            self.deleted_by[incarnation] = request
            if request.force:
                self._cascading.add(incarnation)
        else:
            self._end_unasked(uid, session, attempt)

    def _end_unasked(self, uid, session, attempt):
        expired, incarnation = attempt.may_see_expired(session), session.head.incarnation
        since = min(session.begun, session.born)
        wiped = self._model.may_wipe(uid, keys.digest(session.actor_id), since)
        cascades = not self._cascading.isdisjoint(session.ancestors)
        require(expired or wiped or cascades, "A session ended without cause.", attempt, session)
        if wiped and not expired and uid not in self._model.deleted_at:
            self._erased[incarnation] = session.actor_id
        if cascades or wiped:
            self._cascading.add(incarnation)
        if cascades and not (expired or wiped) and session.parent in self.deleted_by:
            self.deleted_by[incarnation] = self.deleted_by[session.parent]
