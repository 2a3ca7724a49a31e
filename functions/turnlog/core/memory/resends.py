"""Keeping two tries of one request from changing two entries that had the same ID in turn.

A commit is remembered by its actor's head, and an ID may have passed to another actor since.
"""

import re

from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.base.timing import CLOCK_SKEW
from turnlog.core.jobs import queue
from turnlog.core.memory.records import EntryRecord
from turnlog.core.streams.attempt import Attempt
from turnlog.errors import OutcomeUnknownError
from turnlog.log import codec
from turnlog.table.contract import Key, Row

_GENERATED = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@queue.register
class NoticeJob(queue.Job, frozen=True, tag=13):
    """Remove a resend's notice, once its first try is surely over."""

    notice: Key

    def run(self, ctx: RequestContext) -> queue.Next:
        return queue.Next(None, garbage=(self.notice,))


def check(ctx: RequestContext, attempt: Attempt, entry_id: str, record: EntryRecord) -> None:
    """A resend leaves a notice, for a first try that is still under way."""
    if ctx.idempotency_key is None or _GENERATED.fullmatch(entry_id):
        return
    io, resent = attempt.ctx, ctx.first_sent()
    notice = keys.resend_notice(ctx.commit_id(f"{attempt.base.namespace} {entry_id}"))
    is_newer = record.order[0] >= keys.microseconds(resent or ctx.start_time - CLOCK_SKEW)
    if is_newer and (resent or io.get(notice)):
        raise OutcomeUnknownError(
            "The entry may be newer than the first try, so that try's outcome is unknown."
        )
    if resent:
        attempt.reuse(notice, lambda: queue.enqueue(io, NoticeJob(notice)))
        io.put_many([Row(notice, codec.encode(None))])
