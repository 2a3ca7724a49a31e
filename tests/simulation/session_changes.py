"""Requests that change a session: how each is sent, and what it means in the model."""

from dataclasses import dataclass, field, replace
from hashlib import sha256

from tests.simulation.history import Request, moment, require
from tests.simulation.session_model import Session
from tests.simulation.shared_model import own_part
from tests.simulation.store_requests import STORE_REF
from turnlog.core.base import keys
from turnlog.core.base.expiry import NEVER, Expiry
from turnlog.core.sessions import creation, deletion, metadata, popping, uploads, write_items
from turnlog.core.sessions.creation import NewSession
from turnlog.core.sessions.metadata import SessionFields
from turnlog.core.sessions.ref import SessionRef
from turnlog.errors import (
    AlreadyExistsError,
    ConflictError,
    InvalidError,
    NotFoundError,
    PreconditionError,
    SessionNotFoundError,
    StaleRevisionError,
)
from turnlog.log import codec
from turnlog.log.records import NewItem, Position

request = dataclass(eq=False, repr=False)


@request
class Change(Request):
    name: str
    revision: int | None = None

    @property
    def ref(self):
        return SessionRef(STORE_REF, self.name)

    def refusal(self, session):
        if session is None:
            return SessionNotFoundError
        return None if self.revision in (None, session.head.revision) else StaleRevisionError

    def refusals(self, model, attempt):
        found = {self.refusal(each) for each in model.sessions.seen_by(attempt, self.name)}
        # Once it is applied, a resend may only learn that the session has since ended.
        return found & {SessionNotFoundError} if self.applied_before(attempt) else found

    def applied_before(self, attempt):
        return self.effect and not self.may_repeat and self.applied_at < attempt.started

    def check_reply(self, model, attempt, reply):
        require(self.effect, "An acknowledged write was not applied.", attempt)
        known = [self.effect[1], *model.sessions.seen_by(attempt, self.name, self.started)]
        right = any(session and self.shows(reply, session) for session in known)
        require(right, "The reply is wrong.", attempt, reply)
        model.shared.settle(self)

    def shows(self, reply, session):
        return session.shown_by(reply)


@request
class Append(Change):
    data: tuple = ()
    delta: dict = field(default_factory=dict)
    operation = staticmethod(write_items.append)
    actions = ("state.remove",)

    def found_nothing_to(self, action):
        removed = {key: b"" for key, value in self.delta.items() if value is None}
        absent = own_part(removed).keys() - self.effect[0].state.keys()
        return action == "state.remove" and absent == removed.keys()

    def send(self, call):
        entries = [NewItem(data) for data in self.data]
        write = write_items.Write(
            items=entries, state_delta=self.delta, expected_revision=self.revision
        )
        return self.operation(call, self.ref, write)

    def applied(self, model, attempt, session, head):
        first = session.head.log.next_ordinal
        added = [(Position(head.log.blocks, n), data) for n, data in enumerate(self.data, first)]
        state = own_part(session.state | self.delta)
        return replace(session, items=(*session.items, *added), state=state).active(head, attempt)

    def check_reply(self, model, attempt, reply):
        super().check_reply(model, attempt, reply)
        if self.data and not isinstance(self, AppendUpload):
            added = [item_id for item_id, _ in self.effect[1].listed()[-len(self.data) :]]
            told = [item.item_id for item in reply.items]
            require(told == added, "The reply has the wrong item IDs.", attempt, told, added)

    def shows(self, reply, session):
        if reply.replayed and self.revision:  # it must not hide what came after the first try
            own = reply.revision == self.effect[1].head.revision
            return own and reply.item_count == len(session.items)
        return session.counted_by(reply)


class AppendUpload(Append):
    """The batch is sent ahead as a part, until one try has got it there."""

    sent_at = None

    def send(self, call):
        body, name = codec.serialize(self.data), f"upload {self.number}"
        if self.sent_at is None:
            began = moment()
            uploads.put_part(call, self.ref, name, 0, body)
            self.sent_at = began
        upload = uploads.Upload(name, len(body), sha256(body).hexdigest(), _parsed)
        write = write_items.Write(items=upload, expected_revision=self.revision)
        return write_items.append(call, self.ref, write)

    def refusals(self, model, attempt):
        since = model.sessions.seen_by(attempt, self.name, self.sent_at)
        parts_gone = [InvalidError] * bool(self.sent_at and None in since)
        store_gone = [NotFoundError] * (attempt.uid in model.deleted_at)  # between the two calls
        return {*super().refusals(model, attempt), *parts_gone, *store_gone}


