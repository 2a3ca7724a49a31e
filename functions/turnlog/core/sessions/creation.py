"""Creating and forking sessions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level, Store, StoreRef
from turnlog.core.base import keys, validation
from turnlog.core.base.context import RequestContext
from turnlog.core.base.expiry import NEVER, Expiry
from turnlog.core.sessions import archive, item_ids, metadata, results, shared_state, sharing, state
from turnlog.core.sessions.metadata import SessionFields
from turnlog.core.sessions.ref import target_in
from turnlog.core.streams import creating, heads, reading, resends
from turnlog.core.streams.creating import PausedError, Plan
from turnlog.core.streams.head import Head, Lineage
from turnlog.core.streams.reading import Target
from turnlog.errors import AlreadyExistsError, DeadlineError, InvalidError, shown
from turnlog.log import blobs
from turnlog.log.copying import Copy, size_of
from turnlog.log.reader import Reader
from turnlog.log.writer import OvertakenError
from turnlog.wire.resources import Session

_ANCESTORS = 8  # each costs a directory row
_PAUSE_SECONDS = 3  # kept back from a copy, to note how far it got


@dataclass(frozen=True, kw_only=True)
class Imported:
    """What an import restores, and the server sets otherwise."""

    create_time: datetime
    update_time: datetime | None = None
    activity_time: datetime | None = None
    root_id: str | None = None
    source_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class NewSession(SessionFields):
    actor_id: str
    session_id: str | None = None
    parent_id: str | None = None
    state: dict[str, bytes] = field(default_factory=dict)
    fallback_expiry: Expiry = NEVER  # if neither the caller nor the store gives one
    imported: Imported | None = None


def create(
    ctx: RequestContext,
    ref: StoreRef,
    new: NewSession,
    *,
    exist_ok: bool = False,
    with_state: bool = False,
) -> Session:
    """With `exist_ok`, a session of the same ID and actor is returned as it is."""
    head = _create(ctx, ref, new, _Making.as_new, exist_ok)
    return metadata.as_written(ctx, ref, head, with_state)


def fork(
    ctx: RequestContext, ref: StoreRef, new: NewSession, source_id: str, up_to: str | None
) -> Session:
    head = _create(ctx, ref, new, lambda making: making.as_fork(source_id, up_to), False)
    return results.session(ref, head)


def _create(
    ctx: RequestContext,
    ref: StoreRef,
    new: NewSession,
    plan: Callable[["_Making"], None],
    exist_ok: bool,
) -> Head:
    store = access.require(ctx, ref, Level.WRITE)
    ctx.caller.check_actor(validation.check_name("actor_id", new.actor_id))
    new.check()
    found = target_in(store, ctx.new_uuid(store.uid) if new.session_id is None else new.session_id)

    def fill(empty: Plan) -> None:
        plan(_Making(empty, store, found.name, new))

    head, made = creating.create(ctx, found.head_id, store.uid, new.actor_id, fill)
    if not made and not (exist_ok and head.actor_id == new.actor_id):
        resends.refuse_if_previous_forgotten(ctx, head)
        raise AlreadyExistsError(f"Session {shown(found.name)} already exists.")
    return head


class _Making:
    """Fills in the plan of one attempt."""

    def __init__(self, plan: Plan, store: Store, session_id: str, new: NewSession) -> None:
        self.plan, self.ctx, self.store, self.new = plan, plan.ctx, store, new
        self.head = head = plan.head
        now, head.session_id = head.create_time, session_id
        head.metadata, head.display_name = new.metadata or None, new.display_name or ""
        default = new.fallback_expiry if store.default_expiry == NEVER else store.default_expiry
        expiry = new.expiry or default
        head.expire_time, head.sliding_seconds = expiry.deadline(now), expiry.sliding_seconds

    def as_new(self) -> None:
        if self.new.imported:
            self._restore(self.new.imported)
        if self.new.parent_id is not None:
            self._adopt(target_in(self.store, self.new.parent_id, "parent_session_id"))
        self._finish({})

    def as_fork(self, source_id: str, up_to: str | None) -> None:
        found = target_in(self.store, source_id, "source_session_id")
        inherited = reading.view(self.ctx, found, partial(self._fork_of, found, up_to))
        values = inherited | self.new.state
        self.plan.copied_bytes += sum(len(key) + len(value) for key, value in values.items())
        self._finish(inherited)

    def _fork_of(
        self, found: Target, up_to: str | None, source: Head, reader: Reader
    ) -> dict[str, bytes]:
        """Returns the state that the fork inherits."""
        ctx, head, plan = self.ctx, self.head, self.plan
        cut = None if up_to is None else item_ids.locate(source, reader, up_to)
        if up_to is not None and (cut is None or archive.holds(source.log, cut[0])):
            raise InvalidError(f"up_to_item_id {shown(up_to)} is no item of the source session.")

        def check_source() -> None:
            """If its log was truncated during the copy, rows of two histories may be mixed."""
            latest = reading.load(ctx, found)
            if not latest.log.same_history(source.log):
                raise OvertakenError
            if (latest.actor_id, latest.lineage) != (source.actor_id, source.lineage):
                raise OvertakenError  # a transfer may have missed this fork

        def copy_items() -> None:
            copying = Copy(Reader(ctx, source.log), head.incarnation, head.log.id, plan.progress)
            try:
                with ctx.shifted_deadline(-_PAUSE_SECONDS):
                    head.log = copying.through(*cut) if cut else copying.whole()
            except blobs.MissingRowError:
                check_source()
                raise
            except DeadlineError:
                if any(copying.progress):
                    raise PausedError(copying.progress) from None
                raise

        plan.copies(source.incarnation, source.log.id, str(source.log.truncations), up_to or "")
        if ctx.caller.actor_id is not None:
            plan.copied_bytes = size_of(reader, cut[0] if cut else None)
        plan.steps = [copy_items, check_source]
        head.lineage = Lineage(source_id=found.name, source_item_id=up_to, origin=source.origin)
        self._note_source(source)
        # State is not kept by item, so only a fork of the whole history can know its own.
        whole = (
            cut is None or cut[1].index + cut[0].ordinal - cut[1].ordinal + 1 == source.log.count
        )
        return state.own(ctx, source) if whole else {}

    def _note_source(self, source: Head) -> None:
        earlier = source.lineage.source_actors if source.lineage else ()
        others = {*earlier, keys.digest(source.actor_id)} - {keys.digest(self.head.actor_id)}
        self.head.lineage = replace(
            self.head.lineage or Lineage(), source_actors=tuple(sorted(others))
        )

    def _restore(self, imported: Imported) -> None:
        head, now = self.head, self.ctx.now()
        head.import_time = now
        created = head.create_time = validation.check_past("create_time", imported.create_time, now)
        head.update_time = validation.check_past(
            "update_time", imported.update_time or created, now
        )
        active = imported.activity_time or created
        head.activity_time = validation.check_past("last_activity_time", active, now)
        if imported.root_id and imported.root_id != head.session_id:
            head.lineage = Lineage(
                root_id=validation.check_session_id(imported.root_id, "root_session_id")
            )
        if imported.source_id:
            found = target_in(self.store, imported.source_id, "forked_from")
            head.lineage = replace(head.lineage or Lineage(), source_id=found.name)
            if source := reading.find(self.ctx, found):
                self._note_source(source)

    def _adopt(self, found: Target) -> None:
        ctx, head = self.ctx, self.head
        lineage = head.lineage = replace(head.lineage or Lineage(), parent_id=found.name)
        # An import may bring a child whose parent has expired.
        parent = (reading.find if self.new.imported else reading.load)(ctx, found)
        if parent is None:
            return
        if parent.actor_id != head.actor_id:
            raise InvalidError("A child session must have the same actor_id as its parent.")
        older = parent.lineage or Lineage()
        head.lineage = replace(
            lineage,
            parent_incarnation=parent.incarnation,
            root_id=older.root_id or found.name,
            ancestors=older.above[:_ANCESTORS],
        )

        def tell_parent() -> None:
            # A write, so that a delete or a transfer which has not seen this child cannot land.
            for _ in ctx.attempts():
                current = reading.load(ctx, found)
                if current.actor_key() != parent.actor_key():
                    raise OvertakenError
                if heads.swap(ctx, current, replace(current, has_children=True)):
                    return

        self.plan.steps.append(tell_parent)

    def _finish(self, inherited: dict[str, bytes]) -> None:
        ctx, head = self.ctx, self.head
        head.listed_time = head.activity_time
        sharing.note(head)
        own, shared = state.split(ctx, self.new.state)
        if own or inherited:
            head.state = self.plan.value(state.merged(inherited, own))
        if changes := shared_state.plan(ctx, head.namespace, head.actor_id, shared):
            head.follow_up = self.plan.value(shared_state.as_follow_up(changes))
