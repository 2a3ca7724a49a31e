"""Removing the rows that a pop, a clear, a rewrite or a failed commit left beside a live stream."""

from collections.abc import Container
from contextlib import suppress

from turnlog.core.base import keys
from turnlog.core.base.context import RequestContext
from turnlog.core.jobs import queue
from turnlog.core.streams import head_values, heads
from turnlog.core.streams.head import Head, Phase
from turnlog.log import blobs, writer
from turnlog.log.reader import Reader
from turnlog.log.records import Blob


class _EndedError(Exception):
    pass


@queue.register
class OrphanJob(queue.Job, frozen=True, tag=1):
    """Remove the rows under these prefixes, unless the head refers to them."""

    head_id: str
    incarnation: str
    log_id: str
    prefixes: tuple[str, ...]
    block: int | None = None  # where a pop or a new blob was
    settled: bool = False  # the commit is known to be over, so none of the rows will be used
    namespace: str = ""
    stored: tuple[Blob, ...] = ()  # blobs whose keys are known, so that none is looked for
    rewritten: tuple[int, ...] = ()  # blocks

    @classmethod
    def of(cls, head: Head, *prefixes: str, block: int | None = None) -> "OrphanJob":
        place = head.id, head.incarnation, head.log.home
        return cls(*place, prefixes, block, False, head.namespace)

    def store_uid(self) -> str:
        return keys.store_uid(self.namespace)

    def run(self, ctx: RequestContext) -> None:
        def load() -> Head:
            head = heads.read(ctx, self.head_id)
            if head.incarnation != self.incarnation or head.phase is not Phase.LIVE:
                raise _EndedError
            return head

        def examine(head: Head, reader: Reader) -> tuple[Head, Container[int], set[str]]:
            return head, reader.patches(), set() if self.settled else self._used(head, reader)

        used: set[str] = set()
        with suppress(_EndedError):
            if not self.settled:
                heads.fence(ctx, self.head_id, self.incarnation)
            head, patched, used = heads.view(ctx, load, examine)
            self.trim(ctx, head, patched)
        self.purge(ctx, used)

    def trim(self, ctx: RequestContext, head: Head, patched: Container[int]) -> None:
        for block in self._blocks() if head.log.home == self.log_id else ():
            writer.trim(ctx, head.log, head.version, block, block in patched)

    def purge(self, ctx: RequestContext, used: set[str]) -> None:
        unused = [blob for blob in self.stored if f"{blob.name}/" not in used]
        pieces = [key for blob in unused for key in blobs.keys_of(self.incarnation, blob)]
        markers = [row.key for blob in unused for row in blobs.marker(self.incarnation, blob)]
        ctx.delete_many([*pieces, *markers])
        for prefix in self.prefixes:
            if not any(name.startswith(prefix) for name in used):
                blobs.purge(ctx, self.incarnation, prefix)

    def _blocks(self) -> tuple[int, ...]:
        return self.rewritten if self.block is None else (self.block,)

    def _used(self, head: Head, reader: Reader) -> set[str]:
        log = head.log
        used = {log.prefix, *head_values.blob_names(head)}
        names = *self.prefixes, *(blob.name for blob in self.stored)
        if any(name.startswith(log.blob_prefix("")) for name in names):
            first = min(self._blocks(), default=0)
            used.update(f"{blob.name}/" for blob in reader.blobs_from(first))
        return used
