"""What imports have brought into a store, so that a later one can tell what was removed since.

A mark is a digest with a count. It outlasts what it stands for, and goes with the store.
"""

from collections.abc import Iterable, Mapping
from itertools import islice

from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level, Store, StoreRef
from turnlog.core.base import keys, shards
from turnlog.core.base.context import RequestContext
from turnlog.log import codec
from turnlog.table.contract import Key, Row


def read(ctx: RequestContext, ref: StoreRef, names: Iterable[str]) -> dict[str, int]:
    store = access.require(ctx, ref, Level.WRITE)
    wanted = {_key(ctx, store, name): name for name in names}
    found = ctx.get_many(list(wanted))
    return {wanted[key]: codec.decode(row.body, int) for key, row in found.items()}


def write(ctx: RequestContext, ref: StoreRef, counts: Mapping[str, int]) -> None:
    store = access.require(ctx, ref, Level.WRITE)
    ctx.put_many([Row(_key(ctx, store, name), codec.encode(n)) for name, n in counts.items()])


def purge(ctx: RequestContext, uid: str, most: int) -> int:
    """Returns how many it removed."""
    rows = list(islice(shards.merged(ctx, shards.every(keys.imports(uid)), None, want=most), most))
    ctx.delete_many([row.key for row in rows])
    return len(rows)


def _key(ctx: RequestContext, store: Store, name: str) -> Key:
    """A bound token has marks of its own, so that it can neither see nor set another's."""
    digest = keys.digest(store.uid, keys.digest(ctx.caller.actor_id or ""), name)
    return Key(shards.of(keys.imports(store.uid), digest), digest)
