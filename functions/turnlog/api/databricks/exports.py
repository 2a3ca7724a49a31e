"""A store, or all that is held on an actor, as pages of records, and what imports note."""

from typing import Annotated

from msgspec import Meta

from turnlog.api.databricks import messages
from turnlog.api.databricks.actors import ActorBody
from turnlog.api.databricks.dialect import BASE, MEMORY_STORE, SESSION_STORE, routes_under
from turnlog.api.databricks.messages import Message
from turnlog.core.admin import export, import_marks
from turnlog.core.admin.export import ItemOf, Record
from turnlog.core.auth import store_record
from turnlog.core.auth.store_record import StoreRef
from turnlog.core.base.context import RequestContext
from turnlog.core.base.paging import Paged
from turnlog.core.memory.records import MemoryEntry
from turnlog.wire.replies import ExportRecord
from turnlog.wire.resources import Session

routes = routes_under("")


class ExportPage(Message):
    records: list[ExportRecord]
    next_page_token: str | None = None


class ExportQuery(Message):
    page_token: str | None = None


class ExportActorBody(ActorBody):
    page_token: str | None = None


class MarkNames(Message):
    marks: Annotated[list[str], Meta(max_length=100)]


class MarkCounts(Message):
    counts: Annotated[dict[str, Annotated[int, Meta(ge=0, le=2**53)]], Meta(max_length=100)]


@routes.get(f"{SESSION_STORE}/export")
@routes.get(f"{MEMORY_STORE}/export")
def export_store(ctx: RequestContext, store: StoreRef, query: ExportQuery) -> ExportPage:
    """Export a store: itself, each session with its items, shared state, then memory entries."""
    return _page(export.of_store(ctx, store, query.page_token))


@routes.post(f"{BASE}/actors:export")
def export_actor(ctx: RequestContext, body: ExportActorBody) -> ExportPage:
    """Export all that the stores named, else all that the caller may read, hold on an actor."""
    return _page(export.of_actor(ctx, body.actor_id, body.stores, body.page_token))


@routes.post(f"{SESSION_STORE}/import-marks:read")
@routes.post(f"{MEMORY_STORE}/import-marks:read")
def read_import_marks(ctx: RequestContext, store: StoreRef, body: MarkNames) -> MarkCounts:
    """Get those of the marks that an import has written."""
    return MarkCounts(import_marks.read(ctx, store, body.marks))


@routes.post(f"{SESSION_STORE}/import-marks:write")
@routes.post(f"{MEMORY_STORE}/import-marks:write")
def write_import_marks(ctx: RequestContext, store: StoreRef, body: MarkCounts) -> None:
    """Note what an import has stored, under names of its own. Only their digests are kept."""
    import_marks.write(ctx, store, body.counts)


def _page(page: Paged[Record]) -> ExportPage:
    return ExportPage(list(map(_record, page.values)), page.next_page_token)


def _record(record: Record) -> ExportRecord:
    ref = record.store.ref
    match record.content:
        case ItemOf(session_id, item):
            return ExportRecord("item", ref.name, session_id=session_id, item=item)
        case export.Damaged(actor_id, session_id):
            return ExportRecord("damage", ref.name, session_id=session_id, actor_id=actor_id)
        case Session() as session:
            return ExportRecord("session", ref.name, session=session)
        case export.SharedState(actor_id, state):
            values = messages.raw_values(state)
            return ExportRecord("shared_state", ref.name, actor_id=actor_id, state=values)
        case MemoryEntry() as entry:
            shown, earlier = messages.entry(ref, entry), messages.versions(entry.earlier)
            return ExportRecord("entry", ref.name, entry=shown, earlier_versions=earlier)
        case store_record.Store() as store:
            return ExportRecord("store", ref.name, store=messages.store_resource(store))
