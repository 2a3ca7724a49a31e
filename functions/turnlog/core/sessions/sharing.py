"""Sessions that hold other actors' words, so that those actors' erasures name them.

The metadata tells who else speaks, so that an export keeps it. No one is ever taken off the list.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.jobs import queue
from turnlog.core.sessions.ref import target_of
from turnlog.core.streams import committing, deleting, directory, heads, purging
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head, Lineage
from turnlog.errors import InvalidError, SessionNotFoundError
from turnlog.table.contract import Key, Span, Tagged
from turnlog.wire.framework_ids import SHARED_WITH

_MOST_ACTORS = 2000  # so that a job which lists their rows fits a row
_DIGEST = re.compile(r"[\w-]{24}", re.ASCII)


def note(head: Head) -> None:
    lineage, named = head.lineage or Lineage(), (head.metadata or {}).get(SHARED_WITH, "").split()
    if not all(map(_DIGEST.fullmatch, named)):
        raise InvalidError(f"The metadata key {SHARED_WITH} is Turnlog's own, and takes digests.")
    if new := set(named) - {*lineage.source_actors, keys.digest(head.actor_id)}:
        others = tuple(sorted(new.union(lineage.source_actors)))
        if len(others) > _MOST_ACTORS:
            raise InvalidError(f"At most {_MOST_ACTORS} actors may share one session.")
        head.lineage = replace(lineage, source_actors=others)


def update(attempt: Attempt) -> None:
    note(attempt.head)
    _list(attempt)


def tell_forks(ctx: RequestContext, source: Head) -> None:
    """Name a session's new owner in the forks that it had by then, and in theirs."""
    actor, line, seen = keys.digest(source.actor_id), [source], {source.incarnation}

    def name_in(fork: Head, attempt: Attempt) -> None:
        head, lineage = attempt.head, attempt.base.lineage or Lineage()
        is_named = actor in (*lineage.source_actors, keys.digest(head.actor_id))
        attempt.idle = is_named or head.incarnation != fork.incarnation
        if not attempt.idle:
            others = tuple(sorted((*lineage.source_actors, actor)))
            head.lineage = replace(lineage, source_actors=others)
            head.revision = attempt.base.revision  # nothing that a caller sees has changed
            _list(attempt)

    for each in line:
        for fork in _forks(ctx, each):
            if fork.incarnation not in seen:
                seen.add(fork.incarnation)
                line.append(fork)
                with suppress(SessionNotFoundError):
                    committing.commit(ctx.internal(), target_of(fork), partial(name_in, fork))


@queue.register
class SharingJob(queue.Job, frozen=True, tag=14):
    """Remove the directory rows of a change that failed."""

    head_id: str
    incarnation: str
    namespace: str
    rows: tuple[Key, ...]

    def store_uid(self) -> str:
        return keys.store_uid(self.namespace)

    def run(self, ctx: RequestContext) -> None:
        # Read before the fence is raised: whoever wrote these rows cannot commit after that.
        found = ctx.get_many(self.rows)
        head = heads.fence(ctx, self.head_id, self.incarnation)
        for key in sorted(found.keys() - (head.directory_keys() if head else ())):
            ctx.delete_if(key, Tagged(found[key].tag))


def _list(attempt: Attempt) -> None:
    ctx, head = attempt.ctx, attempt.head
    if new := tuple(sorted(set(head.directory_keys()) - set(attempt.base.directory_keys()))):
        queue.enqueue(ctx, SharingJob(head.id, head.incarnation, head.namespace, new))
        # Its earlier jobs know nothing of these rows.
        queue.enqueue(ctx, purging.StreamJob.of(ctx, head), head.expire_time)
        ctx.put_many([directory.row(key, head, ctx.runtime.name(6)) for key in new])


def _forks(ctx: RequestContext, source: Head) -> Iterator[Head]:
    """They are listed by their source's ID, which an unrelated session may have had before."""
    rows = ctx.rows(Span(keys.forks_of(source.namespace, source.session_id)))
    for row, head in directory.resolve(ctx, rows):
        if fork := deleting.live_or_ended(ctx, row, head):
            has_origin = fork.origin != fork.incarnation  # not if imported, or of format 1
            is_later = fork.create_time >= source.create_time
            if fork.origin == source.origin if has_origin else is_later:
                yield fork
