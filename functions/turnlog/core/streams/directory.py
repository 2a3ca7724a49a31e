"""Directories: rows that list streams by creation time.

A row is written before its head and removed after it, so each is checked against that head.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from turnlog.core.base import keys, shards
from turnlog.core.base.context import RequestContext
from turnlog.core.streams.head import Head, absent, head_of
from turnlog.log import codec
from turnlog.table.contract import Key, Row, Span

T = TypeVar("T")

_MAX_BATCH = 100
_TIME_DIGITS = len(keys.sortable(keys.EPOCH))


def row(key: Key, head: Head, tag: str = "") -> Row:
    return Row(key, codec.encode(head.id), tag)


def incarnation_of(key: Key) -> str:
    return key.sort[_TIME_DIGITS:]


def rows(
    ctx: RequestContext,
    namespace: str,
    actor: str | None,
    after: str | None = None,
    *,
    want: int = 1000,
) -> Iterator[Row]:
    """Of one actor, given by digest, or else of the whole namespace."""
    own = actor and [keys.of_actor(namespace, actor)]
    return shards.merged(ctx, own or shards.every(keys.of_store(namespace)), after, want=want)


def descendants(ctx: RequestContext, ancestor: str, seen: set[str], batch: int) -> Iterator[Row]:
    """Those whose incarnations are not yet in `seen`, which they join.

    Ask again after finding one ended: it may first have had a child, behind the list.
    """
    for each in ctx.rows(Span(keys.children_of(ancestor)), batch=batch):
        if (incarnation := incarnation_of(each.key)) not in seen:
            seen.add(incarnation)
            yield each


def resolve(
    ctx: RequestContext, found: Iterable[Row], want: int = _MAX_BATCH
) -> Iterator[tuple[Row, Head]]:
    """Each row with the head now under its ID, which may be another incarnation's or absent."""
    return with_heads(ctx, ((each, codec.decode(each.body, str)) for each in found), want)


def live(
    ctx: RequestContext, found: Iterable[Row], want: int = _MAX_BATCH
) -> Iterator[tuple[Head, str]]:
    """The live streams that the rows list, each with its place in the directory."""
    for each, head in resolve(ctx, found, want):
        if head.is_live(ctx.now()) and each.key in head.directory_keys():
            yield head, each.key.sort


def with_heads(
    ctx: RequestContext, ids: Iterable[tuple[T, str]], want: int
) -> Iterator[tuple[T, Head]]:
    remaining = iter(ids)
    while batch := list(islice(remaining, min(want, _MAX_BATCH))):
        found = ctx.get_many([keys.head(head_id) for _, head_id in batch])
        for value, head_id in batch:
            stored = found.get(keys.head(head_id))
            yield value, head_of(stored) if stored else absent(head_id)
        want *= 2
