"""Requests that give what the default actor holds to a real one."""

from tests.simulation.history import moment, require
from tests.simulation.memory_model import EntryRequest, Memory
from tests.simulation.session_changes import Change, request
from tests.simulation.store_requests import STORE_REF
from turnlog.core.base import keys
from turnlog.core.memory.records import short_digest
from turnlog.core.memory.transfer import transfer_entries
from turnlog.core.sessions import transfer
from turnlog.errors import ConflictError, PreconditionError, SessionNotFoundError
from turnlog.limits import DEFAULT_ACTOR


def _erasing(model, attempt, actor_id):
    return any(model.locks[attempt.uid, keys.digest(actor_id)].since(attempt.started))


@request
class Transfer(Change):
    """One commit for each session, parents first. `SessionModel` judges each of them."""

    new_owner: str = ""
    can_be_keyed = False
    actions = ("session.transfer",)

    def send(self, call):
        return transfer.transfer(call, self.ref, self.new_owner)

    def refusals(self, model, attempt):
        seen = model.sessions.seen_by(attempt, self.name)
        owners = {s.actor_id for s in seen if s} - {DEFAULT_ACTOR}
        parents = {each for s in seen if s for each in s.ancestors}
        for timeline in model.sessions.timelines.values():
            past = filter(None, timeline.since(attempt.started))
            owners.update(s.actor_id for s in past if s.head.incarnation in parents)
        return (
            [SessionNotFoundError] * (None in seen)
            + [PreconditionError] * bool(owners - {self.new_owner})
            + [ConflictError] * _erasing(model, attempt, self.new_owner)
        )

    def check_reply(self, model, attempt, names):
        for name in (self.name, *names):
            seen = model.sessions.seen_by(attempt, name)
            given = name in names and any(s and s.actor_id == self.new_owner for s in seen)
            require(given, "An acknowledged transfer was not applied.", attempt, name)
        steady = list(model.sessions.throughout(attempt))
        family = [session for session in steady if session.name == self.name]
        for parent in family:
            family += (session for session in steady if session.parent == parent.head.incarnation)
        missed = [s for s in family if s.actor_id != self.new_owner or s.name not in names]
        require(not missed, "A transfer left a descendant behind.", attempt, missed)
        sessions = model.sessions
        sessions.wholly_given |= {each.head.incarnation for each in family} & sessions.given.keys()
        sessions.check_forks_told(sessions.wholly_given)


@request
class TransferEntry(EntryRequest):
    """A copy, and then a delete of the original or else of the copy. Neither may lose the text."""

    new_owner: str
    can_be_keyed = False
    has_steps = True
    actions = ("entry.transfer", "entry.delete")
    model = made = None
    claimed = ()

    def send(self, call):
        chosen = {"entry_ids": [self.id], "path_prefix": None, "page_token": None}
        return transfer_entries(call, STORE_REF, self.new_owner, **chosen).values

    def admitted(self, model, attempt):
        self.model = model

    def is_audited(self):
        return False  # each of its steps has an action of its own

    def refusals(self, model, attempt):
        owned = any(entry.actor_id != DEFAULT_ACTOR for entry in self._originals(attempt))
        return (
            super().refusals(model, attempt)
            + [PreconditionError] * owned
            + [ConflictError] * _erasing(model, attempt, self.new_owner)
        )

    def applied(self, attempt, entries, actor_id, records):
        own = {short_digest(entry.id): entry for entry in entries if entry.actor_id == actor_id}
        if new := [r for key, r in records.items() if key not in own or r.order != own[key].order]:
            copy = self._copy(attempt, entries, actor_id, *new)
            expired = own.get(short_digest(copy.id))  # an earlier copy, whose ID this one takes
            fits = not expired or attempt.may_see_expired(expired)
            require(fits, "A transfer replaced a live entry.", attempt, expired)
            return [*(entry for entry in entries if entry is not expired), copy]
        gone = [entry for digest, entry in own.items() if digest not in records]
        if not gone:  # it claims the copy that another try made
            self.claimed = [entry for entry in own.values() if self._is_copy(entry)]
            self.model.memory.claimed.update(entry.id for entry in self.claimed)
            return entries
        require(len(gone) == 1, "A transfer changed entries unasked.", attempt, gone)
        memory, (self.removed,) = self.model.memory, gone
        if actor_id == DEFAULT_ACTOR:
            copies = [
                entry
                for entry in (self.made, *self.claimed)
                if entry and entry.actor_id == self.new_owner and memory.originals[entry.id] in gone
            ]
            require(copies, "A transfer lost an entry.", attempt, gone)
            memory.moved[self.removed] = copies[-1], self
        else:
            original = memory.originals.get(self.removed.id)
            moved = memory.moved.get(original)
            spare = original and original.content == self.removed.content
            lost = not spare or (moved and moved[0].born == self.removed.born)
            require(not lost, "A transfer lost an entry.", attempt, gone)
        return [entry for entry in entries if entry is not self.removed]

    def check_reply(self, model, attempt, reply):
        ((old_id, new_id),), memory = reply, model.memory
        if attempt.uid in model.deleted_at:
            return
        if self.made in memory.timelines[attempt.uid].value and self.made.id not in memory.claimed:
            moved = memory.originals[self.made.id] in memory.moved
            spare = not (moved or attempt.may_see_expired(self.made))
            require(not spare, "A transfer kept a copy of what was changed or removed.", attempt)
        if new_id:
            original = model.memory.originals.get(new_id)
            moved = original and original not in model.memory.timelines[attempt.uid].value
            moved = moved or (original and attempt.may_see_expired(original))
            moved = moved or memory.originals.get(new_id) in memory.moved
            require(
                moved and old_id == self.id, "An acknowledged transfer was not applied.", attempt
            )

    def _is_copy(self, entry):
        original = self.model.memory.originals.get(entry.id)
        return original and original.id == self.id

    def _originals(self, attempt):
        seen = self.model.memory.seen_by(attempt) if self.model else []
        return [entry for entries in seen for entry in entries if entry.id == self.id]

    def _copy(self, attempt, entries, actor_id, record):
        stored = self.model.memory.stored(attempt.uid, actor_id, record)
        fields = stored.path, stored.content, stored.expire_time
        alike = [
            entry
            for entry in self._originals(attempt)
            if (entry.actor_id, entry.path, entry.content, entry.expire_time)
            == (DEFAULT_ACTOR, *fields)
        ]
        asked = alike and actor_id == self.new_owner
        require(asked, "A transfer made up an entry.", attempt, stored)
        rivals = [e for e in entries if (e.actor_id, e.path) == (actor_id, stored.path)]
        unique = all(map(attempt.may_see_expired, rivals))
        require(unique, "An entry's ID or path is not unique.", attempt, rivals)
        self.model.memory.originals[stored.id] = alike[0]
        self.made = Memory(stored.id, actor_id, *fields, moment(), record.order)
        return self.made
