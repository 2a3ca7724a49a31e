"""What to extract from, whose memory it goes to, and how."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Literal

import msgspec

from turnlog.core.auth.store_record import StoreRef
from turnlog.core.base import keys
from turnlog.core.memory import actor_memory
from turnlog.core.memory.reading import EntrySelection
from turnlog.core.memory.records import MARK_BYTES, MemoryEntry
from turnlog.core.streams.reading import Target
from turnlog.log import codec

FOLDER = "/memories/"


class Turn(codec.Record, frozen=True):
    """Something that was said. `key` is the same each time that it is seen; empty if unknown."""

    role: Literal["user", "assistant"]
    text: str
    item_id: str = ""
    key: str = ""
    attributes: dict[str, bytes] = msgspec.field(default_factory=dict)  # for its own entry
    time: datetime | None = None
    aliases: tuple[str, ...] = ()  # keys that outlast a redaction or a replacement
    may_be_rewritten: bool = False  # else it is new, even if an earlier turn had its words


class SessionSource(codec.Record, frozen=True):
    name: str
    head_id: str
    incarnation: str
    start_time: datetime | None = None
    end_time: datetime | None = None  # exclusive


class Options(codec.Record, frozen=True, kw_only=True):
    instructions: str = ""
    angle: str = ""  # turns that were read under another angle are read again
    scope: dict[str, str] = msgspec.field(default_factory=dict)  # within the actor's memory
    attributes: dict[str, bytes] = msgspec.field(default_factory=dict)
    metadata: Literal["OVERWRITE", "MERGE", "REQUIRE_EXACT_MATCH"] = "MERGE"
    supersede: bool = True
    as_given: bool = False  # the turns are facts, and a model says only what they supersede
    keep_versions: bool = True
    ephemeral: bool = False


class Task(codec.Record, frozen=True):
    store: StoreRef
    namespace: str
    actor_id: str
    incarnation: str  # of the actor's memory, so that an erasure ends the task
    options: Options
    session: SessionSource | None = None
    turns: tuple[Turn, ...] = ()

    @property
    def target(self) -> Target:
        return actor_memory.target_of(self.namespace, keys.digest(self.actor_id))

    @property
    def candidates(self) -> "Candidates":
        exact = self.options.metadata == "REQUIRE_EXACT_MATCH"
        metadata = decoded(self.options.attributes, "metadata") if exact else None
        return Candidates(actor_id=self.actor_id, scope=self.options.scope, metadata=metadata)

    def marks(self, turn: Turn) -> set[bytes]:
        """Are committed with the facts, to say that the turn has been read."""
        return set(map(self._mark, (turn.key, *turn.aliases)))

    def proofs(self, turn: Turn) -> set[bytes]:
        """Those of its marks of which any one shows that."""
        return self.marks(turn) if turn.may_be_rewritten else {self._mark(turn.key)}

    def _mark(self, key: str) -> bytes:
        subject = sorted(self.options.scope.items()), self.options.angle, key
        return blake2b(codec.serialize(subject), digest_size=MARK_BYTES).digest()


@dataclass(frozen=True, kw_only=True)
class Candidates(EntrySelection):
    """The entries that a fact may repeat or supersede.

    An adapter's entry keeps its real value in attributes, which a new text would contradict.
    An entry of one session would hide the fact from the others.
    """

    scope: dict[str, str]
    metadata: dict[str, object] | None

    def matches(self, entry: MemoryEntry) -> bool:
        scope = decoded(entry.attributes, "scope")
        scope.pop("user_id", None)
        return (
            scope == self.scope
            and entry.session_id is None
            and (entry.path.startswith(FOLDER) or not entry.attributes)
            and (self.metadata is None or self.metadata == decoded(entry.attributes, "metadata"))
        )


def decoded(attributes: dict[str, bytes], name: str) -> dict[str, object]:
    """Empty if it is absent or no object, since callers may set any attribute."""
    try:
        return msgspec.json.decode(attributes.get(name, b"{}"), type=dict[str, object])
    except (ValueError, RecursionError):
        return {}
