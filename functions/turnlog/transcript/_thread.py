"""A LangGraph thread, folded from its checkpoints and writes.

A message is shown with the checkpoint that first held it, since writes arrive in any order.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from turnlog.transcript import _state
from turnlog.transcript._chain import Chain
from turnlog.transcript._conversation import (
    Conversation,
    Link,
    Origin,
    backwards,
    element_of,
    messages_in,
)
from turnlog.transcript._model import Dropped, Item, Message, note
from turnlog.transcript._values import Object, as_text, mapping, sequence, string, time_of
from turnlog.transcript.formats import databricks, format_of, langgraph
from turnlog.transcript.formats.langgraph import Checkpoint, OutOfReachError, Write, is_stub
from turnlog.transcript.formats.nodes import (
    LIST,
    Branch,
    Leaf,
    Leaves,
    Node,
    branch,
    difference,
    parts,
    value_of,
)

_INTERNAL = "__", "branch:", "start:", "join:"
_INTERRUPT = "__interrupt__"
_SAVED = "__previous__"  # all that an `@entrypoint` keeps from one run for the next
_FIELDS = 32  # keys and values, more than a checkpoint has
_EMPTY = branch(LIST, ())


class _Step(Struct, gc=False):
    values: dict[str, Node]
    messages: Link | None
    listed: Branch | None  # the same messages, unless they were rebuilt from writes
    position: int = 0


class Before(NamedTuple):
    """What a run from the middle of a thread is told of the items before it."""

    channel: str
    look_up: Callable[[int], list[Any]]


class Thread:
    """In a run from the middle, only the messages from position `sure_from` on are right."""

    def __init__(self, before: Before | None = None, *, to_end: bool = True) -> None:
        self.leaves = Leaves()
        self.channel = before.channel if before else ""  # that holds the conversation
        self.sure_from = 0
        self._is_middle, self._to_end = before is not None, to_end
        self._ours, self._theirs = langgraph.Reader(self.leaves), databricks.Reader(self.leaves)
        if before:
            self._ours = langgraph.MiddleReader(self.leaves, before.look_up)
        self._filled = self._ours.filled
        self._conversation = Conversation()
        self._steps: dict[str, _Step] = {}
        self._ancestors: Chain[str] = Chain()
        self._writes: dict[str, dict[tuple[tuple[str, str], int], tuple[int, Write]]] = {}
        self._states: dict[int, list[tuple[Origin, dict[str, _state.Change]]]] = {}
        self._interrupts: dict[int, list[Write]] = {}
        self._pending: dict[int, list[Node]] | None = None
        self._longest = 1024  # a list cannot have many more elements than its items have bytes

    @property
    def head(self) -> str:
        return self._ancestors.tip or ""

    @property
    def is_paused(self) -> bool:
        """An interrupt's write stays when its task is resumed, so it counts until that is done."""
        writes = [write for _, write in self._written(self.head)] if self._to_end else []
        done = {write.task[1] for write in writes if write.channel != _INTERRUPT}
        return any(write.task[1] not in done for write in writes)

    @property
    def first_write(self) -> int | None:
        """Where tasks began to write after the newest checkpoint, and after its last pause."""
        writes = self._written(self.head)
        paused = max((at for at, write in writes if write.channel == _INTERRUPT), default=-1)
        return min((at for at, _ in writes if at > paused), default=None)

    @property
    def unfinished_from(self) -> int | None:
        """The first position that may show a pending message or an awaited call."""
        found = [*self._unfinished()]
        step = self._steps.get(self.head)
        for link in backwards(step.messages if step and self.is_paused else None):
            found.append(link.entry.position)
            said = messages_in(Item("", link.entry.origin.time, b""), link.entry.node)
            if not all(message.result for message in said):
                break
        return min(found, default=None)

    def source(self, position: int) -> int:
        """The last position whose checkpoint has put a message at this one."""
        entries = self._conversation.shown.get(position, ())
        return max((entry.origin.position for entry in entries), default=position)

    def add(self, position: int, item: Item, data: Object) -> int | None:
        """From which position on earlier items' messages may have changed, if any have."""
        if self._is_middle and not (self.channel and "langgraph" in data):
            raise OutOfReachError
        record = (self._ours if "langgraph" in data else self._theirs).read(data)
        self._pending, changed = None, list[int]()
        self._longest += len(item.data)
        for write in record.writes:
            self._add_write(position, write)
        for saved in sorted(record.checkpoints, key=lambda each: each.id):
            if saved.id not in self._steps:
                self._add_checkpoint(saved, position, item)
                changed += [0] if saved.id < self.head else []
            if saved.id > self.head:
                left, joined = self._ancestors.move_to(saved.id)
                changed += (self._steps[each].position for each in (*left, *joined) if left)
                changed += self._conversation.move_to(self._steps[saved.id].messages)
        return min(changed, default=None)

    def messages(self, position: int, item: Item, room: _state.Room) -> list[Message]:
        if position >= self.sure_from:
            with suppress(OutOfReachError):
                return self._messages(position, item, room) or [note(item, "checkpoint")]
            self._doubt(position)
        return [note(item, "checkpoint")]

    def _doubt(self, position: int) -> None:
        self.sure_from = max(self.sure_from, position + 1)

    def _element(self, node: Node) -> Node:
        if is_stub(node) and isinstance(node := self._filled(node), Branch):
            raise OutOfReachError  # it may be any number of elements
        return node

    def _messages(self, position: int, item: Item, room: _state.Room) -> list[Message]:
        found = []
        if self._is_middle and not self._steps:
            raise OutOfReachError
        for entry in self._conversation.shown.get(position, ()):
            is_current, node = entry in self._conversation.current, self._element(entry.node)
            for message in messages_in(Item(item.id, entry.origin.time, b""), node):
                if not is_current:
                    message.dropped = self._dropped(entry.origin.checkpoint_id) or "removed"
                if entry.is_copy:
                    message.usage = None
                found.append(message)
        for origin, changes in self._states.get(position, ()):
            if changed := self._changed(changes):
                found.append(room.message(Item(item.id, origin.time, b""), changed))
                found[-1].dropped = self._dropped(origin.checkpoint_id)
        for node in self._unfinished().get(position, ()):
            if is_stub(node):  # which the list may hold already
                raise OutOfReachError
            for message in messages_in(item, node):
                message.pending, message.usage = True, None
                found.append(message)
        for write in self._interrupts.get(position, ()):
            if self._is_middle and write.checkpoint_id not in self._steps:
                raise OutOfReachError
            for question in self._questions(self._filled(write.value)):
                found.append(note(item, as_text(question), "interrupt"))
                found[-1].dropped = self._dropped(write.checkpoint_id)
        if (calls := [call for each in found for call in each.calls]) and self.is_paused:
            awaited = self.open_calls(item)
            for call in calls:
                call.awaited = call.id in awaited
        return found

    def _changed(self, changes: dict[str, _state.Change]) -> dict[str, _state.Change]:
        filled = {
            channel: _state.Change(old and self._filled(old), self._filled(new))
            for channel, (old, new) in changes.items()
        }
        return {channel: change for channel, change in filled.items() if change.is_real}

    def open_calls(self, item: Item) -> set[str]:
        """The IDs of the calls that the newest checkpoint's last step has not had answered."""
        step = self._steps.get(self.head)
        answered: set[str] = set()
        for link in backwards(step.messages if step else None):
            for message in reversed(messages_in(item, self._element(link.entry.node))):
                if not message.result:
                    return {call.id for call in message.calls} - answered
                answered.add(message.result.call_id)
        return set()

    def elements(self, position: int) -> list[Node]:
        """The messages that are shown with an item."""
        entries = self._conversation.shown.get(position, ())
        return [*(entry.node for entry in entries), *self._unfinished().get(position, ())]

    def values(self, position: int) -> list[Any]:
        """The state and the questions that are shown with an item."""
        states = (self._changed(changes) for _, changes in self._states.get(position, ()))
        nodes = [change.new for changes in states for change in changes.values()]
        found = [value_of(node) for node in nodes if node.size < self._longest]
        asked = [write.value for write in self._interrupts.get(position, ())]
        return found + [question for node in asked for question in self._questions(node)]

    def _questions(self, node: Node) -> list[Any]:
        value = value_of(node) if node.size < self._longest else None
        return [mapping(each).get("value", each) for each in sequence(value) or [value]]

    def _dropped(self, checkpoint_id: str) -> Dropped | None:
        is_behind = checkpoint_id in self._steps and checkpoint_id not in self._ancestors
        return "abandoned" if is_behind else None

    def _add_write(self, position: int, write: Write) -> None:
        writes = self._writes.setdefault(write.checkpoint_id, {})
        key = write.task, write.number
        if write.channel == _INTERRUPT:
            if key not in writes or writes[key][1].value is not write.value:
                self._interrupts.setdefault(position, []).append(write)
            writes[key] = position, write
        elif _is_shown(write.channel):
            writes.setdefault(key, (position, write))
            self._find_channel({write.channel: write.value})

    def _add_checkpoint(self, saved: Checkpoint, position: int, item: Item) -> None:
        # Where a parent was pruned, the newest of what is left stands in for it.
        parent_id = saved.parent_id if saved.parent_id in self._steps else self.head
        if self._is_middle and saved.parent_id not in self._steps:
            parent_id = ""
            self._doubt(position)
        parent = self._steps.get(parent_id) or _Step({}, None, None)
        values = {key: node for key, node in saved.values.items() if _is_shown(key)}
        self._find_channel(values | dict.fromkeys(saved.inherited, _EMPTY))
        origin = Origin(saved.id, position, _time(saved.fields, item.time))
        listed = self._list(values.pop(self.channel)) if self.channel in values else None
        if listed is not None:
            kept, rest = difference(parent.listed or _EMPTY, listed)
        elif self._is_middle:  # only all earlier IDs tell whether a write adds or replaces
            raise OutOfReachError
        else:
            kept, rest = self._rebuilt(saved, parent)
        messages = self._conversation.changed(parent.messages, kept, rest, origin)
        self._steps[saved.id] = _Step(values, messages, listed, position)
        if self._is_middle:
            lost = {link.entry.node for link in backwards(parent.messages, kept)}.difference(rest)
            # What seems new may have been within a stub that is gone.
            for link in backwards(messages, kept) if any(map(is_stub, lost)) else ():
                if link.entry.origin is origin:
                    self._doubt(link.entry.position)
        self._ancestors.parents[saved.id] = parent_id or None
        state = {
            key: _state.Change(old, node)
            for key, node in values.items()
            if (old := parent.values.get(key)) is not node
        }
        if state:
            self._states.setdefault(position, []).append((origin, state))

    def _rebuilt(self, saved: Checkpoint, parent: _Step) -> tuple[int, list[Node]]:
        """A delta channel stores only its writes."""
        if self.channel not in saved.inherited:
            written = [node for _, node in self._written_messages(saved.parent_id or "")]
            return self._conversation.reduced(parent.messages, written)
        seed, writes = saved.inherited[self.channel]
        values = [seed, *writes] if seed else writes
        nodes = [node for value in values for node in parts(self._list(value))]
        return self._conversation.reduced(None, nodes)

    def _written(self, checkpoint_id: str) -> list[tuple[int, Write]]:
        writes = self._writes.get(checkpoint_id, {})
        return [writes[key] for key in sorted(writes)]

    def _written_messages(self, checkpoint_id: str) -> Iterator[tuple[int, Node]]:
        for position, write in self._written(checkpoint_id):
            if write.channel == self.channel:
                yield from ((position, node) for node in parts(self._list(write.value)))

    def _unfinished(self) -> dict[int, list[Node]]:
        """What tasks have added since the newest checkpoint, by position."""
        if self._pending is None:
            self._pending = {}
            step = self._steps.get(self.head)
            written = list(self._written_messages(self.head)) if step and self._to_end else []
            # A subgraph writes back all that it was given.
            held = (
                {link.entry.node for link in backwards(step.messages)} if step and written else ()
            )
            for position, node in written:
                if node not in held and mapping(element_of(node)).get("type") != "remove":
                    self._pending.setdefault(position, []).append(node)
        return self._pending

    def _list(self, node: Node) -> Branch:
        """A node may write one message in place of a list."""
        listed = self.leaves.as_list(node)
        if listed is not None and listed.length > self._longest:
            return _EMPTY
        if listed is None or (listed.length == 2 and type(element_of(node)) is dict):
            if isinstance(node, Branch) and node.size < self._longest:
                node = self.leaves.leaf("msgpack", msgpack.encode(value_of(node)))
            return branch(LIST, (node,))
        return listed

    def _find_channel(self, values: dict[str, Node]) -> None:
        """It is `messages`, or else the first list that begins with a message."""
        if not self.channel and "messages" in values:
            self.channel = "messages"
        for channel, node in () if self.channel else values.items():
            listed = self.leaves.as_list(node) or _EMPTY
            if any(format_of(element_of(each)) for each in islice(parts(listed), 1)):
                self.channel = channel
                return


def _is_shown(channel: str) -> bool:
    return channel == _SAVED or not channel.startswith(_INTERNAL)


def _time(fields: Node, otherwise: datetime) -> datetime:
    """A checkpoint's `ts`. Its key may be a stub, but no other field is a time."""
    if isinstance(fields, Leaf):
        return time_of(mapping(value_of(fields)).get("ts"), otherwise)
    for node in islice(parts(fields), _FIELDS):
        text = string(value_of(node)) if isinstance(node, Leaf) else ""
        if (time := time_of(text, otherwise)) is not otherwise:
            return time
    return otherwise
