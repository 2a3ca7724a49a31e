"""Taking a text or an item's words out of a session, in one commit, so that its agent goes on."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from turnlog import limits, transcript
from turnlog.core.auth.store_record import Level
from turnlog.core.base import validation
from turnlog.core.base.context import RequestContext
from turnlog.core.conversations import stored
from turnlog.core.sessions import item_ids, removals, results, state, write_items
from turnlog.core.sessions.metadata import SessionFields
from turnlog.core.sessions.ref import SessionRef
from turnlog.core.sessions.shared_values import key_digest
from turnlog.core.streams import committing, reading
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head
from turnlog.errors import InvalidError, PreconditionError
from turnlog.log.reader import Reader
from turnlog.log.records import NewItem, Position
from turnlog.transcript import Redaction
from turnlog.wire.conversations import Redacted, Remainder
from turnlog.wire.framework_ids import is_reserved
from turnlog.wire.resources import Session

T = TypeVar("T")

_TITLE, _METADATA, _STATE = "display_name", "metadata.", "state."
_RENAMED = "-"  # before the digest of a field whose key held the text
_KEY = "~"  # before the hint of a key, within an item or a value, that held the text
_encode = msgspec.json.encode

Fields = dict[str, bytes]  # the title, metadata and own state, as JSON by prefixed names


class Text(NamedTuple):
    text: str
    replacement: str = transcript.MARK

    def check(self) -> None:
        validation.check_text("text", self.text, limits.QUERY_BYTES, required=True)
        validation.check_text("replacement", self.replacement, limits.ID_BYTES)
        if self.text in self.replacement:
            raise InvalidError("The replacement holds the text. Give another replacement.")


class _Found(NamedTuple):
    redaction: Redaction
    fields: Fields
    changes: dict[str, tuple[str, bytes]]  # each changed field's new name and value
    remains: list[Remainder]


def redact_text(
    ctx: RequestContext,
    ref: SessionRef,
    text: Text,
    *,
    expected_revision: int | None = None,
    dry_run: bool = False,
) -> tuple[Session, Redacted]:
    """The report lists only what remains in this session."""
    target, recorder = ref.target(ctx, Level.WRITE), ref.recorder(ctx, "text.redact")
    text.check()

    def look(head: Head, reader: Reader) -> tuple[Head, _Found]:
        return head, _find(ctx, head, reader, text)

    def change(attempt: Attempt) -> _Found:
        attempt.expect(expected_revision)
        found = _find(ctx, attempt.base, attempt.reader, text)
        edited = {name: value for name, value in found.fields.items() if name not in found.changes}
        edited.update(found.changes.values())
        changed = _write(attempt, found.redaction.changed, found.fields, edited)
        marks = [_RENAMED * (old != new[0]) + key_digest(old) for old, new in found.changes.items()]
        marks += (_KEY + hint for hint in found.redaction.key_hints)
        if not attempt.idle:
            detail = removals.describe(attempt.base, changed, [str(len(text.text)), *marks])
            attempt.audit(recorder, detail=detail)
        return found

    replayed, found = False, None
    if not dry_run:
        head, _, replayed, found = committing.commit(ctx, target, change, recorders=[recorder])
    if found is None:
        head, found = reading.view(ctx, target, look)
    fields = [name for name, _ in found.changes.values()]
    changed_ids = list(found.redaction.changed)
    report = Redacted(head.revision, changed_ids, fields, found.remains, True, replayed)
    return results.session(ref.store, head), report


def holds(ctx: RequestContext, head: Head, reader: Reader, text: Text) -> bool:
    """Whether a redaction would change the session, or cannot rule the text out."""
    found = _find(ctx, head, reader, text)
    return bool(found.redaction.changed or found.changes or found.remains)


def redact_item(
    ctx: RequestContext, ref: SessionRef, item_id: str, expected_revision: int | None = None
) -> Session:
    """Blank an item's words and keep its shape. The copies that its framework made go too."""
    target, recorder = ref.target(ctx, Level.WRITE), ref.recorder(ctx, "item.redact")

    def change(attempt: Attempt) -> None:
        attempt.expect(expected_revision)
        _blank(attempt, item_id)
        attempt.audit(recorder, detail=item_id)

    head = committing.commit(ctx, target, change, recorders=[recorder]).head
    return results.session(ref.store, head)


def blank_again(attempt: Attempt, item_id: str) -> None:
    """After a restore. An item that has no stand-in is overwritten, as its redaction had to."""
    with suppress(PreconditionError):
        return _blank(attempt, item_id)
    items = stored.everything(attempt.base, attempt.reader)
    wiped = transcript.redact_again(items, {item_id}, 1)
    _write(attempt, wiped.changed, {}, {})
    return None


