"""Bytes of any length, as rows that are written once under a name that is never reused."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from turnlog.errors import CorruptError
from turnlog.log import codec
from turnlog.log.records import LANES, Blob, partition
from turnlog.table.contract import Key, Row
from turnlog.table.io import TableIO, prefixed

T = TypeVar("T")

PIECE_BYTES = 256 * 1024
_WRITE_BYTES = 2 * 1024 * 1024  # in one call, so that others' writes get in between
_PURGE_ROWS = 500


class MissingRowError(CorruptError):
    """Expected only when the head that pointed to the row is out of date."""

    def __init__(self) -> None:
        super().__init__("A row that a head refers to is missing from the table.")


def piece_key(incarnation: str, name: str, piece: int, lane: int = 0) -> Key:
    return Key(partition(incarnation, (lane + piece) % LANES), f"{name}/{piece:x}")


def keys_of(incarnation: str, blob: Blob) -> list[Key]:
    pieces = range(-(-blob.size // PIECE_BYTES))
    return [piece_key(incarnation, blob.name, piece, blob.lane) for piece in pieces]


def marker(incarnation: str, blob: Blob) -> list[Row]:
    """Every blob has a row in the first lane, since a purge that finds none looks no further."""
    key = Key(partition(incarnation), f"{blob.name}/w")
    return [Row(key, codec.encode(None))] if blob.lane else []


def rows_of(
    incarnation: str, name: str, data: bytes, lane: int = 0, done: Container[Key] = ()
) -> Iterator[Row]:
    view, blob = memoryview(data), Blob(name, len(data), lane)
    yield from (row for row in marker(incarnation, blob) if row.key not in done)
    for piece, key in enumerate(keys_of(incarnation, blob)):
        if key not in done:
            yield Row(key, codec.compress(view[piece * PIECE_BYTES : (piece + 1) * PIECE_BYTES]))


def put(io: TableIO, rows: Iterable[Row]) -> None:
    batch: list[Row] = []
    size = 0
    for row in rows:
        if size + len(row.body) > _WRITE_BYTES:
            io.put_many(batch)
            batch, size = [], 0
        batch.append(row)
        size += len(row.body)
    io.put_many(batch)


def write(io: TableIO, incarnation: str, name: str, data: bytes) -> Blob:
    put(io, rows_of(incarnation, name, data))
    return Blob(name, len(data))


def fetch(io: TableIO, keys: Sequence[Key]) -> dict[Key, Row]:
    rows = io.get_many(keys)
    if any(key not in rows for key in keys):
        raise MissingRowError
    return rows


def read_many(io: TableIO, incarnation: str, blobs: Sequence[Blob]) -> list[bytes]:
    io.reserve(sum(blob.size for blob in blobs))
    keys = [keys_of(incarnation, blob) for blob in blobs]
    rows = fetch(io, [key for pieces in keys for key in pieces])
    return [b"".join(codec.decompress(rows[key].body) for key in pieces) for pieces in keys]


def read(io: TableIO, incarnation: str, blob: Blob) -> bytes:
    return read_many(io, incarnation, [blob])[0]


def read_range(io: TableIO, incarnation: str, blob: Blob, offset: int, length: int) -> bytes:
    io.reserve(min(length, blob.size))
    first, skip = divmod(offset, PIECE_BYTES)
    keys = keys_of(incarnation, blob)[first : -(-(offset + length) // PIECE_BYTES)]
    rows = fetch(io, keys)
    return b"".join(codec.decompress(rows[key].body) for key in keys)[skip : skip + length]


def keys_under(
    io: TableIO, incarnation: str, prefix: str, lanes: range = range(LANES)
) -> Iterator[Key]:
    for lane in lanes:
        for row in io.rows(prefixed(partition(incarnation, lane), prefix), keys_only=True):
            yield row.key


def in_batches(values: Iterable[T], size: int = _PURGE_ROWS) -> Iterator[list[T]]:
    remaining = iter(values)
    while batch := list(islice(remaining, size)):
        yield batch


def purge(io: TableIO, incarnation: str, prefix: str) -> None:
    for keys in in_batches(keys_under(io, incarnation, prefix)):
        io.delete_many(keys)
