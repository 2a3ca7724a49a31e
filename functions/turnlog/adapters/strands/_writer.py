"""One agent's or graph's reads and writes of a session that others may share."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from strands.types.content import Message
from strands.types.exceptions import SessionException

from turnlog.adapters import _common
from turnlog.adapters._known import Known
from turnlog.adapters.strands import _values, _window
from turnlog.adapters.strands._window import Held
from turnlog.client import Operations, Session, Steps
from turnlog.errors import NotFoundError, StaleRevisionError, shown
from turnlog.transcript.windows import FIELD, Window, state_prefix

# Agents whose context began with the session when last read: no need to ask first where it begins.
_read_whole = Known[bool](10_000, lambda _: 1)


class Writer:
    """Each write is conditional, so that positions hold and nothing deleted comes back."""

    def __init__(
        self, api: Operations, store: str, session_id: str, kind: str, name: str, actor: str | None
    ) -> None:
        self.lock = threading.RLock()
        self.user_id: str | None = None
        self.fields: dict[str, Any] = {}  # as they are in the session's state
        self._api, self._where, self._actor_id = api, (store, session_id), actor
        self._prefix = state_prefix(kind, name)
        self._agent_id = name if kind == "agent" else ""
        self._held: list[Held] = []
        self._session: Session | None = None
        self._revision = self._count = self._end = 0
        self._last_id = ""
        self._cursor: tuple[str | None, int] = None, 0  # and the number of items before it

    def load_fields(self) -> Steps[None]:
        def read() -> Steps[None]:
            self._adopt((yield from self._api.get_session(*self._where, with_state=True)))

        yield from _common.if_found(self._api, self._where[0], read)

    def load_messages(self, *, whole: bool) -> Steps[tuple[list[Message], list[Message]]]:
        """The agent's context, and all that was said in what had to be read, or in the `whole`."""
        read = partial(self._load_messages, whole)
        return (yield from _common.if_found(self._api, self._where[0], read)) or ([], [])

    def _load_messages(self, whole: bool) -> Steps[tuple[list[Message], list[Message]]]:
        start, name = 0, str(hash((self._where, self._prefix)))
        if not (whole or _read_whole.take(name)):
            self._adopt((yield from self._api.get_session(*self._where, with_state=True)))
            start = Window.load(self.fields.get(FIELD)).start
        while True:
            last = max(self._count - start, 1) if start else None
            found = yield from self._api.history(*self._where, last=last, with_state=True)
            assert found.session
            self._adopt(found.session)
            first, window = self._count - len(found.values), Window.load(self.fields.get(FIELD))
            numbered = enumerate(found.values, first)
            items = {at: value for at, value in numbered if _window.is_of(value, self._agent_id)}
            if not first or (first <= window.start and window.fits(items)):
                break
            start = 0
        if not window.start:
            _read_whole.put(name, True)
        self._cursor = found.cursor, self._count
        if items:
            self._end = max(items) + 1
            self._last_id = items[self._end - 1].get("tracking_id", "")
        used = (window if window.fits(items) else Window()).positions(items)
        said = [
            _window.message_of(each) for each in items.values() if whole and not each.get("revised")
        ]
        self._held = [_window.held_of(at, items[at]) for at in used]
        return [each.live for each in self._held], said

    def save(
        self,
        messages: list[Message],
        fields: dict[str, Any],
        user_id: str | None,
        create: Callable[[str | None], Steps[Session]],
    ) -> Steps[None]:
        """Stores what has changed, in one write."""
        if self._session is None:
            self._adopt(session := (yield from create(user_id)))
            if session.item_count:  # another writer was first, so the write has to catch up
                self._revision -= 1
        while True:
            held, items = _window.changes(self._held, messages, self._agent_id, self._count)
            end = self._count + len(items) if items else self._end
            last_id = items[-1].get("tracking_id", "") if items else self._last_id
            wanted = fields | self._window_field(held, items, end, last_id)
            # By their text, since True equals 1.
            delta = {
                k: each for k, each in wanted.items() if repr(self.fields.get(k)) != repr(each)
            }
            if items or delta:
                state = {self._prefix + key: _values.encoded(delta[key]) for key in delta}
                try:
                    if self._session and self._actor_id is None:
                        self._session = yield from _common.note_speaker(
                            self._api, self._where[0], self._session, user_id
                        )
                    written = yield from self._api.append(
                        *self._where, items, state_delta=state, expected_revision=self._revision
                    )
                except (StaleRevisionError, NotFoundError):
                    yield from self._catch_up()
                    continue
                self._revision, self._count = written.revision, written.item_count
                self._cursor = (written.cursor, self._count) if written.cursor else self._cursor
            self._held, self._end, self._last_id = held, end, last_id
            self.fields |= delta
            return

    def overwrite(self, message: Message) -> Steps[None]:
        """Puts the message in place of each stored form of it."""
        if self._session is None:
            return
        own_id = message.get("tracking_id")
        positions = {each.position for each in self._held if each.live is message}
        yield from self._catch_up()
        found = yield from self._api.read_after(*self._where)
        for at, item in enumerate(found.items):
            value = item.data
            is_own = _window.is_of(value, self._agent_id)
            if is_own and (at in positions or (own_id and value.get("tracking_id") == own_id)):
                data = _window.item_of(message, self._agent_id, "revised" in value)
                yield from self._api.redact(*self._where, item.item_id, data)
                self._cursor = None, 0
                stored = _values.copied(message)
                self._held = [
                    each._replace(stored=stored) if each.position == at else each
                    for each in self._held
                ]

    def _window_field(
        self, held: list[Held], items: list[dict[str, Any]], end: int, last_id: str
    ) -> dict[str, Any]:
        positions, before = [each.position for each in held], [each.position for each in self._held]
        only_adds = positions == [*before, *range(self._count, self._count + len(items))]
        if only_adds and not any("revised" in item for item in items):
            return {}
        return {FIELD: Window.of(positions, end, last_id).dump()}

    def _adopt(self, session: Session) -> None:
        _common.check_owner(session, self._actor_id)
        self._session, self._revision, self._count = session, session.revision, session.item_count
        self.fields = self._own_fields(session)

    def _own_fields(self, session: Session) -> dict[str, Any]:
        own = {}
        for key, value in (session.state or {}).items():
            if key.startswith(self._prefix) and ":" not in (name := key[len(self._prefix) :]):
                own[name] = _values.decoded(value)
        return own

    def _catch_up(self) -> Steps[None]:
        """Passes over what leaves this agent's history as it was: a title, or another's turn."""
        assert self._session
        cursor, before = self._cursor
        changed = SessionException(
            f"Session {shown(self._where[1])} was changed or deleted since this agent read it. "
            "Make a new agent and session manager to go on from what is stored."
        )
        try:
            found = yield from self._api.read_after(*self._where, cursor, with_state=True)
        except NotFoundError as error:
            raise changed from error
        assert found.session
        if (
            (found.restarted and cursor and self._end)
            or found.session.create_time != self._session.create_time
            or found.session.item_count < self._end
        ):
            raise changed
        added = found.items[max(self._end - (0 if found.restarted else before), 0) :]
        if any(_window.is_of(item.data, self._agent_id) for item in added):
            raise changed
        self._revision, self._count = found.revision, found.session.item_count
        self._cursor = found.cursor, self._count
