"""The store that an import writes to. Nothing that it holds is overwritten."""

import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Raw

from turnlog import json_text
from turnlog.cli import output
from turnlog.cli.transfer.conversation import SharedState
from turnlog.cli.transfer.marks import Marks
from turnlog.cli.transfer.records import EntryPart, StorePart
from turnlog.client import (
    Client,
    Entry,
    Expiry,
    Imported,
    ServerId,
    dumps,
    loads,
)
from turnlog.errors import AlreadyExistsError, NotFoundError, shown


class Destination:
    """The store, and a count of what has become of the file's records."""

    def __init__(self, client: Client, store: str, *, restore: bool) -> None:
        self.client, self.store = client, store
        self.marks = Marks(client, store, heeded=not restore)
        self.added, self.present = Counter[str](), Counter[str]()
        self.left_out = Counter[str]()
        self.refused_sessions: set[str] = set()
        self.removed_sessions: set[str] = set()
        self._lock = threading.Lock()

    def open(self, part: StorePart | None) -> None:
        """A store that exists keeps its own fields."""
        try:
            self.client.get_store(self.store)
        except NotFoundError:
            self.marks.heeded = False  # a new store has none
            part = part or StorePart(self.store)
            self.client.create_store(
                self.store,
                description=part.description,
                display_name=part.display_name,
                metadata=part.metadata,
                attributes=exact_values(part.attributes),
                default_expiry=Expiry(part.default_ttl_seconds, None, part.default_sliding),
                exist_ok=True,
            )

    def tally(self, counts: Counter[str], name: str, number: int = 1) -> None:
        with self._lock:
            counts[name] += number

    def refuse(self, reason: str, where: str, cause: str) -> None:
        self.tally(self.left_out, reason)
        output.note(f"{where}: {cause}")

    def has_expired(self, end: datetime | None) -> bool:
        if expired := end is not None and end <= datetime.now(UTC):
            self.tally(self.left_out, "expired")
        return expired

    def add_state(self, where: str, shared: SharedState, strict: bool) -> None:
        """A key that the store has keeps its value. Only if `strict` is another value a clash."""
        held = self.client.get_shared_state(self.store, actor_id=shared.actor_id)
        names = {key: ("state", key, key[:4] != "app:" and shared.actor_id) for key in shared.state}
        missing = [key for key in shared.state if key not in held]
        if new := {
            key: shared.state[key] for key in missing if self.marks.get(*names[key]) is None
        }:
            self.client.update_shared_state(self.store, new, actor_id=shared.actor_id)
        self.tally(self.left_out, "removed", len(missing) - len(new))
        for key, value in shared.state.items():
            self.marks.set(*names[key])
            if key in held and held[key] != loads(dumps(value)):
                self.tally(self.left_out, "clash", strict)
                output.note(f"{where}: The store keeps its value of the shared key {shown(key)}.")

    def add_entry(self, where: str, entry: EntryPart) -> None:
        entry_id = entry.name.rpartition("/")[2]
        name = "entry", entry_id, entry.actor_id, str(entry.create_time)
        if self.marks.get(*name) is not None and self._entry(entry_id) is None:
            return self.tally(self.left_out, "removed")
        try:
            self.client.create_entry(
                self.store,
                entry_id=entry_id,
                actor_id=entry.actor_id,
                path=entry.path,
                content=entry.content,
                description=entry.description,
                session_id=literal(entry.session_id),
                source_type=entry.source_type,
                attributes=exact_values(entry.attributes),
                expiry=Expiry(expire_time=entry.expire_time),
                imported=Imported(entry.create_time, entry.update_time),
            )
            self.tally(self.added, "entry")
        except AlreadyExistsError:
            if not self._holds(entry_id, entry):
                cause = f"Another entry has this ID, or the path {shown(entry.path)}."
                return self.refuse("clash", where, cause)
            self.tally(self.present, "entry")
        return self.marks.set(*name)

    def _entry(self, entry_id: str) -> Entry | None:
        with suppress(NotFoundError):
            return self.client.get_entry(self.store, entry_id)
        return None

    def _holds(self, entry_id: str, entry: EntryPart) -> bool:
        if (held := self._entry(entry_id)) is None:
            return False
        same = ("actor_id", "path", "create_time")
        return (held.content or "") == (entry.content or "") and all(
            getattr(held, name) == getattr(entry, name) for name in same
        )


def exact(raw: Raw) -> Raw:
    return Raw(json_text.raw_bytes(raw))


def exact_values(values: dict[str, Raw] | None) -> dict[str, Raw] | None:
    return {key: exact(raw) for key, raw in values.items()} if values else None


def literal(session_id: str | None) -> ServerId | None:
    return None if session_id is None else ServerId(session_id)
