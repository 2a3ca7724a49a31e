"""Sharing a server's threads and memory between callers. All of it runs on the event loop.

A request waits here, holding no thread, until its caller has a free place. Tokens that are bound
to one actor count as one caller. A backend's token speaks for many people, so it has places for
each session or actor that it names, and a larger number in all. So whatever a request waits for on
its thread, such as an actor's lock, it uses up only its own caller's places.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from turnlog import limits
from turnlog.api import arguments
from turnlog.api.routes import Operation, Request
from turnlog.core.base.caller import Caller
from turnlog.errors import RateLimitError

THREADS = 128
BOUND_READS = 2  # reads use the processor, and each one more slows every other thread
READS = 4
WRITES = 8  # writes mostly wait, and those that wait together commit together
TOKEN_PLACES = THREADS // 2
WAITING = 500
WAIT_SECONDS = 15.0

BYTES = 160 * limits.MIB
CALLER_BYTES = 32 * limits.MIB
_SPARE_BYTES = 32 * limits.MIB  # of `BYTES`, kept for claims of a page or less
_PAGE_CLAIM_BYTES = 8 * limits.MIB

_KNOWN_TOKENS = 50_000
_CHECKS, _ALL_CHECKS = 2, THREADS // 4  # at once, of a token that is new here, and of all such
_PUBLIC = "", ""  # requests that need no token count as one actor's
# Only a hint for sharing out places, so it need not be right for every body.
_ACTOR = re.compile(rb'(?:actor|user)_?[iI]d(?:"\s*:\s*"|=|(?:\+|%20)*%3D)([^"&]*)')
_IDS = ("session_id", "entry_id", "memory_id")


@dataclass(slots=True)
class _Lane:
    places: asyncio.Semaphore
    users: int = 0  # running or waiting


class Admission:
    def __init__(self) -> None:
        self.lanes: dict[Hashable, _Lane] = {}
        self.bytes: Counter[Hashable] = Counter()  # in flight, by caller
        self.freed = asyncio.Event()
        self.actors: LRUCache[int, tuple[str, str | None]] = LRUCache(_KNOWN_TOKENS)  # by token

    def has_room(self, owner: Hashable, size: int, held: int) -> bool:
        """A claim that is larger than a caller's share runs alone.

        A request that holds bytes may grow while the others are within the limits. That stays true
        for the last one that grew, so no two wait for each other.
        """
        own, total = self.bytes[owner] - held, self.bytes.total() - held
        if held:
            return own <= CALLER_BYTES and total <= BYTES
        most = BYTES - _SPARE_BYTES * (size > _PAGE_CLAIM_BYTES)
        return total + size <= most and (not own or own + size <= CALLER_BYTES)


class Ticket:
    """What one request holds, until `close`."""

    def __init__(self, admission: Admission, operation: Operation, request: Request) -> None:
        self._admission, self._operation = admission, operation
        self._token = hash(arguments.token_of(request))
        self._owner: Hashable = self._token
        self._held: list[Hashable] = []
        self._bytes = 0
        self._is_closed = False

    async def identify(self, check: Callable[[], Awaitable[Caller]]) -> tuple[str, str | None]:
        """A new token is checked first, or an actor would gain places with each one."""
        actors = self._admission.actors
        if known := actors.get(self._token):
            return known
        try:
            await self._take((self._token, "check"), _CHECKS)
            if not (known := actors.get(self._token)):
                await self._take("check", _ALL_CHECKS)  # anyone can make up more tokens
                caller = await check()
                known = actors[self._token] = caller.principal, caller.actor_id
        finally:
            self._release()
        return known

    async def enter(self, request: Request, check: Callable[[], Awaitable[Caller]]) -> None:
        known = _PUBLIC if self._operation.public else await self.identify(check)
        reads = self._operation.reads
        if known[1] is None:
            self._owner = self._token, _subject(request)
            await self._take((self._owner, reads), READS if reads else WRITES)
            await self._take(self._token, TOKEN_PLACES)
        else:
            self._owner = known
            await self._take((self._owner, reads), BOUND_READS if reads else WRITES)

    async def reserve(self, size: int) -> None:
        size = min(size, BYTES - _SPARE_BYTES)  # a larger claim would never find room
        if size > self._bytes:
            await _in_time(self._room(size), "large bodies and replies")
            self.hold(max(size, self._bytes))  # another of its threads may have claimed more

    def hold(self, size: int) -> None:
        """In place of what it held before."""
        admission, more = self._admission, size - self._bytes
        if more and not self._is_closed:
            admission.bytes += Counter({self._owner: more})  # which drops a count of zero
            self._bytes = size
            if more < 0:
                admission.freed.set()
                admission.freed.clear()

    def close(self) -> None:
        self._release()
        self.hold(0)
        self._is_closed = True

    async def _room(self, size: int) -> None:
        while not self._admission.has_room(self._owner, size, self._bytes):
            await self._admission.freed.wait()

    async def _take(self, key: Hashable, places: int) -> None:
        lanes = self._admission.lanes
        lane = lanes.get(key) or lanes.setdefault(key, _Lane(asyncio.Semaphore(places)))
        if lane.users >= places + WAITING:
            raise _busy("requests")
        lane.users += 1
        try:
            waits, turn = lane.places.locked(), lane.places.acquire()
            await (_in_time(turn, "requests") if waits else turn)
        except BaseException:
            self._leave(key)
            raise
        self._held.append(key)

    def _release(self) -> None:
        while self._held:
            key = self._held.pop()
            self._admission.lanes[key].places.release()
            self._leave(key)

    def _leave(self, key: Hashable) -> None:
        lane = self._admission.lanes[key]
        lane.users -= 1
        if not lane.users:
            del self._admission.lanes[key]


def _subject(request: Request) -> Hashable:
    for name in _IDS:
        if name in request.path_params:
            return request.path_params[name]
    query = request.query if isinstance(request.query, bytes) else b""
    actor = _ACTOR.search(query) or _ACTOR.search(request.body)
    return actor[1] if actor else request.path


async def _in_time(turn: Awaitable[object], what: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(WAIT_SECONDS):
            await turn
            return
    raise _busy(what)


def _busy(what: str) -> RateLimitError:
    return RateLimitError(f"Too many {what} are under way at once. Nothing was stored.", 1)
