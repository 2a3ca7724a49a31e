"""Edits of a LangGraph thread. Only leaves change, so every node keeps its number."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Any

from msgspec import msgpack

from turnlog.transcript._model import Message
from turnlog.transcript._values import Object
from turnlog.transcript.formats import chat, databricks, langgraph, nodes
from turnlog.transcript.formats.nodes import Branch, Leaf, Node
from turnlog.transcript.redaction.edits import Edit
from turnlog.transcript.redaction.spans import Span, by_piece, with_spans

# Words that LangGraph, or a message that was stored in parts, relies on.
_WORDS = {"source", "step", "parents", "input", "loop", "update", "fork", "run_id", "state"}
_WORDS |= {"counters_since_delta_snapshot", "tool_call", "tool_call_with_context", "__type"}
_WORDS |= {"role", "content", "type", "id", "name", "args", "tool_calls", "tool_call_id", "text"}


class ThreadEdit:
    """Give it all the thread's items with `add`, and then each again to `edited`.

    A long text is stored in pieces, which may lie in several items, and a match may span them.
    """

    def __init__(self, edit: Edit, messages: Iterable[Message], total_bytes: int) -> None:
        self._edit, self._total_bytes = edit, total_bytes
        self._leaves = nodes.Leaves()
        self._reader = langgraph.Reader(self._leaves)
        self._fixed: set[Node] = set()
        self._pieces: dict[Node, list[Span]] = {}
        self._left: set[Node] = set()  # the first pieces of texts that hold what has to stay
        self._keep = _WORDS | chat.ROLES.keys()
        for message in messages:
            self._keep.update(name for call in message.calls for name in (call.id, call.name))

    def add(self, data: Object) -> None:
        if "langgraph" not in data:
            self._keep.update(str(each.get("channel")) for each in [data, *data.get("writes", ())])
            return
        known = len(self._reader.nodes)
        self._reader.read(data)
        for saved in (stored := langgraph.stored(data)).checkpoints:
            self._fix(self._reader.node(saved.fields))
            self._keep.update(saved.values)
        self._keep.update(channel for task in stored.writes for _, channel, _ in task.writes)
        for node in self._reader.nodes[known:]:
            if isinstance(node, Branch) and node.kind == nodes.TEXT:
                self._add_text(node)

    def edited(self, data: Object) -> Object:
        self._edit.keep = self._keep
        try:
            if "langgraph" in data:
                edited = [self._node(each) for each in data.get("nodes", ())]
                return data | {"nodes": edited} if edited else data
            for packed in databricks.packed_values(data):
                before = b64decode(packed["data"])
                if (after := self._edit.packed(packed["type"], before)) != before:
                    packed["data"] = b64encode(after).decode()
            return data
        finally:
            self._edit.keep = ()

    def _fix(self, root: Node) -> None:
        """A checkpoint's own fields are versions and names, which other values may share."""
        stack = [root]
        while stack:
            if (node := stack.pop()) not in self._fixed:
                self._fixed.add(node)
                stack.extend(node.children if isinstance(node, Branch) else ())

    def _add_text(self, text: Branch) -> None:
        if text.size > 1024 * self._total_bytes:
            raise ValueError("The text repeats its pieces too often to be read.")
        pieces = list(nodes.parts(text))
        strings = [str(nodes.value_of(piece)) for piece in pieces]
        self._edit.left_some = False
        spans = self._edit.spans("".join(strings))
        if self._edit.left_some:
            self._left.add(pieces[0])
        for piece, own in zip(pieces, by_piece(spans, strings), strict=True):
            self._pieces.setdefault(piece, []).extend(own)

    def _node(self, node: list[Any]) -> list[Any]:
        if type(node[1]) is not str:
            return node
        leaf = self._leaves.leaf(node[0], langgraph.leaf_bytes(node))
        data = self._leaf(leaf)
        return node if data == leaf.data else langgraph.with_leaf_bytes(node, data)

    def _leaf(self, leaf: Leaf) -> bytes:
        if leaf in self._fixed:
            self._edit.spare(nodes.value_of(leaf))
            return leaf.data
        if leaf not in self._pieces:
            return self._edit.packed(leaf.type, leaf.data)
        self._edit.left_some |= leaf in self._left
        if not (spans := self._pieces[leaf]):
            return leaf.data
        # Texts that share a piece may overlap in it.
        return msgpack.encode(with_spans(str(nodes.value_of(leaf)), sorted(set(spans))))
