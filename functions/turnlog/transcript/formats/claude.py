"""The entries of Claude Code's transcripts, which name their parents and so form a tree."""

import re
from collections import Counter
from datetime import datetime
from uuid import uuid4

from turnlog.transcript._chain import Chain
from turnlog.transcript._model import Item, Message, note
from turnlog.transcript._values import Object, first, iso, mapping, string, time_of
from turnlog.transcript.formats import chat

_COMMAND_TAGS = "<command-name>", "<command-message>", "<local-command-"
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>")
_SHARED = "sessionId", "isSidechain", "agentId", "cwd", "version", "gitBranch", "userType"


def matches(data: Object) -> bool:
    if "parentUuid" in data or "sessionId" in data or "leafUuid" in data:
        return True
    return data["type"] == "file-history-snapshot" or _is_turn(data)


def _is_turn(data: Object) -> bool:
    return data["type"] in ("user", "assistant") and "content" in mapping(data.get("message"))


def read(item: Item, data: Object) -> list[Message]:
    item = Item(item.id, time_of(data.get("timestamp"), item.time), item.data)
    if not _is_turn(data):
        detail = string(data.get("subtype") or mapping(data.get("attachment")).get("type"))
        return [note(item, f"{data['type']}: {detail}" if detail else data["type"])]
    messages = chat.read_as(item, data["message"], data["type"])
    said = messages[-1]
    if data.get("isCompactSummary"):
        said.role, said.kind = "system", "summary"
    elif said.role == "user" and (data.get("isMeta") or said.text.startswith(_COMMAND_TAGS)):
        if typed := not data.get("isMeta") and _typed(said.text):
            said.text = typed
        else:
            said.role, said.kind = "system", "bookkeeping"
    return messages


def _typed(text: str) -> str:
    """A command's arguments are the user's own words, and often their whole request."""
    arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
    name = _COMMAND.search(text)
    return f"{name[1]} {arguments}" if name and arguments else ""


def new_entry(parent: Object, message: Object, time: datetime) -> Object:
    if message["role"] == "assistant":
        # Claude Code gives this model's name to what no model said.
        made_up = {"id": f"msg_{uuid4().hex}", "type": "message", "model": "<synthetic>"}
        usage = {"input_tokens": 0, "output_tokens": 0}
        content = [{"type": "text", "text": message["content"]}]
        message = (
            message | made_up | {"content": content, "stop_reason": "end_turn", "usage": usage}
        )
    return {key: parent[key] for key in _SHARED if key in parent} | {
        "type": message["role"],
        "uuid": str(uuid4()),
        "parentUuid": parent.get("uuid"),
        "timestamp": iso(time),
        "message": message,
    }


class Marks:
    """Which entries lie off the path to the newest turn, or before a compaction on that path.

    One response is stored as an entry for each block, and each result hangs from its own call. So
    a response and its results count as on the path if any one of them is.
    """

    def __init__(self, from_start: bool) -> None:
        self._from_start = from_start
        self._chain: Chain[str] = Chain()
        self._positions: dict[str, int] = {}
        self._groups: dict[str, str] = {}  # of turns, by UUID
        self._turns: dict[int, str] = {}  # their groups, by position
        self._group_starts: dict[str, int] = {}
        self._on_path: Counter[str] = Counter()
        self._response = ""
        self._last_blocks: dict[str, int] = {}
        self._compactions: dict[str, tuple[int, range]] = {}  # where, and the positions it keeps
        self._in_force: list[tuple[int, range]] = []

    def add(self, position: int, data: Object, messages: list[Message]) -> int | None:
        """From which position on earlier entries may have changed, if any have."""
        uuid, parent = string(data.get("uuid")), string(data.get("parentUuid"))
        if not uuid or uuid in self._positions or "parentUuid" not in data:
            return None
        self._positions[uuid] = position
        if data.get("subtype") == "compact_boundary":
            before = string(data.get("logicalParentUuid"))
            self._chain.parents[uuid] = before if before in self._positions else self._chain.tip
            self._compactions[uuid] = position, self._kept(mapping(data.get("compactMetadata")))
            self._move_to(uuid)
            return 0
        self._chain.parents[uuid] = parent or None
        if messages[0].kind == "bookkeeping":
            return None
        group = uuid
        if data["type"] == "assistant":
            group = self._response = string(data["message"].get("id")) or uuid
            self._last_blocks[group] = position
        elif messages[0].result:
            asked = string(first(data, "sourceToolAssistantUUID", "parentUuid"))
            group = self._groups.get(asked, self._response)
        self._groups[uuid] = self._turns[position] = group
        self._group_starts.setdefault(group, position)
        if data.get("isSidechain"):  # a subagent's turns are a line of their own
            self._on_path[group] += 1
            return None
        return self._move_to(uuid)

    def mark(self, position: int, message: Message) -> None:
        if (group := self._turns.get(position)) is None:
            return
        if self._last_blocks.get(group, position) != position:
            message.usage = None  # each block repeats that of the whole response
        if not self._on_path[group]:
            message.dropped = "abandoned"
        elif self._in_force:
            boundary, kept = self._in_force[-1]
            if position < boundary and position not in kept:
                message.dropped = "compacted"

    def _move_to(self, uuid: str) -> int | None:
        left, joined = self._chain.move_to(uuid)
        for each in left:
            if each in self._compactions:
                self._in_force.pop()
            elif each in self._groups:
                self._on_path[self._groups[each]] -= 1
        for each in joined:
            if each in self._compactions:
                self._in_force.append(self._compactions[each])
            elif each in self._groups:
                self._on_path[self._groups[each]] += 1
        if len(joined) == len(self._chain):  # it does not go on from any entry that is known
            return 0 if left or not self._from_start else None
        if not left:
            return None
        moved = (*left, *joined)
        if not self._compactions.keys().isdisjoint(moved):
            return 0
        return min(self._group_starts[self._groups[each]] for each in moved if each in self._groups)

    def _kept(self, metadata: Object) -> range:
        segment = mapping(metadata.get("preservedSegment"))
        head = self._positions.get(string(segment.get("headUuid")), 0)
        return range(head, self._positions.get(string(segment.get("tailUuid")), -1) + 1)
