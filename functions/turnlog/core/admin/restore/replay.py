"""Doing one record again. It reaches only what was written before its time."""

from collections.abc import Iterable
from contextlib import suppress

from turnlog import limits
from turnlog.core.admin import erasure, grants, store_deletion, stores, tokens
from turnlog.core.admin.restore import items
from turnlog.core.admin.restore.inventory import Inventory
from turnlog.core.auth import token_record
from turnlog.core.auth.audit import Record
from turnlog.core.auth.store_record import Level, Store, refs_named
from turnlog.core.base import keys
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service
from turnlog.core.memory import writing
from turnlog.core.memory.records import MemoryEntry
from turnlog.core.sessions import deletion, shared_state, state
from turnlog.core.sessions.ref import SessionRef, target_of
from turnlog.core.sessions.shared_values import APP_OWNER, key_digest
from turnlog.core.streams import committing, directory, erasure_lock, heads
from turnlog.core.streams.attempt import Attempt
from turnlog.core.streams.head import Head, Phase, topmost
from turnlog.errors import NotFoundError, PreconditionError, UnavailableError
from turnlog.table.contract import Span


class Replay:
    def __init__(self, service: Service, record: Record) -> None:
        self.service, self.record, self.time = service, record, record.time
        self._inventory = Inventory(service)
        self.changed = False
        self.kept: set[str] = set()
        self.spared: set[str] = set()  # incarnations
        self.outlived: list[Head] = []  # sessions that stay, for `drop_older_items`

    def ctx(self) -> RequestContext:
        return RequestContext(self.service, SYSTEM)

    def run(self, granted_since: Level) -> None:
        action, subject, actor = self.record.action, self.record.subject, self.record.actor
        if action == "token.revoke" and subject:
            self._revoke_token(subject)
        if (store := self._store()) is None:
            return
        if action == "store.delete":
            self._remove_all(store, None)
        elif action == "actor.erase" and actor:
            self._remove_all(store, actor)
        elif action == "permission.revoke" and subject:
            self._revoke_grant(store, subject, granted_since)
        elif action == "entry.delete" and subject and actor:
            for entry in self._inventory.entries(store, actor, subject):
                self._remove_entry(store, entry)
        elif action == "entry.replace" and subject and actor:
            for entry in self._inventory.entries(store, actor, subject):
                if entry.revision <= int(self.record.detail or 0):
                    self._remove_version(store, entry)
        elif action == "state.remove":
            self._remove_state(store, (self.record.detail or "").split())
        elif action == "session.delete":
            self._repeat_delete(store)

    def remove_transferred(self, incarnation: str) -> None:
        for store, found in self._transferred(incarnation):
            if isinstance(found, MemoryEntry):
                self._remove_entry(store, found)
            elif found.is_live(self.time) and self._was_there(found):
                self._remove_session(store, found)

    def name_transferred(self, incarnation: str) -> None:
        for store, found in self._transferred(incarnation):
            if isinstance(found, MemoryEntry):
                self.kept.add(f"{store.ref.name}/entries/{found.id}")
            elif found.is_live(self.ctx().now()):
                self.kept.add(f"{store.ref.name}/sessions/{found.session_id}")

    def is_erasing(self) -> bool:
        store, actor = self._store(), self.record.actor
        lock = self.ctx().get(keys.erasure_lock(store.uid, actor)) if store and actor else None
        return erasure_lock.is_locked(lock)

    def is_cascading(self) -> bool:
        if (store := self._store()) is None:
            return False
        head = heads.read(self.ctx(), keys.head_id(store.uid, self.record.subject or ""))
        is_dead = head.phase is Phase.DELETING and head.incarnation == self.record.detail
        return is_dead and head.has_children

    def change_items(self, records: list[Record], known: set[str]) -> None:
        """`records` are one session's, oldest first. `known` keys those that the table has."""
        if (store := self._store()) and (head := self._session(store)):
            # A redaction that the backup holds must keep the caller's own stand-in.
            cut = head.truncate_time or keys.EPOCH
            records = [
                record
                for record in records
                if not (
                    record.action.endswith(".redact") and record.key in known and cut >= record.time
                )
            ]
            ref, target = SessionRef(store.ref, head.session_id), target_of(head)
            self.changed = items.replay(self.service, ref, target, records)

    def drop_older_items(self) -> None:
        """Call it last: it renumbers the items that stay, which other records name."""
        for target in map(target_of, self.outlived):
            with suppress(NotFoundError):
                self.changed |= items.drop(self.ctx(), target, lambda item: item.time <= self.time)

    def _session(self, store: Store) -> Head | None:
        head = heads.read(self.ctx(), keys.head_id(store.uid, self.record.subject or ""))
        return head if head.is_live(self.ctx().now()) and self._was_there(head) else None

    def _transferred(self, incarnation: str) -> list[tuple[Store, Head | MemoryEntry]]:
        if (store := self._store()) is None:
            return []
        subject, old_owner = self.record.subject or "", keys.digest(limits.DEFAULT_ACTOR)
        found: Iterable[Head | MemoryEntry] = (
            self._inventory.entries(store, old_owner, subject)
            if self.record.action == "entry.transfer"
            else [heads.read(self.ctx(), keys.head_id(store.uid, subject))]
        )
        return [(store, each) for each in found if each.incarnation == incarnation]

    def _store(self) -> Store | None:
        if self.record.store:
            with suppress(NotFoundError):
                store = stores.get(self.ctx(), refs_named(self.record.store)[0])
                return store if store.create_time <= self.time else None
        return None

    def _was_there(self, found: Head | MemoryEntry) -> bool:
        return (found.import_time or found.create_time) <= self.time and not self._is_spared(found)

    def _is_spared(self, found: Head | MemoryEntry) -> bool:
        return found.incarnation in self.spared

    def _is_untouched(self, found: Head | MemoryEntry) -> bool:
        active = found.activity_time if isinstance(found, Head) else found.update_time
        return self._was_there(found) and max(active, found.update_time) <= self.time

    def _remove_state(self, store: Store, digests: list[str]) -> None:
        for owner in filter(None, (keys.digest(APP_OWNER), self.record.actor)):
            removed = shared_state.remove_older(self.ctx(), store.uid, owner, self.time, digests)
            self.changed |= removed
        if not (self.record.subject and (head := self._session(store))):
            return

        def change(attempt: Attempt) -> None:
            own, named = state.own(attempt.ctx, attempt.base), set(digests)
            revived = [key for key in own if key_digest(key) in named]
            # A session's own keys have no times, so one that may have been set again stays.
            attempt.idle = not revived or attempt.base.activity_time > self.time
            if not attempt.idle:
                attempt.set_state(state.merged(own, dict.fromkeys(revived)))
                self.changed = True
            elif revived:
                self.kept.add(f"{store.ref.name}/sessions/{head.session_id}")

        committing.commit(self.ctx(), target_of(head), change, fresh=True)

    def _revoke_token(self, token_id: str) -> None:
        row = self.ctx().get(keys.token(token_id)) if token_record.ID.fullmatch(token_id) else None
        if row and token_record.token_of(row).secret_hash:
            tokens.revoke(self.ctx(), token_id)
            self.changed = True

    def _revoke_grant(self, store: Store, principal: str, granted_since: Level) -> None:
        found = store.grants.get(principal)
        if found and found.level > granted_since:
            grants.revoke(self.ctx(), store.ref, principal)
            if granted_since:
                grants.grant(self.ctx(), store.ref, principal, found.principal_type, granted_since)
            self.changed = True

    def _remove_all(self, store: Store, actor: str | None) -> None:
        """One actor's data or the whole store: at a stroke, unless some of it is newer."""
        untouched = (
            all(map(self._is_untouched, self._inventory.heads(store.uid, actor)))
            and all(map(self._is_untouched, self._inventory.entries(store, actor)))
            and not self._inventory.has_state_after(store, actor, self.time)
        )
        if untouched:
            self._erase(store, actor) if actor else self._delete_store(store)
            return
        for head in self._inventory.heads(store.uid, actor):
            if self._was_there(head):
                self._remove_session(store, head)
            elif self._is_spared(head):
                self.kept.add(f"{store.ref.name}/sessions/{head.session_id}")
        for entry in self._inventory.entries(store, actor):
            self._remove_entry(store, entry)
        for owner in self._inventory.state_owners(store, actor):
            self.changed |= shared_state.remove_older(self.ctx(), store.uid, owner, self.time)
        if actor is None:
            self.kept.add(store.ref.name)

    def _delete_store(self, store: Store) -> None:
        store_deletion.delete(self.ctx(), store.ref)
        self.changed = True

    def _erase(self, store: Store, actor: str) -> None:
        while True:
            found = erasure.erase_in(ctx := self.ctx(), store, actor)
            self.changed |= bool(found.sessions or found.state_keys or found.entries)
            if found.complete:
                return
            if ctx.seconds_left() > 0:
                raise UnavailableError("The table failed during an erasure. Run this again.")

    def _repeat_delete(self, store: Store) -> None:
        """The record names the incarnation, whose descendants go even if it has since expired."""
        head = heads.read(self.ctx(), keys.head_id(store.uid, self.record.subject or ""))
        deleted = self.record.detail or head.incarnation
        is_there = head.phase is Phase.LIVE and self._was_there(head)
        if self.record.detail or is_there:
            self._remove_each(store, self._descendants(deleted))
        self._remove_each(store, [head] * (is_there and head.incarnation == deleted))

    def _remove_session(self, store: Store, root: Head) -> None:
        """With its descendants, which a forced delete takes without records of their own."""
        descendants = self._descendants(root.incarnation) if root.has_children else []
        self._remove_each(store, [root, *descendants])

    def _descendants(self, incarnation: str) -> list[Head]:
        """Parents first, as they were at the record's time."""
        ctx, parents, found = self._inventory.ctx(), [incarnation], []
        for parent in parents:
            children = topmost(
                child
                for row, child in directory.resolve(ctx, ctx.rows(Span(keys.children_of(parent))))
                if child.incarnation == directory.incarnation_of(row.key)
                if child.is_live(self.time) and self._was_there(child)
            )
            found += children
            parents += (child.incarnation for child in children if child.has_children)
        return found

    def _remove_each(self, store: Store, family: list[Head]) -> None:
        for head in reversed(family):
            with suppress(NotFoundError):
                if not (self._is_untouched(head) and self._deleted(store, head)):
                    self.outlived.append(head)
                    self.kept.add(f"{store.ref.name}/sessions/{head.session_id}")

    def _deleted(self, store: Store, head: Head) -> bool:
        try:
            deletion.delete(self.ctx(), SessionRef(store.ref, head.session_id))
        except PreconditionError:  # it has a newer child
            return False
        self.changed = True
        return True

    def _remove_version(self, store: Store, entry: MemoryEntry) -> None:
        """A session's entry stays, emptied, or it could be taken from that session again."""
        if entry.session_id is None or not self._is_untouched(entry):
            self._remove_entry(store, entry)
            return
        nothing = writing.EntryFields(
            content="", description="", attributes=dict.fromkeys(entry.attributes)
        )
        with suppress(NotFoundError):
            writing.update(self.ctx(), store.ref, entry.id, nothing)
            self.changed = True

    def _remove_entry(self, store: Store, entry: MemoryEntry) -> None:
        if self._is_untouched(entry):
            with suppress(NotFoundError):
                writing.delete(self.ctx(), store.ref, entry.id)
                self.changed = True
        elif self._was_there(entry) or self._is_spared(entry):
            self.kept.add(f"{store.ref.name}/entries/{entry.id}")
