"""Sparing the serializer the messages that it has seen, which are most of a long thread's work.

A node may edit a message in place, so one is known by its content. `marshal` gives that exactly,
for plain values alone, in a fraction of pydantic's time. Its bytes never leave the process.
A list is handled in passes that run inside `map`, and so spend no bytecode on each message.
"""

import marshal
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import BaseModel

Leaf = tuple[str, bytes]

_KINDS = frozenset({AIMessage, HumanMessage, SystemMessage, ToolMessage})
_VERSION = 2  # later ones mark shared objects, so equal values could differ
_SLOTS = "__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"
_SETTERS = [vars(BaseModel)[slot].__set__ for slot in _SLOTS]
_fields_of, _extra_of = attrgetter("__dict__"), attrgetter("__pydantic_extra__")


class Messages:
    """Those of one thread."""

    def __init__(self) -> None:
        self.leaves: dict[tuple[type, bytes], Leaf] = {}
        self.contents: dict[Leaf, tuple[type, dict[str, Any], frozenset[str]]] = {}

    def through(self, serde: SerializerProtocol) -> SerializerProtocol:
        """What another serializer does with a message is its own affair."""
        return _Sparing(serde, self) if type(serde) is JsonPlusSerializer else serde


def dump(serde: SerializerProtocol, value: Any) -> Leaf:
    leaf = serde.dumps_typed(value)
    return leaf if type(leaf[1]) is bytes else (leaf[0], bytes(leaf[1]))  # as for a bytearray


def dump_all(serde: SerializerProtocol, values: list[Any]) -> list[Leaf]:
    seen = serde.seen(values) if type(serde) is _Sparing else repeat(None)
    return [leaf or dump(serde, value) for leaf, value in zip(seen, values, strict=False)]


def load_all(serde: SerializerProtocol, leaves: list[Leaf]) -> list[Any]:
    return serde.load_all(leaves) if type(serde) is _Sparing else [*map(serde.loads_typed, leaves)]


class _Sparing(SerializerProtocol):
    def __init__(self, serde: SerializerProtocol, seen: Messages) -> None:
        self._serde, self._leaves, self._contents = serde, seen.leaves, seen.contents

    def seen(self, values: list[Any]) -> list[Leaf | None]:
        """The leaves that are known. One value of another sort leaves each to `dumps_typed`."""
        kinds = list(map(type, values))
        if _KINDS.issuperset(kinds) and not any(map(_extra_of, values)):
            with suppress(ValueError):
                contents = map(marshal.dumps, map(_fields_of, values), repeat(_VERSION))
                return list(map(self._leaves.get, zip(kinds, contents, strict=True)))
        return [None] * len(values)

    def dumps_typed(self, obj: Any) -> Leaf:
        if (kind := type(obj)) not in _KINDS or obj.__pydantic_extra__:
            return self._serde.dumps_typed(obj)
        try:
            content = marshal.dumps(obj.__dict__, _VERSION)
        except ValueError:
            return self._serde.dumps_typed(obj)
        if known := self._leaves.get((kind, content)):
            return known
        leaf = self._serde.dumps_typed(obj)
        if _exact(obj) == content:  # else it was edited meanwhile
            self._leaves[kind, content] = leaf
        return leaf

    def loads_typed(self, data: Leaf) -> Any:
        value = self._serde.loads_typed(data)
        if (kind := type(value)) in _KINDS and (content := _exact(value)):
            self._contents[data] = kind, _copied(value.__dict__), frozenset(value.model_fields_set)
            self._leaves[kind, content] = data
        return value

    def load_all(self, leaves: list[Leaf]) -> list[Any]:
        known = list(map(self._contents.get, leaves))
        made: list[Any] = []
        if any(known):
            kinds, fields, given = zip(*filter(None, known), strict=True)
            made += map(object.__new__, kinds)
            slots: list[Iterable[Any]] = [_copied(fields), map(set, given)]
            slots += [{} for _ in made], repeat(None)
            for setter, values in zip(_SETTERS, slots, strict=True):
                deque(map(setter, made, values), maxlen=0)
        spared = iter(made)
        pairs = zip(known, leaves, strict=True)
        return [next(spared) if seen else self.loads_typed(leaf) for seen, leaf in pairs]


def _copied(fields: Any) -> Any:
    """A deep copy made in C, which shares the strings."""
    return msgspec.to_builtins(fields, builtin_types=[bytes])


def _exact(message: Any) -> bytes | None:
    """None unless it holds plain values alone: `marshal` takes an array for bytes."""
    if message.__pydantic_extra__ or message.__pydantic_private__:
        return None
    with suppress(ValueError, TypeError):
        content = marshal.dumps(fields := message.__dict__, _VERSION)
        if marshal.loads(content) == fields and marshal.dumps(_copied(fields), _VERSION) == content:
            return content
    return None
