"""One request's use of the table: its deadline, its retries and its count of calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Any, ParamSpec, TypeVar

from turnlog.cache import Cache
from turnlog.errors import DeadlineError, OutcomeUnknownError
from turnlog.runtime import Runtime
from turnlog.table import deadline
from turnlog.table.contract import (
    Absent,
    Condition,
    Index,
    Key,
    Listed,
    NotAbove,
    Row,
    Span,
    Table,
    TableError,
    TableRefusedError,
    Tagged,
)

P = ParamSpec("P")
T = TypeVar("T")

LARGE_BYTES = 256 * 1024
_TRIES = 5
_MAX_QUERY_ROWS = 1000
_BATCH_ROWS = 200  # the deadline is checked between batches
# Kept back for reading a commit's outcome. With the 2.5 s by which that read may be late, a
# request ends within 4 s of its deadline.
_OUTCOME_SECONDS = 1.5

DidCommit = Callable[[Row | None], bool | None]


@dataclass(slots=True)
class Usage:
    table_calls: int = 0
    conflicts: int = 0


class TableIO:
    def __init__(self, table: Table, runtime: Runtime, cache: Cache[Any], seconds: float) -> None:
        self._table = table
        self.runtime = runtime
        self.cache = cache
        self.deadline = runtime.monotonic() + seconds
        self._clock_gap = runtime.now().timestamp() - runtime.monotonic()
        self.usage = Usage()
        self.make_room: Callable[[int], None] | None = None  # set by whoever runs the request
        self.leave_loop: Callable[[], None] | None = None  # the same, if on an event loop

    def will_handle(self, size: int) -> None:
        """Call it before working through so many bytes, cached or not. It never waits."""
        if size > LARGE_BYTES and self.leave_loop:
            self.leave_loop()

    def reserve(self, size: int) -> None:
        """Call it before loading about so many bytes. It may wait for room, or refuse."""
        if size > LARGE_BYTES and self.make_room:
            self.make_room(size)

    def seconds_left(self) -> float:
        """By both clocks, since the monotonic one stops while a machine is suspended."""
        by_wall_clock = self.runtime.now().timestamp() - self._clock_gap
        return self.deadline - max(self.runtime.monotonic(), by_wall_clock)

    def attempts(self) -> Iterator[int]:
        """Counts up until the deadline, backing off from the third attempt on."""
        for attempt in count():
            if attempt > 1:
                ceiling = min(0.001 * 2 ** min(attempt, 6), 0.05)
                self.runtime.sleep(ceiling * self.runtime.random(1)[0] / 255)
            if self.seconds_left() <= 0:
                raise DeadlineError
            yield attempt

    def get(self, key: Key) -> Row | None:
        return self._call(self._table.get, key)

    def get_many(self, keys: Sequence[Key]) -> dict[Key, Row]:
        if len(keys) > 1:
            return self._call(self._table.get_many, list(dict.fromkeys(keys)))
        return {key: row for key in keys if (row := self.get(key))}

    def rows(
        self, span: Span, *, batch: int = _MAX_QUERY_ROWS, keys_only: bool = False
    ) -> Iterator[Row]:
        """The span's rows, fetched as they are consumed, in batches that grow."""
        resume = None
        while span.low <= span.high:
            batch = min(batch, _MAX_QUERY_ROWS)
            page = self._call(
                self._table.query, span, limit=batch, resume=resume, keys_only=keys_only
            )
            yield from page.rows
            if page.resume is None:
                return
            resume, batch = page.resume, batch * 2

    def listed(self, index: Index, span: Span, *, batch: int) -> Iterator[Listed]:
        while span.low <= span.high:
            entries = self._call(self._table.listed, index, span, limit=batch)
            yield from entries
            if len(entries) < batch:
                return
            span, batch = past(span, entries[-1].position), min(batch * 2, _MAX_QUERY_ROWS)

    def put_many(self, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), _BATCH_ROWS):
            self._call(self._table.put_many, rows[start : start + _BATCH_ROWS])

    def delete_many(self, keys: Sequence[Key]) -> None:
        for start in range(0, len(keys), _BATCH_ROWS):
            self._call(self._table.delete_many, keys[start : start + _BATCH_ROWS])

    def put_if(self, row: Row, condition: Condition) -> bool:
        """For writes that are harmless to repeat. False may hide an earlier try's success."""
        return self._retried(partial(self._once, self._table.put_if, row, condition), TableError)

    def put_at_first_try(self, row: Row, condition: Condition) -> bool:
        """False also if the one attempt got no clear answer, and so may yet arrive."""
        with suppress(TableError):
            return self._once(self._table.put_if, row, condition)
        return False

    def delete_if(self, key: Key, condition: Tagged | NotAbove) -> bool:
        return self._retried(partial(self._once, self._table.delete_if, key, condition), TableError)

    def swap(self, row: Row, base_tag: str, did_commit: DidCommit = lambda _: None) -> bool:
        """Replace the row tagged `base_tag` (empty: no row). False proves that it failed.

        After an attempt with no clear answer, `did_commit` is shown the row that someone else has
        written since, and says whether ours came first, or None if there is no telling.
        """
        condition = Tagged(base_tag) if base_tag else Absent()
        attempt = partial(self._once, self._table.put_if, row, condition)
        try:
            swapped = self._retried(attempt, TableRefusedError)
        except TableRefusedError:
            raise
        except TableError:
            swapped = self._find_outcome(row, base_tag, attempt, did_commit)
        self.usage.conflicts += not swapped
        return swapped

    def _find_outcome(
        self, row: Row, base_tag: str, attempt: Callable[[], bool], did_commit: DidCommit
    ) -> bool:
        with suppress(DeadlineError), self.shifted_deadline(_OUTCOME_SECONDS):
            for _ in islice(self.attempts(), _TRIES):
                with suppress(TableError):
                    current = self.get(row.key)
                    if current and current.tag == row.tag:
                        return True
                    if (current.tag if current else "") != base_tag:
                        if (landed := did_commit(current)) is None:
                            break
                        return landed
                    # The first attempt may still be under way; at most one of the two can land.
                    if self.seconds_left() > _OUTCOME_SECONDS and attempt():
                        return True
        raise OutcomeUnknownError(
            "The table gave no clear answer, so the outcome is unknown. Read before you resend, "
            "or resend with the same Idempotency-Key."
        )

    def _retried(self, write: Callable[[], bool], retryable: type[TableError]) -> bool:
        for _ in islice(self.attempts(), _TRIES - 1):
            with suppress(retryable):
                return write()
        return write()

    @contextmanager
    def shifted_deadline(self, seconds: float) -> Iterator[None]:
        usual, self.deadline = self.deadline, self.deadline + seconds
        try:
            yield
        finally:
            self.deadline = usual

    def _call(self, call: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        """For all but conditional writes, whose failures must keep their meaning."""
        try:
            return self._once(call, *args, **options)
        except TableError as error:
            if self.seconds_left() <= 0:
                raise DeadlineError from error
            raise

    def _once(self, call: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        if (seconds := self.seconds_left()) <= 0:
            raise DeadlineError
        self.usage.table_calls += 1
        return deadline.within(seconds, call, *args, **options)


def prefixed(partition: str, prefix: str) -> Span:
    return Span(partition, prefix or "!", prefix + "~")


def past(span: Span, sort: str | None) -> Span:
    """The rest of a span beyond one of its keys. No key holds '!' or '~' after its start."""
    if not sort:
        return span
    if span.reverse:
        return span._replace(high=sort[:-1] + chr(ord(sort[-1]) - 1) + "~")
    return span._replace(low=sort + "!")
