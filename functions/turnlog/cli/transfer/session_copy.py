"""One session on its way in, so that a rerun doubles nothing and nothing is overwritten."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from turnlog import limits
from turnlog.adapters._common import DEFAULT_ACTOR, note_speaker
from turnlog.cli.output import note
from turnlog.cli.transfer.conversation import Conversation, digest
from turnlog.cli.transfer.destination import Destination, exact_values, literal
from turnlog.cli.transfer.records import SessionPart
from turnlog.client import Expiry, Imported, Item, NewItem, ServerId, Session, loads, server_id
from turnlog.errors import (
    AlreadyExistsError,
    PreconditionError,
    SessionNotFoundError,
    StaleRevisionError,
    shown,
)

ORIGIN_KEY = "turnlog.import_digest"


class _ClashError(Exception):
    pass


class _RemovedError(Exception):
    """An earlier import brought what the store now lacks."""


class _Choice(NamedTuple):
    """An ID that the session may get, with the arguments that create it."""

    session_id: str
    fields: dict[str, Any]
    notice: str | None = None


class SessionCopy:
    """`write` is called batch by batch, never twice at once.

    A session that is there already is continued only if it `is_same`, and only as long as its
    items are the file's.
    """

    def __init__(
        self,
        to: Destination,
        where: str,
        choices: list[_Choice],
        is_same: Callable[[Session], bool],
        origin: str | None,
        later_state: Mapping[str, Any] | None = None,
        speakers: Sequence[str] = (),
    ) -> None:
        self._speakers = speakers
        self._to, self._where, self._choices, self._is_same = to, where, choices, is_same
        self._id = server_id(choices[0].session_id)
        self._parent_id = choices[0].fields["parent_session_id"]
        self._name = "session", self._id, choices[0].fields["actor_id"], origin
        self._marked = -1  # how many of its items have ever been imported, once it has been itself
        self.subject = self._id
        self.follows = self._parent_id, choices[0].fields["imported"].forked_from
        self._later_state = later_state  # replaces the state of a session that has grown since
        self._state_delta: Mapping[str, Any] | None = None
        self._revision: int | None = None
        self._held: Iterator[Item] = iter(())
        self._count = 0  # of the file's items that the session is known to hold
        self._compacted = self._held_compacted = 0  # how many the file has had, and the session has
        self._last_time: datetime | None = None
        self._refused = False

    @classmethod
    def of_export(cls, to: Destination, where: str, part: SessionPart) -> "SessionCopy":
        times = part.create_time, part.update_time, part.last_activity_time
        fields = {
            "actor_id": part.actor_id,
            "metadata": part.metadata,
            "display_name": part.display_name,
            "state": exact_values(part.state),
            "expiry": Expiry(part.ttl_seconds, part.expire_time, part.sliding),
            "parent_session_id": literal(part.parent_session_id),
            "imported": Imported(*times, *map(literal, (part.root_session_id, part.forked_from))),
        }

        def is_same(held: Session) -> bool:
            return (held.actor_id, held.create_time) == (part.actor_id, part.create_time)

        return cls(
            to, where, [_Choice(ServerId(part.session_id), fields)], is_same, str(part.create_time)
        )

    @classmethod
    def of_conversation(cls, to: Destination, label: str, found: Conversation) -> "SessionCopy":
        title = (found.title or "").encode(errors="replace")[: limits.ID_BYTES]
        origin = {ORIGIN_KEY: found.origin} if found.origin else {}

        def choice(name: str, notice: str | None = None) -> _Choice:
            session_id, metadata = found.name(name)
            fields = {
                "actor_id": found.actor_id,
                "metadata": {**found.metadata, **metadata, **origin},
                "display_name": title.decode(errors="ignore") or None,
                "state": found.state or None,
                "parent_session_id": found.parent_id and server_id(found.parent_id),
                "imported": Imported(found.create_time, found.update_time, found.update_time),
            }
            return _Choice(session_id, fields, notice)

        def is_same(held: Session) -> bool:
            # A session that was imported with no owner may have been given to one since.
            is_owner = found.actor_id in (held.actor_id, DEFAULT_ACTOR)
            return is_owner and held.metadata.get(ORIGIN_KEY) == found.origin

        assert found.id is not None
        choices = [choice(found.id)]
        if found.origin and not found.keeps_id:
            other = f"{found.id}-{digest(found.actor_id, found.origin)[:8]}"
            notice = f"The ID {shown(found.id)} is taken, so this one is {shown(other)}."
            choices.append(choice(other, notice))
        return cls(
            to,
            label + found.where,
            choices,
            is_same,
            found.origin,
            found.state or None,
            found.speakers,
        )

    def open(self) -> None:
        self._guarded(self._open)

    def write(self, items: list[NewItem]) -> None:
        self._guarded(lambda: self._write(items))

    def write_compacted(self, items: list[NewItem]) -> None:
        self._guarded(lambda: self._write_compacted(items))

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            if not self._refused:
                step()
                if (count := self._compacted + self._count) > self._marked:
                    self._marked = count
                    self._to.marks.set(*self._name, count=count)
        except _RemovedError:
            self._refused = True
            if self._revision is None:
                self._to.removed_sessions.add(self._id)
            self._to.tally(self._to.left_out, "removed")
        except _ClashError as clash:
            self._refused = True
            if self._revision is None:
                self._to.refused_sessions.add(self._id)
            self._to.refuse("clash", self._where, f"Session {shown(self._id)} {clash}")

    def _open(self) -> None:
        if (marked := self._to.marks.get(*self._name)) is not None:
            self._marked = marked
            return self._find()
        if self._parent_id in self._to.removed_sessions:
            raise _RemovedError
        if self._parent_id in self._to.refused_sessions:
            raise _ClashError("is the child of one that was not imported.")
        for choice in self._choices[:-1]:
            with suppress(_ClashError):
                return self._take(choice)
        return self._take(self._choices[-1])

    def _find(self) -> None:
        for choice in self._choices:
            self._id = server_id(choice.session_id)
            with suppress(_ClashError, SessionNotFoundError):
                return self._continue()
        self._id = self.subject
        raise _RemovedError

    def _continue(self) -> None:
        self._catch_up()
        self._state_delta = self._later_state
        self._to.tally(self._to.present, "session")

    def _take(self, choice: _Choice) -> None:
        to, self._id = self._to, server_id(choice.session_id)
        try:
            created = to.client.create_session(to.store, choice.session_id, **choice.fields)
        except AlreadyExistsError:
            self._continue()
        else:
            self._revision = created.revision
            self._note_speakers(created)
            to.tally(to.added, "session")
            if choice.notice:
                note(f"{self._where}: {choice.notice}")

    def _note_speakers(self, session: Session) -> None:
        client = self._to.client
        for user_id in self._speakers:
            session = client.run(note_speaker(client.steps, self._to.store, session, user_id))
        self._speakers = ()

    def _catch_up(self) -> None:
        client, store = self._to.client, self._to.store
        held = client.get_session(store, self._id)
        if not self._is_same(held) or held.item_count < self._count:
            raise _ClashError("is not imported, since a different session has this ID.")
        self._revision, self._held_compacted = held.revision, held.compacted_item_count
        self._note_speakers(held)  # if that changes it, the next write catches up again
        self._held = islice(client.list_items(store, self._id), self._count, held.item_count)

    def _write(self, items: list[NewItem]) -> None:
        to = self._to
        while items := self._not_held(items):
            if self._compacted + self._count < self._marked:
                raise _RemovedError
            try:
                written = to.client.append(
                    to.store,
                    self._id,
                    [self._not_earlier(item) for item in items],
                    state_delta=self._state_delta,
                    expected_revision=self._revision,
                )
            except StaleRevisionError:  # perhaps the last request of a run that was killed
                self._catch_up()
            else:
                self._revision, self._count = written.revision, self._count + len(items)
                return to.tally(to.added, "item", len(items))
        return None

    def _write_compacted(self, items: list[NewItem]) -> None:
        to, before = self._to, self._compacted
        self._compacted += len(items)
        while new := items[max(self._held_compacted - before, 0) :]:
            if self._compacted - len(new) < self._marked:
                raise _RemovedError
            try:
                self._revision = to.client.append(
                    to.store, self._id, new, compacted=True, expected_revision=self._revision
                ).revision
                break
            except StaleRevisionError:
                self._catch_up()
            except PreconditionError as error:
                raise _ClashError("was compacted after it was imported, and stays so.") from error
        to.tally(to.added, "item", len(new))
        to.tally(to.present, "item", len(items) - len(new))

    def _not_held(self, items: list[NewItem]) -> list[NewItem]:
        before = self._count
        for new, held in zip(items, self._held, strict=False):
            self._count, self._last_time = self._count + 1, held.create_time
            if new.data != held.raw and loads(new.data) != held.data:
                raise _ClashError(f"differs from the file at item {self._count}, and stays so.")
        self._to.tally(self._to.present, "item", self._count - before)
        return items[self._count - before :]

    def _not_earlier(self, item: NewItem) -> NewItem:
        """The items that are there may have got their times from the server."""
        if item.create_time and self._last_time and item.create_time < self._last_time:
            return NewItem(item.data, self._last_time, item.event_time)
        return item
