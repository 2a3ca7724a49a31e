"""Sealing a nearly full tail between turns, so that the next append is one table call."""

from contextlib import suppress
from functools import partial

from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service
from turnlog.core.streams import heads
from turnlog.core.streams.head import Head
from turnlog.errors import TurnlogError
from turnlog.log import writer
from turnlog.table.contract import TableError

_PAUSE_SECONDS = 0.002  # the reply gets the interpreter first, and so does a burst of appends


def seal_soon(service: Service, head: Head) -> None:
    """Nothing depends on it: an append that finds the tail unsealed seals it itself.

    Only this process would know of the copy, so it makes one only if it had the last append too.
    """
    if not service.background:
        return
    key = "appended", head.incarnation
    previous = service.blocks.get(key)
    service.blocks.put(key, head.version, 0)
    if previous == head.version - 1 and writer.is_nearly_full(head.log):
        with suppress(RuntimeError):  # the process is closing
            service.background.submit(partial(_seal, service, head.id, head.tag))


def is_sealed(ctx: RequestContext, head: Head) -> bool:
    """Only for this very head, since the copy of an older one's tail may have been removed."""
    return bool(ctx.cache.get((head.incarnation, head.tag)))


def _seal(service: Service, head_id: str, tag: str) -> None:
    service.runtime.sleep(_PAUSE_SECONDS)
    ctx = RequestContext(service)
    # With the lock, a removal in this process comes wholly before the write or after it.
    with suppress(TurnlogError, TableError), ctx.runtime.exclusive(head_id, 0):
        head = heads.cached(ctx, head_id)
        if head and head.tag == tag and writer.write_tail(ctx, head.log, head.version):
            ctx.cache.put((head.incarnation, tag), True, 0)
