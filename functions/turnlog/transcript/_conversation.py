"""A graph's list of messages, through all its versions.

A version is its last link, and each link names the one before, so versions share their beginnings.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from turnlog.transcript._chain import Chain
from turnlog.transcript._model import Item, Message, note
from turnlog.transcript._reading import messages_of
from turnlog.transcript._values import as_text, mapping, string
from turnlog.transcript.formats import chat, format_of
from turnlog.transcript.formats.nodes import Leaf, Node, value_of

_REMOVE_ALL = "__remove_all__"


class Origin(Struct, gc=False):
    checkpoint_id: str
    position: int
    time: datetime


class Entry(Struct, eq=False, gc=False):
    """One element of the list, shown with the item at `position`."""

    node: Node
    message_id: str
    origin: Origin
    position: int
    is_copy: bool  # of a message whose tokens were counted


class Link(Struct, eq=False, gc=False):
    entry: Entry
    before: "Link | None"
    length: int


def as_message(value: Any) -> Any:
    """LangGraph also takes a (role, content) pair for a message."""
    if type(value) is list and len(value) == 2 and string(value[0]) in chat.ROLES:
        return {"role": value[0], "content": value[1]}
    return value


def element_of(node: Node) -> Any:
    return as_message(value_of(node)) if isinstance(node, Leaf) else None


def messages_in(item: Item, node: Node) -> list[Message]:
    value = element_of(node)
    form = format_of(value)
    messages = messages_of(item, value, form)
    return [note(item, as_text(value), "unknown")] if messages[0].kind == "unknown" else messages


def backwards(link: Link | None, kept: int = 0) -> Iterator[Link]:
    while link and link.length > kept:
        yield link
        link = link.before


class Conversation:
    def __init__(self) -> None:
        self.shown: dict[int, list[Entry]] = {}
        self.current: set[Entry] = set()
        self._chain: Chain[Link] = Chain()
        self._ids: set[str] = set()

    def move_to(self, version: Link | None) -> list[int]:
        """Makes it the current one. If any link is lost by that, says at which positions."""
        left, joined = self._chain.move_to(version)
        self.current.difference_update(link.entry for link in left)
        self.current.update(link.entry for link in joined)
        return [link.entry.position for link in (*left, *joined)] if left else []

    def reduced(self, version: Link | None, written: list[Node]) -> tuple[int, list[Node]]:
        """What `add_messages` makes of the writes: how many elements stay, and what follows."""
        values = [mapping(element_of(node)) for node in written]
        ids = [string(value.get("id")) for value in values]
        only_adds = self._ids.isdisjoint(ids) and _REMOVE_ALL not in ids
        earlier = [] if only_adds else [link.entry for link in backwards(version)][::-1]
        merged: dict[object, Node] = {each.message_id or each: each.node for each in earlier}
        for number, (node, value, key) in enumerate(zip(written, values, ids, strict=True)):
            if key == _REMOVE_ALL:
                merged.clear()
            elif value.get("type") == "remove":
                merged.pop(key, None)
            else:
                merged[key or number] = node
        return version.length if version and only_adds else 0, list(merged.values())

    def changed(
        self, version: Link | None, kept: int, rest: list[Node], origin: Origin
    ) -> Link | None:
        """The version that has `rest` after the first `kept` elements of this one."""
        old = list(backwards(version, kept))[::-1]
        version = old[0].before if old else version
        waiting: list[Node] = []
        for node, link in zip(rest, _matches(old, rest), strict=True):
            if link is None:
                waiting.append(node)
                continue
            version = self._linked(version, self._entries(waiting, origin, link.entry))
            waiting = []
            version = link if link.before is version else self._linked(version, [link.entry])
        return self._linked(version, self._entries(waiting, origin, None))

    def _entries(self, nodes: list[Node], origin: Origin, before: Entry | None) -> list[Entry]:
        """What is put in front of an older message is shown there, as the agent reads it."""
        if not nodes:
            return []
        position = before.position if before else origin.position
        entries = []
        for node in nodes:
            message_id = string(mapping(element_of(node)).get("id"))
            entries.append(Entry(node, message_id, origin, position, message_id in self._ids))
            if message_id:
                self._ids.add(message_id)
        shown = self.shown.setdefault(position, [])
        at = shown.index(before) if before else len(shown)
        shown[at:at] = entries
        return entries

    def _linked(self, version: Link | None, entries: Iterable[Entry]) -> Link | None:
        for entry in entries:
            link = Link(entry, version, version.length + 1 if version else 1)
            self._chain.parents[link] = version
            version = link
        return version


def _matches(old: list[Link], nodes: list[Node]) -> Iterator[Link | None]:
    """For each node, the old link that holds it, keeping their order."""
    places: dict[Node, list[int]] = {}
    for place, link in enumerate(old):
        places.setdefault(link.entry.node, []).append(place)
    last = -1
    for node in nodes:
        candidates = places.get(node, ())
        if (at := bisect_right(candidates, last)) < len(candidates):
            last = candidates[at]
            yield old[last]
        else:
            yield None
