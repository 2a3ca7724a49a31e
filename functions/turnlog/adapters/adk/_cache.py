"""Sessions' events as last read, so that a read fetches and parses only what is new."""

import threading
from contextlib import suppress

from cachetools import LRUCache
from google.adk.events import Event

from turnlog.adapters._collector import collector_paused
from turnlog.adapters.adk._copies import Originals
from turnlog.adapters.adk._events import event_of
from turnlog.client import Changes, Item, Operations, Session, Steps
from turnlog.errors import NotFoundError

_BYTES_PER_EVENT = 4000  # of Python's objects, beside the event's own text


class _Known:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.cursor: str | None = None
        self.item_ids: list[str] = []
        self.size = _BYTES_PER_EVENT
        self._originals: Originals[Event] = Originals()
        self._unparsed: list[Item] = []

    def events(self, count: int, new: Changes) -> list[Event] | None:
        """The first `count` and those that follow. None if another reader saw others follow."""
        ids = [item.item_id for item in new.items]
        with self.lock, collector_paused():
            seen = self.item_ids[count:]
            if seen != ids[: len(seen)]:
                return None
            added = new.items[len(seen) :]
            # The first read's events go to the caller, so a session read once is never copied.
            if not self.item_ids:
                self._unparsed = added
            else:
                for item in self._unparsed + added:
                    self._originals.add(event_of(item))
                self._unparsed = []
            self.item_ids += ids[len(seen) :]
            self.cursor = new.cursor
            self.size += sum(len(item.raw) + _BYTES_PER_EVENT for item in added)
            return self._originals.copies() + [event_of(item) for item in self._unparsed]


class Histories:
    def __init__(self, api: Operations, store: str, cache_bytes: int) -> None:
        self._api, self._store = api, store
        self._lock = threading.Lock()
        self._known: LRUCache[str, _Known] = LRUCache(cache_bytes, lambda known: known.size)

    def read(self, stored_id: str) -> Steps[tuple[Session, list[Event]]]:
        """The session with its state, and events that are the caller's own."""
        while True:
            with self._lock:
                known = self._known.get(stored_id) or _Known()
            with known.lock:
                cursor, count = known.cursor, len(known.item_ids)
            try:
                new = yield from self._api.read_after(
                    self._store, stored_id, cursor, with_state=True
                )
            except NotFoundError:
                self.drop(stored_id)
                raise
            if new.restarted:
                known, count = _Known(), 0
            if (events := known.events(count, new)) is not None:
                self._keep(stored_id, known)
                assert new.session
                return new.session, events

    def drop(self, stored_id: str) -> None:
        with self._lock:
            self._known.pop(stored_id, None)

    def _keep(self, stored_id: str, known: _Known) -> None:
        with self._lock:
            self._known.pop(stored_id, None)
            with suppress(ValueError):  # larger than the whole budget
                self._known[stored_id] = known