def wipe_again(attempt: Attempt, changed_ids: Collection[str], notes: list[str]) -> None:
    """After a restore. The trail knows where the text was and how long, but not the text."""
    if not (notes and notes[0].isdecimal()):
        raise InvalidError("An audit record's detail is damaged.")
    head, marks = attempt.base, set(notes[1:])
    items = stored.everything(head, attempt.reader)
    hints = {mark.removeprefix(_KEY) for mark in marks if mark.startswith(_KEY)}
    wiped = transcript.redact_again(items, changed_ids, int(notes[0]), hints)
    fields = _fields(attempt.ctx, head)
    edited = {
        name: wiped.apply(value) if key_digest(name) in marks else value
        for name, value in fields.items()
        if _RENAMED + key_digest(name) not in marks
    }
    _write(attempt, wiped.changed, fields, edited)


def _find(ctx: RequestContext, head: Head, reader: Reader, text: Text) -> _Found:
    redaction = transcript.redact_text(stored.streamed(head, reader, reader.items()), *text)
    remains = [Remainder("item", item_id) for item_id in redaction.remaining]
    remains += (Remainder("encrypted_item", item_id) for item_id in redaction.encrypted)
    names = {"session_id": head.session_id, "actor_id": head.actor_id}
    fields, changes = _fields(ctx, head), {}
    for name, value in fields.items():
        part, dot, key = name.partition(".")
        if name.startswith(_METADATA) and is_reserved(key):
            names[name] = _text(value)
            continue
        new_name = name if is_reserved(key) else part + dot + _text(redaction.apply(_encode(key)))
        if (new := (new_name, redaction.apply(value))) != (name, value):
            changes[name] = new
        if redaction.finds(new[1]):
            remains.append(Remainder("name", new_name))
    remains += (Remainder("name", name) for name, value in names.items() if text.text in value)
    return _Found(redaction, fields, changes, remains)


def _blank(attempt: Attempt, item_id: str) -> None:
    head, reader = attempt.base, attempt.reader
    item = reader.item_at(stored.position_of(head, reader, item_id))
    items = stored.readable(head, reader, [item] if item else [])
    alone = transcript.Outline(from_start=False)
    alone.extend(items)
    makes_copies = alone.needs != "page" or "strands" in alone.formats
    if makes_copies:
        items = stored.everything(head, reader)
    redaction = transcript.redact_item(items, item_id)
    fields = _fields(attempt.ctx, head)
    edited = fields | {
        name: redaction.apply(value)
        for name, value in fields.items()
        if name == _TITLE or (makes_copies and name.startswith(_STATE))
    }
    before = {each.id: each.data for each in items}
    changed = {key: data for key, data in redaction.changed.items() if data != before[key]}
    _write(attempt, changed, fields, edited)


def _fields(ctx: RequestContext, head: Head) -> Fields:
    metadata = {_METADATA + key: _encode(text) for key, text in (head.metadata or {}).items()}
    own = {_STATE + key: value for key, value in state.own(ctx, head).items()}
    return {_TITLE: _encode(head.display_name), **metadata, **own}


def _write(
    attempt: Attempt, changed: dict[str, bytes], before: Fields, after: Fields
) -> list[Position]:
    head = attempt.head
    attempt.idle = not changed and before == after
    if attempt.idle:
        return []
    write_items.check(attempt.ctx, [NewItem(data) for data in changed.values()])
    data = {at: new for key, new in changed.items() if (at := item_ids.position_of(head, key))}
    attempt.rewrite(data)  # even with no item, so that no client's cached state outlives it
    head.touch(attempt.now)
    if before != after:
        head.update_time = max(head.update_time, attempt.now)
        head.display_name = _cut(_text(after[_TITLE]), limits.ID_BYTES)
        head.metadata = _under(_METADATA, after, _text) or None
        SessionFields(metadata=head.metadata).check()
        if (own := _under(_STATE, after, bytes)) != _under(_STATE, before, bytes):
            attempt.set_state(state.merged(own, {}))
    return list(data)


def _under(prefix: str, fields: Fields, convert: Callable[[bytes], T]) -> dict[str, T]:
    found = (pair for pair in fields.items() if pair[0].startswith(prefix))
    return {name.removeprefix(prefix): convert(value) for name, value in found}


def _text(value: bytes) -> str:
    return msgspec.json.decode(value, type=str)


def _cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")
