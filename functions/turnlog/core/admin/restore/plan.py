"""Which of the saved records to do again, and in what order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from turnlog import limits
from turnlog.core.admin.restore import items
from turnlog.core.admin.restore.replay import Replay
from turnlog.core.auth import audit
from turnlog.core.auth.audit import Record
from turnlog.core.auth.store_record import Level
from turnlog.core.base import keys
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service
from turnlog.core.base.timing import CLOCK_SKEW

# A backup may hold its last records without their effects, unless it has them as done.
_UNDER_WAY = timedelta(seconds=60)
_DESTRUCTIVE = {*items.ACTIONS, "store.delete", "session.delete", "actor.erase"}
_DESTRUCTIVE |= {"entry.delete", "entry.replace", "state.remove"}
_TRANSFERS = ("session.transfer", "entry.transfer")


class Outcome(NamedTuple):
    record: Record
    changed: bool = False
    kept: tuple[str, ...] = ()  # what the record had removed, but was written to after it
    doubtful: bool = False  # skipped, since the trail does not say whether it took effect


def reapply(
    service: Service, saved: Iterable[Record], *, doubtful_too: bool = False
) -> Iterator[Outcome]:
    """Safe to repeat. The saved records also join the table's own trail."""
    own = {record.key: record for record in _trail(service)}
    wanted = {record.key: record for record in sorted(saved, key=lambda r: r.outcome != "unknown")}
    last = max((own[key].time for key in own.keys() & wanted.keys()), default=keys.EPOCH)
    # Newest first, so that one record's work never looks like new activity to an older one.
    records = sorted((own | wanted).values(), key=lambda record: record.time, reverse=True)
    to_replay: list[Record] = []
    for record in (record for record in records if record.key in wanted):
        in_backup = own.get(record.key) == record and (
            _is_over(service, record)
            if record.outcome == "done"
            else record.time < last - _UNDER_WAY
        )
        if record.outcome == "refused" or (in_backup and not _is_doubtful(record)):
            yield Outcome(record)
        elif _is_doubtful(record) and not doubtful_too:
            yield Outcome(record, doubtful=not in_backup)
        else:
            to_replay.append(record)
    yield from _replay(service, to_replay, records, {r.key for r in own.values()})
    for record in wanted.values():
        # A doubtful record stays out, or the next run would take it for part of the backup.
        if own.get(record.key) != record and not (_is_doubtful(record) and not doubtful_too):
            audit.write(RequestContext(service, SYSTEM), record)


def _is_over(service: Service, record: Record) -> bool:
    """An erasure counts as done once it has its lock, and a delete before its cascade."""
    if record.action == "session.delete":
        return not Replay(service, record).is_cascading()
    return record.action != "actor.erase" or not Replay(service, record).is_erasing()


def _is_doubtful(record: Record) -> bool:
    if record.outcome is None:  # format 1 also recorded clears that were then refused
        return record.action == "session.clear"
    return record.outcome == "unknown" and record.action in _DESTRUCTIVE


def _replay(
    service: Service, chosen: list[Record], trail: list[Record], known: set[str]
) -> Iterator[Outcome]:
    granted: dict[tuple[str | None, str | None], Level] = {}
    by_session: defaultdict[object, list[Record]] = defaultdict(list)
    removed: dict[object, datetime] = {}  # when an actor or an entry last was, by store and digest
    transfers: defaultdict[str | None, list[Record]] = defaultdict(list)
    unfinished: list[tuple[Record, Replay]] = []
    wanted = set(chosen)
    for record in trail:
        if record.action in _TRANSFERS and record.outcome != "refused":
            transfers[record.store].append(record)
        elif record.action == "actor.erase" and record in wanted:
            removed.setdefault((record.store, record.actor), record.time)
        elif record.action in ("entry.delete", "entry.replace") and record in wanted:
            removed.setdefault((record.store, record.subject), record.time)
    for record in trail:
        subject = record.store, record.subject
        if record.action == "permission.grant" and record.outcome in (None, "done"):
            level = Level.WRITE if record.detail == "WRITE" else Level.READ
            granted[subject] = max(level, granted.get(subject, level))
        if record not in wanted:
            continue
        if record.action in items.ACTIONS:
            by_session[subject].insert(0, record)
            continue
        if record.action in _TRANSFERS:
            replay = _follow_transfer(service, record, removed)
        else:
            replay = Replay(service, record)
            if record.action == "actor.erase":
                replay.spared = _spared(record, transfers[record.store], known)
            replay.run(granted.get(subject, Level.NONE))
        if replay.outlived:
            unfinished.append((record, replay))
        else:
            yield Outcome(record, replay.changed, tuple(sorted(replay.kept)))
    for records in by_session.values():
        replay = Replay(service, records[-1])
        replay.change_items(records, known)
        yield from (Outcome(record, replay.changed) for record in records)
    for record, replay in unfinished:
        replay.drop_older_items()
        yield Outcome(record, replay.changed, tuple(sorted(replay.kept)))


def _spared(erasure: Record, transfers: list[Record], known: set[str]) -> set[str]:
    """Incarnations that the backup may have under the erased actor, who did not hold them then."""
    if erasure.actor != keys.digest(limits.DEFAULT_ACTOR):
        later = (each for each in transfers if each.time > erasure.time and each.key in known)
        transfers = [each for each in later if each.actor == erasure.actor]
    return {_moved(each)[0] for each in transfers}


def _follow_transfer(service: Service, record: Record, removed: dict[object, datetime]) -> Replay:
    """The backup has it under its old owner, where its later removal would not find it."""
    incarnation, copy = _moved(record)
    end = max(removed.get((record.store, name), keys.EPOCH) for name in (record.actor, copy))
    is_sure = record.outcome == "done" and end > record.time
    replay = Replay(service, replace(record, time=end if is_sure else record.time + CLOCK_SKEW))
    if is_sure:
        replay.remove_transferred(incarnation)
    elif end >= record.time - CLOCK_SKEW:  # servers' clocks cannot say which came first
        replay.name_transferred(incarnation)
    return replay


def _moved(transfer: Record) -> tuple[str, str]:
    """Its incarnation and, for an entry, the digest of its new ID."""
    incarnation, _, copy = (transfer.detail or "").partition(" ")
    return incarnation, copy


def _trail(service: Service) -> Iterator[Record]:
    page_token = None
    while True:
        ctx = RequestContext(service, SYSTEM)
        found, page_token = audit.list_records(ctx, page_size=1000, page_token=page_token)
        yield from found
        if page_token is None:
            return
