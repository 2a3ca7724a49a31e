"""Finding what a run from the middle of a LangGraph thread needs of the items before it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count, islice
from typing import Any

from turnlog.transcript._model import Item
from turnlog.transcript._reading import MISSHAPEN
from turnlog.transcript._thread import Before, Thread
from turnlog.transcript._values import decode, mapping
from turnlog.transcript.formats import langgraph

_FIRST_ITEMS = 16  # which name the conversation's channel, and hold most of what is used again
_SEARCHES = 6  # past these, reading more of the thread is quicker


class Earlier:
    """The session has so many `blocks`, and `items_from` reads on from the start of one."""

    def __init__(self, blocks: int, items_from: Callable[[int], Iterable[Item]]) -> None:
        self._blocks, self._items_from = blocks, items_from
        self._nodes: dict[int, list[Any]] = {}
        self._searches = 0

    def before(self) -> Before | None:
        return Before(self._channel, self._look_up) if self._channel else None

    @cached_property
    def _channel(self) -> str:
        thread = Thread()
        for position, item in enumerate(islice(self._items_from(0), _FIRST_ITEMS)):
            with suppress(*MISSHAPEN):
                thread.add(position, item, data := decode(item.data))
                self._nodes.update(enumerate(data.get("nodes", ()), len(self._nodes)))
        return thread.channel

    def _look_up(self, number: int) -> list[Any]:
        if number not in self._nodes and self._searches < _SEARCHES:
            self._searches += 1
            for first, nodes in self._records(self._block_of(number)):
                if number < first + len(nodes):
                    self._nodes.update(enumerate(nodes, first))
                    break
        if number not in self._nodes:
            raise langgraph.OutOfReachError
        return self._nodes[number]

    def _block_of(self, number: int) -> int:
        """Nodes lie about evenly, so it guesses by proportion, and halves only now and then."""
        low, below = 0, 0
        high, above = self._blocks, number + 1
        block = high - 1
        for step in count(1):
            first, _ = next(self._records(block), (above, []))
            if first <= number:
                low, below = block, first
            else:
                high, above = block, first
            if high - low <= 1:
                break
            share = (number - below) / (above - below) if step % 4 else 0.5
            block = min(max(low + round(share * (high - low)), low + 1), high - 1)
        return low

    def _records(self, block: int) -> Iterator[tuple[int, list[list[Any]]]]:
        """The nodes of each, with the number of the first. No record spans two blocks."""
        nodes: list[list[Any]] = []
        for item in self._items_from(block):
            stored = langgraph.stored(mapping(decode(item.data)))
            if (first := stored.first_number) is None:
                nodes += stored.nodes
            else:
                yield first - len(nodes), nodes + stored.nodes
                nodes = []
