"""`user:` and `app:` state: one stream for each actor, and one for the store.

A change commits in its session's head, and is applied from there as a follow-up, perhaps late or
twice. So each key has a version, and a removed key leaves its version behind for a while.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from turnlog import limits
from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.base.keys import Namespace
from turnlog.core.base.timing import HEAD_AGE_SECONDS
from turnlog.core.sessions import shared_state_v1 as v1
from turnlog.core.sessions.shared_values import APP_OWNER, Change, Values, key_digest
from turnlog.core.streams import committing, creating, directory, follow_ups, head_values, heads
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.erasure_lock import ErasingError
from turnlog.core.streams.head import Head, Phase
from turnlog.core.streams.reading import Target
from turnlog.errors import InvalidError, shown
from turnlog.log import codec
from turnlog.log.blobs import MissingRowError

APP, USER = "app:", "user:"
_KEY_OVERHEAD_BYTES = 100

Delta = Mapping[str, bytes | None]  # None removes the key


class Owned(NamedTuple):
    actor_id: str
    values: Values
    incarnation: str = ""  # empty while the owner has no stream


class _FollowUp(Struct):
    """A map, where format 1 has a list."""

    changes: list[Change]


class _RepeatError(Exception):
    pass


def is_shared(key: str) -> bool:
    return key.startswith((APP, USER))


def read(ctx: RequestContext, uid: str, actor_id: str | None) -> dict[str, bytes]:
    """The store's keys and one actor's, for one small table call once their blobs are cached."""
    owners = [keys.digest(each) for each in dict.fromkeys([APP_OWNER, actor_id or APP_OWNER])]
    ctx.prefetch([keys.head(_head_id(uid, owner)) for owner in owners])
    return {k: v for owner in owners for k, v in load(ctx, uid, owner).values.plain().items()}


def load(ctx: RequestContext, uid: str, owner: str) -> Owned:
    """`owner` is the digest of an actor's ID, or of `APP_OWNER`."""
    for _ in ctx.attempts():
        head = heads.read(ctx, _head_id(uid, owner))
        if head.phase is not Phase.LIVE:
            old = v1.read(ctx, uid, owner)
            # Old rows are removed only after the stream has taken them over.
            if not v1.may_exist(uid) or heads.read(ctx, head.id).phase is not Phase.LIVE:
                return Owned(*old) if old else Owned("", Values())
            continue
        try:
            return Owned(head.actor_id, _values(ctx, head), head.incarnation)
        except MissingRowError:
            if heads.is_current(ctx, head):
                raise
    raise AssertionError


def users(ctx: RequestContext, uid: str, after: str | None = None) -> Iterator[tuple[str, str]]:
    """The digest of each actor that has had `user:` keys, and the place to go on from."""
    in_streams, place = (after or "").startswith("~"), (after or "").removeprefix("~")
    yield from () if in_streams else ((owner, owner) for owner in v1.users(ctx, uid, place))
    rows = directory.rows(ctx, uid + Namespace.SHARED_STATE, None, place * in_streams, want=200)
    for head, sort in directory.live(ctx, rows):
        if head.actor_id != APP_OWNER:
            yield keys.digest(head.actor_id), "~" + sort


def plan(ctx: RequestContext, uid: str, actor_id: str, delta: Delta) -> list[Change]:
    """Check the sizes, and give each owner's part a version above all that the owner now has."""
    changes = []
    for prefix, owner_id in ((APP, APP_OWNER), (USER, actor_id)):
        if part := {key: value for key, value in delta.items() if key.startswith(prefix)}:
            _, values, incarnation = load(ctx, uid, keys.digest(owner_id))
            _check_size(values.plain(), part)
            version = max(keys.microseconds(ctx.now()), values.version + 1)
            written = {key: value for key, value in part.items() if value is not None}
            removed = [key_digest(key) for key in part if key not in written]
            changes.append(Change(owner_id, version, written, removed, incarnation))
    return changes


def as_follow_up(changes: list[Change]) -> bytes:
    return codec.serialize(_FollowUp(changes))


