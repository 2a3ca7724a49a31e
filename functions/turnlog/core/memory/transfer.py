"""Giving memory entries that have no real owner to an actor.

Each is copied and then deleted, so a failure between the two leaves it twice, and loses nothing.
"""

from contextlib import suppress
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5

from turnlog import limits
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Store, StoreRef
from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.base.expiry import Expiry
from turnlog.core.base.paging import Paged
from turnlog.core.memory import reading, writing
from turnlog.core.memory.reading import EntrySelection
from turnlog.core.memory.records import MemoryEntry
from turnlog.core.memory.writing import NewEntry
from turnlog.errors import (
    AlreadyExistsError,
    InvalidError,
    NotFoundError,
    PreconditionError,
    StaleRevisionError,
    shown,
)

PAGE_SIZE = 25


class Moved(NamedTuple):
    old_id: str
    new_id: str | None  # None if it stayed: its path is taken, or it was changed meanwhile


def transfer_entries(
    ctx: RequestContext,
    ref: StoreRef,
    actor_id: str,
    *,
    entry_ids: list[str] | None,
    path_prefix: str | None,
    page_token: str | None,
) -> Paged[Moved]:
    is_resend = ctx.is_resend
    store = access.require_for_transfer(ctx, ref, actor_id)
    if (entry_ids is None) == (path_prefix is None):
        raise InvalidError("Give entry_ids or path_prefix. The prefix '/' takes every entry.")
    if entry_ids is None:
        chosen = EntrySelection(actor_id=limits.DEFAULT_ACTOR, path_prefix=path_prefix)
        found, page_token = reading.list_entries(
            ctx, ref, chosen, page_size=PAGE_SIZE, page_token=page_token
        )
        return Paged([_move(ctx, store, entry, actor_id) for entry in found], page_token)
    if len(entry_ids) > PAGE_SIZE:
        raise InvalidError(f"entry_ids may name {PAGE_SIZE} entries.")
    found = []
    for entry_id in dict.fromkeys(entry_ids):
        try:
            found.append(reading.get(ctx, ref, entry_id))
        except NotFoundError:
            if not is_resend:
                raise
    for owned in (entry for entry in found if entry.actor_id != limits.DEFAULT_ACTOR):
        raise PreconditionError(
            f"Memory entry {shown(owned.id)} has an owner. Only those of "
            f"{shown(limits.DEFAULT_ACTOR)} can be transferred."
        )
    return Paged([_move(ctx, store, entry, actor_id) for entry in found], None)


def _move(ctx: RequestContext, store: Store, entry: MemoryEntry, actor_id: str) -> Moved:
    # Derived, so that a repeat finds the copy that an earlier try made.
    new_id = str(uuid5(NAMESPACE_OID, keys.digest(entry.id, str(entry.revision), actor_id)))
    new = NewEntry(
        actor_id=actor_id,
        entry_id=new_id,
        path=entry.path,
        session_id=entry.session_id,
        content=entry.content,
        description=entry.description,
        attributes=dict(entry.attributes),
        source_type=entry.source_type,
        expiry=Expiry(expire_time=entry.expire_time),
        create_time=entry.create_time,
        update_time=entry.update_time,
        earlier=entry.earlier,
        ephemeral=entry.ephemeral,
    )
    try:
        copy, is_own = _copy(ctx, store, new, new_id)
    except NotFoundError:
        return Moved(entry.id, None)
    try:
        writing.delete(ctx, store.ref, entry.id, entry.revision, moved_to=copy)
    except (NotFoundError, StaleRevisionError):
        # Changed or removed by its user, or moved by another transfer, which has claimed the copy.
        has_changed = _is_there(ctx, store, entry)
        is_spare = is_own or (has_changed and _text(copy) == _text(entry))
        if (is_spare and _withdraw(ctx, store, copy)) or has_changed:
            return Moved(entry.id, None)
    return Moved(entry.id, new_id)


def _copy(
    ctx: RequestContext, store: Store, new: NewEntry, new_id: str
) -> tuple[MemoryEntry, bool]:
    """The copy, and whether this call made it."""
    try:
        return writing.create(ctx, store.ref, new), True
    except AlreadyExistsError:
        # A new revision claims it: the transfer that made it can no longer withdraw it.
        return writing.update(ctx, store.ref, new_id, writing.EntryFields()), False
    except InvalidError:
        if new.expiry and new.expiry.expire_time and new.expiry.expire_time <= ctx.now():
            raise reading.not_found(new_id) from None
        raise


def _withdraw(ctx: RequestContext, store: Store, copy: MemoryEntry) -> bool:
    """False if someone has written to it since."""
    try:
        with suppress(NotFoundError):
            writing.delete(ctx, store.ref, copy.id, copy.revision)
    except StaleRevisionError:
        return False
    return True


def _is_there(ctx: RequestContext, store: Store, entry: MemoryEntry) -> bool:
    """It itself, and not a later entry of its ID."""
    try:
        found = reading.get(ctx, store.ref, entry.id)
    except NotFoundError:
        return False
    return (found.create_time, found.import_time) == (entry.create_time, entry.import_time)


def _text(entry: MemoryEntry) -> object:
    return entry.content, entry.description, entry.attributes, entry.expire_time
