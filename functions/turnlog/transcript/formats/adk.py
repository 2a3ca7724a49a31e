"""ADK's events, as Turnlog's adapter, Vertex's clients and ADK's own dumps spell them."""

from bisect import bisect_left, bisect_right
from datetime import UTC, datetime
from math import inf
from typing import Any
from uuid import uuid4

from turnlog.transcript._model import Item, Message, Usage, note
from turnlog.transcript._values import (
    Object,
    count,
    first,
    iso,
    mapping,
    paragraphs,
    sequence,
    string,
    time_of,
)
from turnlog.transcript.formats import google


def event_of(data: Object) -> Object:
    """Where there is a `rawEvent`, it is what ADK reads."""
    raw = mapping(first(data, "rawEvent", "raw_event"))
    return mapping(first(data, "eventMetadata", "event_metadata")) | data | raw


def read(item: Item, data: Object) -> list[Message]:
    event = event_of(data)
    item = Item(item.id, time_of(event.get("timestamp"), item.time), item.data)
    actions = mapping(event.get("actions"))
    messages = _said(item, event, actions)
    state = mapping(first(actions, "stateDelta", "state_delta"))
    if not messages:
        if _rewind_of(actions):
            messages = [note(item, "rewind")]
        else:
            messages = [note(item, "", "state") if state else note(item, "event")]
    messages[0].state, messages[0].usage = state or None, _usage(event)
    awaited = sequence(first(event, "longRunningToolIds", "long_running_tool_ids"))
    for message in messages:
        message.author = "" if data["author"] == "user" else data["author"]
        for call in message.calls:
            call.awaited = call.id in awaited
    return messages


def _said(item: Item, event: Object, actions: Object) -> list[Message]:
    if compaction := mapping(actions.get("compaction")):
        summary = mapping(first(compaction, "compactedContent", "compacted_content"))
        return [note(item, google.read(item, summary)[0].text, "summary")]
    content = mapping(event.get("content"))
    role = "user" if event["author"] == "user" else "model"
    messages = []
    if content.get("parts"):
        messages = google.read(item, content if content.get("role") else content | {"role": role})
    elif heard := mapping(first(event, "inputTranscription", "input_transcription")):
        messages = [Message("user", string(heard.get("text")), item.id, item.time)]
    elif spoken := mapping(first(event, "outputTranscription", "output_transcription")):
        messages = [Message("assistant", string(spoken.get("text")), item.id, item.time)]
    code = string(first(event, "errorCode", "error_code"))
    if error := paragraphs(code, string(first(event, "errorMessage", "error_message"))):
        messages.append(note(item, error, "message"))
    return messages


def _usage(event: Object) -> Usage | None:
    if not (usage := mapping(first(event, "usageMetadata", "usage_metadata"))):
        return None
    thoughts = count(first(usage, "thoughtsTokenCount", "thoughts_token_count"))
    return Usage(
        string(first(event, "modelVersion", "model_version")),
        count(first(usage, "promptTokenCount", "prompt_token_count")),
        count(first(usage, "candidatesTokenCount", "candidates_token_count")) + thoughts,
        count(first(usage, "cachedContentTokenCount", "cached_content_token_count")),
        thoughts,
    )


def _rewind_of(actions: Object) -> str:
    return string(first(actions, "rewindBeforeInvocationId", "rewind_before_invocation_id"))


def invocation_of(data: Object) -> str:
    return string(first(data, "invocationId", "invocation_id"))


def new_event(author: str, content: Object, time: datetime, beside: Object | None = None) -> Object:
    """An event of a new invocation, or of the same one and branch as the event `beside` it."""
    invocation = invocation_of(beside) if beside else f"e-{uuid4()}"
    outer = {"author": author, "invocationId": invocation, "timestamp": iso(time)}
    event = outer | {"id": str(uuid4()), "timestamp": time.timestamp(), "content": content}
    if beside and (branch := event_of(beside).get("branch")):
        event["branch"] = branch
    return outer | {"rawEvent": event}


class Marks:
    """Which events a rewind or a compaction hides from the model."""

    def __init__(self, from_start: bool) -> None:
        self.sure_from = 0  # in a run from the middle, earlier events may be marked wrongly
        self._from_start = from_start
        self._resumed: set[str] = set()  # invocations that may have begun before the run
        self._starts: dict[str, int] = {}  # each invocation's first position
        self._rewinds: list[tuple[int, int]] = []  # stretches of positions, in order and apart
        self._compactions: dict[int, tuple[float, float]] = {}
        self._cover: tuple[list[tuple[float, float]], set[int]] | None = None
        self._latest: list[float] = []  # the latest time so far, by position

    def add(self, position: int, data: Object, message: Message) -> int | None:
        """From which position on earlier events may have changed, if any have."""
        seconds = max(message.time.timestamp(), self._latest[-1] if self._latest else -inf)
        self._latest += [seconds] * (position + 1 - len(self._latest))
        is_first = self._starts.setdefault(invocation := invocation_of(data), position) == position
        if is_first and not self._from_start and message.role != "user":
            self._resumed.add(invocation)
        actions = mapping(event_of(data).get("actions"))
        if target := _rewind_of(actions):
            start = self._starts.get(target, position if self._from_start else 0)
            if target in self._resumed:
                self.sure_from = max(self.sure_from, start)
            # A rewind that is itself rewound no longer counts.
            while self._rewinds and self._rewinds[-1][1] >= start:
                self._rewinds.pop()
            self._rewinds.append((start, position))
            reach = 0  # an invocation that was resumed may have begun at any time
        elif compaction := mapping(actions.get("compaction")):
            since = _seconds(first(compaction, "startTimestamp", "start_timestamp"))
            until = _seconds(first(compaction, "endTimestamp", "end_timestamp"))
            self._compactions[position] = since, until
            reach = bisect_left(self._latest, since)
        else:
            return None
        self._cover = None
        return reach

    def mark(self, position: int, message: Message) -> None:
        if message.kind == "bookkeeping":
            return
        if self._rewinds and self._is_rewound(position):
            message.dropped = "rewound"
        elif self._compactions and self._is_compacted(position, message):
            message.dropped = "compacted"

    def _is_rewound(self, position: int) -> bool:
        at = bisect_right(self._rewinds, (position, inf))
        return at > 0 and position <= self._rewinds[at - 1][1]

    def _is_compacted(self, position: int, message: Message) -> bool:
        self._cover = self._cover or self._covered()
        spans, summaries = self._cover
        if position in self._compactions:
            return position not in summaries
        seconds = message.time.timestamp()
        at = bisect_right(spans, (seconds, inf))
        return at > 0 and seconds <= spans[at - 1][1]

    def _covered(self) -> tuple[list[tuple[float, float]], set[int]]:
        """The spans and positions of the summaries that no other one contains."""
        spans: list[tuple[float, float]] = []
        summaries = set()
        ordered = sorted((since, -until, -at) for at, (since, until) in self._compactions.items())
        for since, until, at in ordered:
            if not self._is_rewound(-at) and (not spans or -until > spans[-1][1]):
                spans.append((since, -until))
                summaries.add(-at)
        return spans, summaries


def _seconds(value: Any) -> float:
    """Rounded as a message's time is, so that the two compare exactly."""
    return time_of(value, datetime.fromtimestamp(0, UTC)).timestamp()
