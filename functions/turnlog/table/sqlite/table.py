"""The table contract as SQLite statements."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from turnlog.table import records
from turnlog.table.contract import (
    Absent,
    Condition,
    Index,
    Key,
    Listed,
    NotAbove,
    Page,
    Row,
    Span,
    Tagged,
)
from turnlog.table.records import ALL_BUT_BODY
from turnlog.table.sqlite import bodies
from turnlog.table.sqlite.file import SqliteFile

_SELECT = f"SELECT {ALL_BUT_BODY}, coalesce({bodies.PACK_OF_ROW}, content), slot FROM rows"
_SELECT_KEYS = f"SELECT {ALL_BUT_BODY}, x'', NULL FROM rows"
_AT_KEY = "WHERE part = ? AND sort = ?"
_GET = f"{_SELECT} {_AT_KEY}"
_FIND = f"SELECT rowid, tag, slot, actor, shard, position FROM rows {_AT_KEY}"
_INSERT = "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_REPLACE = """UPDATE rows SET (tag, expires_at, padding, content, slot) = (?, ?, ?, ?, ?)
    WHERE rowid = ?"""
_MOVE = "UPDATE rows SET (actor, shard, position) = (?, ?, ?) WHERE rowid = ?"
_SCAN_ROWS = 1000
_BRIEF_ROWS = 3  # a token, a store and a head


class _Stored(NamedTuple):
    rowid: int
    tag: str | None
    slot: int | None
    listing: tuple[str | None, ...]


class SqliteTable:
    """A write is on disk when it returns. Threads, processes and forks may share the file.

    `expires_at` is kept but never acted on: the sweeper removes expired rows.
    """

    def __init__(self, path: Path) -> None:
        self._file = SqliteFile(path)

    def get(self, key: Key) -> Row | None:
        return self._file.read(lambda db: _get(db, key), brief=True)

    def get_many(self, keys: Sequence[Key]) -> dict[Key, Row]:
        return self._file.read(
            lambda db: {key: row for key in keys if (row := _get(db, key))},
            brief=len(keys) <= _BRIEF_ROWS,
        )

    def query(
        self, span: Span, *, limit: int, resume: str | None = None, keys_only: bool = False
    ) -> Page:
        return self._page(
            f"{_SELECT_KEYS if keys_only else _SELECT} WHERE part = ? AND sort BETWEEN ? AND ?"
            f" AND sort <> ? ORDER BY sort {records.direction(span)}",
            records.remainder(span, resume),
            limit,
        )

    def listed(self, index: Index, span: Span, *, limit: int) -> list[Listed]:
        sql = (
            f"SELECT position, part, sort FROM rows WHERE {records.INDEX_COLUMN[index]} = ?"
            f" AND position BETWEEN ? AND ? ORDER BY position {records.direction(span)} LIMIT ?"
        )
        values = (span.partition, span.low, span.high, limit)
        found = self._file.read(lambda db: db.execute(sql, values).fetchall())
        return [Listed(position, Key(part, sort)) for position, part, sort in found]

    def put_if(self, row: Row, condition: Condition) -> bool:
        values = records.encode(row)
        return self._file.write(lambda db: _put(db, values, condition))

    def delete_if(self, key: Key, condition: Tagged | NotAbove) -> bool:
        return self._file.write(lambda db: _delete(db, key, condition))

    def put_many(self, rows: Sequence[Row]) -> None:
        if encoded := [records.encode(row) for row in rows]:
            self._file.write(lambda db: [_put(db, values) for values in encoded])

    def delete_many(self, keys: Sequence[Key]) -> None:
        if keys:
            self._file.write(lambda db: [_delete(db, key) for key in keys])

    def scan(self) -> Iterator[Row]:
        # In pages, since a cursor left open would stop every checkpoint.
        sql, last = f"{_SELECT} WHERE (part, sort) > (?, ?) ORDER BY part, sort", Key("", "")
        while rows := self._page(sql, last, _SCAN_ROWS).rows:
            yield from rows
            last = rows[-1].key

    def release_space(self) -> bool:
        """Empty the write-ahead log, which also shrinks the file. False if it was in use."""
        return self._file.empty_log()

    def close(self) -> None:
        self._file.close()

    def _page(self, sql: str, values: tuple[object, ...], limit: int) -> Page:
        def read(db: Connection) -> Page:
            with closing(db.execute(sql, values)) as found:
                return records.page(map(_unpacked, found), limit)

        return self._file.read(read)


def _get(db: Connection, key: Key) -> Row | None:
    found = db.execute(_GET, key).fetchall()
    return records.decode(_unpacked(found[0])) if found else None


def _unpacked(record: Any) -> Any:
    slot = record[8]
    return record[:8] if slot is None else (*record[:7], bodies.unpack(record[7], slot))


def _find(db: Connection, key: Sequence[str]) -> _Stored | None:
    found = db.execute(_FIND, key).fetchall()
    return _Stored._make((*found[0][:3], found[0][3:])) if found else None


def _holds(condition: Condition | None, stored: _Stored | None) -> bool:
    if condition is None:
        return True
    if stored is None:
        return not isinstance(condition, Tagged)
    if isinstance(condition, Absent) or stored.tag is None:
        return False
    if isinstance(condition, Tagged):
        return stored.tag == condition.tag
    return stored.tag <= condition.tag


def _put(db: Connection, values: tuple[Any, ...], condition: Condition | None = None) -> bool:
    key, tag_and_expiry, listing, body = values[:2], values[2:4], values[4:7], values[7]
    stored = _find(db, key)
    if not _holds(condition, stored):
        return False
    if stored is None:
        db.execute(_INSERT, (*values[:7], *bodies.store(db, body)))
        return True
    bodies.release(db, stored.slot)
    db.execute(_REPLACE, (*tag_and_expiry, *bodies.store(db, body), stored.rowid))
    if listing != stored.listing:  # SQLite would rewrite both indexes' pages even for no change
        db.execute(_MOVE, (*listing, stored.rowid))
    return True


def _delete(db: Connection, key: Key, condition: Condition | None = None) -> bool:
    stored = _find(db, key)
    if (holds := _holds(condition, stored)) and stored:
        bodies.release(db, stored.slot)
        db.execute("DELETE FROM rows WHERE rowid = ?", (stored.rowid,))
    return holds
