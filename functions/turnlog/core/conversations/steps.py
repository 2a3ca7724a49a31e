"""Adding to, shortening and mending a conversation, so that the framework that wrote it goes on."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Literal

import msgspec

from turnlog import limits, transcript
from turnlog.core.auth.store_record import Level
from turnlog.core.base.context import RequestContext
from turnlog.core.conversations import stored
from turnlog.core.sessions import archive, item_ids, removals, results, state, write_items
from turnlog.core.sessions.ref import SessionRef
from turnlog.core.streams import committing, reading
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head
from turnlog.log import writer
from turnlog.log.reader import Reader
from turnlog.log.records import Item, NewItem
from turnlog.transcript import Format
from turnlog.wire import framework_ids
from turnlog.wire.conversations import CallCheck, PoppedStep, Unpaired
from turnlog.wire.replies import Written


def add_message(
    ctx: RequestContext,
    ref: SessionRef,
    role: Literal["user", "assistant"],
    text: str,
    *,
    author: str | None = None,
    empty_format: Format | None = None,
    expected_revision: int | None = None,
) -> Written:
    def change(attempt: Attempt) -> None:
        attempt.expect(expected_revision)
        head, items = attempt.base, stored.live(attempt.base, attempt.reader)
        time = max(attempt.now, head.log.last_event_time or attempt.now)
        form = empty_format or _format_of_empty(ref, head)
        new = transcript.new_message(items, role, text, time, author=author, empty_format=form)
        attempt.append(write_items.check(ctx, [NewItem(new.data, None, new.event_time)]))
        attempt.active()

    target = ref.target(ctx, Level.WRITE)
    head, record, replayed, _ = committing.commit(ctx, target, change, appends=True, fresh=True)
    added = Item(record.block, record.ordinal, record.time, None, b"")
    count = archive.live_count(head.log)
    return Written(results.items(head, [added]), head.revision, count, replayed=replayed)


def pop(ctx: RequestContext, ref: SessionRef, expected_revision: int | None = None) -> PoppedStep:
    """Remove the newest item, and any before it that would be left as half a step."""
    target, recorder = ref.target(ctx, Level.WRITE), ref.recorder(ctx, "item.pop")

    def change(attempt: Attempt) -> PoppedStep | None:
        attempt.expect(expected_revision)
        head, reader = attempt.base, attempt.reader
        items, is_adk = _last_turn(head, reader)
        attempt.idle = not items
        if attempt.idle:
            return None
        count = transcript.pop_count(items)
        newest = islice(archive.live_items(reader, reverse=True, want=count), count)
        gone = reader.filled(list(newest))[::-1]
        if count == 1:
            attempt.head.log = writer.pop(attempt, reader, gone[0])
        else:
            archive.cut_before(attempt, gone[0])
        attempt.active()
        attempt.audit(recorder, detail=removals.describe(head, [item.position for item in gone]))
        outline = transcript.Outline()
        outline.extend(items)
        messages = outline.read(items[-count:])
        if is_adk and any(message.state for message in messages):
            changes = stored.state_changes(head, reader)
            earlier = (delta for _, delta in islice(changes, archive.live_count(head.log) - count))
            _undo_state(attempt, _merged(each.state or {} for each in messages), _merged(earlier))
        return PoppedStep(results.items(head, gone), messages, 0, 0)

    head, _, replayed, step = committing.commit(ctx, target, change, recorders=[recorder])
    if step is None or len(msgspec.json.encode(step)) > limits.PAGE_BYTES:
        step = PoppedStep([], [], 0, 0, replayed)
    step.revision, step.item_count = head.revision, archive.live_count(head.log)
    return step


def _last_turn(head: Head, reader: Reader) -> tuple[list[transcript.Item], bool]:
    """That of the item before the newest, since it is where a pop would end."""
    newest = list(islice(archive.live_items(reader, reverse=True, want=2), 2))
    return stored.turn_around(head, reader, newest[-1].position) if newest else ([], False)


def _merged(changes: Iterable[dict[str, object]]) -> dict[str, object]:
    return {key: value for delta in changes for key, value in delta.items()}


def _undo_state(attempt: Attempt, popped: dict[str, object], earlier: dict[str, object]) -> None:
    """As ADK's rewind does: a key that no earlier event set becomes null, and shared keys stay."""
    own = state.own(attempt.ctx, attempt.base)
    undone = {
        key: json.dumps(earlier.get(key), separators=(",", ":")).encode()
        for key, value in popped.items()
        if key in own and json.loads(own[key]) == value  # else it was set again since
    }
    attempt.set_state(state.merged(own, undone))


