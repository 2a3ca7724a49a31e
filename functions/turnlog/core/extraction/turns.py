"""The turns of a task that are still to be read, in stretches that each fit one model call."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from zlib import crc32

from msgspec.structs import replace

from turnlog import models
from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.conversations import current
from turnlog.core.extraction.task import SessionSource, Task, Turn
from turnlog.core.sessions import archive, item_ids
from turnlog.core.streams import heads
from turnlog.core.streams.head import Head
from turnlog.core.streams.reading import Target
from turnlog.errors import SessionNotFoundError
from turnlog.transcript import Message

_SPEAKERS = "user", "assistant"
_PIECE_CHARS = 8000
_CONTEXT_CHARS = 1500  # the end of what the assistant said just before
# What ADK and Claude's agents put into a turn: recalled memories, and the contents of files.
_INSERTED = re.compile(r"<(PAST_CONVERSATIONS|system-reminder)>.*?(?:</\1>|\Z)", re.DOTALL)


class Turns:
    """As they stood at one moment."""

    def __init__(self, ctx: RequestContext, task: Task) -> None:
        self._ctx, self._task = ctx, task
        self._history: tuple[str, str, int] | None = None
        said = task.turns if task.session is None else self._of_session(task.session)
        self.all = list(_pieces(said))

    def unread(self, is_read: Callable[[Turn], bool]) -> Iterator[Turn]:
        """The user's, each after what it answers."""
        before, seen = None, set()
        for turn in self.all:
            if turn.role == "user" and turn.key not in seen and not is_read(turn):
                seen.add(turn.key)
                yield from (before, turn) if before else (turn,)
            before = turn if turn.role == "assistant" else None

    def still_hold(self, stretch: Sequence[Turn]) -> bool:
        """False if one has been redacted or removed since. Reads only the head if none can be."""
        if self._task.session is None:
            return True
        head = heads.read(self._ctx, self._task.session.head_id)
        if (head.incarnation, head.log.id, head.log.truncations) == self._history:
            return head.is_live(self._ctx.now())
        try:
            standing = {(turn.key, turn.text) for turn in Turns(self._ctx, self._task).all}
        except SessionNotFoundError:
            return False
        return all((turn.key, turn.text) in standing for turn in stretch)

    def _of_session(self, source: SessionSource) -> list[Turn]:
        session_id = source.name.rpartition("/")[2]
        target = Target(source.head_id, session_id, SessionNotFoundError)
        update = current.since(self._ctx, target, None)
        if update.head.incarnation != source.incarnation:
            raise SessionNotFoundError(session_id)
        self._history = update.bookmark.history
        said = [m for m in update.messages if m.kind == "message" and m.role in _SPEAKERS]
        return [
            turn
            for message, turn in zip(said, _turns(update.head, said), strict=True)
            if source.start_time is None or message.time >= source.start_time
            if source.end_time is None or message.time < source.end_time
        ]


def stretches(turns: Iterable[Turn]) -> Iterator[list[Turn]]:
    listed = list(turns)
    for stretch in models.stretches(numbered(listed)):
        yield [listed[int(each.item_id)] for each in stretch]


def numbered(turns: Sequence[Turn]) -> list[models.Turn]:
    """For the model's side, where one item may have several turns."""
    return [models.Turn(str(number), turn.role, turn.text) for number, turn in enumerate(turns)]


def _turns(head: Head, messages: list[Message]) -> Iterator[Turn]:
    """A key is a turn's place and its words, of which it has too few bits to give them away.

    A redaction keeps the place and a replacement the words, so each alone is an alias. All three
    are the same in a fork.
    """
    times = [message.time for message in messages if message.role == "user"]
    rewritten = max(head.truncate_time or keys.EPOCH, head.create_time)
    if len(times) > 1 and times[0] == times[1]:  # one batch, as when a client clears and re-adds
        rewritten = max(rewritten, times[0])
    seen = Counter[str]()
    for message in messages:
        data = message.text.encode(errors="replace")
        if message.role != "user":
            yield Turn("assistant", data.decode(), message.item_id, time=message.time)
            continue
        ordinal, check = message.item_id.rpartition("-")[2], crc32(data) & 0xFFFF
        place, words = f"{ordinal} {keys.microseconds(message.time)}", f"{check}/{len(data)}"
        position = item_ids.position_of(head, message.item_id)
        # Repeats are numbered, but for the copies that each compaction leaves behind.
        is_live = not (position and archive.holds(head.log, position))
        aliases = tuple(f"{head.origin} {name} {seen[name]}" for name in (place, words))
        seen.update((place, words) if is_live else (place,))
        yield Turn(
            "user",
            data.decode(),
            message.item_id,
            f"{place} {check}",
            time=message.time,
            aliases=aliases,
            may_be_rewritten=message.time <= rewritten,
        )


def _pieces(turns: Iterable[Turn]) -> Iterator[Turn]:
    for turn in turns:
        text = _INSERTED.sub("", turn.text).strip()
        if turn.role == "assistant":
            yield from [replace(turn, text=text[-_CONTEXT_CHARS:])] if text else ()
            continue
        for start in range(0, len(text), _PIECE_CHARS):
            key, *aliases = (f"{k} {start}" if start else k for k in (turn.key, *turn.aliases))
            piece = text[start : start + _PIECE_CHARS]
            yield replace(turn, text=piece, key=key, aliases=tuple(aliases))
