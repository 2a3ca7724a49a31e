"""A store's memory as a plain list of entries, and the requests that use it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from tests.simulation.history import Request, Timeline, moment, require
from tests.simulation.store_requests import STORE_REF
from turnlog.core.base import keys
from turnlog.core.base.expiry import Expiry
from turnlog.core.memory import reading, writing
from turnlog.core.memory.actor_memory import ActorMemory
from turnlog.core.memory.records import short_digest
from turnlog.core.streams.head import Phase
from turnlog.errors import AlreadyExistsError, ConflictError, NotFoundError
from turnlog.log import blobs, codec
from turnlog.log.reader import Reader

request = dataclass(eq=False, repr=False)


@dataclass(frozen=True)
class Memory:
    id: str
    actor_id: str
    path: str
    content: str
    expire_time: datetime | None
    born: int
    order: tuple = ()  # tells an entry from a later one of the same ID

    def shown_by(self, entry):
        fields = ("id", "actor_id", "path", "content", "expire_time")
        return all(getattr(self, name) == getattr(entry, name) for name in fields)


def _head_id(uid, actor_id):
    return keys.head_id(uid + keys.Namespace.MEMORY, keys.digest(actor_id))


class MemoryModel:
    def __init__(self, model):
        self._model = model
        self.timelines = defaultdict(lambda: Timeline([]))  # by store
        self.originals = {}  # by the ID of the copy that a transfer made
        self.moved = {}  # by an original that a transfer removed: its copy, and the request
        self.claimed = set()  # the IDs of copies that a second transfer has relied on
        self.displaced = set()  # entries that a faster clock saw expire, and whose ID it reused
        self._heads = {}
        self._opened_at = {}
        self._groups = {}  # by commit ID: the attempts that commit together, with their records

    def noting_group(self, append, commit, group, sent_back):
        self._groups[commit.commit_id] = [(write.ctx.attempt, write.records) for write in group]
        append(commit, group, sent_back)

    def seen_by(self, attempt, since=None):
        return self.timelines[attempt.uid].since(since or attempt.started)

    def heads(self):
        return list(self._heads.values())

    def stored(self, uid, actor_id, record):
        head = self._heads[_head_id(uid, actor_id)]
        return ActorMemory(head.incarnation).entries(self._model.direct(), [record])[0]

    def head_changed(self, head_id, uid, head, attempt):
        before = self._heads.pop(head_id, None)
        live = head and head.phase is Phase.LIVE
        if before and not (live and head.incarnation == before.incarnation):
            self._wipe(uid, before, attempt)
            before = None
        if live:
            self._heads[head_id] = head
            self._opened_at.setdefault(head.incarnation, moment())
        if live and before and head.revision != before.revision:
            records = self._records_of(head)
            if group := self._groups.get(head.commit_records[-1].commit_id):
                self._change_together(uid, head, group, self._records_of(before), records)
            else:
                asked = attempt.request and head.log.id == before.log.id  # or else compacted
                self._change(uid, head, attempt, records, asked)
            self._check_texts(head, records, attempt)

    def id_claimed(self, key, row, attempt):
        uid = keys.store_uid(key.partition.partition("#")[2])
        self.displaced.update(
            entry
            for entry in self.timelines[uid].value
            if short_digest(entry.id) == key.sort and attempt.may_see_expired(entry)
            if _head_id(uid, entry.actor_id) != codec.decode(row.body, str)
        )

    def _records_of(self, head):
        return (
            ActorMemory(head.incarnation).catch_up(Reader(self._model.direct(), head.log)).records
        )

    def _wipe(self, uid, head, attempt):
        allowed = self._model.may_wipe(
            uid, keys.digest(head.actor_id), self._opened_at[head.incarnation]
        )
        require(allowed, "An actor's memory was removed without cause.", attempt)
        timeline = self.timelines[uid]
        timeline.set([entry for entry in timeline.value if entry.actor_id != head.actor_id])

    def _change_together(self, uid, head, group, records, stored):
        for attempt, changes in group:
            records = records | {record.entry: record for record in changes}
            records = {entry: record for entry, record in records.items() if record.text}
            self._change(uid, head, attempt, records, asked=True)
        require(records == stored, "The table and the model differ.", group)

    def _check_texts(self, head, records, attempt):
        texts = [
            key for slot in records.values() for key in blobs.keys_of(head.incarnation, slot.blob)
        ]
        whole = len(self._model.direct().get_many(texts)) == len(texts)
        require(whole, "A live entry's text is missing.", attempt)

    def _change(self, uid, head, attempt, records, asked):
        entries = self.timelines[uid].value
        if asked:
            attempt.commits(())
            entries = attempt.request.applied(attempt, entries, head.actor_id, records)
        dropped = [
            entry
            for entry in entries
            if entry.actor_id == head.actor_id and short_digest(entry.id) not in records
        ]
        require(all(map(attempt.may_see_expired, dropped)), "An entry was lost.", attempt, dropped)
        entries = [entry for entry in entries if entry not in dropped]
        expected = {short_digest(e.id) for e in entries if e.actor_id == head.actor_id}
        require(expected == records.keys(), "The table and the model differ.", attempt, entries)
        deadlines = (entry.expire_time for entry in entries if entry.actor_id == head.actor_id)
        self._model.deadlines[head.incarnation].update(filter(None, deadlines))
        self.timelines[uid].set(entries)


@request
class EntryRequest(Request):
    id: str
    removed = None  # the entry that it deleted or overwrote

    def refusals(self, model, attempt):
        lost = model.memory.displaced
        absent = any(
            all(e.id != self.id or attempt.may_see_expired(e) or e in lost for e in entries)
            for entries in model.memory.seen_by(attempt)
        )
        # An ID passes to another actor only after its entry has expired, if by a faster clock.
        seen = model.memory.seen_by(attempt)
        holders = {e.actor_id for entries in seen for e in entries if e.id == self.id}
        return [NotFoundError] * (absent or len(holders) > 1)

    def own(self, attempt, entries, actor_id):
        found = [e for e in entries if (e.id, e.actor_id) == (self.id, actor_id)]
        live = found and not attempt.must_see_expired(found[0])
        require(live, "An entry that was gone was changed.", attempt, entries)
        return found[0]


class GetEntry(EntryRequest):
    can_be_keyed = False

    def send(self, call):
        return reading.get(call, STORE_REF, self.id)

    def check_reply(self, model, attempt, entry):
        seen = [e for entries in model.memory.seen_by(attempt) for e in entries if e.id == self.id]
        real = any(e.shown_by(entry) and not attempt.must_see_expired(e) for e in seen)
        require(real, "An entry was read stale, expired or gone.", attempt, entry, seen)


class DeleteEntry(EntryRequest):
    actions = ("entry.delete",)

    def send(self, call):
        writing.delete(call, STORE_REF, self.id)

    def applied(self, attempt, entries, actor_id, records):
        old = self.removed = self.own(attempt, entries, actor_id)
        return [entry for entry in entries if entry is not old]

    def check_reply(self, model, attempt, reply):
        gone = self.effect is not None or (attempt.resent and self.refusals(model, attempt))
        require(gone, "An acknowledged delete was not applied.", attempt)


@request
class UpdateEntry(EntryRequest):
    content: str
    expiry: Expiry | None
    actions = ("entry.replace",)

    def is_audited(self):
        return bool(self.removed)

    def send(self, call):
        given = writing.EntryFields(content=self.content, expiry=self.expiry)
        return writing.update(call, STORE_REF, self.id, given)

    def applied(self, attempt, entries, actor_id, records):
        old = self.removed = self.own(attempt, entries, actor_id)
        return self.written(attempt, entries, replace(old, content=self.content), records)

    def written(self, attempt, entries, new, records):
        slot = records.get(short_digest(new.id))
        require(slot, "A committed entry is not in its log.", attempt, new)
        if self.expiry and self.expiry.ttl_seconds:
            start = slot.expire_time - timedelta(seconds=self.expiry.ttl_seconds)
            fits = attempt.start_clock <= start <= attempt.runtime.now()
            require(fits, "The deadline is not the one asked for.", attempt)
            new = replace(new, expire_time=slot.expire_time)
        elif self.expiry:
            new = replace(new, expire_time=None)
        self.effect = new = replace(new, order=slot.order)
        return [*(e for e in entries if (e.id, e.actor_id) != (new.id, new.actor_id)), new]

    def check_reply(self, model, attempt, entry):
        require(self.effect, "An acknowledged write was not applied.", attempt)
        # A repeat of a keyed request is answered with the entry as it then is.
        later = [e for each in model.memory.seen_by(attempt) for e in each if self.keyed]
        right = any(each.shown_by(entry) for each in (self.effect, *later))
        require(right or self.stands_in(entry), "The reply is wrong.", attempt, entry, self.effect)

    def stands_in(self, entry):
        return False


@request
class PutEntry(UpdateEntry):
    actor_id: str
    path: str
    mode: str
    displaced = None

    def admitted(self, model, attempt):
        self.displaced = model.memory.displaced

    def send(self, call):
        given = {"content": self.content, "expiry": self.expiry, "entry_id": self.id}
        new = writing.NewEntry(actor_id=self.actor_id, path=self.path, **given)
        return writing.create(call, STORE_REF, new, self.mode)

    def refusals(self, model, attempt):
        seen = [e for entries in model.memory.seen_by(attempt) for e in entries]
        taken = any(self._blocked_by(e) and not attempt.must_see_expired(e) for e in seen)
        erasing = any(model.locks[attempt.uid, keys.digest(self.actor_id)].since(attempt.started))
        return [AlreadyExistsError] * taken + [ConflictError] * erasing

    def applied(self, attempt, entries, actor_id, records):
        old = next((e for e in entries if self._same_path(e)), None)
        slot = old and records.get(short_digest(old.id))
        stays = slot and slot.order == old.order
        if old and self.mode != "exclusive" and (stays or not attempt.may_see_expired(old)):
            require(not attempt.must_see_expired(old), "An expired entry was changed.", attempt)
            self.removed = old if self.mode == "overwrite" else None
            content = f"{old.content}\n{self.content}" if self.mode == "append" else self.content
            return self.written(attempt, entries, replace(old, content=content), records)
        blocking = [e for e in entries if self._blocked_by(e) and e not in self.displaced]
        rivals = [entry for entry in blocking if not attempt.may_see_expired(entry)]
        require(not rivals, "An entry's ID or path is not unique.", attempt, rivals)
        new = Memory(self.id, self.actor_id, self.path, self.content, None, moment())
        return self.written(attempt, entries, new, records)

    def stands_in(self, entry):
        """If the entry has gone by then, a repeat is answered with what it asked for."""
        return self.keyed and (entry.path, entry.content) == (self.path, self.content)

    def _same_path(self, entry):
        return (entry.actor_id, entry.path) == (self.actor_id, self.path)

    def _blocked_by(self, entry):
        return entry.id == self.id or (self.mode == "exclusive" and self._same_path(entry))


@request
class ListEntries(Request):
    actor_id: str
    can_be_keyed = False

    def send(self, call):
        selection = reading.EntrySelection(actor_id=self.actor_id)
        return reading.list_entries(call, STORE_REF, selection, page_size=100).values

    def check_reply(self, model, attempt, listed):
        def agrees(entries):
            own = [entry for entry in entries if entry.actor_id == self.actor_id]
            shown = [entry for entry in own if any(map(entry.shown_by, listed))]
            return (
                len(shown) == len(listed)
                and not any(map(attempt.must_see_expired, shown))
                and all(entry in shown or attempt.may_see_expired(entry) for entry in own)
            )

        seen = model.memory.seen_by(attempt)
        require(any(map(agrees, seen)), "A list of entries never existed.", attempt, listed, seen)
