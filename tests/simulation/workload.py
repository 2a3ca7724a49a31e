"""What the clients ask for. Few names are in use, so that requests collide."""

import re
from itertools import count
from random import Random

from tests.simulation import memory_model as memory
from tests.simulation import session_changes as changes
from tests.simulation.session_reads import ListSessions, Read
from tests.simulation.shared_model import ReadShared, UpdateShared
from tests.simulation.store_requests import CreateStore, DeleteStore, Erase
from tests.simulation.transfers import Transfer, TransferEntry
from turnlog.core.base.expiry import NEVER, Expiry
from turnlog.limits import DEFAULT_ACTOR

NAMES = ("s0", "s1", "s2", "s3")
ACTORS = ("u1", "u10")
ENTRY_IDS = ("e0", "e1", "e2")
LABEL = re.compile(rb"TEXT\d+;")
_NOISE = Random(0).randbytes(1 << 20)
LONGEST_LIFE_SECONDS = 86400
_LIVES_SECONDS = (0.1, 0.5, 2, 10, 30, 60, 185, 200, 400, LONGEST_LIFE_SECONDS)

# The seed, modulo their number, picks a mix: the sessions in use, and the weight of each request.
MIXES = {
    "log": (1, "append:8 pop:5 read:7 replace redact upload"),
    "growth": (1, "append:3 read"),
    "churn": (1, "append_block:4 pop:4 read:3"),
    "forks": (2, "append:6 pop:3 read:3 replace redact fork:4 delete:3 create"),
    "expiry": (2, "append:5 pop read:4 update:4 create:4 delete fork listing sweep:2"),
    "deadlines": (1, "append:3 update:4 create:2 sweep:4"),
    "families": (4, "create:2 child:10 delete:7 append update listing read"),
    "state": (2, "state:8 read:4 update_shared:2 read_shared:2 create:2 delete fork erase"),
    "memory": (1, "put:7 update_entry:3 delete_entry:3 get_entry:3 list_entries:3 erase sweep:4"),
    "erasure": (3, "create:4 fork:5 append:2 state:2 put:2 erase:3 listing child sweep"),
    "owners": (4, "create:3 child:7 transfer:6 fork:3 erase:2 delete:2 update state listing sweep"),
    "entry owners": (1, "put:6 transfer_entry:6 update_entry:2 delete_entry:2 erase sweep"),
    "all": (
        3,
        "append:6 state:2 pop:2 replace redact read:4 update:2 create:4 child:2 fork:2 delete:2 "
        "listing update_shared read_shared put:2 update_entry delete_entry get_entry list_entries "
        "upload erase delete_store create_store:2 transfer transfer_entry",
    ),
}


