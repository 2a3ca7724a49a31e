"""Creating, changing and deleting memory entries."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal, TypeVar

from msgspec.structs import replace

from turnlog.core.auth import access, audit
from turnlog.core.auth.store_record import Level, Store, StoreRef
from turnlog.core.base import keys, validation
from turnlog.core.base.context import RequestContext
from turnlog.core.base.expiry import Expiry
from turnlog.core.memory import actor_memory, commits, id_claims, reading, resends, versions
from turnlog.core.memory.actor_memory import ActorMemory
from turnlog.core.memory.edit import Edit
from turnlog.core.memory.records import (
    EntryRecord,
    MemoryEntry,
    Version,
    check_id,
    check_path,
    check_size,
    short_digest,
)
from turnlog.core.streams import creating
from turnlog.core.streams.reading import Target
from turnlog.errors import (
    AlreadyExistsError,
    InvalidError,
    NotFoundError,
    OutcomeUnknownError,
    StaleRevisionError,
    shown,
)

T = TypeVar("T")

Mode = Literal["exclusive", "overwrite", "append"]


@dataclass(frozen=True, kw_only=True)
class EntryFields:
    """None leaves a field as it is."""

    content: str | None = None
    description: str | None = None
    expiry: Expiry | None = None
    attributes: dict[str, bytes | None] | None = None  # merged by key; None removes one
    expected_revision: int | None = None
    keep_version: bool = False  # otherwise a text that is replaced goes with its versions
    ephemeral: bool = False

    def applied(self, entry: MemoryEntry, now: datetime) -> MemoryEntry:
        if self.expiry and self.expiry.sliding:
            raise InvalidError("A memory entry's expiry cannot slide.")
        attributes = {**entry.attributes, **(self.attributes or {})}
        content = entry.content if self.content is None else self.content
        only_adds = entry.content in content
        earlier = versions.kept(entry) if self.keep_version else entry.earlier if only_adds else ()
        return replace(
            entry,
            content=content,
            earlier=earlier,
            ephemeral=self.ephemeral or (entry.ephemeral and only_adds),
            description=entry.description if self.description is None else self.description,
            expire_time=self.expiry.deadline(now) if self.expiry else entry.expire_time,
            attributes={name: data for name, data in attributes.items() if data is not None},
            update_time=max(now, entry.update_time),
            revision=max(keys.microseconds(now), entry.revision + 1),
        )


@dataclass(frozen=True, kw_only=True)
class NewEntry(EntryFields):
    actor_id: str
    path: str
    entry_id: str | None = None
    session_id: str | None = None
    source_type: str = ""
    create_time: datetime | None = None  # for an import
    update_time: datetime | None = None
    earlier: tuple[Version, ...] = ()  # for a transfer


def create(
    ctx: RequestContext, ref: StoreRef, new: NewEntry, mode: Mode = "exclusive"
) -> MemoryEntry:
    """Unless `mode` is exclusive, an entry of the same actor, session and path is changed."""
    store = access.require(ctx, ref, Level.WRITE)
    now = ctx.now()
    entry = _checked(ctx, store, new, now)
    place = short_digest(entry.session_id), short_digest(entry.path)
    recorder = audit.Recorder(ctx, "entry.replace", ref)

    def change(edit: Edit) -> MemoryEntry:
        at_path, same_id = edit.at(place), edit.record(short_digest(entry.id))
        if at_path and at_path.is_live(edit.attempt.now):
            if mode == "exclusive":
                raise AlreadyExistsError(f"An entry at path {shown(entry.path)} already exists.")
            return _replace(
                edit, recorder, at_path, new, lambda old: _upserted(old, new, mode, now)
            )
        if new.expected_revision is not None:
            raise StaleRevisionError(new.expected_revision, 0, "entry")
        if same_id and same_id.is_live(edit.attempt.now):
            raise id_claims.taken(entry.id)
        for expired in filter(None, (at_path, same_id)):
            edit.forget(expired)
        edit.put(entry, None)
        return entry

    def current(memory: ActorMemory) -> MemoryEntry | None:
        record = memory.by_path.get(place)
        return memory.entries(ctx, [record])[0] if record else None

    namespace = store.memory_namespace
    target = actor_memory.target_of(namespace, keys.digest(entry.actor_id))
    made = creating.on_demand(
        ctx,
        partial(commits.commit, ctx, target, change, [recorder]),
        partial(creating.create, ctx.internal(), target.head_id, namespace, entry.actor_id),
    )
    return made or actor_memory.view(ctx, target, current) or entry


def update(ctx: RequestContext, ref: StoreRef, entry_id: str, given: EntryFields) -> MemoryEntry:
    target = reading.locate(ctx, access.require(ctx, ref, Level.WRITE), entry_id)
    recorder, now = audit.Recorder(ctx, "entry.replace", ref), ctx.now()

    def change(edit: Edit, record: EntryRecord) -> MemoryEntry:
        return _replace(edit, recorder, record, given, lambda old: given.applied(old, now))

    return _change(ctx, target, entry_id, change, recorder) or _as_changed(ctx, target, entry_id)


def roll_back(ctx: RequestContext, ref: StoreRef, entry_id: str, revision: str) -> MemoryEntry:
    """Give the entry the text of one of its versions. The text that it had becomes one."""
    target = reading.locate(ctx, access.require(ctx, ref, Level.WRITE), entry_id)
    recorder, now = audit.Recorder(ctx, "entry.replace", ref), ctx.now()

    def change(edit: Edit, record: EntryRecord) -> MemoryEntry:
        wanted = versions.find(edit.entry(record), revision)
        attributes = dict.fromkeys(versions.ATTRIBUTES) | wanted.attributes
        given = EntryFields(content=wanted.content, attributes=attributes, keep_version=True)
        return _replace(edit, recorder, record, given, lambda old: given.applied(old, now))

    return _change(ctx, target, entry_id, change, recorder) or _as_changed(ctx, target, entry_id)


def delete(
    ctx: RequestContext,
    ref: StoreRef,
    entry_id: str,
    expected_revision: int | None = None,
    *,
    moved_to: MemoryEntry | None = None,
) -> None:
    store = access.require(ctx, ref, Level.WRITE)
    action: audit.Action = "entry.transfer" if moved_to else "entry.delete"
    recorder = audit.Recorder(ctx, action, ref, keys.digest(entry_id))

    def change(edit: Edit, record: EntryRecord) -> None:
        if expected_revision is not None:
            edit.entry(record).expect(expected_revision)
        if moved_to:
            detail = f"{edit.entry(record).incarnation} {keys.digest(moved_to.id)}"
            edit.audit(recorder, actor=keys.digest(moved_to.actor_id), detail=detail)
        else:
            edit.audit(recorder)
        edit.remove(record)

    try:
        _change(ctx, reading.locate(ctx, store, entry_id), entry_id, change, recorder)
    except NotFoundError:
        # A resend's first try may have removed the ID row that leads to its commit.
        if not ctx.is_resend:
            raise


def _replace(
    edit: Edit,
    recorder: audit.Recorder,
    record: EntryRecord,
    given: EntryFields,
    change: Callable[[MemoryEntry], MemoryEntry],
) -> MemoryEntry:
    old = edit.entry(record)
    old.expect(given.expected_revision)
    new = change(old)
    edit.put(new, record)
    only_adds = old.content in new.content and old.description in new.description
    if not (only_adds and old.attributes.items() <= new.attributes.items()):
        edit.audit(recorder, subject=keys.digest(old.id), detail=str(old.revision))
    return new


def _change(
    ctx: RequestContext,
    target: Target,
    entry_id: str,
    change: Callable[[Edit, EntryRecord], T],
    recorder: audit.Recorder,
) -> T | None:
    """None if an earlier try has made the change."""

    def apply(edit: Edit) -> T:
        record = edit.live(entry_id)
        if record is None:
            raise reading.not_found(entry_id)
        resends.check(ctx, edit.attempt, entry_id, record)
        return change(edit, record)

    named = target._replace(name=entry_id, missing=reading.not_found)
    return commits.commit(ctx, named, apply, [recorder])


def _as_changed(ctx: RequestContext, target: Target, entry_id: str) -> MemoryEntry:
    """The change is committed, so no error may say that it was refused."""
    try:
        return reading.get_at(ctx, target, entry_id)
    except NotFoundError as error:
        raise OutcomeUnknownError(
            "The change was applied, and the entry has since been deleted or has expired."
        ) from error


def _checked(ctx: RequestContext, store: Store, new: NewEntry, now: datetime) -> MemoryEntry:
    reading.check_actor(ctx, new.actor_id)
    if new.session_id is not None:
        validation.check_name("session_id", new.session_id)
    entry_id = new.entry_id or ctx.new_uuid(store.memory_namespace)
    created = validation.check_past("create_time", new.create_time or now, now)
    updated = validation.check_past("update_time", new.update_time or created, now)
    blank = MemoryEntry(check_id(entry_id), new.actor_id, check_path(new.path), created, created)
    entry = replace(
        new.applied(blank, now),
        session_id=new.session_id,
        source_type=new.source_type,
        update_time=updated,
        earlier=new.earlier,
        import_time=now if new.create_time else None,
    )
    check_size(entry)
    return entry


def _upserted(old: MemoryEntry, new: NewEntry, mode: Mode, now: datetime) -> MemoryEntry:
    entry = new.applied(old, now)
    if mode == "append":
        entry = replace(entry, earlier=old.earlier, ephemeral=old.ephemeral)
    if mode == "append" and old.content and new.content:
        return replace(entry, content=f"{old.content}\n{new.content}")
    return replace(entry, content=old.content) if mode == "append" and not new.content else entry
