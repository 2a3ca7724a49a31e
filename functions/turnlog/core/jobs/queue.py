"""Jobs: rows due at a time, written before whatever they must follow or clean up after.

To add a kind, subclass `Job` beside the code that needs it, with a tag that was never used, and
import that module in `core/sweeper.py`. A job holds digests and no text, and is safe to run twice.
"""

from datetime import datetime
from typing import Any, ClassVar, NamedTuple, TypeVar

from msgspec import Struct

from turnlog import limits
from turnlog.core.base import keys, shards
from turnlog.core.base.context import RequestContext
from turnlog.core.base.timing import GRACE
from turnlog.errors import CorruptError
from turnlog.log import codec
from turnlog.log.records import partition
from turnlog.table.contract import Key, Row, Tagged

POINTER_PREFIX = "J"
UNCLAIMED = "0"  # a job row's tag until a sweeper puts its lease there


class Job(codec.Record, frozen=True):
    # How long a run may take. One that needs more than a request's time raises this, and calls
    # `ctx.restart_deadline()` after each slow step, so that no single commit gets more.
    seconds: ClassVar[float] = limits.REQUEST_SECONDS

    def run(self, ctx: RequestContext) -> "Next | None":
        raise NotImplementedError

    def store_uid(self) -> str:
        """Sweepers take turns between stores."""
        return ""

    def reads(self) -> list[Key]:
        """Rows that are fetched for a whole batch of jobs at once, and had from `ctx.take`."""
        return []

    def ends_with(self) -> str | None:
        """The incarnation whose purge removes this job, should it be waiting for a later time."""
        return None


class Next(NamedTuple):
    """What follows a run. These writes are made for a whole batch of jobs at once."""

    job: Job | None
    due: datetime = keys.EPOCH
    garbage: tuple[Key, ...] = ()  # deleted before the job that ran is


class _Tagged(Struct, array_like=True):
    tag: int


J = TypeVar("J", bound=type[Job])
KINDS: dict[Any, type[Job]] = {}


def register(kind: J) -> J:
    tag = kind.__struct_config__.tag
    if KINDS.setdefault(tag, kind) is not kind:
        raise TypeError(f"Two kinds of job have the tag {tag}.")
    return kind


def decode(row: Row) -> Job:
    tag = codec.decode(row.body, _Tagged).tag
    if tag not in KINDS:
        raise CorruptError(f"A job is of kind {tag}, which this release lacks. Upgrade Turnlog.")
    return codec.decode(row.body, KINDS[tag])


def row_at(due: datetime, name: str, job: Job) -> Row:
    key = Key(shards.of(keys.JOBS, name), f"{keys.sortable(due)}.{name}")
    return Row(key, codec.encode(job), UNCLAIMED)


def row_of(ctx: RequestContext, job: Job, due: datetime | None = None) -> Row:
    """Due when any request now under way is over, unless `due` comes first."""
    safe = ctx.now() + GRACE
    return row_at(min(due or safe, safe), ctx.runtime.name(), job)


def enqueue(ctx: RequestContext, job: Job, due: datetime | None = None) -> Key:
    row = row_of(ctx, job, due)
    ctx.put_many([row])
    return row.key


def reschedule(
    job: Job, now: datetime, safe_after: datetime, end: datetime | None = None
) -> Next | None:
    """For a job whose subject lives on: wait for its end, and for the request that wrote it."""
    times = [time for time in (end, safe_after if now < safe_after else None) if time]
    return Next(job, min(times)) if times else None


def name_of(key: Key) -> str:
    return key.sort.partition(".")[2]


def due_microseconds(key: Key) -> int:
    return int(key.sort.partition(".")[0], 16)


def pointer_to(incarnation: str, job: Key) -> Key:
    """A row among a stream's own, by which its purge finds a job that is due much later."""
    return Key(partition(incarnation), POINTER_PREFIX + job.sort)


def pointed_to(pointer: Key) -> Key:
    sort = pointer.sort.removeprefix(POINTER_PREFIX)
    return Key(shards.of(keys.JOBS, sort.partition(".")[2]), sort)


@register
class PointerJob(Job, frozen=True, tag=12):
    """Remove a pointer whose sweeper died before writing the job that it points to."""

    pointer: Key
    pointer_tag: str  # another sweeper that has written it since answers for it

    def run(self, ctx: RequestContext) -> None:
        if ctx.get(pointed_to(self.pointer)) is None:
            ctx.delete_if(self.pointer, Tagged(self.pointer_tag))


def pointer_job(ctx: RequestContext, pointer: Row) -> Row:
    """Twice the grace, since a late write may put its tag over that of a later sweeper's."""
    return row_at(ctx.now() + 2 * GRACE, pointer.tag, PointerJob(pointer.key, pointer.tag))
