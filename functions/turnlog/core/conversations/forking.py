"""A fork that the source's framework can find, and go on from."""

from dataclasses import replace
from itertools import islice

import msgspec

from turnlog import transcript
from turnlog.core.auth.store_record import Level
from turnlog.core.base.context import RequestContext
from turnlog.core.conversations import stored
from turnlog.core.sessions import archive, creation, item_ids, shared_state, state
from turnlog.core.sessions.creation import NewSession
from turnlog.core.sessions.ref import SessionRef
from turnlog.core.streams import reading
from turnlog.core.streams.head import Head
from turnlog.errors import PreconditionError
from turnlog.log.reader import Reader
from turnlog.log.records import Position
from turnlog.wire import framework_ids as ids
from turnlog.wire.resources import Session
from turnlog.wire.session_ids import caller_id, server_id, with_long_id

_FIRST_WIDTH, _WIDER = 8, 4


def fork(ctx: RequestContext, source: SessionRef, new: NewSession, up_to: str | None) -> Session:
    """An empty `new.actor_id` stands for the source's. The ID is the one its framework uses."""

    def plan(head: Head, reader: Reader) -> tuple[NewSession, str | None]:
        named = _named(ctx, head, replace(new, actor_id=new.actor_id or head.actor_id))
        asked = stored.position_of(head, reader, up_to) if up_to else None
        if asked and archive.holds(head.log, asked):
            raise PreconditionError("That item was compacted, so the agent no longer sees it.")
        if not (last := next(archive.live_items(reader, reverse=True, want=1), None)):
            return named, None
        items, is_adk = _turn_around(head, reader, asked or last.position)
        point = transcript.fork_point(items, item_ids.item_id(head, asked or last.position))
        if point == item_ids.item_id(head, last.position):
            return named, up_to and point
        then = _state_at(ctx, head, reader, point) if is_adk else {}
        return replace(named, state=then | new.state), point

    named, point = reading.view(ctx, source.target(ctx, Level.WRITE), plan)
    return creation.fork(ctx, source.store, named, source.id, point)


def _named(ctx: RequestContext, source: Head, new: NewSession) -> NewSession:
    marks = source.metadata or {}
    given = new.session_id or ctx.new_uuid(source.namespace)
    own = stored_id = caller_id(given, new.metadata)
    kept = {key: marks[key] for key in (ids.ADAPTER, ids.ADK_APP) if key in marks}
    if ids.ADK_APP in marks and ids.ADK_SESSION in marks:
        stored_id = ids.adk_id(marks[ids.ADK_APP], new.actor_id, own)
        kept[ids.ADK_SESSION] = own
    elif project := marks.get(ids.CLAUDE_PROJECT):
        stored_id = ids.claude_id(project, own)
        kept |= {ids.CLAUDE_PROJECT: project, ids.CLAUDE_SESSION: own}
    metadata = with_long_id(stored_id, kept | (new.metadata or {}))
    title = source.display_name if new.display_name is None else new.display_name
    return replace(new, session_id=str(server_id(stored_id)), metadata=metadata, display_name=title)


def _turn_around(head: Head, reader: Reader, at: Position) -> tuple[list[transcript.Item], bool]:
    """The items from the user's last message to their next at least, and whether they are ADK's.

    Nothing before such a message decides where a conversation can stop, except in a thread.
    """

    def run(start: Position, width: int, reverse: bool) -> list[transcript.Item]:
        found = archive.live_items(reader, start, reverse=reverse, want=width)
        return stored.readable(head, reader, islice(found, width))

    back = ahead = _FIRST_WIDTH
    while True:
        before, after = run(at, back, True)[::-1], run(stored.following(at), ahead, False)
        outline = transcript.Outline(from_start=False)
        asked = {each.item_id for each in outline.extend(before + after) if each.role == "user"}
        if outline.needs == "all":
            return stored.live(head, reader), False
        starts = [index for index, item in enumerate(before) if item.id in asked]
        if not starts and len(before) == back:
            back *= _WIDER
        elif len(after) == ahead and asked.isdisjoint(item.id for item in after):
            ahead *= _WIDER
        else:
            return before[max(starts, default=0) :] + after, "adk" in outline.formats


def _state_at(ctx: RequestContext, head: Head, reader: Reader, point: str) -> dict[str, bytes]:
    """ADK's events say how they changed the state. A key that none names was there at the start."""
    first, changed, is_past = dict(state.own(ctx, head)), dict[str, bytes](), False
    for item in stored.streamed(head, reader, archive.live_items(reader)):
        for message in transcript.read([item]):
            for key, value in (message.state or {}).items():
                first.pop(key, None)
                if not (is_past or shared_state.is_shared(key)):
                    changed[key] = msgspec.json.encode(value)
        is_past = is_past or item.id == point
    return first | changed
