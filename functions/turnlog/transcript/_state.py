"""How a change of a graph's state is shown."""

from contextlib import suppress
from typing import Any, NamedTuple

from turnlog.transcript._model import Item, Message
from turnlog.transcript._reading import MISSHAPEN
from turnlog.transcript._values import decode, encode
from turnlog.transcript.formats.nodes import (
    DICT,
    LIST,
    NUMBERS,
    TEXT,
    Branch,
    Node,
    branch,
    difference,
    parts,
    value_of,
)

_SMALL_BYTES = 16 * 1024  # a larger value that grows at each step would cost its square
_ROOM_BYTES = 8 * 1024 * 1024
_AS_BEFORE = "(as before)"


class Change(NamedTuple):
    old: Node | None
    new: Node

    @property
    def is_real(self) -> bool:
        old, new = self
        if isinstance(old, Branch) and isinstance(new, Branch):
            return (old.kind, old.children) != (new.kind, new.children)
        return old is not new


class _FullError(ValueError):
    pass


class Room:
    """How much of large values one read may show, since a few bytes can stand for any size."""

    def __init__(self, more_bytes: int) -> None:
        self._left = _ROOM_BYTES + more_bytes

    def message(self, item: Item, changes: dict[str, Change]) -> Message:
        state: dict[str, Any] = {}
        for channel, change in changes.items():
            with suppress(*MISSHAPEN):
                is_small = change.new.size <= _SMALL_BYTES
                value = value_of(change.new) if is_small else self._news(*change)
                state[channel] = decode(encode(value))
        shown = {name: state.get(name, f"({new.size} bytes)") for name, (_, new) in changes.items()}
        is_cut = len(state) < len(changes)
        return Message("system", "", item.id, item.time, "state", state=shown, shortened=is_cut)

    def _news(self, old: Node | None, new: Node) -> Any:
        """The value, without the large parts that it had before."""
        if new.size <= _SMALL_BYTES:
            return self._whole(new)
        if not Change(old, new).is_real:
            return _AS_BEFORE
        if not (isinstance(old, Branch) and isinstance(new, Branch) and old.kind == new.kind):
            return self._whole(new)
        if max(old.length, new.length) > self._left:
            raise _FullError
        if new.kind == DICT:
            before = _entries(old)
            return {key: self._news(before.get(key), each) for key, each in _entries(new).items()}
        kept, rest = difference(old, new)
        added = branch(new.kind, tuple(rest))
        if not kept or new.kind not in (LIST, NUMBERS, TEXT):
            return self._whole(new)
        if new.kind == TEXT:
            return f"(begins as before) {self._whole(added)}"
        note = f"(the first {kept} as before)" if new.kind == LIST else "(begins as before)"
        return [note, *self._whole(added)]

    def _whole(self, node: Node) -> Any:
        if node.size > self._left:
            raise _FullError
        self._left -= node.size
        return value_of(node)


def _entries(node: Branch) -> dict[str, Node]:
    inside = list(parts(node))
    pairs = zip(inside[::2], inside[1::2], strict=False)
    return {str(value_of(key) if key.size <= _ROOM_BYTES else ""): each for key, each in pairs}
