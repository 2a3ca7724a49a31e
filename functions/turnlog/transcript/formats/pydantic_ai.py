"""Pydantic AI's requests and responses.

Each follows the item before it. Turnlog's adapter adds an `entry_id` to each, and writes a branch
item where the conversation goes on from an earlier entry instead.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import uuid4

from turnlog.transcript._chain import Chain
from turnlog.transcript._model import Item, Media, Message, ToolCall, ToolResult, Usage, note
from turnlog.transcript._values import (
    Object,
    as_text,
    count,
    first,
    iso,
    mapping,
    paragraphs,
    sequence,
    string,
    time_of,
)
from turnlog.transcript.formats import blocks

_CALLS = "tool-call", "builtin-tool-call"
_RESULTS = "tool-return", "builtin-tool-return", "retry-prompt"
_WORDS = {"content", "args", "instructions", "metadata", "provider_details", "transcript"}
_WORDS |= {"url", "data", "vendor_metadata"}
_QUOTES = {"citations", "failed_attempts"}  # optional, and of types too strict to edit
_FRAME = {"kind", "entry_id", "from_entry_id", "run_id", "conversation_id", "timestamp"}
_FRAME |= {"usage", "model_name", "finish_reason", "tool_name", "tool_call_id", "outcome"}


def matches(data: Object) -> bool:
    if data.get("kind") == "branch":
        return "from_entry_id" in data
    return data.get("kind") in ("request", "response") and type(data.get("parts")) is list


def read(item: Item, data: Object) -> list[Message]:
    if data["kind"] == "branch":
        return [note(item, "branch")]
    item = Item(item.id, time_of(data.get("timestamp"), item.time), item.data)
    said = Message("user" if data["kind"] == "request" else "assistant", "", item.id, item.time)
    notes, results = [], []
    for part in map(mapping, data["parts"]):
        kind, content = part.get("part_kind"), first(part, "content", "transcript")
        call_id, tool = string(part.get("tool_call_id")), string(part.get("tool_name"))
        if kind in _CALLS:
            said.calls += (ToolCall(call_id, tool, as_text(part.get("args") or {})),)
        elif kind in _RESULTS and tool:
            failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            results.append(blocks.result(said, ToolResult(call_id, tool, failed), content))
        elif kind == "thinking":
            said.reasoning = paragraphs(said.reasoning, as_text(content))
        elif kind in ("user-prompt", "text", "file", "speech"):
            _fill(said, content)
        elif content:
            notes.append(
                note(item, as_text(content), "summary" if kind == "compaction" else "message")
            )
    if usage := mapping(data.get("usage")):
        tokens = (usage.get(f"{kind}_tokens") for kind in ("input", "output", "cache_read"))
        said.usage = Usage(string(data.get("model_name")), *map(count, tokens))
    if notes and not (results or said.text or said.media or said.calls or said.reasoning):
        notes[0].usage = said.usage
        return notes
    return notes + blocks.in_order(said, results)


def _fill(message: Message, content: Any) -> None:
    for each in content if type(content) is list else [content]:
        block = mapping(each)
        mime_type = string(block.get("media_type"))
        if block.get("kind") == "binary":
            message.media += (blocks.inline(mime_type, string(block.get("data"))),)
        elif source := string(first(block, "url", "file_id")):
            message.media += (Media(source, mime_type),)
        elif block.get("kind") != "cache-point":
            message.text = paragraphs(message.text, as_text(block.get("content", each)))


def said(role: str, text: str, time: datetime) -> Object:
    kind, part_kind = ("request", "user-prompt") if role == "user" else ("response", "text")
    return _new(kind, {"part_kind": part_kind, "content": text}, time)


def answer(call: ToolCall, text: str, time: datetime) -> Object:
    part = {"part_kind": "tool-return", "tool_name": call.name, "tool_call_id": call.id}
    return _new("request", part | {"content": text, "outcome": "interrupted"}, time)


def _new(kind: str, part: Object, time: datetime) -> Object:
    stamp = {"timestamp": iso(time)}  # or each load would give it another
    parts = [part | stamp if kind == "request" else part]
    return {"kind": kind, "parts": parts, **stamp, "entry_id": str(uuid4())}


def edited(value: Any, edit: Callable[[Any], Any], spare: Callable[[Any], Any]) -> Any:
    """Pydantic AI checks every field, so only those that take any words are edited."""
    if type(value) is list:
        return [edited(each, edit, spare) for each in value]
    if type(value) is not dict:
        return edit(value)
    fields = {}
    for key, each in value.items():
        has_blocks = value.get("part_kind") in ("user-prompt", "file") and key == "content"
        if has_blocks or key == "parts":
            fields[key] = edited(each, edit, spare)
        elif key in _WORDS:
            fields[key] = edit(each)
        elif key not in _QUOTES or edit(each) == each:
            fields[key] = spare(each)
    if fields != value and fields.get("signature"):  # providers take unsigned thinking as text
        fields["signature"] = None
    return fields


def stand_in(data: Object, mark: str) -> Object:
    plain: Object = {"part_kind": "text", "content": mark}
    if data["kind"] == "request":
        plain = {"part_kind": "user-prompt", "content": mark}
    parts: list[Object] = []
    for part in map(mapping, sequence(data.get("parts"))):
        kind = part.get("part_kind")
        frame = {key: part[key] for key in part if key in _FRAME - {"kind"}}
        if kind == "tool-call":
            parts.append(frame | {"part_kind": kind, "args": {}})
        elif kind in ("tool-return", "retry-prompt", "system-prompt", "user-prompt"):
            parts.append(frame | {"part_kind": kind, "content": mark})
        elif data["kind"] == "response" and plain not in parts:
            parts.append(plain)
    blank = {key: data[key] for key in data if key in _FRAME}
    return blank if data["kind"] == "branch" else blank | {"parts": parts or [plain]}


class Marks:
    """Which messages lie on a branch that the conversation has left."""

    def __init__(self) -> None:
        self._chain: Chain[int] = Chain()
        self._positions: dict[str, int] = {}

    def add(self, position: int, data: Object) -> int | None:
        """From which position on earlier messages may have changed, if any have."""
        if data["kind"] == "branch":
            target = self._positions.get(string(data["from_entry_id"]))
            left, joined = self._chain.move_to(target)
            return 0 if target is None else min((position, *left, *joined))
        if entry_id := string(data.get("entry_id")):
            self._positions[entry_id] = position
        self._chain.parents[position] = self._chain.tip
        self._chain.move_to(position)
        return None

    def mark(self, position: int, message: Message) -> None:
        if position in self._chain.parents and position not in self._chain:
            message.dropped = "abandoned"
