"""A memory entry, and the record that stands for it in its actor's log."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from turnlog import limits
from turnlog.core.base import keys, validation
from turnlog.core.memory import id_index
from turnlog.errors import InvalidError, StaleRevisionError, TooLargeError, shown
from turnlog.log import blobs, codec
from turnlog.log.records import Blob, NewItem, partition
from turnlog.table.contract import Key

NO_ACTOR = ""
MARK_BYTES = 8
_RECORD_MARKS = 4096
_ID = re.compile(r"[A-Za-z0-9_-]{1,255}")
_FIELDS_BYTES = 8 * limits.KIB  # beside the content


class Version(codec.Record, frozen=True):
    revision: int
    time: datetime
    content: str
    attributes: dict[str, bytes]


class MemoryEntry(codec.Record, frozen=True, gc=False):  # or each collection would walk them all
    id: str
    actor_id: str
    path: str
    create_time: datetime
    update_time: datetime
    content: str = ""
    description: str = ""
    session_id: str | None = None
    source_type: str = ""
    expire_time: datetime | None = None
    attributes: dict[str, bytes] = msgspec.field(
        default_factory=dict
    )  # JSON values that a dialect keeps unread
    import_time: datetime | None = None  # when it was really made, if `create_time` was given
    revision: int = 1  # from the clock, so that one of an earlier entry of this ID never matches
    earlier: tuple[Version, ...] = ()  # newest first
    ephemeral: bool = False  # its text is not kept as a version

    def expect(self, revision: int | None) -> None:
        if revision not in (None, self.revision):
            raise StaleRevisionError(revision or 0, self.revision, "entry")

    @property
    def incarnation(self) -> str:
        """Tells it from other entries that have had its ID."""
        return keys.digest(self.id, keys.sortable(self.import_time or self.create_time))[:12]

    @property
    def text(self) -> str:
        """What a search reads."""
        return f"{self.content}\n{self.description}"

    @property
    def size(self) -> int:
        """At most this much in a reply."""
        return len(msgspec.json.encode(self)) + 500


class EntryRecord(codec.Record, frozen=True, gc=False, omit_defaults=True):
    """Holds digests only, so that removing an entry's text row removes all of its text."""

    entry: str
    text: str = ""  # names the version; empty in the record of a delete
    size: int = 0
    path: str = ""
    session: str = ""
    order: tuple[int, int] = (0, 0)  # creation time, and the ordinal that parts ties
    expire_time: datetime | None = None
    period: int = 0  # in which it was written, for the job that makes its vector
    marks: bytes = b""  # of turns that an extraction has read, in a record with no entry

    @property
    def blob(self) -> Blob:
        return Blob(id_index.text_prefix(self.entry) + self.text, self.size)

    @property
    def place(self) -> tuple[str, str]:
        return self.session, self.path

    def vector_key(self, incarnation: str) -> Key:
        return Key(partition(incarnation), id_index.vector_prefix(self.entry) + self.text)

    def row_keys(self, incarnation: str) -> list[Key]:
        return [*blobs.keys_of(incarnation, self.blob), self.vector_key(incarnation)]

    def is_live(self, now: datetime) -> bool:
        return self.expire_time is None or self.expire_time > now


def marking(marks: Sequence[bytes]) -> list[EntryRecord]:
    starts = range(0, len(marks), _RECORD_MARKS)
    return [EntryRecord("", marks=b"".join(marks[at : at + _RECORD_MARKS])) for at in starts]


def as_items(records: Iterable[EntryRecord]) -> list[NewItem]:
    return [NewItem(codec.serialize(record)) for record in records]


def short_digest(text: str | None) -> str:
    return "" if text is None else keys.digest(text)[:16]


def check_id(entry_id: str) -> str:
    if not _ID.fullmatch(entry_id):
        raise InvalidError(
            f"Entry ID {shown(entry_id)} must be 1 to 255 letters, digits, hyphens or underscores."
        )
    return entry_id


def check_path(path: str, field: str = "path") -> str:
    validation.check_text(field, path, limits.PATH_BYTES, required=True)
    first, *segments = path.split("/")
    if field != "path" and segments:  # a prefix may end anywhere
        segments.pop()
    if first or not path.startswith("/") or {"", ".", ".."}.intersection(segments):
        raise InvalidError(
            f"{field} {shown(path)} must start with '/' and have no empty, '.' or '..' segment."
        )
    return path


def check_size(entry: MemoryEntry) -> None:
    if msgspec.structs.replace(entry, earlier=()).size > limits.ENTRY_BYTES + _FIELDS_BYTES:
        raise TooLargeError(f"A memory entry may take {limits.ENTRY_BYTES} bytes as JSON.")
