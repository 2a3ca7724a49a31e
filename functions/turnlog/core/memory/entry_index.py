"""The search index of one actor's live entries, kept in step with their memory."""

import math
from collections.abc import Callable
from datetime import datetime

from turnlog.core.base.context import RequestContext
from turnlog.core.memory import vectors
from turnlog.core.memory.actor_memory import ActorMemory
from turnlog.core.memory.records import EntryRecord, MemoryEntry
from turnlog.core.search import HybridIndex
from turnlog.errors import DeadlineError

STEP_BYTES = 4 * 1024 * 1024  # a search that runs out of time keeps the steps that it has indexed
_KEY_BYTES = 100
_KEPT_FILTERS = 4
_RETRY_SECONDS = 10  # between looks for the vectors that a job has yet to make
_REQUEUE_SECONDS = 600


class EntryIndex:
    """Its keys are the entries' digests, so every process settles a tie alike."""

    def __init__(self, memory: ActorMemory) -> None:
        self.ranker = HybridIndex()
        self.changed = set(memory.records)  # since the last update
        self._indexed: dict[str, EntryRecord] = {}
        self._next_expiry: datetime | None = None
        self._filters: dict[bytes, tuple[set[str], set[str]]] = {}  # keys that pass; keys untried
        self._sought: set[str] = set()  # keys whose vectors were looked for lately
        self._retry_time = self._requeue_time = -math.inf

    @property
    def size_bytes(self) -> int:
        return self.ranker.size_bytes + len(self._indexed) * _KEY_BYTES * (1 + len(self._filters))

    @classmethod
    def of(cls, ctx: RequestContext, memory: ActorMemory) -> "EntryIndex":
        """Up to date, at a cost that follows what has changed."""
        index = memory.index or cls(memory)
        index._update(ctx, memory)
        return index

    def passing(
        self,
        ctx: RequestContext,
        memory: ActorMemory,
        name: bytes,
        where: Callable[[MemoryEntry], bool],
    ) -> set[str]:
        """An actor's searches tend to repeat a filter, so its answers are kept under `name`."""
        known = name in self._filters
        passed, untried = self._filters.pop(name) if known else (set[str](), set(self._indexed))
        passed -= untried
        records = [self._indexed[key] for key in untried if key in self._indexed]
        pairs = zip(records, memory.entries(ctx, records), strict=True)
        passed.update(record.entry for record, entry in pairs if where(entry))
        self._filters = dict([*self._filters.items(), (name, (passed, set()))][-_KEPT_FILTERS:])
        return passed

    def load_vectors(
        self, ctx: RequestContext, memory: ActorMemory, model: str
    ) -> list[EntryRecord]:
        """Returns the entries that turned out to have none, newest first."""
        if ctx.runtime.monotonic() >= self._retry_time:
            self._sought, self._retry_time = set(), ctx.runtime.monotonic() + _RETRY_SECONDS
        wanted = [self._indexed[key] for key in self.ranker.lacking_vectors - self._sought]
        self.set_vectors(stored := vectors.read(ctx, memory, wanted, model))
        lacking = [record for record in wanted if record not in stored]
        self._sought.update(record.entry for record in lacking)
        return sorted(lacking, key=lambda record: record.order, reverse=True)

    def set_vectors(self, made: vectors.Vectors) -> None:
        if current := {r.entry: v for r, v in made.items() if self._indexed.get(r.entry) == r}:
            self.ranker.set_vectors(current)

    def may_queue_job(self, ctx: RequestContext) -> bool:
        if is_due := ctx.runtime.monotonic() >= self._requeue_time:
            self._requeue_time = ctx.runtime.monotonic() + _REQUEUE_SECONDS
        return is_due

    def _update(self, ctx: RequestContext, memory: ActorMemory) -> None:
        now = ctx.now()
        if self._next_expiry and self._next_expiry <= now:
            ending = [record for record in self._indexed.values() if record.expire_time]
            self.changed.update(record.entry for record in ending if not record.is_live(now))
            self._next_expiry = _first_expiry([r for r in ending if r.is_live(now)])
        # To sort many keys would hold the interpreter's lock from every other request.
        ordered = memory.records if memory.is_many(len(self.changed)) else sorted(self.changed)
        added = [r for key in ordered if key in self.changed and (r := memory.live(key, now))]
        step: dict[EntryRecord, MemoryEntry] = {}
        removed, size = self.changed.difference(record.entry for record in added), 0
        for record, entry in zip(added, memory.entries(ctx, added), strict=True):
            if size >= STEP_BYTES:
                self._index(memory, step, removed)
                step, removed, size = {}, set(), 0
                if ctx.seconds_left() <= 0:
                    raise DeadlineError
            step[record], size = entry, size + record.size
        self._index(memory, step, removed)

    def _index(
        self, memory: ActorMemory, added: dict[EntryRecord, MemoryEntry], removed: set[str]
    ) -> None:
        memory.index = None  # until the update has succeeded
        texts = {record.entry: entry.text for record, entry in added.items()}
        self.ranker.update(texts, removed, {r.entry: entry.path for r, entry in added.items()})
        for key in removed:
            self._indexed.pop(key, None)
        self._indexed.update((record.entry, record) for record in added)
        done = removed.union(texts)
        for _, untried in self._filters.values():
            untried |= done
        self._sought -= done
        self._next_expiry = _first_expiry([*added], self._next_expiry)
        self.changed -= done
        memory.index = self


def _first_expiry(records: list[EntryRecord], other: datetime | None = None) -> datetime | None:
    return min(filter(None, [other, *(record.expire_time for record in records)]), default=None)
