"""What a log is made of."""

from datetime import datetime
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from turnlog.log import codec
from turnlog.table.contract import Key

TAIL_BYTES = 1300  # with the head's other fields, two write units
LANES = 4  # a partition takes 1 MB a second, so blobs are spread over several
_SPREAD_BYTES = 32 * 1024  # a smaller blob lies in the first lane
_COPY_SUFFIX = "c"


class NewItem(codec.Record, frozen=True, gc=False):
    """An item on its way in. Its `time` stands in for the time of the commit."""

    data: bytes
    time: datetime | None = None
    event_time: datetime | None = None


class Blob(codec.Record, frozen=True, gc=False, omit_defaults=True):
    name: str
    size: int
    lane: int = 0  # of its first piece


class Segment(codec.Record, frozen=True, gc=False):
    """Consecutive items of one commit: inline, in a blob, or one large item that is a blob."""

    ordinal: int  # of its first item; never reused, so it has gaps after a pop
    index: int  # how many items precede it
    count: int
    time: datetime
    commit_id: bytes  # names the commit
    entries: list[NewItem]  # a large item keeps its times here, and no data
    blob: Blob | None = None

    @property
    def chunk(self) -> Blob | None:
        return None if self.entries else self.blob


class Position(NamedTuple):
    block: int
    ordinal: int


class Item(Struct, gc=False):
    block: int
    ordinal: int
    time: datetime
    event_time: datetime | None
    data: bytes
    large: Blob | None = None  # set while `data` has not been fetched

    @property
    def position(self) -> Position:
        return Position(self.block, self.ordinal)

    @property
    def size(self) -> int:
        return self.large.size if self.large else len(self.data)


class Log(codec.Record, frozen=True, gc=False, omit_defaults=True):
    """The part of a head that describes its log. The tail counts as block number `blocks`."""

    incarnation: str  # names the partitions that hold all rows of the log and of its predecessors
    id: str  # new whenever an item that stays may have changed
    blocks: int = 0
    copied: int = 0  # how many leading blocks were copied from another log
    truncations: int = 0
    count: int = 0
    next_ordinal: int = 0
    tail: bytes = b""
    has_blobs: bool = False
    last_time: datetime | None = None
    last_event_time: datetime | None = None
    unordered: bool = False  # whether event times ever went backwards
    spread: bool = False  # whether a blob's name picks its first lane
    rows_id: str = ""  # the earlier ID under which its rows still lie, after a rewrite
    patches: Blob | None = None  # lists the blobs that stand in for rewritten blocks
    patched: int = 0  # that list holds for so many leading blocks
    archived: int = 0  # how many leading items a compaction has kept for people only
    last_archived: Position | None = None

    @property
    def home(self) -> str:
        """The name that its rows' keys start with."""
        return self.rows_id or self.id

    @property
    def prefix(self) -> str:
        return f"L{self.home}/"

    @property
    def marks_key(self) -> Key:
        """Of the one row that a reader may add: what it learnt from all the items, with no text."""
        return Key(partition(self.incarnation), f"L{self.home}/m")

    def blob_prefix(self, name: str) -> str:
        return f"L{self.home}/x{name}"

    def stored(self, blob: Blob) -> Blob:
        """A segment names its blob within the log, so that a copy can keep the segment."""
        moved = self.spread and blob.size >= _SPREAD_BYTES
        lane = crc32(blob.name.encode()) % LANES if moved else 0
        return Blob(self.blob_prefix(blob.name), blob.size, lane)

    def with_blobs(self) -> "Log":
        """A log of format 1 that has blobs goes on placing them as it did."""
        return self if self.has_blobs else replace(self, has_blobs=True, spread=True)

    def block_key(self, number: int, *, copy: bool | None = None) -> Key:
        # Copies are written without a condition. Under keys of their own, a late one
        # cannot overwrite a block that has since been popped and sealed again.
        copy = number < self.copied if copy is None else copy
        return Key(partition(self.incarnation), f"L{self.home}/b{number:08x}{_COPY_SUFFIX * copy}")

    def same_history(self, other: "Log") -> bool:
        """Whether one of the two only adds to the other."""
        return (self.incarnation, self.id, self.truncations) == (
            other.incarnation,
            other.id,
            other.truncations,
        )


def partition(incarnation: str, lane: int = 0) -> str:
    return f"l#{incarnation}#{lane}" if lane else f"l#{incarnation}"


def version_tag(version: int) -> str:
    return f"{version:010x}"


def pack(segments: list[Segment]) -> bytes:
    return codec.compress(codec.serialize(segments)) if segments else b""


def unpack(body: bytes) -> list[Segment]:
    return codec.deserialize(codec.decompress(body), list[Segment]) if body else []
