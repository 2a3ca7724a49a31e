"""Deleting a session, with its descendants if the caller insists."""

from contextlib import suppress
from copy import copy
from itertools import islice

from turnlog.core.auth.store_record import Level
from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.sessions.ref import SessionRef
from turnlog.core.streams import deleting, directory, reading
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head, topmost
from turnlog.errors import (
    ConflictError,
    PreconditionError,
    SessionNotFoundError,
    StaleRevisionError,
    shown,
)
from turnlog.table.contract import Span
from turnlog.wire.replies import Descendants

_NAMED_CHILDREN = 5


def delete(
    ctx: RequestContext,
    ref: SessionRef,
    *,
    force: bool = False,
    expected_revision: int | None = None,
    expected_descendants: str | None = None,
) -> None:
    """With `expected_descendants`, a fingerprint, only descendants that are as seen are deleted."""
    target, recorder = ref.target(ctx, Level.WRITE), ref.recorder(ctx, "session.delete")
    cascade = force and expected_descendants is None

    def check(attempt: Attempt) -> None:
        attempt.expect(expected_revision)
        children = () if cascade else deleting.children(ctx, attempt.base)
        if names := [shown(child.session_id) for child in islice(children, _NAMED_CHILDREN + 1)]:
            more = " and more" if len(names) > _NAMED_CHILDREN else ""
            raise PreconditionError(
                f"The session has children: {', '.join(names[:_NAMED_CHILDREN])}{more}. Delete "
                "them first, or pass force=true."
            )

    if expected_descendants is None or not (root := reading.find(ctx, target)):
        return deleting.delete(ctx, target, check, recorder, cascade=cascade)
    if expected_revision not in (None, root.revision):
        raise StaleRevisionError(expected_revision or 0, root.revision)
    seen = _descendants(ctx, root)
    if _fingerprint(seen) != expected_descendants:
        raise ConflictError("The session's descendants have changed, so nothing was deleted.")
    try:
        for head in reversed(seen):  # youngest first, so that no delete takes another with it
            own = copy(ctx)  # a delete shortens its context's deadline
            ctx.committed = True
            with suppress(SessionNotFoundError):
                delete(own, ref._replace(id=head.session_id), expected_revision=head.revision)
        return deleting.delete(ctx, target, check, recorder, cascade=False)
    except (StaleRevisionError, PreconditionError) as error:
        raise ConflictError(
            "The session or a descendant changed during the delete. It stays, with its ancestors; "
            "some unchanged descendants may be gone."
        ) from error


def describe_descendants(ctx: RequestContext, ref: SessionRef) -> Descendants:
    found = _descendants(ctx, reading.load(ctx, ref.target(ctx, Level.READ)))
    return Descendants(len(found), _fingerprint(found))


def _descendants(ctx: RequestContext, root: Head) -> list[Head]:
    family = [root]
    for parent in (head for head in family if head.has_children):
        rows = ctx.rows(Span(keys.children_of(parent.incarnation)))
        family += topmost(child for child, _ in directory.live(ctx, rows))
    return family[1:]


def _fingerprint(found: list[Head]) -> str:
    return keys.digest(repr([(head.incarnation, head.revision) for head in found]))
