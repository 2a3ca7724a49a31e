"""An actor's export as a document for that person to read."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

from turnlog import transcript
from turnlog.cli.output import CommandError, inert, json_line
from turnlog.client import Entry, ExportRecord, Item, Session
from turnlog.errors import TurnlogError
from turnlog.transcript import plain, windows

_MARKUP = re.compile(r"[\\`*_\[\]<>&#|~!$]")


def write(actor_id: str, records: Iterable[ExportRecord]) -> None:
    try:
        for block in _blocks(actor_id, records):
            print(block, end="\n\n")
    except TurnlogError as error:
        raise CommandError(f"The export is incomplete; run it again. {error}") from error


def _blocks(actor_id: str, records: Iterable[ExportRecord]) -> Iterator[str]:
    yield f"# Data of {_escaped(actor_id)}"
    items: list[Item] = []
    state: Mapping[str, object] = {}
    is_damaged = False
    for record in records:
        if record.item:
            items.append(record.item)
            continue
        yield from _messages(items, state)
        items, is_damaged = [], is_damaged or record.type == "damage"
        if record.session:
            state = record.session.raw_state or {}
            yield from _session(record.store_name, record.session)
        elif record.entry:
            yield from _entry(record.store_name, record.entry)
        elif record.state:
            yield "## Shared state"
            yield _fields({"Store": record.store_name, **_spelt(record.state)})
    yield from _messages(items, state)
    if is_damaged:
        raise CommandError("Rows are missing from the table. See `turnlog store check STORE`.")


def _session(store: str, session: Session) -> Iterator[str]:
    yield f"## Conversation: {_escaped(session.display_name or session.session_id)}"
    about = {"Store": store, "ID": session.session_id, "Started": _time(session.create_time)}
    metadata = {f"Metadata {key}": text for key, text in session.metadata.items()}
    state = {f"State {key}": text for key, text in _spelt(session.raw_state or {}).items()}
    yield _fields(about | metadata | state)


def _messages(items: list[Item], state: Mapping[str, object]) -> Iterator[str]:
    compacted = {item.item_id for item in items if item.compacted}
    readable = [
        transcript.Item(item.item_id, item.event_time or item.create_time, bytes(item.raw))
        for item in items
    ]
    live = dict(enumerate(item for item in readable if item.id not in compacted))
    values = {key: text.encode() for key, text in _spelt(state).items()}
    compacted |= windows.outside(live.items(), lambda: values, live.get)
    outline = transcript.Outline()
    outline.extend(readable)
    # One at a time, since a read shortens a graph's state once it has shown much of it.
    for message in (each for item in readable for each in outline.read([item])):
        if message.kind != "bookkeeping":
            if message.item_id in compacted:
                message.dropped = message.dropped or "compacted"
            yield f"### {_escaped(plain.heading(message))}, {_time(message.time)}"
            yield from map(_quoted, plain.paragraphs(message))


def _entry(store: str, entry: Entry) -> Iterator[str]:
    yield f"## Memory: {_escaped(entry.path)}"
    about = {"Store": store, "Description": entry.description, "Session": entry.session_id}
    changed = {"Changed": _time(entry.update_time) if entry.update_time else None}
    yield _fields(about | changed | _spelt(entry.raw_attributes))
    if entry.content:
        yield _quoted(entry.content)


def _fields(fields: Mapping[str, str | None]) -> str:
    return "\n".join(f"- {_escaped(f'{name}: {text}')}" for name, text in fields.items() if text)


def _spelt(values: Mapping[str, object]) -> dict[str, str]:
    return {key: json_line(value) for key, value in values.items()}


def _quoted(text: str) -> str:
    """Stored text can neither end the quotation nor become a link, an image or HTML."""
    lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    return "  \n".join(f"> {_escaped(line)}".rstrip() for line in lines)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", inert(text))


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