def _parsed(body):
    return [NewItem(data) for data in codec.deserialize(body, list[bytes])]


class Replace(Append):
    operation = staticmethod(write_items.replace_all)
    actions = ("session.clear", "session.replace")

    def is_audited(self):
        return self.effect and self.effect[0].items

    def applied(self, model, attempt, session, head):
        emptied = replace(session, items=(), truncations=session.truncations + 1)
        return super().applied(model, attempt, emptied, head)


class Pop(Change):
    actions = ("item.pop",)

    def send(self, call):
        return popping.pop(call, self.ref, expected_revision=self.revision)

    def applied(self, model, attempt, session, head):
        require(session.items, "Popping nothing changed the session.", attempt)
        popped = replace(session, items=session.items[:-1], truncations=session.truncations + 1)
        return popped.active(head, attempt)

    def shows(self, reply, session):
        return session.counted_by(reply)

    def check_reply(self, model, attempt, reply):
        if (item := reply.item) or (self.effect and not self.may_repeat):
            super().check_reply(model, attempt, reply)
            right = item and (item.item_id, bytes(item.raw)) == self.effect[0].listed()[-1]
            require(right, "Pop returned the wrong item.", attempt, item)
        else:
            seen = model.sessions.seen_by(attempt, self.name, self.started)
            require(any(s and not s.items for s in seen), "Pop found nothing.", attempt, seen)


@request
class Redact(Change):
    place: tuple = ()  # an incarnation, a position and the ID that stands for them
    data: bytes = b""
    actions = ("item.redact",)

    def send(self, call):
        return write_items.redact(call, self.ref, self.place[2], self.data, self.revision)

    def refusal(self, session):
        return super().refusal(session) or (None if holds(session, self.place) else NotFoundError)

    def applied(self, model, attempt, session, head):
        kept = tuple((at, self.data if at == self.place[1] else old) for at, old in session.items)
        return replace(session, items=kept, truncations=session.truncations + 1)


@request
class Update(Change):
    note: str = ""
    expiry: Expiry | None = None

    def send(self, call):
        given = SessionFields(metadata={"note": self.note}, expiry=self.expiry)
        return metadata.update(call, self.ref, given, expected_revision=self.revision)

    def applied(self, model, attempt, session, head):
        session = replace(session, note=self.note)
        return session.expiring(self.expiry, head, attempt) if self.expiry else session


@request
class Delete(Change):
    force: bool = False
    actions = ("session.delete",)

    def send(self, call):
        deletion.delete(call, self.ref, force=self.force, expected_revision=self.revision)

    def check_allowed(self, sessions, attempt, session):
        children = [
            child
            for child in sessions.live()
            if session.head.incarnation in child.ancestors and not attempt.may_see_expired(child)
        ]
        refused = self.refusal(session) or (children and not self.force)
        require(not refused, "The model refuses this delete.", attempt, session, children)

    def refusals(self, model, attempt):
        found = super().refusals(model, attempt)
        incarnations = {s.head.incarnation for s in model.sessions.seen_by(attempt, self.name) if s}
        others = [s for t in model.sessions.timelines.values() for s in t.since(attempt.started)]
        if not self.force and any(s and incarnations.intersection(s.ancestors) for s in others):
            found.add(PreconditionError)
        return found

    def check_reply(self, model, attempt, reply):
        # With force, it also finishes the cascade of an earlier delete.
        resumed = self.force and None in model.sessions.seen_by(attempt, self.name)
        require(self.effect or resumed, "An acknowledged delete was not applied.", attempt)
        model.sessions.check_children_ended(self)


