"""The table contract as PynamoDB calls."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from pynamodb.connection import Connection

from turnlog.table import deadline, forks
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
    TableError,
    TableRefusedError,
    Tagged,
)
from turnlog.table.dynamodb import errors
from turnlog.table.dynamodb.connection import connect
from turnlog.table.dynamodb.model import (
    ALL_BUT_BODY,
    POSITION,
    SORT,
    Item,
    Message,
    RowModel,
    decode_key,
    decode_row,
    encode_key,
    encode_row,
)

T = TypeVar("T")
Operation = Callable[..., Message]

_ATTEMPTS = 3
_KEYS_PER_READ = 100
_ROWS_PER_WRITE = 25
_BATCH_THREADS = 4
_MAX_LIMIT = 2**31 - 1
# A batch read leaves keys undone past 1 MB a partition, with no throttling, so it soon goes on.
_READ_PAUSE_SECONDS = 0.05


class DynamoTable:
    """Endpoint, region and keys come from the standard AWS settings, at the first call."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.after_fork()
        forks.watch(self)

    def get(self, key: Key) -> Row | None:
        item = self._retried(Connection.get_item, *key, consistent_read=True).get("Item")
        return decode_row(item) if item else None

    def get_many(self, keys: Sequence[Key]) -> dict[Key, Row]:
        distinct = [encode_key(key) for key in dict.fromkeys(keys)]
        batches = _in_batches(self._read_batch, distinct, _KEYS_PER_READ)
        return {row.key: row for batch in batches for row in batch}

    def query(
        self, span: Span, *, limit: int, resume: str | None = None, keys_only: bool = False
    ) -> Page:
        reply = self._retried(
            Connection.query,
            span.partition,
            RowModel.sort.between(span.low, span.high),
            scan_index_forward=not span.reverse,
            exclusive_start_key=resume and encode_key(Key(span.partition, resume)),
            attributes_to_get=ALL_BUT_BODY if keys_only else None,
            consistent_read=True,
            limit=min(limit, _MAX_LIMIT),
        )
        last = reply.get("LastEvaluatedKey")
        return Page([decode_row(i) for i in reply["Items"]], last[SORT]["S"] if last else None)

    def listed(self, index: Index, span: Span, *, limit: int) -> list[Listed]:
        items = self._items(
            Connection.query,
            limit,
            hash_key=span.partition,
            range_key_condition=RowModel.position.between(span.low, span.high),
            scan_index_forward=not span.reverse,
            index_name=index.value,
        )
        return [Listed(item[POSITION]["S"], decode_key(item)) for item in items]

    def put_if(self, row: Row, condition: Condition) -> bool:
        return self._write_if(Connection.put_item, row.key, condition, attributes=encode_row(row))

    def delete_if(self, key: Key, condition: Tagged | NotAbove) -> bool:
        return self._write_if(Connection.delete_item, key, condition)

    def put_many(self, rows: Sequence[Row]) -> None:
        self._write_many("put_items", [encode_row(row) for row in rows])

    def delete_many(self, keys: Sequence[Key]) -> None:
        self._write_many("delete_items", [encode_key(key) for key in keys])

    def scan(self) -> Iterator[Row]:
        return map(decode_row, self._items(Connection.scan, _MAX_LIMIT, consistent_read=True))

    def release_space(self) -> bool:
        return True

    def close(self) -> None:
        if self._connection:
            self._connection.client.close()

    def after_fork(self) -> None:
        self._connection: Connection | None = None
        self._connecting = threading.Lock()

    def _once(self, operation: Operation, *args: Any, **options: Any) -> Message:
        try:
            with self._connecting:
                connection = self._connection = self._connection or connect(self._name)
            return operation(connection, self._name, *args, **options)
        except errors.FAILURES as error:
            raise errors.translate(error, self._name) from None

    def _retried(self, operation: Operation, *args: Any, **options: Any) -> Message:
        """A batch outwaits throttling, since to fail would throw away the part that is done."""
        patient = operation in (Connection.batch_get_item, Connection.batch_write_item)
        for attempt in deadline.attempts():
            try:
                return self._once(operation, *args, **options)
            except TableError as error:
                last = error
                goes_on = attempt < _ATTEMPTS or (patient and error.throttled)
                if not (error.transient and goes_on):
                    break
        raise last

    def _items(self, operation: Operation, limit: int, **options: Any) -> Iterator[Item]:
        while True:
            reply = self._retried(operation, limit=min(limit, _MAX_LIMIT), **options)
            yield from reply["Items"]
            limit -= len(reply["Items"])
            if limit <= 0 or not reply.get("LastEvaluatedKey"):
                return
            self._check_time()
            options["exclusive_start_key"] = reply["LastEvaluatedKey"]

    def _write_if(self, write: Operation, key: Key, condition: Condition, **options: Any) -> bool:
        try:
            self._once(write, *key, condition=_expression(condition), **options)
        except errors.ConditionFailedError:
            return False
        return True

    def _read_batch(self, keys: Sequence[Item]) -> list[Row]:
        rows: list[Row] = []
        for _ in self._rounds(_READ_PAUSE_SECONDS):
            reply = self._retried(Connection.batch_get_item, keys, consistent_read=True)
            rows += (decode_row(item) for items in reply["Responses"].values() for item in items)
            unprocessed = reply.get("UnprocessedKeys", {}).values()
            if not (keys := [key for left in unprocessed for key in left["Keys"]]):
                break
        return rows

    def _write_many(self, argument: str, items: Sequence[Item]) -> None:
        try:
            _in_batches(partial(self._write_batch, argument), items, _ROWS_PER_WRITE)
        except TableRefusedError as error:
            # Only the last attempt was refused. Earlier ones, or other batches, may have landed.
            unclear = TableError(str(error))
            unclear.throttled = error.throttled
            raise unclear from error

    def _write_batch(self, argument: str, items: Sequence[Item]) -> None:
        for _ in self._rounds():
            reply = self._retried(Connection.batch_write_item, **{argument: items})
            unprocessed = reply.get("UnprocessedItems", {}).values()
            left = {_written_key(write) for rest in unprocessed for write in rest}
            # Resend our own copies: the reply's have their bodies in base64.
            if not (items := [item for item in items if decode_key(item) in left]):
                break

    def _rounds(self, longest_pause: float = 1.0) -> Iterator[int]:
        """Paces the resending of what a batch left unprocessed."""
        self._check_time()
        yield from deadline.attempts(longest_pause)
        error = errors.refusal(self._name, "it is throttling requests, and left a batch undone")
        error.throttled = True
        raise error

    def _check_time(self) -> None:
        if deadline.seconds_left() <= 0:
            raise errors.refusal(self._name, "the time ran out")


def _expression(condition: Condition) -> object:
    if isinstance(condition, Tagged):
        return RowModel.tag == condition.tag
    absent = RowModel.partition.does_not_exist()
    return absent if isinstance(condition, Absent) else absent | (RowModel.tag <= condition.tag)


def _written_key(write: Message) -> Key:
    put = write.get("PutRequest")
    return decode_key(put["Item"] if put else write["DeleteRequest"]["Key"])


def _in_batches(send: Callable[[Sequence[Item]], T], items: Sequence[Item], size: int) -> list[T]:
    """A failure cancels the batches not yet sent, and is raised once the others have ended."""
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    if len(batches) <= 1:
        return [send(batch) for batch in batches]
    context = copy_context()  # carries the deadline
    with ThreadPoolExecutor(_BATCH_THREADS) as pool:
        return list(pool.map(lambda batch: context.copy().run(send, batch), batches))
