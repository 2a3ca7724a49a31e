"""Values that belong to a head, inline while they are small."""

from collections.abc import Callable

from turnlog.core.base.context import RequestContext
from turnlog.core.streams.head import Head, HeadValue
from turnlog.log import blobs, codec
from turnlog.log.records import Blob

PREFIX = "S"
_INLINE_BYTES = 2048


def make(data: bytes, write: Callable[[], Blob]) -> HeadValue:
    packed = codec.compress(data)
    return HeadValue(packed) if len(packed) <= _INLINE_BYTES else HeadValue(blob=write())


def write_blob(ctx: RequestContext, incarnation: str, name: str, data: bytes) -> Blob:
    ctx.cache.put((incarnation, name), data, len(data))
    return blobs.write(ctx, incarnation, name, data)


def read(ctx: RequestContext, head: Head, value: HeadValue) -> bytes:
    data = _cached(ctx, head, value.blob) if value.blob else codec.decompress(value.inline)
    ctx.will_handle(len(data))
    return data


def _cached(ctx: RequestContext, head: Head, blob: Blob) -> bytes:
    key = head.incarnation, blob.name
    data: bytes | None = ctx.cache.get(key)
    if data is None:
        data = blobs.read(ctx, head.incarnation, blob)
        ctx.cache.put(key, data, len(data))
    return data


def blob_names(head: Head) -> set[str]:
    return {value.blob.name for value in (head.state, head.follow_up) if value and value.blob}
