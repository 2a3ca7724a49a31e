"""The audit trail: who granted, revoked, minted, removed, transferred or exported, and when.

A record is written just before its action, with the outcome "unknown", so none that took effect is
missing. It gets its outcome before the reply. Actors, sessions and entries appear only as digests.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self

from msgspec.structs import replace

from turnlog.core.auth import access
from turnlog.core.auth.store_record import Store, StoreRef
from turnlog.core.base import keys, shards, validation
from turnlog.core.base.context import RequestContext, left_to_sweeper
from turnlog.core.base.paging import Paged, PageTokens
from turnlog.errors import DeniedError, OutcomeUnknownError, TurnlogError
from turnlog.log import codec
from turnlog.table.contract import Key, NotAbove, Row, TableError

Action = Literal[
    "permission.grant",
    "permission.revoke",
    "token.create",
    "token.revoke",
    "store.delete",
    "store.export",
    "session.delete",
    "session.clear",
    "session.replace",
    "session.transfer",
    "state.remove",
    "item.pop",
    "item.redact",
    "text.redact",
    "entry.delete",
    "entry.replace",
    "entry.transfer",
    "actor.export",
    "actor.erase",
]
Outcome = Literal["done", "refused", "unknown"]

_FINAL = "z"  # a tag above every time


class Record(codec.Record, frozen=True):
    time: datetime
    action: Action
    principal: str
    token_id: str
    store: str | None = None
    subject: str | None = None  # a principal's name, a token's ID, or a digest
    actor: str | None = None
    detail: str | None = None
    outcome: Outcome | None = None  # format 1 has none
    id: str = ""  # the same for a request and its resends

    @property
    def key(self) -> str:
        """The same whatever the outcome."""
        name = self.id or keys.digest(repr((self.action, self.store, self.subject, self.actor)))
        return keys.sortable(self.time) + name


class Recorder:
    """Records one action. As a context manager, it gives the last attempt its outcome."""

    def __init__(
        self,
        ctx: RequestContext,
        action: Action,
        store: StoreRef | None = None,
        subject: str | None = None,
    ) -> None:
        self._ctx = ctx
        name, who = store.name if store else None, ctx.caller
        blank = Record(keys.EPOCH, action, who.principal, who.token_id, name, subject)
        self._blank = replace(blank, id=ctx.commit_id(f"{action} {name} {subject}").hex()[:12])
        self._open: Record | None = None

    def begin(self, time: datetime | None = None, **fields: str | None) -> None:
        """Call it just before each attempt, once any earlier one is known to have failed."""
        begin_all(self._ctx, time or self._ctx.now(), [(self, fields)])

    def done(self) -> None:
        self._settle("done")

    def done_earlier(self, time: datetime) -> None:
        """Another try of this request took effect at `time`, and may not have lived to say so."""
        if row := self._ctx.get(_row_key(replace(self._blank, time=time))):
            write(self._ctx, replace(codec.decode(row.body, Record), outcome="done"))
        self._settle("refused")  # last, since the try that took effect may be this very one

    def refused(self) -> None:
        self._settle("refused")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        may_have_landed = self._ctx.committed or isinstance(error, OutcomeUnknownError)
        if error is None:
            self.done()
        elif isinstance(error, TurnlogError | TableError) and not may_have_landed:
            with left_to_sweeper():
                self._settle("refused")

    def _settle(self, outcome: Outcome) -> None:
        settle_all(self._ctx, [self], outcome)


def begin_all(
    ctx: RequestContext, time: datetime, actions: Sequence[tuple[Recorder, Mapping[str, Any]]]
) -> None:
    """For the actions of one commit."""
    if not actions:
        return
    settle_all(ctx, [recorder for recorder, _ in actions], "refused")
    records = [replace(r._blank, time=time, outcome="unknown", **fields) for r, fields in actions]
    _write_early(ctx, records)
    for (recorder, _), record in zip(actions, records, strict=True):
        recorder._open = record


def settle_all(ctx: RequestContext, recorders: Sequence[Recorder], outcome: Outcome) -> None:
    records = [replace(each._open, outcome=outcome) for each in recorders if each._open]
    write(ctx, *records) if outcome == "done" else _write_early(ctx, records)
    for recorder in recorders:
        recorder._open = None


def record_read(ctx: RequestContext, action: Action, store: Store, actor: str | None) -> None:
    """For an action that changes nothing, and so has no outcome to wait for."""
    who = ctx.caller.principal, ctx.caller.token_id
    name = ctx.runtime.random(6).hex()
    write(ctx, Record(ctx.now(), action, *who, store.ref.name, None, actor, None, "done", name))


def write(ctx: RequestContext, *records: Record) -> None:
    ctx.put_many([Row(_row_key(record), codec.encode(record), _FINAL) for record in records])


def _write_early(ctx: RequestContext, records: Sequence[Record]) -> None:
    """With a tag that only grows, so that a copy which arrives late hides no later outcome."""
    now = keys.sortable(ctx.now())

    def put(record: Record) -> None:
        tag = now + "r" * (record.outcome == "refused")
        ctx.put_if(Row(_row_key(record), codec.encode(record), tag), NotAbove(tag))

    ctx.service.each(put, records)


def _row_key(record: Record) -> Key:
    return Key(shards.of(keys.AUDIT, record.key), record.key)


def list_records(
    ctx: RequestContext,
    *,
    action: str | None = None,
    store: str | None = None,
    actor_id: str | None = None,
    subject: str | None = None,
    page_size: int | None = None,
    page_token: str | None = None,
) -> Paged[Record]:
    """Newest first. `subject` is matched both as it is and by its digest."""
    if not access.is_full_admin(ctx.caller):
        raise DeniedError("Only an admin may read the audit trail.")
    size = validation.check_page_size(page_size, 100, 1000)
    tokens = PageTokens("audit", action, store, actor_id, subject)
    after = tokens.read_key(page_token)

    def matches(entry: Record) -> bool:
        return (
            action in (None, entry.action)
            and (store is None or store in (entry.store, (entry.store or "").partition("/")[2]))
            and (actor_id is None or entry.actor == keys.digest(actor_id))
            and (subject is None or entry.subject in (subject, keys.digest(subject)))
        )

    rows = shards.merged(ctx, shards.every(keys.AUDIT), after, reverse=True, want=size + 1)
    entries = ((codec.decode(row.body, Record), row.key.sort) for row in rows)
    return tokens.page((pair for pair in entries if matches(pair[0])), size)
