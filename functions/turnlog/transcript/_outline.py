"""What items say about each other, folded so that any page can be read by itself."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from turnlog.errors import NotFoundError, shown
from turnlog.transcript._earlier import Earlier
from turnlog.transcript._model import Format, Item, Message, note
from turnlog.transcript._pairs import Pairs
from turnlog.transcript._reading import MISSHAPEN, is_encrypted, messages_of, unread
from turnlog.transcript._state import Room
from turnlog.transcript._thread import Thread
from turnlog.transcript._values import decode
from turnlog.transcript.formats import adk, claude, format_of, pydantic_ai
from turnlog.transcript.formats.langgraph import OutOfReachError

_BYTES_PER_ITEM = 400
_BYTES_PER_THREAD_ITEM = 2000

_Read = tuple[int, Item, Format | None, list[Message] | None]
_Completed = tuple[int, Format | None, list[Message]]


class Outline:
    """Feed it a run of a session's items, oldest first and with no gap, and read any of them back.

    Pass `from_start=False` unless the run begins with the session's first item. `needs` then says
    how long a run the items seen so far call for:

    - `page`: any run is right by itself (OpenAI, Anthropic, LangChain, Strands and others).
    - `newer`: the run must reach the session's newest item (ADK, Claude, Pydantic AI),
      since only later items can drop or repeat earlier ones. The newest page is such a run.
    - `all`: a LangGraph thread, whose items also refer to earlier ones. Give the whole session,
      or else `earlier`.

    Such a run is right from position `sure_from` on, if that is not None.
    `Marks` stand in for the newer items of a run that ends early, and has `to_end=False`.

    A call and its result are linked if both are in the run.

    An outline may be kept and extended while its session only grows. Discard it after a pop, clear,
    replacement or redaction. It holds IDs and no text, except that of a LangGraph thread, which
    holds each distinct value once. It is not safe to share between threads without a lock.

    `revision` rises when new items may have dropped, restored or added messages of earlier ones.
    """

    def __init__(
        self, *, from_start: bool = True, to_end: bool = True, earlier: Earlier | None = None
    ) -> None:
        self.revision = 0
        self._from_start, self._to_end, self._earlier = from_start, to_end, earlier
        self._is_thread = self._is_lost = False
        self._changes: list[tuple[int, int]] = []  # an item's position, and the first it changed
        self._positions: dict[str, int] = {}
        self._count = 0
        self._formats: set[Format | None] = set()
        self._pairs = Pairs()
        self._adk, self._claude = adk.Marks(from_start), claude.Marks(from_start)
        self._pydantic_ai, self._thread = pydantic_ai.Marks(), Thread(to_end=to_end)
        self._in_thread: set[int] = set()

    def __contains__(self, item_id: str) -> bool:
        return item_id in self._positions

    def __len__(self) -> int:
        return self._count

    @property
    def formats(self) -> frozenset[Format | None]:
        return frozenset(self._formats)

    @property
    def needs(self) -> Literal["page", "newer", "all"]:
        if self._is_thread:
            return "all"
        return "page" if self._formats.isdisjoint(("adk", "claude", "pydantic_ai")) else "newer"

    @property
    def sure_from(self) -> int | None:
        return None if self._is_lost else max(self._thread.sure_from, self._adk.sure_from)

    @property
    def unfinished_from(self) -> int | None:
        """From this position on, a thread's messages depend on how its newest step stands."""
        return self._thread.unfinished_from

    def source(self, position: int) -> int:
        """The last position whose item has put a message at this one."""
        return self._thread.source(position)

    def changed_from(self, position: int) -> int:
        """The first position whose messages the items from this one on may have changed."""
        return min((position, *(first for at, first in self._changes if at >= position)))

    @property
    def size(self) -> int:
        """About how many bytes of memory it takes."""
        in_thread = len(self._in_thread) * _BYTES_PER_THREAD_ITEM + self._thread.leaves.size
        return self._count * _BYTES_PER_ITEM + in_thread

    def extend(self, items: Iterable[Item]) -> list[Message]:
        """Takes in the items that follow those it has, and returns their messages."""
        batch = self._completed([self._add(item) for item in items], Room(0))
        for position, _, messages in batch:
            for message in messages:
                if message.calls or message.result:
                    self._pairs.add(position, message)
        return self._marked(batch)

    def read(self, items: Iterable[Item]) -> list[Message]:
        """The messages of items that it has taken in, as they stand now. `KeyError` for others."""
        room = Room(self._thread.leaves.size)
        return self._marked(self._completed([self._reread(item) for item in items], room))

    def _add(self, item: Item) -> _Read:
        position = self._positions[item.id] = self._count
        self._count += 1
        data = decode(item.data)
        form = format_of(data)
        self._formats.add(form)
        if form == "langgraph":
            return position, item, form, self._add_to_thread(position, item, data)
        messages = messages_of(item, data, form)
        if form == "adk":
            self._changed(position, self._adk.add(position, data, messages[0]))
        elif form == "claude" and messages[0].kind != "unknown":
            self._changed(position, self._claude.add(position, data, messages))
        elif form == "pydantic_ai":
            self._changed(position, self._pydantic_ai.add(position, data))
        return position, item, form, messages

    def _changed(self, position: int, first: int | None) -> None:
        if first is not None:
            self.revision += 1
            self._changes.append((position, first))

    def _add_to_thread(self, position: int, item: Item, data: Any) -> list[Message] | None:
        if is_encrypted(data):
            return [unread(item, data)]
        if not (self._is_thread or self._from_start):
            before = self._earlier.before() if self._earlier else None
            self._thread, self._is_lost = Thread(before, to_end=self._to_end), not before
        self._is_thread = True
        if self._is_lost:
            return [note(item, "checkpoint")]
        try:
            self._changed(position, self._thread.add(position, item, data))
        except MISSHAPEN as error:
            self._is_lost = isinstance(error, OutOfReachError)
            return [unread(item, data)]
        self._in_thread.add(position)
        return None

    def _reread(self, item: Item) -> _Read:
        position = self._positions[item.id]
        if position in self._in_thread:
            return position, item, "langgraph", None
        data = decode(item.data)
        form = format_of(data)
        return position, item, form, messages_of(item, data, form)

    def _completed(self, batch: list[_Read], room: Room) -> list[_Completed]:
        """A thread's messages are known only once all its items are in."""
        return [
            (position, form, messages or self._thread_messages(position, item, room))
            for position, item, form, messages in batch
        ]

    def _thread_messages(self, position: int, item: Item, room: Room) -> list[Message]:
        try:
            return self._thread.messages(position, item, room)
        except MISSHAPEN:
            return [unread(item, None)]

    def _marked(self, batch: list[_Completed]) -> list[Message]:
        found = []
        for position, form, messages in batch:
            for message in messages:
                if form == "adk":
                    self._adk.mark(position, message)
                elif form == "claude":
                    self._claude.mark(position, message)
                elif form == "pydantic_ai":
                    self._pydantic_ai.mark(position, message)
                if message.calls or message.result:
                    self._pairs.link(position, message)
            found += messages
        return found


def read(items: Iterable[Item]) -> list[Message]:
    """The messages of a whole session, oldest first."""
    return Outline().extend(items)


def position_of(items: Sequence[Item], item_id: str) -> int:
    for position, item in enumerate(items):
        if item.id == item_id:
            return position
    raise NotFoundError(f"Item {shown(item_id)} was not found.")
