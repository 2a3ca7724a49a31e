"""One thread's session, and this process's copy of it.

Records name earlier nodes by number, so each is written on the revision that it was built from.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from langgraph.checkpoint.serde.base import CipherProtocol

from turnlog.adapters import _common
from turnlog.adapters._texts import title_of
from turnlog.adapters.langgraph import _records
from turnlog.adapters.langgraph._callers import Caller
from turnlog.adapters.langgraph._changes import Change
from turnlog.adapters.langgraph._history import History
from turnlog.adapters.langgraph._messages import Messages
from turnlog.adapters.langgraph._records import Record, Saved, Start
from turnlog.adapters.langgraph._starts import Starts, read_from_start
from turnlog.client import Client, Expiry, RawJSON, Session
from turnlog.errors import DeniedError, NotFoundError, StaleRevisionError, shown

THREAD_METADATA = {"turnlog.adapter": "langgraph"}
_LINGER_SECONDS = 0.003  # a step's checkpoint follows its last writes about this closely
_MEMORY_PER_BYTE = 6  # that a thread takes here, for each byte of its records


@dataclass(frozen=True)
class Settings:
    client: Client
    store: str
    cipher: CipherProtocol | None
    expiry: Expiry | None


class _Waiting(NamedTuple):
    change: Change
    caller: Caller
    may_start: bool
    done: Future[None]


class Thread:
    def __init__(self, settings: Settings, thread_id: str) -> None:
        self.id = thread_id
        self._settings, self._client, self._store = settings, settings.client, settings.store
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._forget()

    def read(
        self, actor_id: str | None, suffices: Callable[[History], bool] | None = None
    ) -> tuple[History, str | None]:
        """With its owner: all of the history, unless its newest part `suffices`.

        A history only ever grows, so it may be used while others write.
        """
        with self._lock:
            self._catch_up(whole=suffices is None)
            if suffices and not suffices(self._history):
                self._catch_up(whole=True)
            _common.check_owner(self._session, actor_id)
            return self._history, self._session.actor_id if self._session else None

    def write(
        self, change: Change, caller: Caller, *, linger: bool = False, may_start: bool = False
    ) -> None:
        """Changes that arrive while one is being sent, or lingers, share the next request."""
        done: Future[None] = Future()
        self._waiting.append(_Waiting(change, caller, may_start, done))
        if linger:
            with self._lock:  # the next checkpoint waits for the one that is being sent
                pass
            with suppress(TimeoutError):
                done.exception(_LINGER_SECONDS)
        if not done.done():
            with self._lock:
                if not done.done():
                    self._send_waiting(caller)
        return done.result()

    def rewrite(self, plan: Callable[[History], Record | None], actor_id: str | None) -> None:
        """Put a record in place of all others. An empty one deletes the thread."""
        with self._lock:
            while True:
                self._catch_up(whole=True)
                _common.check_owner(self._session, actor_id)
                if self._revision is None or (record := plan(self._history)) is None:
                    return None
                with suppress(StaleRevisionError, NotFoundError):
                    self._replace(record)
                    return self._forget()

    def delete(self, actor_id: str | None) -> None:
        with self._lock, suppress(NotFoundError):
            self._forget()
            if actor_id is not None:
                _common.check_owner(self._client.get_session(self._store, self.id), actor_id)
            self._client.delete_session(self._store, self.id)

    def copy_to(self, target_id: str, actor_id: str | None) -> None:
        with suppress(NotFoundError):
            source = self._client.get_session(self._store, self.id)
            _common.check_owner(source, actor_id)
            self._client.fork_session(
                self._store,
                self.id,
                target_id,
                actor_id=source.actor_id,
                metadata=THREAD_METADATA,
                display_name=source.display_name,
                expiry=self._settings.expiry,
            )

    def _forget(self, start: Start | None = None) -> None:
        self._history, self._starts, self.messages = History(start), Starts(), Messages()
        self._cursor: str | None = None
        self._revision: int | None = None  # None unless the session is known to exist
        self._session: Session | None = None
        self.size = 0

    def _fold(self, record: Record) -> None:
        self._history.fold(record)
        self._starts.note(record)
        self.size += record.size * _MEMORY_PER_BYTE

    def _catch_up(self, *, whole: bool = False) -> None:
        cipher = self._settings.cipher
        try:
            if self._cursor is None and not whole:
                new, records = read_from_start(self._client, self._store, self.id, cipher)
                self._forget(records[0].start if records else None)
            else:
                cursor = None if whole and self._history.since else self._cursor
                new = self._client.read_after(self._store, self.id, cursor, with_session=True)
                if new.restarted:
                    self._forget()
                records = [_records.decode(bytes(item.raw), cipher) for item in new.items]
            for record in records:
                self._fold(record)
        except BaseException as error:
            self._forget()
            if not isinstance(error, NotFoundError):
                raise
        else:
            self._cursor, self._revision = new.cursor, new.revision
            self._session = new.session

    def _send_waiting(self, caller: Caller) -> None:
        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        self._waiting.extendleft(reversed([each for each in waiting if each.caller != caller]))
        batch = [each for each in waiting if each.caller == caller]
        try:
            self._commit(batch, caller)
        except BaseException as error:
            for each in batch:
                each.done.set_exception(error)
        else:
            for each in batch:
                each.done.set_result(None)

    def _commit(self, batch: list[_Waiting], caller: Caller) -> None:
        fresh = False
        while True:
            if self._revision is None:
                self._create(caller)
                fresh = True
            try:
                _common.check_owner(self._session, caller.actor_id)
                self._note_speaker(caller)
                return self._append(self._best_record(batch))
            except StaleRevisionError:
                self._catch_up()
            except (NotFoundError, DeniedError, ValueError):
                if fresh and not self._history.since:  # else the copy may lack something
                    raise
                self._catch_up(whole=True)
            fresh = self._revision is not None

    def _note_speaker(self, caller: Caller) -> None:
        if (
            self._session
            and caller.actor_id is None
            and caller.user_id not in (None, self._session.actor_id)
        ):
            noting = _common.note_speaker(
                self._client.steps, self._store, self._session, caller.user_id
            )
            self._session = self._client.run(noting)

    def _create(self, caller: Caller) -> None:
        api = self._client.steps
        self._client.run(
            _common.in_session(
                api,
                self._store,
                self.id,
                caller.actor_id,
                lambda: api.get_session(self._store, self.id),
                user_id=caller.user_id,
                display_name=title_of(caller.title),
                metadata=THREAD_METADATA,
                expiry=self._settings.expiry,
            )
        )
        self._catch_up()
        if self._revision is None:
            raise NotFoundError(f"Thread {shown(self.id)} was deleted while it was written.")

    def _best_record(self, batch: list[_Waiting]) -> Record:
        changes = [each.change for each in batch]
        record = self._record_of(changes, afresh=False)
        if any(each.may_start for each in batch) and self._starts.is_due(self._history, record):
            whole = self._record_of(changes, afresh=True)
            if self._starts.pays(whole):
                whole.start = Start(self._history.nodes.count, whole.checkpoints[0].id)
                return whole
        return record

    def _record_of(self, changes: list[Change], *, afresh: bool) -> Record:
        with self._history.nodes.trying(afresh=afresh) as nodes:
            made = [change(self._history) for change in changes]
        checkpoints = [each for each in made if isinstance(each, Saved)]
        return Record(nodes, checkpoints, [each for each in made if not isinstance(each, Saved)])

    def _append(self, record: Record) -> None:
        items = self._items(record)
        written = self._client.append(self._store, self.id, items, expected_revision=self._revision)
        if written.cursor is None:  # the reply to a resend
            self._catch_up()
            return
        self._fold(record)
        self._cursor, self._revision = written.cursor, written.revision

    def _replace(self, record: Record) -> None:
        store, revision = self._store, self._revision
        if record.checkpoints or record.writes:
            items = self._items(record)
            self._client.replace_items(store, self.id, items, expected_revision=revision)
        else:
            self._client.delete_session(store, self.id, expected_revision=revision)

    def _items(self, record: Record) -> list[RawJSON]:
        return [RawJSON(data) for data in _records.encode(record, self._settings.cipher)]
