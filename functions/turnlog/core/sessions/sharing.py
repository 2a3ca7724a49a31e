"""Sessions in which other actors speak too. Their erasures name such a session, as they do a fork.

The metadata tells who they are, so that an export keeps it. No one is ever taken off the list.
"""

import re

from msgspec.structs import replace

from turnlog.core.base import keys
from turnlog.core.jobs import queue
from turnlog.core.streams import directory, purging
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head, Lineage
from turnlog.errors import InvalidError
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
    ctx, head = attempt.ctx, attempt.head
    note(head)
    if new := sorted(set(head.directory_keys()) - set(attempt.base.directory_keys())):
        # Its earlier jobs know nothing of these rows.
        queue.enqueue(ctx, purging.StreamJob.of(ctx, head), head.expire_time)
        ctx.put_many([directory.row(key, head) for key in new])
