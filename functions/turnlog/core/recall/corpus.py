"""A run of sessions as an index, brought up to date by reading only the sessions that changed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

from turnlog.core.base.context import RequestContext
from turnlog.core.conversations import current
from turnlog.core.conversations.current import Bookmark, Update
from turnlog.core.search import ConversationIndex, Said
from turnlog.core.sessions.ref import target_of
from turnlog.core.streams import directory
from turnlog.core.streams.head import Head
from turnlog.errors import SessionNotFoundError
from turnlog.transcript import Message
from turnlog.wire.session_ids import LONG_ID_KEY

_BYTES_PER_MESSAGE = 300
_BYTES_PER_SESSION = 1000
_BATCH_BYTES = 4_000_000  # indexed at once, between two looks at the clock


class Budget(NamedTuple):
    """A run ends with the session that exceeds any of these."""

    sessions: int
    size_bytes: int
    seconds: float


class Run(NamedTuple):
    sessions: int
    back_to: datetime | None
    resume: str | None  # the last session's place in the listing, if more follow it


@dataclass(slots=True)
class Known:
    head_id: str
    bookmark: Bookmark
    actor_id: str
    long_id: str
    size_bytes: int


class Corpus:
    """Calls must not overlap. Discard it once it is not `sound`."""

    def __init__(self) -> None:
        self.index = ConversationIndex()
        self.known: dict[str, Known] = {}
        self.sound = True
        self.is_embedding = False  # the background is making its vectors

    @property
    def size_bytes(self) -> int:
        return self.index.size_bytes + sum(each.size_bytes for each in self.known.values())

    def follow(self, ctx: RequestContext, listed: Iterable[tuple[Head, str]], most: Budget) -> Run:
        """Hold the first of the listed sessions, as they are now, and no other."""
        end = ctx.seconds_left() - most.seconds
        batch, held = _Batch(self), set[str]()
        size, back_to, resume, last = 0, None, None, None
        for head, place in listed:
            is_full = len(held) >= most.sessions or size + batch.grown >= most.size_bytes
            if held and (is_full or ctx.seconds_left() < end):
                resume = last
                break
            held.add(head.session_id)
            back_to, last = head.create_time, place
            known = self.known.get(head.session_id)
            size += known.size_bytes if known else 0
            if not (known and current.is_up_to_date(known.bookmark, head)):
                batch.add(ctx, head)
        batch.read(ctx)
        batch.dropped |= self.known.keys() - held
        batch.apply()
        return Run(len(held), back_to, resume)

    def refresh(self, ctx: RequestContext, names: Iterable[str]) -> None:
        """Bring only these of its sessions up to date."""
        batch, ids = _Batch(self), [(name, self.known[name].head_id) for name in names]
        for name, head in directory.with_heads(ctx, ids, len(ids)):
            known = self.known[name]
            if not (head.is_live(ctx.now()) and head.actor_id == known.actor_id):
                batch.dropped.add(name)
            elif not current.is_up_to_date(known.bookmark, head):
                batch.add(ctx, head)
        batch.read(ctx)
        batch.apply()


class _Batch:
    """Changes on their way in. A bookmark moves only with the index, so a failed read is safe."""

    def __init__(self, corpus: Corpus) -> None:
        self.dropped: set[str] = set()
        self.grown = self._applied = 0
        self._corpus = corpus
        self._unread: list[Head] = []
        self._said: dict[str, list[Said]] = {}
        self._known: dict[str, Known] = {}

    def add(self, ctx: RequestContext, head: Head) -> None:
        self._unread.append(head)
        if len(self._unread) >= ctx.service.fan_out:
            self.read(ctx)
        if self.grown - self._applied >= _BATCH_BYTES:
            self.apply()

    def read(self, ctx: RequestContext) -> None:
        heads, self._unread = self._unread, []
        updates = ctx.service.each(partial(self._since, ctx), heads)
        for head, update in zip(heads, updates, strict=True):
            name = head.session_id
            if update is None or update.restarted:
                self.dropped.add(name)
            if update:
                said = self._said[name] = list(_said(update.messages))
                size = sum(len(each.text) for each in said) + len(said) * _BYTES_PER_MESSAGE
                earlier = _BYTES_PER_SESSION if update.restarted else self._size_of(name)
                long_id = (update.head.metadata or {}).get(LONG_ID_KEY, "")
                size += earlier
                self._known[name] = Known(head.id, update.bookmark, head.actor_id, long_id, size)
                self.grown += size - self._size_of(name)

    def apply(self) -> None:
        corpus = self._corpus
        if self._said or self.dropped:
            corpus.sound = False
            corpus.index.update(self._said, self.dropped)
            for name in self.dropped:
                corpus.known.pop(name, None)
            corpus.known |= self._known
            corpus.sound = True
        self._said, self._known, self.dropped, self._applied = {}, {}, set(), self.grown

    def _size_of(self, name: str) -> int:
        known = self._corpus.known.get(name)
        return known.size_bytes if known else 0

    def _since(self, ctx: RequestContext, head: Head) -> Update | None:
        """None if the session has ended, or has changed hands, since it was listed."""
        known = self._corpus.known.get(head.session_id)
        with suppress(SessionNotFoundError):
            update = current.since(ctx, target_of(head), known.bookmark if known else None)
            if update.head.actor_id == head.actor_id:
                return update
        return None


def _said(messages: list[Message]) -> Iterator[Said]:
    for each in messages:
        if each.text and each.kind != "encrypted":
            is_dialogue = each.role in ("user", "assistant") or each.kind == "unknown"
            yield Said(each.text, each.role, each.item_id, each.time, each.author, is_dialogue)
        for call in each.calls:
            text = f"{call.name} {call.arguments}"
            yield Said(text, each.role, each.item_id, each.time, each.author, is_dialogue=False)
