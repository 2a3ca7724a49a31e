"""Counting what the stores hold on an actor."""

from itertools import islice
from typing import NamedTuple

from turnlog import limits
from turnlog.core.admin import stores
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Kind, Level, Store, refs_named
from turnlog.core.base import keys, validation
from turnlog.core.base.context import RequestContext
from turnlog.core.memory import reading
from turnlog.core.memory.records import NO_ACTOR
from turnlog.core.sessions import shared_state
from turnlog.core.streams import directory
from turnlog.core.streams.head import Phase
from turnlog.errors import DeadlineError, NotFoundError
from turnlog.table.contract import Span

_MAX_FORKS = 1000
_MAX_UNOWNED = 10_000  # sessions that are counted


class Fork(NamedTuple):
    session_id: str
    actor_id: str


class Holdings(NamedTuple):
    """What one store held on the actor when the request reached it."""

    store: Store
    complete: bool = False
    sessions: int = 0
    state_keys: int = 0
    entries: int = 0
    forks: tuple[Fork, ...] = ()  # others' copies and shared sessions, which are not erased
    fork_count: int = 0
    unowned_sessions: int = 0  # they may be this actor's, and nothing can tell
    unowned_entries: int = 0


def describe(
    ctx: RequestContext, actor_id: str, names: list[str] | None, need: Level
) -> list[Holdings]:
    """`complete` says that the counts are."""
    actor, found = keys.digest(actor_id), []
    for store in stores_in_scope(ctx, actor_id, names, need):
        try:
            found.append(completed(ctx, count(ctx, store, actor), actor))
        except DeadlineError:
            found.append(Holdings(store))
    return found


def stores_in_scope(
    ctx: RequestContext, actor_id: str, names: list[str] | None, need: Level
) -> list[Store]:
    ctx.caller.check_actor(validation.check_name("actor_id", actor_id))
    access.check_reach(ctx.caller, None, need)
    if names is None:
        return [store for kind in Kind for store in stores.reachable(ctx, kind, need)]
    found = {store.ref: store for name in names for store in _named(ctx, name, need)}
    return [found[ref] for ref in sorted(found, key=lambda ref: (ref.kind is Kind.MEMORY, ref.id))]


def count(ctx: RequestContext, store: Store, actor: str) -> Holdings:
    return Holdings(
        store,
        sessions=_sessions(ctx, store, actor),
        state_keys=len(shared_state.load(ctx, store.uid, actor).values.values),
        entries=reading.count(ctx, store, actor),
    )


def completed(ctx: RequestContext, holdings: Holdings, actor: str) -> Holdings:
    """With what an erasure leaves: others' forks, and data that has no real owner."""
    store, default = holdings.store, keys.digest(limits.DEFAULT_ACTOR)
    forks = [
        Fork(head.session_id, head.actor_id)
        for row, head in directory.resolve(ctx, ctx.rows(Span(keys.copies_from(store.uid, actor))))
        if head.incarnation == directory.incarnation_of(row.key)
        if head.phase is Phase.PENDING or head.is_live(ctx.now())
        if keys.digest(head.actor_id) != actor  # it may have been given to them since
    ]
    visible = [fork for fork in forks if ctx.caller.reaches(fork.actor_id)]
    nobody = (
        [] if ctx.caller.actor_id else [o for o in (default, keys.digest(NO_ACTOR)) if o != actor]
    )
    return holdings._replace(
        complete=True,
        forks=tuple(visible[:_MAX_FORKS]),
        fork_count=len(forks),
        unowned_sessions=_sessions(ctx, store, default, _MAX_UNOWNED) if default in nobody else 0,
        unowned_entries=sum(reading.count(ctx, store, owner) for owner in nobody),
    )


def _sessions(ctx: RequestContext, store: Store, actor: str, most: int | None = None) -> int:
    return sum(1 for _ in directory.live(ctx, islice(directory.rows(ctx, store.uid, actor), most)))


def _named(ctx: RequestContext, name: str, need: Level) -> list[Store]:
    refs, found = refs_named(name), []
    for ref in [ref for ref in refs if access.covers(ctx.caller.stores, ref)] or refs:
        try:
            found.append(access.require(ctx, ref, need, fresh=True))
        except NotFoundError:
            continue
    if not found:
        raise refs[0].not_found()
    return found
