"""The items of Turnlog's LangGraph saver. Each adds nodes, numbered through the thread."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from turnlog.transcript._values import Object
from turnlog.transcript.formats.nodes import Branch, Leaf, Leaves, Node, branch

_MISSING = Leaf("null", b"")
_STUB = "earlier node"


class OutOfReachError(LookupError):
    """A run from the middle of a thread cannot tell, and a longer one may."""


class Write(NamedTuple):
    checkpoint_id: str
    task: tuple[str, str]  # path and ID, by which LangGraph orders a step's writes
    number: int
    channel: str
    value: Node


class Checkpoint(NamedTuple):
    """`inherited` holds, for a delta channel, what removed ancestors began with and wrote."""

    id: str
    parent_id: str | None
    fields: Node
    values: dict[str, Node]
    inherited: dict[str, tuple[Node | None, list[Node]]]


class Record(NamedTuple):
    """What one item says of the outermost graph."""

    checkpoints: Sequence[Checkpoint] = ()
    writes: Sequence[Write] = ()


class _Saved(Struct, array_like=True, gc=False):
    namespace: str
    id: str
    parent_id: str | None
    fields: int
    metadata: int
    values: dict[str, int]
    inherited: dict[str, tuple[int | None, list[tuple[str, int]]]] = {}


class _Task(Struct, array_like=True, gc=False):
    namespace: str
    checkpoint_id: str
    id: str
    path: str
    writes: list[tuple[int, str, int]]


class Stored(Struct, gc=False):
    nodes: list[list[Any]] = []
    checkpoints: list[_Saved] = []
    writes: list[_Task] = []

    @property
    def first_number(self) -> int | None:
        """Of its nodes. A record always names its last one, but only in its last item."""
        last = max(self._named(), default=None) if self.nodes else None
        return None if last is None else last + 1 - len(self.nodes)

    def _named(self) -> Iterator[int]:
        for saved in self.checkpoints:
            yield from (saved.fields, saved.metadata, *saved.values.values())
            for seed, writes in saved.inherited.values():
                yield from (seed or 0, *(number for _, number in writes))
        yield from (number for task in self.writes for *_, number in task.writes)


def stored(data: Object) -> Stored:
    return msgspec.convert(data, Stored)


def leaf_bytes(node: list[Any]) -> bytes:
    content: str = node[1]
    return b64decode(content) if len(node) > 2 and node[2] else content.encode("latin-1")


def with_leaf_bytes(node: list[Any], data: bytes) -> list[Any]:
    if len(node) > 2 and node[2]:
        return [node[0], b64encode(data).decode(), True]
    return [node[0], data.decode("latin-1"), *node[2:]]


class Reader:
    def __init__(self, leaves: Leaves) -> None:
        self._leaves = leaves
        self.nodes: list[Node] = []

    def node(self, number: int) -> Node:
        return self.nodes[number] if 0 <= number < len(self.nodes) else _MISSING

    def filled(self, node: Node) -> Node:
        """With no stub in it."""
        return node

    def read(self, data: Object) -> Record:
        return self._record(stored(data))

    def _made(self, each: list[Any]) -> Node:
        if type(each[1]) is str:
            return self._leaves.leaf(str(each[0]), leaf_bytes(each))
        return branch(each[0], tuple(map(self.node, each[1])))

    def _record(self, item: Stored) -> Record:
        node = self.node
        for each in item.nodes:
            self.nodes.append(self._made(each))
        checkpoints = [self._checkpoint(each) for each in item.checkpoints if not each.namespace]
        writes = [
            Write(task.checkpoint_id, (task.path, task.id), number, channel, node(value))
            for task in item.writes
            if not task.namespace
            for number, channel, value in task.writes
        ]
        return Record(checkpoints, writes)

    def _checkpoint(self, saved: _Saved) -> Checkpoint:
        node = self.node
        values = {channel: node(number) for channel, number in saved.values.items()}
        inherited = {
            channel: (None if seed is None else node(seed), [node(n) for _, n in writes])
            for channel, (seed, writes) in saved.inherited.items()
        }
        return Checkpoint(saved.id, saved.parent_id, node(saved.fields), values, inherited)


def is_stub(node: Node) -> bool:
    return isinstance(node, Leaf) and node.type == _STUB


class MiddleReader(Reader):
    """Of a run that begins within a thread. A stub stands for each earlier node, until needed."""

    def __init__(self, leaves: Leaves, look_up: Callable[[int], list[Any]]) -> None:
        super().__init__(leaves)
        self._look_up = look_up
        self._first: int | None = None
        self._filled: dict[Node, Node] = {}

    def node(self, number: int) -> Node:
        if self._first is None or number < self._first:
            return self._leaves.leaf(_STUB, b"%d" % number)
        return super().node(number - self._first)

    def filled(self, node: Node) -> Node:
        if node not in self._filled:
            found = node
            if isinstance(node, Branch):
                if (children := tuple(map(self.filled, node.children))) != node.children:
                    found = branch(node.kind, children)
            elif is_stub(node):
                found = self.filled(self._made(self._look_up(int(node.data))))
            self._filled[node] = found
        return self._filled[node]

    def _record(self, item: Stored) -> Record:
        first = item.first_number
        if self._first is None:
            self._first = first
            if first is None and item.nodes:
                return Record()
        elif first not in (None, self._first + len(self.nodes)):
            raise OutOfReachError
        return super()._record(item)
