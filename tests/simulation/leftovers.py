"""What the table may hold once every request is over and the sweeper has passed."""

from tests.simulation.history import require
from tests.simulation.store_requests import STORE_REF
from tests.simulation.workload import LABEL
from tests.support.tables import all_text
from turnlog.core.base import keys
from turnlog.core.base.keys import Namespace
from turnlog.core.jobs import queue
from turnlog.core.memory import id_index
from turnlog.core.memory.actor_memory import ActorMemory
from turnlog.core.streams import heads
from turnlog.log import blobs
from turnlog.log.reader import Reader
from turnlog.log.records import unpack


def check(model, storage):
    """Every row must be accounted for by what the model holds. No kind of row is exempt."""
    model.sessions.check_children_ended()
    model.sessions.check_children_erased()
    call, uid = model.direct(), model.store.value
    live = [heads.read(call, head.id) for head in model.heads()]
    require(all(head.namespace.startswith(uid or "?") for head in live), "A store left contents.")
    undone = [head for head in live if head.follow_up]
    require(not undone, "A follow-up was left undone.", undone)
    needed = {key for head in live for key in _rows_of(call, head)}
    needed.update([STORE_REF.key] if uid else [])
    missing = [key for key in needed if storage.get(key) is None]
    require(not missing, "A row that is needed is missing.", missing)
    known = {*needed, *_spare_blocks(storage, live), *_waiting_jobs(model, storage, live)}
    known.update(model.trail.checked_rows(storage))
    stray = [(row.key, row.tag) for row in storage.scan() if row.key not in known]
    require(not stray, "Stray rows remain.", stray)
    _check_text(model, storage)


def _rows_of(call, head):
    reader = Reader(call, head.log)
    yield from (keys.head(head.id), *head.directory_keys())
    yield from (head.log.block_key(n) for n in range(head.log.blocks) if n not in reader.patches())
    stored = list(reader.blobs_from(0))
    stored += [head.state.blob] if head.state and head.state.blob else []
    if Namespace.of(head.namespace) is Namespace.MEMORY:
        for record in ActorMemory(head.incarnation).catch_up(reader).records.values():
            stored.append(record.blob)
            yield id_index.key(head.namespace, record.entry)
    for blob in stored:
        yield from blobs.keys_of(head.incarnation, blob)
        yield from (row.key for row in blobs.marker(head.incarnation, blob))


def _spare_blocks(storage, live):
    """A seal that lost its race leaves a copy of the tail's start, until the next one."""
    for head in live:
        if row := storage.get(head.log.block_key(head.log.blocks)):
            copy = unpack(row.body)
            if copy == unpack(head.log.tail)[: len(copy)]:
                yield row.key


def _waiting_jobs(model, storage, live):
    """Each waits for a deadline that its live stream was given, and that stream points to it."""
    incarnations = {head.incarnation for head in live}
    for row in storage.scan():
        if row.key.partition.startswith(f"{keys.JOBS}#"):
            owner, due = queue.decode(row).ends_with(), queue.due_microseconds(row.key)
            if owner in incarnations and due in map(keys.microseconds, model.deadlines[owner]):
                pointer = queue.pointer_to(owner, row.key)
                require(storage.get(pointer), "A waiting job's pointer is missing.", row.key)
                yield from (row.key, pointer)


def _check_text(model, storage):
    uid = model.store.value
    kept = [entry.content.encode() for entry in model.memory.timelines[uid].value]
    for session in model.sessions.live():
        kept += [session.note.encode(), *session.state.values(), *dict(session.items).values()]
    for (store, _), timeline in model.shared.timelines.items():
        kept += timeline.value.values() if store == uid else ()
    gone = set(LABEL.findall(all_text(storage))) - set(LABEL.findall(b"".join(kept)))
    require(not gone, "Deleted text is still in the table.", sorted(gone))
