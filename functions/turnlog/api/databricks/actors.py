"""All that is kept on an actor: counted or erased."""

from typing import Annotated

from msgspec import Meta

from turnlog.api.databricks.dialect import BASE, routes_under
from turnlog.api.databricks.messages import Message
from turnlog.core.admin import erasure, holdings
from turnlog.core.admin.holdings import Holdings
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level
from turnlog.core.base.context import RequestContext
from turnlog.errors import DeniedError
from turnlog.wire.replies import ActorReceipt, ForkHeldByOther, StoreReceipt

routes = routes_under(f"{BASE}/actors")


class ActorBody(Message, forbid_unknown_fields=True):
    """An unknown field is refused, since a misspelt `stores` or `dry_run` would erase too much."""

    actor_id: str
    stores: Annotated[list[str], Meta(min_length=1)] | None = None


class EraseBody(ActorBody):
    dry_run: bool = False


@routes.post(":erase")
def erase_actor(ctx: RequestContext, body: EraseBody) -> ActorReceipt:
    """Remove an actor's sessions, `user:` state and memories. Repeat it until it is `complete`."""
    if body.dry_run:
        found = holdings.describe(ctx, body.actor_id, body.stores, Level.WRITE)
    else:
        found = erasure.erase(ctx, body.actor_id, body.stores)
    if not found and not access.is_full_admin(ctx.caller):  # it would read as "complete"
        raise DeniedError("This token may write to no store, so nothing was erased.")
    return _receipt(body, not body.dry_run, found)


@routes.post(":describe")
def describe_actor(ctx: RequestContext, body: ActorBody) -> ActorReceipt:
    """Count what the stores named, else all that the caller may read, hold on an actor."""
    return _receipt(body, False, holdings.describe(ctx, body.actor_id, body.stores, Level.READ))


def _receipt(body: ActorBody, erased: bool, found: list[Holdings]) -> ActorReceipt:
    stores = [
        StoreReceipt(
            store.store.ref.name,
            store.complete,
            store.sessions,
            store.state_keys,
            store.entries,
            [ForkHeldByOther(*fork) for fork in store.forks],
            store.fork_count,
            store.unowned_sessions,
            store.unowned_entries,
        )
        for store in found
    ]
    anything = any(s.sessions or s.state_keys or s.entries or s.fork_count for s in found)
    complete = all(store.complete for store in found)
    return ActorReceipt(body.actor_id, erased, complete, anything, stores)
