"""A fork that the source's framework can find, and go on from."""

from dataclasses import replace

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
from turnlog.wire import framework_ids as ids
from turnlog.wire.resources import Session
from turnlog.wire.session_ids import caller_id, server_id, with_long_id


def fork(ctx: RequestContext, source: SessionRef, new: NewSession, up_to: str | None) -> Session:
    """An empty `new.actor_id` stands for the source's. The ID is the one its framework uses."""

    def plan(head: Head, reader: Reader) -> tuple[NewSession, str | None]:
        named = _named(ctx, head, replace(new, actor_id=new.actor_id or head.actor_id))
        asked = stored.position_of(head, reader, up_to) if up_to else None
        if asked and archive.holds(head.log, asked):
            raise PreconditionError("That item was compacted, so the agent no longer sees it.")
        if not (last := next(archive.live_items(reader, reverse=True, want=1), None)):
            return named, None
        items, is_adk = stored.turn_around(head, reader, asked or last.position)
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


def _state_at(ctx: RequestContext, head: Head, reader: Reader, point: str) -> dict[str, bytes]:
    """ADK's events say how they changed the state. A key that none names was there at the start."""
    first, changed, is_past = dict(state.own(ctx, head)), dict[str, bytes](), False
    for item_id, delta in stored.state_changes(head, reader):
        for key, value in delta.items():
            first.pop(key, None)
            if not (is_past or shared_state.is_shared(key)):
                changed[key] = msgspec.json.encode(value)
        is_past = is_past or item_id == point
    return first | changed
