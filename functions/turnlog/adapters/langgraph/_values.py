"""A thread's values as trees whose equal parts are stored once.

Lists, dicts and long strings are taken apart, and the graph's serializer handles the pieces. So a
list that grew, or lost or changed an element, adds only that element and a few short branches.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from enum import IntEnum
from itertools import chain, count
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Send

from turnlog.adapters.langgraph._messages import Leaf, dump, dump_all, load_all

_MAX_DEPTH = 6
_PIECE = 512  # characters of a long string, or numbers of a long list
_FEW = 32  # short values that are cheaper to store again than to refer to
_SHORT_TEXT = 64
_MAX_GROUP = 32
_SCALARS = frozenset({type(None), bool, int, float})


class Kind(IntEnum):
    GROUP = 0  # stands for its children, inside another branch
    LIST = 1
    DICT = 2  # keys and values in turn
    TEXT = 3
    NUMBERS = 4
    SNAPSHOT = 5
    SEND = 6


class Split(NamedTuple):
    """A value that is serialized, and not yet placed among a thread's nodes."""

    kind: Kind
    parts: "list[Tree]"


Branch = tuple[int, tuple[int, ...]]
Node = Leaf | Branch
Tree = Leaf | Split


def split(serde: SerializerProtocol, value: Any, depth: int = _MAX_DEPTH) -> Tree:
    def nested(kind: Kind, values: Iterable[Any]) -> Split:
        return Split(kind, [split(serde, each, depth - 1) for each in values])

    def pieces(kind: Kind) -> Split:
        starts = range(0, len(value), _PIECE)
        return Split(kind, [dump(serde, value[at : at + _PIECE]) for at in starts])

    form = type(value)
    if not depth or _is_short(value):
        return dump(serde, value)
    if form in (list, dict):  # the next step's node may be changing it in place
        value = value.copy()
    if form is list:
        if all(type(each) in (int, float) for each in value):
            return pieces(Kind.NUMBERS)
        return Split(Kind.LIST, split_elements(serde, value, depth))
    if form is dict and all(type(key) in (str, int) for key in value):
        return nested(Kind.DICT, chain.from_iterable(value.items()))
    if form is str and len(value) > 4 * _PIECE:
        return pieces(Kind.TEXT)
    if is_private(value, "_DeltaSnapshot"):
        return nested(Kind.SNAPSHOT, value)
    if form is Send:  # its argument often holds the whole state
        return Split(
            Kind.SEND,
            [dump(serde, _without_argument(value)), split(serde, value.arg, depth - 1)],
        )
    return dump(serde, value)


def split_elements(
    serde: SerializerProtocol, values: list[Any], depth: int = _MAX_DEPTH
) -> list[Tree]:
    """A list's elements stay whole, since most are messages that never change."""
    if Send not in map(type, values):
        return [*dump_all(serde, values)]
    return [split(serde, v, depth - 1) if type(v) is Send else dump(serde, v) for v in values]


def is_private(value: object, name: str) -> bool:
    """For LangGraph's private types, which only its optional channels use."""
    form = type(value)
    return form.__name__ == name and form.__module__.startswith("langgraph.")


def _without_argument(send: Send) -> Send:
    bare = copy(send)
    bare.arg = None
    return bare


def _is_short(value: Any) -> bool:
    """Whether it holds at most `_FEW` values, all of them short."""
    found = [value]
    for each in found:
        form = type(each)
        if form is dict or form is list:
            found += each.values() if form is dict else each  # at a stroke, as in `split`
            if len(found) > _FEW:
                return False
        elif form not in _SCALARS and not (form is str and len(each) <= _SHORT_TEXT):
            return False
    return True


class Nodes:
    """Nodes, numbered from `first` in the order in which they were stored."""

    def __init__(self, first: int = 0) -> None:
        self.all: list[Node] = []
        self._first = first
        self._numbers: dict[Node, int] = {}

    @property
    def count(self) -> int:
        return self._first + len(self.all)

    def add(self, node: Node) -> int:
        number = self._numbers.setdefault(node, following := self.count)
        if number == following:
            self.all.append(node)
        return number

    def extend(self, nodes: list[Node], *, afresh: bool = False) -> None:
        """After nodes that start `afresh`, no earlier one is used again."""
        if afresh:
            self._numbers = {}
        self._numbers.update(zip(nodes, count(self.count)))
        self.all += nodes

    @contextmanager
    def trying(self, *, afresh: bool) -> Iterator[list[Node]]:
        """What is placed meanwhile is taken back, into the list."""
        stored, numbers = len(self.all), self._numbers
        if afresh:
            self._numbers = {}
        added: list[Node] = []
        try:
            yield added
        finally:
            added += self.all[stored:]
            del self.all[stored:]
            for node in added:
                del self._numbers[node]
            self._numbers = numbers

    def place(self, tree: Tree) -> int:
        if not isinstance(tree, Split):
            return self.add(tree)
        known: Callable[[Any], int | None] = self._numbers.get
        numbers = [(type(each) is tuple and known(each)) or self.place(each) for each in tree.parts]
        while len(numbers) > 8:
            numbers = [known(group) or self.add(group) for group in _groups(numbers)]
        return self.add((tree.kind, tuple(numbers)))

    def tree(self, number: int) -> Tree:
        """The value in a form that other nodes can take in."""
        node: Any = self.all[number - self._first]
        if type(node[1]) is bytes:
            return node  # type: ignore[no-any-return]
        return Split(Kind(node[0]), self._parts(node[1], []))

    def _parts(self, numbers: tuple[int, ...], found: list[Tree]) -> list[Tree]:
        nodes, first = self.all, self._first
        for number in numbers:
            node: Any = nodes[number - first]
            if type(node[1]) is bytes:
                found.append(node)
            elif node[0] == Kind.GROUP:
                self._parts(node[1], found)
            else:
                found.append(self.tree(number))
        return found


def _groups(numbers: list[int]) -> Iterator[Branch]:
    """Groups end where their content says, so that a change leaves the other groups alone."""
    whole, start, kind = tuple(numbers), 0, Kind.GROUP
    ends = [at for at, n in enumerate(whole, 1) if n * 0x9E3779B1 & 0xFFFFFFFF < 2**32 // 6]
    for end in (*ends, len(whole)):
        while end - start > _MAX_GROUP:
            yield kind, whole[start : start + _MAX_GROUP]
            start += _MAX_GROUP
        if end - start > 1 or start < end == len(whole):
            yield kind, whole[start:end]
            start = end


def join(serde: SerializerProtocol, tree: Tree) -> Any:
    """A new object for the value, which the caller may change."""
    if not isinstance(tree, Split):
        return serde.loads_typed(tree)
    parts: list[Any] = tree.parts
    parts = [join(serde, p) for p in parts] if Split in map(type, parts) else load_all(serde, parts)
    match tree.kind:
        case Kind.DICT:
            return dict(zip(parts[::2], parts[1::2], strict=True))
        case Kind.TEXT:
            return "".join(parts)
        case Kind.NUMBERS:
            return list(chain.from_iterable(parts))
        case Kind.SNAPSHOT:
            from langgraph.checkpoint.serde.types import _DeltaSnapshot

            return _DeltaSnapshot(*parts)
        case Kind.SEND:
            send, send.arg = parts
            return send
    return parts