def apply(ctx: RequestContext, uid: str, change: Change, session: Head | None = None) -> bool:
    """Whether it changed a value. One from a session counts only while its head holds it."""
    target = Target(_head_id(uid, keys.digest(change.actor_id)))

    def check_session() -> None:
        # A follow-up is done before its session ends or changes, so this only stops a repeat, which
        # would bring back what an erasure has removed since.
        if session:
            head = heads.read(ctx, session.id)
            if (head.incarnation, head.follow_up) != (session.incarnation, session.follow_up):
                raise _RepeatError

    def merge(attempt: Attempt) -> bool:
        if attempt.base.incarnation != change.incarnation:
            check_session()
        now, old = keys.microseconds(attempt.now), _values(ctx, attempt.base)
        is_late = session is not None and change.version < now - HEAD_AGE_SECONDS * 10**6
        new = old.merged(change, now, is_late=is_late)
        attempt.idle = new == old
        if not attempt.idle:
            attempt.set_state(codec.serialize(new))
        return new.values != old.values

    def fill(plan: creating.Plan) -> None:
        def take_over_old_rows() -> None:
            if old := v1.read(ctx, uid, keys.digest(change.actor_id)):
                plan.head.state = plan.value(codec.serialize(old[1]))
                plan.head.follow_up = plan.value(b"")

        # As steps, since an erasure that comes after them finds the pending head.
        plan.steps += [check_session] * bool(session) + [take_over_old_rows] * v1.may_exist(uid)

    place = target.head_id, uid + Namespace.SHARED_STATE, change.actor_id
    make = partial(creating.create, ctx.internal(), *place, fill)
    return bool(creating.on_demand(ctx, partial(committing.commit, ctx, target, merge), make).value)


def remove_older(
    ctx: RequestContext, uid: str, owner: str, time: datetime, digests: list[str] | None = None
) -> bool:
    """Remove an owner's keys, or those named, unless they were written after `time`."""
    actor_id, values, _ = load(ctx, uid, owner)
    version = keys.microseconds(time)
    older = [key_digest(key) for key, (written, _) in values.values.items() if written < version]
    removed = older if digests is None else sorted(set(older).intersection(digests))
    return bool(removed) and apply(ctx, uid, Change(actor_id, version, {}, removed))


def _apply_follow_up(ctx: RequestContext, session: Head, data: bytes) -> None:
    stored: _FollowUp | list[v1.Write] = codec.deserialize(data, _FollowUp | list[v1.Write])  # type: ignore[arg-type]
    changes = v1.changes(stored, session.actor_id) if isinstance(stored, list) else stored.changes
    for change in changes:
        with suppress(_RepeatError, ErasingError):
            apply(ctx, session.namespace, change, session)


def _remove_old_rows(ctx: RequestContext, head: Head, _: bytes) -> None:
    v1.remove(ctx, keys.store_uid(head.namespace), keys.digest(head.actor_id))


follow_ups.HANDLERS[Namespace.SESSIONS] = _apply_follow_up
follow_ups.HANDLERS[Namespace.SHARED_STATE] = _remove_old_rows


def _head_id(uid: str, owner: str) -> str:
    return keys.head_id(uid + Namespace.SHARED_STATE, owner)


def _values(ctx: RequestContext, head: Head) -> Values:
    if head.state is None:
        return Values()
    return codec.deserialize(head_values.read(ctx, head, head.state), Values)


def _check_size(current: dict[str, bytes], delta: Delta) -> None:
    for key, value in delta.items():
        if len(value or b"") > limits.SHARED_VALUE_BYTES:
            raise InvalidError(
                f"Shared state key {shown(key)} is larger than {limits.SHARED_VALUE_BYTES} bytes."
            )
    if _size({**current, **delta}) > max(limits.SHARED_STATE_BYTES, _size(current)):
        raise InvalidError(
            f"The 'app:' keys of a store, and the 'user:' keys of an actor, may take "
            f"{limits.SHARED_STATE_BYTES} bytes each, counting {_KEY_OVERHEAD_BYTES} a key."
        )


def _size(state: Delta) -> int:
    return sum(len(k) + len(v) + _KEY_OVERHEAD_BYTES for k, v in state.items() if v is not None)
