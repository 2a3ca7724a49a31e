"""LangGraph's values: trees whose leaves are MessagePack, and whose equal parts are shared."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

# The kinds of branch that Turnlog's saver stores. A group stands for its children.
GROUP, LIST, DICT, TEXT, NUMBERS, SNAPSHOT, SEND = range(7)
SNAPSHOT_EXTENSION = 7
_OBJECT_EXTENSIONS = range(6)

_LARGEST = 2**62  # sharing lets a few bytes stand for a value of any size


class Leaf(Struct, eq=False, gc=False):
    type: str
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data) + 1


class Branch(Struct, eq=False, gc=False):
    kind: int
    children: "tuple[Node, ...]"
    size: int
    length: int  # with its groups opened


Node = Leaf | Branch


def branch(kind: int, children: tuple[Node, ...]) -> Branch:
    size = length = 0
    for child in children:
        size += child.size
        length += (child.length or 1) if type(child) is Branch and child.kind == GROUP else 1
    return Branch(kind, children, min(size + 1, _LARGEST), min(length, _LARGEST))


def parts(node: Branch) -> Iterator[Node]:
    return _opened(list(reversed(node.children)))


def _opened(stack: list[Node]) -> Iterator[Node]:
    while stack:
        node = stack.pop()
        if type(node) is Branch and node.kind == GROUP:
            stack.extend(reversed(node.children))
        else:
            yield node


def difference(old: Branch, new: Branch) -> tuple[int, list[Node]]:
    """How many first elements two lists share, and the rest of the new one.

    Shared groups are not opened, so a list that grew costs only what it gained.
    """
    before, after, kept = list(reversed(old.children)), list(reversed(new.children)), 0
    while before and after:
        ours, theirs = _group_length(before[-1]), _group_length(after[-1])
        stack = before if ours > theirs else after
        if before[-1] is after[-1]:
            kept += 1 if ours < 0 else ours
            del before[-1], after[-1]
        elif isinstance(wider := stack[-1], Branch) and wider.kind == GROUP:
            stack[-1:] = reversed(wider.children)
        else:
            break
    return kept, list(_opened(after))


def _group_length(node: Node) -> int:
    return node.length if type(node) is Branch and node.kind == GROUP else -1


def _unwrapped(code: int, data: memoryview) -> Any:
    """An object is [module, class, arguments, ...], of which the arguments say what it holds."""
    value = _decode(data)
    is_object = code in _OBJECT_EXTENSIONS and type(value) is list and len(value) > 2
    return value[2] if is_object else value


def _fields(value: dict[str, Any]) -> Any:
    """Early versions of LangGraph wrote JSON, with LangChain's spelling of an object."""
    return value.get("kwargs", value) if "lc" in value else value


_decode = msgspec.msgpack.Decoder(ext_hook=_unwrapped).decode
_DECODE_LIST: dict[str, Callable[[bytes], list[Raw] | msgspec.msgpack.Ext]] = {
    "msgpack": msgspec.msgpack.Decoder(list[Raw] | msgspec.msgpack.Ext).decode,
    "json": msgspec.json.Decoder(list[Raw]).decode,
}


def value_of(node: Node) -> Any:
    """Objects come as their fields. The caller checks `size` first."""
    if isinstance(node, Leaf):
        with suppress(ValueError, TypeError, RecursionError):
            if node.type == "msgpack":
                return _decode(node.data)
            if node.type == "json":
                return json.loads(node.data, object_hook=_fields)
            if node.type in ("bytes", "bytearray") and b"\0" not in node.data:
                return node.data.decode()
        return None if node.type == "null" else f"({len(node.data)} bytes of {node.type})"
    values = [value_of(part) for part in parts(node)]
    if node.kind == DICT:
        return dict(zip(map(str, values[::2]), values[1::2], strict=False))
    if node.kind == TEXT:
        return "".join(map(str, values))
    if node.kind == NUMBERS:
        return [number for piece in values for number in piece]
    return values[0] if node.kind == SNAPSHOT else values


def field_of(node: Node, name: str) -> Any:
    """One value of a dict, without decoding the others."""
    if isinstance(node, Leaf):
        value = value_of(node)
        return value.get(name) if type(value) is dict else None
    inside = parts(node)
    for key, found in zip(inside, inside, strict=False):
        if isinstance(key, Leaf) and isinstance(found, Leaf) and value_of(key) == name:
            return value_of(found)
    return None


class Leaves:
    """Makes equal leaves one object, so that `is` compares them."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, bytes], Leaf] = {}
        self.size = 0

    def leaf(self, kind: str, data: bytes) -> Leaf:
        if (found := self._known.get((kind, data))) is None:
            found = self._known[kind, data] = Leaf(kind, data)
            self.size += len(data)
        return found

    def as_list(self, node: Node) -> Branch | None:
        """A short list is stored as one leaf, which this takes apart."""
        if isinstance(node, Branch):
            if node.kind == SNAPSHOT and node.children:
                return self.as_list(node.children[0])
            return node if node.kind == LIST else None
        try:
            found = _DECODE_LIST[node.type](node.data)
        except (KeyError, ValueError):
            return None
        if isinstance(found, list):
            return branch(LIST, tuple(self.leaf(node.type, bytes(each)) for each in found))
        if found.code == SNAPSHOT_EXTENSION:
            return self.as_list(Leaf("msgpack", bytes(found.data)))
        return None