def plan_pop(ctx: RequestContext, ref: SessionRef) -> tuple[int, int]:
    """How many items a pop would remove, and at which revision."""

    def plan(head: Head, reader: Reader) -> tuple[int, int]:
        return transcript.pop_count(_last_turn(head, reader)[0]), head.revision

    return reading.view(ctx, ref.target(ctx, Level.READ), plan)


def check_calls(ctx: RequestContext, ref: SessionRef) -> CallCheck:
    def check(head: Head, reader: Reader) -> CallCheck:
        found = stored.messages(head, reader, lambda: archive.live_items(reader))
        return _unpaired((each for _, own in found for each in own), head.revision)

    return reading.view(ctx, ref.target(ctx, Level.READ), check)


def close_calls(
    ctx: RequestContext, ref: SessionRef, expected_revision: int | None = None
) -> CallCheck:
    """Give each unpaired call a failed result. Returns what was unpaired before."""
    target, recorder = ref.target(ctx, Level.WRITE), ref.recorder(ctx, "session.replace")

    def change(attempt: Attempt) -> CallCheck:
        attempt.expect(expected_revision)
        head, reader = attempt.base, attempt.reader
        found = reader.filled(list(archive.live_items(reader)))
        items = stored.readable(head, reader, found)
        after: defaultdict[str, list[transcript.NewItem]] = defaultdict(list)
        for item_id, result in transcript.closing_items(items, attempt.now):
            after[item_id].append(result)
        attempt.idle = not after
        if after:
            first = next(at for at, item in enumerate(items) if item.id in after)
            new = _with_results(head, found[first:], after)[1:]
            if moved := found[first + 1 :]:  # which get new IDs
                archive.cut_before(attempt, moved[0])
                detail = removals.describe_replacement(head, reader, new, moved[0].ordinal)
                attempt.audit(recorder, detail=detail)
            attempt.append(new)
            attempt.active()
        return _unpaired(transcript.read(items), 0)

    head, _, _, before = committing.commit(ctx, target, change, recorders=[recorder])
    return msgspec.structs.replace(before or CallCheck([], [], 0), revision=head.revision)


def _with_results(
    head: Head, items: list[Item], after: dict[str, list[transcript.NewItem]]
) -> list[NewItem]:
    """A result takes the time of the item that it follows, so that times stay in order."""
    merged = []
    for item in items:
        closing = after.get(item_ids.item_id(head, item.position), ())
        merged.append(NewItem(item.data, item.time, item.event_time))
        merged += (NewItem(each.data, item.time, each.event_time) for each in closing)
    return merged


def _unpaired(messages: Iterable[transcript.Message], revision: int) -> CallCheck:
    calls, alone = transcript.unpaired(messages)
    return CallCheck(
        [Unpaired(message.item_id, call.id, call.name) for message, call in calls],
        [Unpaired(m.item_id, m.result.call_id, m.result.name) for m in alone if m.result],
        revision,
    )


def _format_of_empty(ref: SessionRef, head: Head) -> Format:
    """The adapters mark their sessions, and Google's dialect gives its engines IDs of digits."""
    metadata = head.metadata or {}
    if framework_ids.ADK_APP in metadata or ref.store.id.isdigit():
        return "adk"
    if framework_ids.CLAUDE_SESSION in metadata:
        return "claude"
    marked: tuple[Format, ...] = "langgraph", "pydantic_ai", "strands"
    return next((form for form in marked if form == metadata.get(framework_ids.ADAPTER)), "chat")