class Workload:
    def __init__(self, mix, chance, model, real_sizes):
        sessions, weights = MIXES[mix]
        self.names = NAMES[:sessions]
        self._chance, self._model = chance, model
        self._kinds = [
            getattr(self, kind)
            for kind, _, weight in (word.partition(":") for word in weights.split())
            for _ in range(int(weight or 1))
        ]
        self._sizes = (20, 500, 3000, 30_000, 300_000) if real_sizes else (0, 30, 90, 280, 750)
        self._size_weights = chance.choice(((6, 6, 6, 2, 1), (1, 4, 8, 0, 0), (2, 2, 2, 2, 1)))
        self._expiring = 0.9 if mix in ("expiry", "deadlines") else chance.choice((0, 0.3, 0.7))
        self._expiring *= "create" in weights or "put" in weights
        self._actors = ACTORS[: chance.choice((1, 2))]
        self._owners = self._actors
        self._actors += (DEFAULT_ACTOR,) * 3 * ("owners" in mix) + (DEFAULT_ACTOR,) * (mix == "all")
        self._labels, self._cursors = count(), {}

    def opening(self):
        yield CreateStore()
        yield self.create(self.names[0])
        for _ in range(self._chance.randrange(4)):
            yield self.append_block() if self._maybe(0.5) else self.append()

    def next(self):
        """None stands for a pass of the sweeper."""
        return self._chance.choice(self._kinds)()

    def append(self):
        return changes.Append(*self._target(), self._batch())

    def append_block(self):
        """One item that fills the tail, so that a single pop reopens a block."""
        data = self._label().encode() + self._noise(self._sizes[2])
        return changes.Append(*self._target(), (data,))

    def upload(self):
        return changes.AppendUpload(*self._target(), self._batch())

    def state(self):
        batch = self._batch() if self._maybe(0.5) else ()
        return changes.Append(*self._target(), batch, self._delta("k", "j", "user:k", "app:k"))

    def replace(self):
        return changes.Replace(*self._target(), self._batch() if self._maybe(0.5) else ())

    def pop(self):
        return changes.Pop(*self._target())

    def redact(self):
        name, revision = self._target()
        place = self._place(name)
        return changes.Redact(name, revision, place, self._data()) if place else self.append()

    def update(self):
        expiry = self._expiry() if self._maybe(0.8) else None
        return changes.Update(*self._target(), self._label(), expiry)

    def delete(self):
        return changes.Delete(*self._target(), force=self._maybe(0.6))

    def create(self, name=None):
        return changes.Create(*self._new(name), exist_ok=self._maybe(0.3))

    def child(self):
        child = changes.Create(*self._new(), parent=self._name(live=True))
        if (parent := self._current(child.parent)) and self._maybe(0.8):
            child.actor_id = parent.actor_id
        return child

    def transfer(self):
        return Transfer(self._name(live=True), new_owner=self._chance.choice(self._owners))

    def transfer_entry(self):
        return TransferEntry(self._chance.choice(ENTRY_IDS), self._chance.choice(self._owners))

    def fork(self):
        source = self._name(live=True)
        place = self._place(source) if self._maybe(0.4) else None
        return changes.Fork(*self._new(), source=source, place=place)

    def read(self):
        size, style = self._chance.choice((None, None, 1, 3)), self._chance.randrange(4)
        cursors = self._cursors if style == 1 else None
        return Read(self._name(live=True), size, style == 0, self._maybe(0.5), cursors)

    def listing(self):
        return ListSessions(self._chance.choice((None, self._actor())), self._maybe(0.4))

    def update_shared(self):
        return UpdateShared(self._actor(), self._delta("user:k", "user:j", "app:k"))

    def read_shared(self):
        return ReadShared(self._actor())

    def put(self):
        path = self._chance.choice(("/a", "/b"))
        mode = self._chance.choice(("exclusive", "overwrite", "append"))
        return memory.PutEntry(*self._entry(), self._actor(), path, mode)

    def update_entry(self):
        return memory.UpdateEntry(self._entry_id(), *self._entry()[1:])

    def delete_entry(self):
        return memory.DeleteEntry(self._entry_id())

    def get_entry(self):
        return memory.GetEntry(self._chance.choice(ENTRY_IDS))

    def list_entries(self):
        return memory.ListEntries(self._actor())

    def erase(self):
        return Erase(self._chance.choice(sorted(set(self._actors))))

    def sweep(self):
        return None

    def delete_store(self):
        return DeleteStore()

    def create_store(self):
        return CreateStore()

    def _maybe(self, chance):
        return self._chance.random() < chance

    def _current(self, name):
        return self._model.sessions.timeline(self._model.store.value, name).value

    def _name(self, *, live):
        fitting = [name for name in self.names if bool(self._current(name)) == live]
        return self._chance.choice(fitting if fitting and self._maybe(0.8) else self.names)

    def _actor(self):
        return self._chance.choice(self._actors)

    def _target(self):
        session = self._current(name := self._name(live=True))
        return name, session.head.revision if session and self._maybe(0.1) else None

    def _new(self, name=None):
        delta = self._delta("k", "user:k", "app:k") if self._maybe(0.25) else {}
        state = {key: value for key, value in delta.items() if value}
        name = name or self._name(live=False)
        return name, None, self._actor(), self._label(), self._expiry(), state

    def _place(self, name):
        session = self._current(name)
        if not (session and session.items):
            return None
        return session.place(self._chance.choice(session.items)[0])

    def _expiry(self, *, may_slide=True):
        if not self._maybe(self._expiring):
            return NEVER
        seconds = self._chance.choice(_LIVES_SECONDS)
        return Expiry(seconds, sliding=may_slide and self._maybe(0.3))

    def _entry_id(self):
        return self._chance.choice([*ENTRY_IDS, *list(self._model.memory.originals)[-2:]])

    def _entry(self):
        expiry = self._expiry(may_slide=False) if self._maybe(0.7) else None
        content = self._label() + "." * self._chance.choice(self._sizes[:4])
        return self._chance.choice(ENTRY_IDS), content, expiry

    def _label(self):
        return f"TEXT{next(self._labels)};"

    def _data(self, most=None):
        (size,) = self._chance.choices(self._sizes, self._size_weights)
        return self._label().encode() + self._noise(min(size, most or size))

    def _noise(self, size):
        start = self._chance.randrange(len(_NOISE) - size)
        return _NOISE[start : start + size]

    def _batch(self):
        return tuple(self._data() for _ in range(self._chance.choice((1, 1, 1, 2, 3))))

    def _delta(self, *keys):
        chosen = self._chance.sample(keys, self._chance.randint(1, 2))
        return {key: self._data(30_000) if self._maybe(0.8) else None for key in chosen}