@request
class Create(Change):
    actor_id: str = ""
    note: str = ""
    expiry: Expiry = NEVER
    delta: dict = field(default_factory=dict)
    parent: str | None = None
    exist_ok: bool = False

    def send(self, call):
        return creation.create(call, STORE_REF, self.fields(), exist_ok=self.exist_ok)

    def fields(self):
        return NewSession(
            session_id=self.name,
            actor_id=self.actor_id,
            metadata={"note": self.note},
            expiry=self.expiry,
            state=self.delta,
            parent_id=self.parent,
        )

    def refusal(self, session):
        return AlreadyExistsError if session else None

    def refusals(self, model, attempt):
        seen = model.sessions.seen_by(attempt, self.name)
        incarnation = self.effect and self.effect[1].head.incarnation
        ended = incarnation and any(not s or s.head.incarnation != incarnation for s in seen)
        found = {NotFoundError, SessionNotFoundError} if ended else set()
        if self.applied_before(attempt):
            return found
        if any(model.locks[attempt.uid, keys.digest(self.actor_id)].since(attempt.started)):
            found.add(ConflictError)
        return found | {self.refusal(s) for s in seen} | self.origin_refusals(model, attempt)

    def origin_refusals(self, model, attempt):
        parents = model.sessions.seen_by(attempt, self.parent) if self.parent else []
        wrong = [p for p in parents if p is None or p.actor_id != self.actor_id]
        return {InvalidError if parent else SessionNotFoundError for parent in wrong}

    def applied(self, model, attempt, _, head):
        parent = head.lineage and head.lineage.parent_incarnation
        ancestors = ()
        if self.parent:
            known = [p for p in model.sessions.seen_by(attempt, self.parent) if p]
            fits = any((p.head.incarnation, p.actor_id) == (parent, self.actor_id) for p in known)
            deleter = model.sessions.deleted_by.get(parent)
            orphan = deleter and (not deleter.force or deleter.answered)
            require(fits and not orphan, "A child was born without its parent.", attempt, deleter)
            ancestors = parent, *next(p.ancestors for p in known if p.head.incarnation == parent)
        barred = all(model.locks[attempt.uid, keys.digest(self.actor_id)].since(attempt.started))
        require(not barred, "A session was made while its actor was being erased.", attempt)
        times = {"begun": attempt.started, "born": moment()}
        made = Session(name=self.name, actor_id=self.actor_id, note=self.note, **times)
        made = replace(made, state=own_part(self.delta), ancestors=ancestors)
        return made.expiring(self.expiry, head, attempt)

    def check_reply(self, model, attempt, reply):
        if self.effect or not self.exist_ok:
            return super().check_reply(model, attempt, reply)
        seen = model.sessions.seen_by(attempt, self.name)
        found = any(s and s.shown_by(reply) and s.actor_id == self.actor_id for s in seen)
        return require(found, "Get-or-create returned no such session.", attempt, reply)


@request
class Fork(Create):
    source: str = ""
    place: tuple | None = None

    def send(self, call):
        up_to = self.place and self.place[2]
        return creation.fork(call, STORE_REF, self.fields(), self.source, up_to)

    def origin_refusals(self, model, attempt):
        sources = model.sessions.seen_by(attempt, self.source)
        wrong = [s for s in sources if s is None or not holds(s, self.place)]
        return {InvalidError if source else SessionNotFoundError for source in wrong}

    def applied(self, model, attempt, before, head):
        made, stored = super().applied(model, attempt, before, head), model.sessions.contents(head)
        sources = [s for s in model.sessions.seen_by(attempt, self.source) if s]
        sources = [s for s in sources if holds(s, self.place) and self._copy_of(s) == stored]
        require(sources, "A fork holds what its source never did.", attempt, stored)
        born = sources[-1].born if sources[-1].actor_id == self.actor_id else made.born
        escaped = model.erased_since(attempt.uid, keys.digest(self.actor_id), born)
        require(not escaped, "A fork brought back what was erased.", attempt)
        return replace(made, items=stored[0], state=stored[1], born=born)

    def _copy_of(self, source):
        kept = tuple(item for item in source.items if not self.place or item[0] <= self.place[1])
        return kept, own_part((source.state if kept == source.items else {}) | self.delta)


def holds(session, place):
    return not place or (session.head.incarnation == place[0] and place[1] in dict(session.items))
