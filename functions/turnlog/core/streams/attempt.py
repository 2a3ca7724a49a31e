"""One attempt to change a head, and the rows that it writes ahead of the commit."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from datetime import timedelta
from hashlib import blake2b
from itertools import accumulate
from typing import Any, TypeVar

from msgspec.structs import replace

from turnlog.core.auth.audit import Recorder
from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.jobs import queue
from turnlog.core.streams import head_values, sealing
from turnlog.core.streams.follow_ups import FollowUpJob
from turnlog.core.streams.head import REMEMBERED_COMMITS, CommitRecord, Head, HeadValue
from turnlog.core.streams.orphans import OrphanJob
from turnlog.errors import StaleRevisionError
from turnlog.log import codec, rewriting, writer
from turnlog.log.reader import Reader
from turnlog.log.records import Blob, Log, NewItem, Position
from turnlog.table.contract import Key, Row

T = TypeVar("T")

Staged = list[tuple[object, Any]]  # values by purpose, shared by all attempts of a request


class Attempt:
    """A change reads `base`, and edits `head`, which is swapped in if `base` is still current."""

    def __init__(self, ctx: RequestContext, base: Head, commit_id: bytes, staged: Staged) -> None:
        self.ctx = self.io = ctx
        self.base = base
        self.head = copy(base)
        self.head.revision += 1
        self.reader = Reader(ctx, base.log)
        self.commit_id = commit_id
        self.now = ctx.now()
        self.version = base.version
        self.position = Position(0, -1)  # of the first item appended, or of the one popped
        self.appended = False
        self.idle = False  # set by a change that finds nothing to do
        self.earlier: CommitRecord | None = None  # set if another try has already committed
        self.audited: list[tuple[Recorder, dict[str, str]]] = []
        self.actions: list[Callable[[], None]] = []
        self.follow_up_job: Key | None = None
        self._staged = staged

    def expect(self, revision: int | None) -> None:
        if revision is not None and revision != self.base.revision:
            raise StaleRevisionError(revision, self.base.revision)

    def append(self, items: list[NewItem]) -> None:
        self.position = self.append_together({self.commit_id: items})[self.commit_id]
        self.appended = bool(items)

    def append_together(self, commits: Mapping[bytes, list[NewItem]]) -> dict[bytes, Position]:
        """By commit ID, and so is each one's first position.

        An attempt appends once, since a second time could seal items that are not committed.
        """
        log = self.head.log
        self.now = max(self.now, log.last_time or self.now)
        batches = (writer.Batch(items, self.now, name) for name, items in commits.items())
        self.head.log = grown = writer.append(self, log, *batches)
        firsts = accumulate(map(len, commits.values()), initial=log.next_ordinal)
        return {name: Position(grown.blocks, n) for name, n in zip(commits, firsts, strict=False)}

    def is_sealed(self, log: Log) -> bool:
        return log is self.base.log and sealing.is_sealed(self.ctx, self.base)

    def rewrite(self, changes: Mapping[Position, bytes]) -> None:
        """Give items of `base` new data. They keep their IDs and times, and every cursor is void.

        It must be the attempt's only change to the log.
        """
        assert self.head.log is self.base.log
        self.head.log = rewriting.rewrite(self, self.reader, changes, self.ctx.runtime.name(6))

    def start_new_log(self, *, with_blocks: bool = False) -> None:
        """Point the head at an empty log. A blob has its own job; a block needs `with_blocks`."""
        old = self.head.log
        self.drop(old.prefix)
        if with_blocks:
            log_id = self.add("log", "L", 0, lambda name: name)
        else:
            log_id = self._same_for_resends("log")[:8]
        self.head.log = writer.successor(old, log_id)

    def set_state(self, data: bytes) -> None:
        self.head.state = self._value(data)
        if self.base.state and self.base.state.blob:
            self.drop(self.base.state.blob.name)

    def follow_up(self, data: bytes) -> None:
        job = FollowUpJob(self.base.id, self.base.namespace)
        self.follow_up_job = self.reuse(job, lambda: queue.enqueue(self.ctx, job))
        self.head.follow_up = self._value(data)

    def audit(self, recorder: Recorder, **fields: str) -> None:
        self.audited.append((recorder, {"actor": keys.digest(self.base.actor_id), **fields}))

    def active(self) -> None:
        """Items or state changed."""
        self.head.touch(self.now)
        if self.head.sliding_seconds and self.head.expire_time:
            slid = self.now + timedelta(seconds=self.head.sliding_seconds)
            self.head.expire_time = max(self.head.expire_time, slid)

    def reuse(self, purpose: object, make: Callable[[], T]) -> T:
        """An earlier attempt's value, unless a fence or a truncation has come between."""
        purpose = (self.base.incarnation, self.base.fence, self.base.log.truncations, purpose)
        value: T
        for staged, value in self._staged:
            if staged == purpose:
                return value
        value = make()
        self._staged.append((purpose, value))
        return value

    def add(
        self,
        purpose: object,
        prefix: str,
        block: int,
        write: Callable[[str], T],
        data: Sequence[bytes] = (),
    ) -> T:
        resumable = self._resumable_name(purpose, data)

        def announce_and_write() -> tuple[Key, T]:
            name = resumable or self.ctx.runtime.name(6)
            key = queue.enqueue(self.ctx, OrphanJob.of(self.head, prefix + name, block=block))
            return key, write(name)

        key, value = self.reuse((prefix, resumable, purpose), announce_and_write)
        self.after_commit(lambda: self.ctx.delete_many([key]))
        return value

    def drop(self, *prefixes: str, block: int | None = None, keep: bool = False) -> None:
        """With `keep`, the rows stay until the job is due."""
        self._drop(OrphanJob.of(self.head, *prefixes, block=block), keep)

    def drop_exactly(self, stored: Sequence[Blob], blocks: Sequence[int]) -> None:
        self._drop(replace(OrphanJob.of(self.head), stored=tuple(stored), rewritten=tuple(blocks)))

    def after_commit(self, action: Callable[[], None]) -> None:
        """For clean-up that a job covers. It runs only if this attempt is known to have landed."""
        self.actions.append(action)

    def _drop(self, job: OrphanJob, keep: bool = False) -> None:
        key = self.reuse(job, lambda: queue.enqueue(self.ctx, job))

        def settle() -> None:
            # The job stays, since a write that is still under way may bring a row back.
            self.ctx.put_many([Row(key, codec.encode(replace(job, settled=True)), queue.UNCLAIMED)])
            job.trim(self.ctx, self.head, [n for n in job.rewritten if n < self.head.log.blocks])
            if not keep:
                job.purge(self.ctx, set())

        self.after_commit(settle)

    def _resumable_name(self, purpose: object, data: Sequence[bytes]) -> str | None:
        """A name under which a resend finds the rows that this try had time to write.

        It holds only while the head would remember a commit that used it, so no two ever do.
        """
        if sum(map(len, data)) < writer.RESUMED_BYTES:
            return None
        content = blake2b()
        for each in data:
            content.update(b"%d " % len(each))
            content.update(each)
        name = self._same_for_resends(content.digest(), self.base.commits // REMEMBERED_COMMITS)
        return name if self.reuse(("first name", purpose), lambda: name) == name else None

    def _same_for_resends(self, *subject: object) -> str:
        """New after a fence, since the sweeper may then be removing the rows of the old name."""
        base = self.base
        place = self.commit_id, base.incarnation, base.fence, base.log.truncations
        return keys.digest(repr((place, subject)))[:12]

    def _value(self, data: bytes) -> HeadValue:
        prefix = head_values.PREFIX

        def write(name: str) -> Blob:
            return head_values.write_blob(self.ctx, self.base.incarnation, prefix + name, data)

        return head_values.make(data, lambda: self.add(data, prefix, self.base.log.blocks, write))
