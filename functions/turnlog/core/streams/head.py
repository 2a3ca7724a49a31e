"""A stream's head row."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import IntEnum
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from turnlog.core.base import keys, shards
from turnlog.core.base.idempotency import same_commit
from turnlog.core.base.timing import GRACE
from turnlog.log import codec
from turnlog.log.copying import Progress
from turnlog.log.records import Blob, Log
from turnlog.table.contract import Key, Listing, Row

REMEMBERED_COMMITS = 16
_PINNED_COMMITS = 128
LISTING_LAG = timedelta(minutes=2)  # an index write costs more than the append that causes it


class Phase(IntEnum):
    PENDING = 0  # invisible, while its first rows are written
    LIVE = 1
    DELETING = 2  # a tombstone


class CommitRecord(codec.Record, frozen=True, gc=False):
    """Enough of a commit to recognise a resend, and to answer it."""

    commit_id: bytes
    time: datetime
    block: int = 0
    ordinal: int = -1
    resent: bool = False  # its first try may still be under way, and must find it
    ended: bool = False  # it is of an earlier incarnation


class Lineage(codec.Record, frozen=True):
    parent_id: str | None = None
    parent_incarnation: str | None = None
    root_id: str | None = None
    source_id: str | None = None
    source_item_id: str | None = None
    source_actors: tuple[str, ...] = ()  # digests of the other actors whose words it holds
    ancestors: tuple[tuple[str, str], ...] = ()  # IDs and incarnations above the parent, upwards
    origin: str | None = None  # the incarnation with which its line of forks began

    @property
    def above(self) -> tuple[tuple[str, str], ...]:
        """It is listed under each, since those in between may expire."""
        if not (self.parent_id and self.parent_incarnation):
            return ()
        return (self.parent_id, self.parent_incarnation), *self.ancestors


class HeadValue(codec.Record, frozen=True):
    """A value that the head holds compressed, or refers to if it is large."""

    inline: bytes = b""
    blob: Blob | None = None


class Head(Struct, array_like=True, forbid_unknown_fields=True):
    """Stored like a `codec.Record`. The engine never reads the fields marked "opaque"."""

    id: str  # the digest that keys the row; like `tag`, it is not stored in the body
    tag: str  # random, and new with every write; empty if there is no row
    phase: Phase
    namespace: str
    log: Log
    create_time: datetime
    update_time: datetime  # of a tombstone: when it was written
    activity_time: datetime
    listed_time: datetime | None = None  # what the activity indexes know; None keeps it out
    session_id: str = ""  # opaque
    actor_id: str = ""
    version: int = 0  # counts every write of the row
    revision: int = 0  # counts the changes that a caller can see
    fence: int = 0  # raised to make a commit that is under way write its rows again
    commits: int = 0
    commit_records: tuple[CommitRecord, ...] = ()
    created_by: bytes = b""  # the ID of the first commit
    truncate_time: datetime | None = None
    metadata: dict[str, str] | None = None  # opaque
    display_name: str = ""  # opaque
    lineage: Lineage | None = None
    has_children: bool = False  # on a tombstone: its children go too
    expire_time: datetime | None = None
    sliding_seconds: float | None = None
    state: HeadValue | None = None  # opaque
    follow_up: HeadValue | None = None  # work that was committed, and perhaps not yet done
    import_time: datetime | None = None  # when it was really made, if `create_time` was given
    progress: Progress | None = None  # of a pending copy whose request ran out of time

    @property
    def incarnation(self) -> str:
        """Random, and new each time that the ID is created."""
        return self.log.incarnation

    @property
    def origin(self) -> str:
        return (self.lineage and self.lineage.origin) or self.incarnation

    def is_live(self, now: datetime) -> bool:
        return self.phase is Phase.LIVE and not (self.expire_time and self.expire_time <= now)

    def record_of(self, commit_id: bytes) -> CommitRecord | None:
        for record in self.commit_records:
            if same_commit(record.commit_id, commit_id):
                return record
        is_first = same_commit(self.created_by, commit_id)
        return CommitRecord(commit_id, self.create_time) if is_first else None

    def remember(self, record: CommitRecord) -> None:
        older = self.commit_records[: 1 - REMEMBERED_COMMITS]
        recent = self.commit_records[1 - REMEMBERED_COMMITS :]
        pinned = [each for each in older if each.resent and record.time - each.time < GRACE]
        self.commit_records = (*pinned[-_PINNED_COMMITS:], *recent, record)
        self.commits += 1

    def inherit_counters(self, old: "Head", now: datetime) -> None:
        """Carry over what must not start again while the ID is in use."""
        if old.tag:
            self.commits, self.truncate_time = old.commits, now
            self.commit_records = tuple(replace(each, ended=True) for each in old.commit_records)
            self.revision = max(self.revision, old.revision + 1)

    def touch(self, time: datetime) -> None:
        self.activity_time = max(self.activity_time, time)
        if self.listed_time and self.activity_time - self.listed_time >= LISTING_LAG:
            self.listed_time = self.activity_time

    def position(self, time: datetime) -> str:
        return f"{keys.sortable(time)}{crc32(self.incarnation.encode()):08x}"

    def actor_key(self) -> Key:
        """Of its row in its actor's directory."""
        partition = keys.of_actor(self.namespace, keys.digest(self.actor_id))
        return Key(partition, keys.sortable(self.create_time) + self.incarnation)

    def directory_keys(self) -> tuple[Key, ...]:
        lineage, by_actor = self.lineage or Lineage(), self.actor_key()
        partitions = [self._store_shard(), by_actor.partition]
        partitions += (keys.copies_from(self.namespace, actor) for actor in lineage.source_actors)
        partitions += (keys.children_of(incarnation) for _, incarnation in lineage.above)
        if lineage.source_id:
            partitions.append(keys.forks_of(self.namespace, lineage.source_id))
        return tuple(Key(partition, by_actor.sort) for partition in partitions)

    def row(self) -> Row:
        body = codec.encode(replace(self, id="", tag=""))
        if self.phase is not Phase.LIVE:
            return Row(keys.head(self.id), body, self.tag)
        return Row(keys.head(self.id), body, self.tag, self._reapable_at(), self._listing())

    def _store_shard(self) -> str:
        return shards.of(keys.of_store(self.namespace), self.incarnation)

    def _reapable_at(self) -> int | None:
        if self.expire_time is None or self.follow_up:
            return None
        # With the row gone, a late copy of its create could bring the stream back.
        floor = (self.import_time or self.create_time) + GRACE
        return math.ceil(max(self.expire_time, floor).timestamp())

    def _listing(self) -> Listing | None:
        if self.listed_time is None:
            return None
        by_actor = keys.of_actor(self.namespace, keys.digest(self.actor_id))
        return Listing(by_actor, self._store_shard(), self.position(self.listed_time))


def topmost(descendants: Iterable[Head]) -> list[Head]:
    """Those that descend from none of the others: children, and the children of expired ones."""
    found = {head.incarnation: head for head in descendants}
    return [
        head
        for head in found.values()
        if not any(incarnation in found for _, incarnation in (head.lineage or Lineage()).above)
    ]


def head_of(row: Row) -> Head:
    head = codec.decode(row.body, Head)
    head.id, head.tag = keys.head_id_of(row.key), row.tag
    return head


def absent(head_id: str) -> Head:
    """Stands for a missing row, so that no rule needs a case of its own for one."""
    never = keys.EPOCH
    return Head(head_id, "", Phase.DELETING, "", Log("", ""), never, never, never)


def tombstone(old: Head, namespace: str, incarnation: str, now: datetime) -> Head:
    """It holds no text, and stays until no late write can arrive."""
    dead = Head(old.id, "", Phase.DELETING, namespace, Log(incarnation, ""), now, now, now)
    dead.inherit_counters(old, now)
    return dead
