"""What a session's later items say about its earlier ones, in a form that holds no text."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from turnlog.transcript._model import Dropped, Item, Message
from turnlog.transcript._outline import Outline

_STANDS = "-"
_LETTERS: dict[Dropped | None, str] = {
    None: _STANDS,
    "rewound": "w",
    "removed": "r",
    "compacted": "c",
    "abandoned": "a",
}
_DROPPED = {letter: dropped for dropped, letter in _LETTERS.items()}


class Marks(Struct, array_like=True, forbid_unknown_fields=True):
    """An item's index is the number of items before it."""

    letters: list[str] = []  # for each item, one for all its messages or else one for each
    sources: dict[int, int] = {}  # the last item that has put a message at an earlier one
    unfinished_from: int | None = None

    def follow_from(self, outline: Outline, first: int, margin: int) -> int | None:
        """From which index on they can be taken from a run that begins at `first`, if from any.

        The run reaches the newest item, and nothing new in it may have changed what precedes that.
        """
        if outline.sure_from is None:
            return None
        sure = first + max(outline.sure_from, margin)
        changed = [outline.changed_from(len(self.letters) - first), outline.unfinished_from]
        needed = [first + each for each in changed if each is not None]
        needed += [] if self.unfinished_from is None else [self.unfinished_from]
        return sure if sure <= min(needed) else None

    def follow(self, outline: Outline, first: int, sure: int, items: Iterable[list[Item]]) -> None:
        """`items` are those of the run from index `sure` on, in batches."""
        del self.letters[sure:]
        if not (sure or outline.revision):  # as in most sessions, no item has changed another
            self.letters, items = [_STANDS] * len(outline), ()
        for batch in items:
            for messages in _by_item(outline.read(batch)):
                index = len(self.letters)
                if (source := first + outline.source(index - first)) > index:
                    self.sources[index] = source
                self.letters.append(_letters(messages, self.letters[-1][0] if index else _STANDS))
        unfinished = outline.unfinished_from
        self.unfinished_from = None if unfinished is None else first + unfinished

    def last_needed(self, indexes: range) -> int:
        """How far a run must reach to have the messages of these items."""
        if self.unfinished_from is not None and indexes[-1] >= self.unfinished_from:
            return len(self.letters) - 1
        return max(self.sources.get(index, index) for index in indexes)

    def apply(self, first: int, messages: list[Message]) -> None:
        """To the messages of consecutive items."""
        for index, own in enumerate(_by_item(messages), first):
            for message, dropped in zip(own, _meant(self.letters[index], own), strict=False):
                message.dropped = dropped


def _by_item(messages: list[Message]) -> Iterator[list[Message]]:
    return (list(own) for _, own in groupby(messages, attrgetter("item_id")))


def _letters(messages: list[Message], previous: str) -> str:
    """The previous item's letter if that will do, since a run of one letter takes no room."""
    marks = [message.dropped for message in messages]
    own = "".join(_LETTERS[each] for each in marks)
    fitting = (each for each in (previous, *set(own)) if _meant(each, messages) == marks)
    return next(fitting, own + _STANDS)


def _meant(letters: str, messages: list[Message]) -> list[Dropped | None]:
    if len(letters) > 1:
        return [_DROPPED[letter] for letter in letters[:-1]]
    spared = ("bookkeeping", "state", "interrupt") if letters == "r" else ("bookkeeping",)
    return [None if each.kind in spared else _DROPPED[letters] for each in messages]
